"""Recolouring and measuring pictures by settings of their own, as tensor operations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

# The values whose order `kth_largest` finds lie within this of zero.
RANKED_WITHIN = 16.0
# Noise starts and ends on multiples of this, so that a compiled loop reads it in whole vectors.
NOISE_STEP = 16
NOISE_LEVEL = 1 / 16

# Numbers for each picture. Arrays are taken too, since wrapping them costs a tenth of recolouring a small picture.
Numbers = Tensor | np.ndarray


@dataclass(frozen=True, eq=False)
class PixelProgram:
    """Two formulas: `prepare(amounts)` runs once for each picture, and `run(pixel, noise, settings)` for each pixel.

    `amounts` is a tuple of numbers. The settings are a tuple of numbers, pixels (three numbers) and matrices (three
    rows of three). `run` is written with `ops.whole_pixels`, and its pixel is in [0, 1] whatever the pictures' dtype.
    """

    prepare: Callable[[Any], Any]
    run: Callable[[Any, Any, Any], Any]
    amount_count: int


class Noise(NamedTuple):
    """Each picture reads its pixels' noise from `values` (3, L), going round from `NOISE_STEP` times its start (B,)."""

    values: np.ndarray
    starts: Numbers

    @staticmethod
    def pack(noise: np.ndarray) -> np.ndarray:
        """Noise within ±8 as the bytes that `values` holds. Floats would take longer to fetch than to use."""
        return np.clip(np.floor(noise / NOISE_LEVEL + 128), 0, 255).astype(np.uint8)


def _stack(setting: Any) -> Tensor:
    return torch.stack([_stack(part) for part in setting], 1) if isinstance(setting, tuple) else setting


def _read_noise(noise: Noise, pixels: Tensor) -> Tensor:
    height, width = pixels.shape[-2:]
    places = torch.arange(height * width, device=pixels.device).view(height, width)
    places = (
        places + torch.as_tensor(noise.starts, device=pixels.device).long().view(-1, 1, 1) * NOISE_STEP
    ) % noise.values.shape[1]
    values = (torch.from_numpy(noise.values).to(pixels.device).to(pixels.dtype) - 127.5) * NOISE_LEVEL
    return values[:, places].movedim(0, 1)


def _run(program: PixelProgram, images: Tensor, amounts: Tensor, noise: Noise | None = None) -> Any:
    pixels = images.to(torch.promote_types(images.dtype, torch.float32))
    if images.dtype == torch.uint8:
        pixels = pixels / 255
    # The many small steps of preparing run where the amounts are, which is the CPU if they were drawn there.
    settings = [_stack(setting).to(pixels) for setting in program.prepare(amounts.unbind(1))]
    settings = [(setting[:, None] if setting.ndim == 1 else setting)[..., None, None] for setting in settings]
    return program.run(pixels, 0.0 if noise is None else _read_noise(noise, pixels), settings)


def recolor(program: PixelProgram, images: Tensor, amounts: Numbers, noise: Noise | None = None) -> Tensor:
    """Pictures (B, 3, H, W), float or uint8, each recoloured by its row of `amounts` (B, K).

    The program gives a pixel in [0, 1], and the dtype is kept. A picture whose amounts are all zero is copied.
    """
    amounts = torch.as_tensor(amounts)
    recolored = _run(program, images, amounts, noise)
    if images.dtype == torch.uint8:
        recolored = (recolored * 255).round()
    is_changed = (amounts != 0).any(1).to(images.device)
    return torch.where(is_changed.view(-1, 1, 1, 1), recolored.to(images.dtype), images)


def moments(program: PixelProgram, images: Tensor, amounts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each picture, the total weight (B,), the weighted mean (B, 3) and the weighted covariance (B, 3, 3).

    The program gives a pixel and its weight, which is 0 or 1.
    """
    values, weights = _run(program, images, amounts)
    values = values.flatten(2)
    weights = weights.flatten(2)
    total = weights.sum(2, keepdim=True)
    mean = (values * weights).sum(2, keepdim=True) / total.clamp_min(1)
    centred = (values - mean) * weights
    return total.flatten(), mean[..., 0], centred @ centred.mT / total.clamp_min(1)


def kth_largest(program: PixelProgram, images: Tensor, amounts: Tensor, places: Tensor) -> Tensor:
    """The value (B, 2) that comes at `places` (B,) when each of two channels is sorted downwards. 0 is the largest.

    The program gives a pixel, of which the first two channels count. A place is within the top hundredth of the pixels.
    """
    values = _run(program, images, amounts)[:, :2].flatten(2).clamp(-RANKED_WITHIN, RANKED_WITHIN)
    largest = values.topk((values.shape[2] + 198) // 100, dim=2).values
    return largest.gather(2, places.long().view(-1, 1, 1).expand(-1, 2, 1))[..., 0]
