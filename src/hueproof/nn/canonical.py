"""Layers that prepare pictures for any network behind them."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from hueproof.color import check_images
from hueproof.color.canonical import FORMAT_1_FORMS, get_form
from hueproof.ops.layout import channels_last


def at_least_float32(images: Tensor) -> Tensor:
    return images.to(torch.promote_types(images.dtype, torch.float32))


def full_precision(images: Tensor) -> contextlib.AbstractContextManager[object]:
    """An angle measured in half precision would be off by degrees."""
    return contextlib.nullcontext() if images.is_meta else torch.autocast(images.device.type, enabled=False)


def _as_batch(images: Tensor) -> Tensor:
    return images[None] if images.ndim == 3 else images.flatten(0, -4)


class Canonical(nn.Module):
    """Shifts sRGB pictures (..., 3, H, W) into a canonical form, which makes whatever follows invariant to that shift.

    `form` is `"hue"`, `"sat"`, `"exposure"`, `"wb"` or another of `color.CANONICAL_FORMS`. Gradients reach the pixels,
    and treat the measured shift as a constant. Any normalisation must come after it.

    >>> network = nn.Sequential(Canonical("hue"), nn.Conv2d(3, 8, 3))
    """

    target: Tensor

    def __init__(self, form: str = "hue") -> None:
        super().__init__()
        self.form = get_form(form)
        # A form that has changed since format 1 stores its target with one more axis, so weights say which they mean.
        target = torch.tensor(self.form.target)
        self.register_buffer("target", target[None] if form in FORMAT_1_FORMS else target)

    def measure(self, images: Tensor) -> Tensor:
        """How far each picture is shifted: for hue, its dominant angle in degrees, shaped (..., 1)."""
        check_images(images)
        with full_precision(images):
            measured = self.form.measure(at_least_float32(_as_batch(images.detach())))
        return measured.reshape(*images.shape[:-3], len(self.form.target))

    def forward(self, images: Tensor) -> Tensor:
        measured = self.measure(images).reshape(-1, len(self.form.target))
        return self.form.restore(_as_batch(images), measured, self.target).reshape(images.shape)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        name = self.form.name
        stored = state_dict.get(f"{prefix}target")
        if name in FORMAT_1_FORMS and stored is not None and stored.numel() == self.target.numel():
            self.form = FORMAT_1_FORMS[name] if stored.ndim == 1 else get_form(name)
            self.target = self.target.reshape(stored.shape)
        super()._load_from_state_dict(state_dict, prefix, *arguments)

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
