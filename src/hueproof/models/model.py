"""A model together with what it takes to use it: its framing and its class names."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from hueproof.color import check_images
from hueproof.errors import InputError
from hueproof.framing import Framing

TaskName = Literal["classification", "multilabel", "embedding", "segmentation", "detection"]


class Model(nn.Module):
    """A network with all that it takes to use it. It reads sRGB pictures (B, 3, H, W) in [0, 1], of any size.

    A picture passes through `front`, the framing, `corrections` and the network, in that order.

    Attributes:
        network: Reads framed sRGB pictures. It has `embed` if its embeddings can be had.
        task: What the outputs are. Classification and multilabel give logits (B, K), and embedding (B, D).
            Segmentation gives logits (B, K, h, w) that cover the whole picture. Detection gives a dictionary of
            `boxes`, `labels` and `scores` for each picture, with corners in px of the picture as it was given.
        front: Hardening layers that see the whole picture, because resizing and their shifts do not commute.
        corrections: Hardening layers that see the framed picture, where they cost least.
        classes: The outputs' names, if they are known.
        origin: How to build the network again, as it is stored in a run.
        assumptions: What had to be assumed about the model, for results to repeat.
        spec: The `MODEL` argument that it was loaded from, if any.
        report: Before and after, on a model that `harden` has just returned.
    """

    spec: str | None = None
    report: Any = None

    def __init__(
        self,
        network: nn.Module,
        framing: Framing | None,
        classes: Sequence[str] | None = None,
        *,
        task: TaskName = "classification",
        name: str = "model",
        origin: dict[str, Any] | None = None,
        front: Sequence[nn.Module] = (),
        corrections: Sequence[nn.Module] = (),
        assumptions: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.front = nn.Sequential(*front)
        self.corrections = nn.Sequential(*corrections)
        self.network = network
        self.framing = framing
        self.classes = None if classes is None else tuple(classes)
        self.task = task
        self.name = name
        self.origin = origin or {"kind": "callable"}
        self.assumptions = tuple(assumptions)
        self.training = network.training

    def replace(self, **changes: Any) -> "Model":
        """Another model around the same network."""
        kept = ("network", "framing", "classes", "task", "name", "origin", "front", "corrections", "assumptions")
        return Model(**{name: getattr(self, name) for name in kept} | changes)

    @property
    def embeds_only(self) -> bool:
        return self.task == "embedding"

    def prepare(self, images: Tensor) -> Tensor:
        """The pictures as the network gets them."""
        check_images(images)
        if images.ndim != 4:
            raise InputError(f"a model takes a batch (B, 3, H, W), not {tuple(images.shape)}; try images[None]")
        images = self.front(images)
        return self.corrections(images if self.framing is None else self.framing.tensor(images))

    def _apply_to(self, function: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        prepared, copies = self.prepare(images), math.prod(getattr(layer, "views", 1) for layer in self.front)
        if copies == 1:
            return function(prepared)
        return torch.stack([function(copy) for copy in prepared.unflatten(0, (copies, -1)).unbind()]).mean(0)

    def forward(self, images: Tensor) -> Tensor:
        return self._apply_to(self.network, images)

    @property
    def device(self) -> torch.device | None:
        return next((tensor.device for tensor in (*self.network.parameters(), *self.network.buffers())), None)

    @property
    def can_embed(self) -> bool:
        return self.embeds_only or hasattr(self.network, "embed")

    def embed(self, images: Tensor) -> Tensor:
        """The features that the head reads, shaped (B, D). For a network that hides them, its outputs."""
        return self._apply_to(getattr(self.network, "embed", self.network), images)

    def checked(self, images: Tensor) -> Tensor:
        """The outputs as float32 (B, N), with a clear error if the model fails or gives anything else."""
        try:
            outputs = self(images)
        except (RuntimeError, TypeError, AssertionError) as error:
            raise InputError(f"{self.name} failed on pictures shaped {tuple(images.shape)}: {error}") from error
        if outputs.ndim < 2 or len(outputs) != len(images) or outputs[0].numel() != outputs.shape[1]:
            raise InputError(f"{self.name} must give one row of scores for each picture, not {tuple(outputs.shape)}")
        if outputs.shape[1] == 1:
            raise InputError(f"{self.name} has one output; give a score for each class, so two for a yes-or-no model")
        if self.classes is not None and outputs.shape[1] != len(self.classes):
            raise InputError(f"{self.name} has {outputs.shape[1]} outputs but {len(self.classes)} class names")
        if outputs.isnan().any() or outputs.isposinf().any():
            raise InputError(f"{self.name} gave scores that are not finite")
        return outputs.flatten(1).float()


class Classifier(Model):
    """A `Model` that gives logits or, with `embeds_only`, embeddings."""

    def __init__(
        self,
        network: nn.Module,
        framing: Framing | None,
        classes: Sequence[str] | None = None,
        *,
        embeds_only: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(network, framing, classes, task="embedding" if embeds_only else "classification", **options)


def probabilities(outputs: Tensor) -> Tensor:
    """Softmax, unless the outputs are probabilities already."""
    if (outputs >= 0).all() and ((outputs.sum(1) - 1).abs() < 1e-4).all():
        return outputs
    return outputs.softmax(1)
