"""A shorter exposure of the scene itself, which no change of colour can imitate.

Darkening a picture turns its whites grey. A camera finds light beyond them, such as clouds in a burnt-out sky, so its
highlights stay bright while all else darkens.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

_SRGB_POWER = 2.2
_KNEE = 0.7  # where a camera begins to compress highlights
_CLOUDS = 8  # patches of light along a side
_MOST_FOUND = 1.3  # times the light that keeps white white


def draw_clouds(count: int, generator: torch.Generator | None = None) -> Tensor:
    """For each picture, a coarse map from 0 to 1 of how much light lies beyond white."""
    return torch.rand(count, 1, _CLOUDS, _CLOUDS, generator=generator)


def underexpose(images: Tensor, stops: Tensor, clouds: Tensor) -> Tensor:
    """Pictures (B, 3, H, W) at `stops` (B,) of 0 or below."""
    gains = (stops.to(images).view(-1, 1, 1, 1) / _SRGB_POWER).exp2()
    is_burnt = ((images.amax(1, keepdim=True) - _KNEE) / (1 - _KNEE)).clamp(0, 1).square()
    found = F.interpolate(_MOST_FOUND * clouds.to(images), images.shape[2:], mode="bilinear")
    return (images * (gains + (1 - gains) * is_burnt * found)).clamp(0, 1)


def in_whole_levels(images: Tensor) -> Tensor:
    """A dark frame loses much to its 8 bits."""
    return (images * 255).round() / 255
