"""Layers that prepare pictures for any network behind them."""

import contextlib
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hueproof.color.canonical import get_form
from hueproof.nn.layout import channels_last


def at_least_float32(images: Tensor) -> Tensor:
    return images.to(torch.promote_types(images.dtype, torch.float32))


def full_precision(images: Tensor) -> contextlib.AbstractContextManager[object]:
    """An angle measured in half precision would be off by degrees."""
    return contextlib.nullcontext() if images.is_meta else torch.autocast(images.device.type, enabled=False)


class Canonical(nn.Module):
    """Shifts pictures (B, 3, H, W) into a canonical form, which makes whatever follows invariant to that shift.

    `form` is `"hue"`, `"sat"`, `"exposure"`, `"wb"` or another of `color.CANONICAL_FORMS`. Gradients reach the pixels,
    and treat the measured shift as a constant.

    >>> network = nn.Sequential(Canonical("hue"), nn.Conv2d(3, 8, 3))
    """

    target: Tensor

    def __init__(self, form: str = "hue") -> None:
        super().__init__()
        self.form = get_form(form)
        self.register_buffer("target", torch.tensor(self.form.target))

    def measure(self, images: Tensor) -> Tensor:
        """How far each picture is shifted: for hue, its dominant angle in degrees, shaped (B, 1)."""
        with full_precision(images):
            return self.form.measure(at_least_float32(images.detach()))

    def forward(self, images: Tensor) -> Tensor:
        return self.form.restore(images, self.measure(images), self.target)

    def describe(self) -> dict[str, str]:
        """The arguments that a run stores."""
        return {"form": self.form.name}

    def extra_repr(self) -> str:
        return repr(self.form.name)


class Standardize(nn.Module):
    """`(images - mean) / std`, with the channels last in memory, where convolutions are fastest."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return channels_last((images - self.mean) / self.std)
