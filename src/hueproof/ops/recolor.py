"""Recolouring pictures by settings of their own, as tensor operations or as one compiled pass."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Recoloring(NamedTuple):
    """Two formulas: `prepare(amounts)` runs once for each picture, and `paint(pixel, noise, settings)` for each pixel.

    `amounts` is a tuple of numbers. The settings are a tuple of numbers, pixels (three numbers) and matrices (three
    rows of three). `paint` is written with `ops.whole_pixels`, and takes and gives values in [0, 1].
    """

    prepare: Callable[[Any], Any]
    paint: Callable[[Any, Any, Any], Any]


class Noise(NamedTuple):
    """Each picture reads its pixels' noise from `values` (3, L), going round from its own place in `starts` (B,)."""

    values: Tensor
    starts: Tensor


def _stack(setting: Any) -> Tensor:
    return torch.stack([_stack(part) for part in setting], 1) if isinstance(setting, tuple) else setting


def _read_noise(noise: Noise, images: Tensor) -> Tensor:
    height, width = images.shape[-2:]
    places = torch.arange(height * width, device=images.device).view(height, width)
    places = (places + noise.starts.to(images.device).view(-1, 1, 1)) % noise.values.shape[1]
    return noise.values.to(images)[:, places].movedim(0, 1)


def _recolor_tensors(recoloring: Recoloring, images: Tensor, amounts: Tensor, noise: Noise | None) -> Tensor:
    pixels = images.to(torch.promote_types(images.dtype, torch.float32))
    if images.dtype == torch.uint8:
        pixels = pixels / 255
    # The many small steps of preparing run where the amounts are, which is the CPU if they were drawn there.
    settings = [_stack(setting).to(pixels) for setting in recoloring.prepare(amounts.unbind(1))]
    settings = [(setting[:, None] if setting.ndim == 1 else setting)[..., None, None] for setting in settings]
    painted = recoloring.paint(pixels, 0.0 if noise is None else _read_noise(noise, pixels), settings)
    if images.dtype == torch.uint8:
        painted = (painted * 255).round()
    is_changed = (amounts != 0).any(1).to(images.device)
    return torch.where(is_changed.view(-1, 1, 1, 1), painted.to(images.dtype), images)


def recolor(recoloring: Recoloring, images: Tensor, amounts: Tensor, noise: Noise | None = None) -> Tensor:
    """Pictures (B, 3, H, W), float or uint8, each recoloured by its row of `amounts` (B, K).

    The dtype and the memory layout are kept. A picture whose amounts are all zero is copied.
    """
    return _recolor_tensors(recoloring, images, amounts, noise)
