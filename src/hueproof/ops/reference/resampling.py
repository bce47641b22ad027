"""Cropping and blurring each picture in its own way."""

import torch
from torch import Tensor
from torch.nn import functional as F


def sample_grids(pixels: Tensor, places: Tensor) -> Tensor:
    """Bilinear samples of bytes (B, H, W, 3), as sRGB (B, 3, side, side).

    `places` (B, 2, side) are each picture's columns and then its rows, from -1 to 1. Past the edge, the edge repeats.
    """
    images = pixels.movedim(-1, 1) / 255
    grid = torch.stack(torch.broadcast_tensors(places[:, 0, None], places[:, 1, :, None]), -1)
    return F.grid_sample(images, grid.to(images.dtype), padding_mode="border", align_corners=False)


def filter_both_ways(images: Tensor, chosen: Tensor, taps: Tensor) -> None:
    """Filter the chosen pictures of (B, 3, H, W) in place, down and across, each by its own row of taps."""
    if len(chosen) == 0:
        return
    kernels = taps.to(images.dtype).repeat_interleave(3, 0)
    planes = F.pad(images[chosen], [taps.shape[1] // 2] * 4, "reflect").flatten(0, 1)[None]
    for shaped in (kernels[:, None, :, None], kernels[:, None, None, :]):
        planes = F.conv2d(planes, shaped, groups=len(kernels))
    images[chosen] = planes.view(-1, *images.shape[1:]).to(images.dtype)
