"""The layers that a symmetry puts in front of a network, whether that is ours or a user's own."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from hueproof.color import ColorGroup, Symmetry
from hueproof.errors import InputError
from hueproof.nn.canonical import Canonical
from hueproof.nn.light import LIGHT_LAYERS


def _is_of_light(symmetry: Symmetry | ColorGroup | str | None) -> bool:
    return isinstance(symmetry, str) and symmetry in LIGHT_LAYERS


def group_and_forms(symmetry: Symmetry | ColorGroup | str | None) -> Symmetry:
    """Like `Symmetry.of`, but it also takes `light` and `ranks`, which have neither."""
    if _is_of_light(symmetry):
        return Symmetry.of(None)
    if isinstance(symmetry, str) and (joined := [term for term in symmetry.split("+") if term in LIGHT_LAYERS]):
        raise InputError(f"{joined[0]!r} cannot be joined with another symmetry, because neither would stay exact")
    return Symmetry.of(symmetry)


def symmetry_name(symmetry: Symmetry | ColorGroup | str | None) -> str:
    """The one spelling that a run stores."""
    return str(symmetry) if _is_of_light(symmetry) else group_and_forms(symmetry).name


def canonical_layers(symmetry: str) -> nn.Sequential:
    """What the symmetry puts in front of a network."""
    if _is_of_light(symmetry):
        return nn.Sequential(LIGHT_LAYERS[symmetry]())
    return nn.Sequential(*map(Canonical, group_and_forms(symmetry).forms))


class Invariant(nn.Module):
    """Any module behind canonical forms, with the inputs and outputs that it had. Train or fine-tune it as before.

    Args:
        module: Takes pictures (B, 3, H, W) first, or a list of pictures (3, H, W) as torchvision's detectors do.
        symmetry: `light`, `ranks`, or canonical forms joined by `+`, such as `wb` or `exposure+sat`.
        mean: With `std`, the normalisation that the module's pictures have already. Without them they are sRGB.
        std: One number for each channel.

    >>> module = Invariant(nn.Conv2d(3, 8, 3), "wb", mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
    >>> module(torch.zeros(2, 3, 16, 16)).shape
    torch.Size([2, 8, 14, 14])
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        module: nn.Module,
        symmetry: str,
        *,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        parsed = group_and_forms(symmetry)
        if parsed.group or parsed.keeps_angle:
            raise InputError(f"{symmetry!r} needs other layers than a module's own; build those with create_model")
        if (mean is None) != (std is None):
            raise InputError("give mean and std together")
        mean = (0.0, 0.0, 0.0) if mean is None else mean
        std = (1.0, 1.0, 1.0) if std is None else std
        if len(mean) != 3 or len(std) != 3 or min(std) <= 0:
            raise InputError(f"mean and std need three numbers each, and std positive ones, not {mean} and {std}")
        self.canonical = canonical_layers(symmetry)
        self.register_buffer("mean", torch.as_tensor(mean, dtype=torch.float32).view(3, 1, 1))
        self.register_buffer("std", torch.as_tensor(std, dtype=torch.float32).view(3, 1, 1))
        self.to(next(module.parameters(), self.mean).device)
        self.module = module
        self.training = module.training

    def _prepare(self, images: Tensor) -> Tensor:
        canonical = self.canonical(images * self.std + self.mean)
        return ((canonical - self.mean) / self.std).to(images.dtype)

    def forward(self, images: Tensor | Sequence[Tensor], *arguments: Any, **keywords: Any) -> Any:
        prepared = self._prepare(images) if isinstance(images, Tensor) else [self._prepare(each) for each in images]
        return self.module(prepared, *arguments, **keywords)
