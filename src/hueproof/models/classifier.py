"""A model together with what it takes to use it: its framing and its class names."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from hueproof.color import check_images
from hueproof.errors import InputError
from hueproof.framing import Framing


class Classifier(nn.Module):
    """From sRGB pictures (B, 3, H, W) in [0, 1], of any size, to logits.

    Attributes:
        network: Reads framed sRGB pictures. It has `embed` if its embeddings can be had.
        front: Hardening layers. They come before the framing, because resizing and colour shifts do not commute.
        classes: The outputs' names, if they are known.
        embeds_only: The outputs are embeddings, not logits.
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
        name: str = "model",
        origin: dict[str, Any] | None = None,
        embeds_only: bool = False,
        front: Sequence[nn.Module] = (),
        assumptions: Sequence[str] = (),
    ) -> None:
        super().__init__()
        self.front, self.network = nn.Sequential(*front), network
        self.framing, self.classes = framing, None if classes is None else tuple(classes)
        self.name, self.origin = name, origin or {"kind": "callable"}
        self.embeds_only, self.assumptions = embeds_only, tuple(assumptions)
        self.training = network.training

    def replace(self, **changes: Any) -> "Classifier":
        """Another classifier around the same network."""
        kept = ("network", "framing", "classes", "name", "origin", "embeds_only", "front", "assumptions")
        return Classifier(**{name: getattr(self, name) for name in kept} | changes)

    def prepare(self, images: Tensor) -> Tensor:
        check_images(images)
        if images.ndim != 4:
            raise InputError(f"a model takes a batch (B, 3, H, W), not {tuple(images.shape)}; try images[None]")
        images = self.front(images)
        return images if self.framing is None else self.framing.tensor(images)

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


def probabilities(outputs: Tensor) -> Tensor:
    """Softmax, unless the outputs are probabilities already."""
    if (outputs >= 0).all() and ((outputs.sum(1) - 1).abs() < 1e-4).all():
        return outputs
    return outputs.softmax(1)
