"""A model together with what it takes to use it: its framing and its class names."""

from collections.abc import Sequence
from typing import Any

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
    """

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

    def forward(self, images: Tensor) -> Tensor:
        return self.network(self.prepare(images))

    @property
    def can_embed(self) -> bool:
        return self.embeds_only or hasattr(self.network, "embed")

    def embed(self, images: Tensor) -> Tensor:
        """The features that the head reads, shaped (B, D). For a network that hides them, its outputs."""
        return getattr(self.network, "embed", self.network)(self.prepare(images))
