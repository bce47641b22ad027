"""Cropping and blurring each picture of a batch in its own way."""

import math

import torch
from torch import Tensor

from hueproof.ops.cpu import resampling as cpu
from hueproof.ops.dispatch import dispatch
from hueproof.ops.reference import resampling as reference

_sample_grids = dispatch(reference.sample_grids, cpu.sample_grids)
_filter_both_ways = dispatch(reference.filter_both_ways, cpu.filter_both_ways)


def resample_boxes(pixels: Tensor, centres: Tensor, extents: Tensor, side: int) -> Tensor:
    """Each picture's box at `side` px, from bytes (B, H, W, 3) to sRGB (B, 3, side, side).

    Centres and half extents are (B, 2) as (x, y), with the picture from -1 to 1. Past its edge, the edge repeats.
    """
    steps = (2 * torch.arange(side, device=pixels.device) + 1) / side - 1
    return _sample_grids(pixels, centres[..., None] + extents[..., None] * steps)


def blur(images: Tensor, chosen: Tensor, sigmas: Tensor, widest: float) -> None:
    """Blur the pictures at the places `chosen` in place, each by its own deviation in px, with mirrored edges."""
    height, width = images.shape[-2:]
    radius = min(math.ceil(2.5 * widest), height - 1, width - 1)
    offsets = torch.arange(-radius, radius + 1, device=images.device)
    taps = (-0.5 * (offsets / sigmas[:, None]).square()).softmax(1)
    _filter_both_ways(images, chosen, taps * (taps > 1e-8))  # tiny products would be denormal numbers, which are slow
