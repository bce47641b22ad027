"""Local edges: derivatives, thinning to ridges, and the Sobel and Canny baselines as soft maps."""

import math

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

_CANNY_SIGMA = 2.0
_CANNY_THRESHOLDS = np.arange(1, 12) / 12
_CANNY_LOW = 0.4  # of the high threshold


def smooth(planes: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur of (C, H, W)."""
    radius = math.ceil(3 * sigma)
    kernel = (-0.5 * (torch.arange(-radius, radius + 1) / sigma).square()).softmax(0).tolist()
    result = F.pad(planes, [radius] * 4, "replicate")
    for axis in (1, 2):
        source = result
        result = source.narrow(axis, 0, planes.shape[axis]) * kernel[0]
        for offset, weight in enumerate(kernel[1:], 1):
            result.add_(source.narrow(axis, offset, planes.shape[axis]), alpha=weight)
    return result


def slopes(planes: Tensor) -> tuple[Tensor, Tensor]:
    """Sobel's derivatives of (C, H, W), down and across, for each pixel of distance."""
    padded = F.pad(planes, [1] * 4, "replicate")
    steps_down = padded[:, 2:] - padded[:, :-2]
    steps_across = padded[:, :, 2:] - padded[:, :, :-2]
    down = steps_down[:, :, :-2] + 2 * steps_down[:, :, 1:-1] + steps_down[:, :, 2:]
    across = steps_across[:, :-2] + 2 * steps_across[:, 1:-1] + steps_across[:, 2:]
    return down / 8, across / 8


def ridges(strength: Tensor, normals: Tensor) -> Tensor:
    """Keep the pixels of (H, W) that are no weaker than their neighbours along `normals`, in radians."""
    height, width = strength.shape
    down, across = torch.meshgrid(torch.arange(height) + 0.5, torch.arange(width) + 0.5, indexing="ij")
    centres = torch.stack([across, down], -1)
    steps = torch.stack([normals.cos(), normals.sin()], -1)
    grid = torch.stack([centres + steps, centres - steps]) * torch.tensor([2 / width, 2 / height]) - 1
    neighbours = F.grid_sample(strength.expand(2, 1, -1, -1), grid, padding_mode="border", align_corners=False)
    return strength * (strength * 1.001 >= neighbours.amax((0, 1)))


def ridge_normals(strength: Tensor) -> Tensor:
    """The direction in which a map (H, W) curves down most."""
    first_derivatives = torch.cat(slopes(smooth(strength[None], sigma=2.0)))
    (down_down, across_down), (_, across_across) = slopes(first_derivatives)
    return 0.5 * torch.atan2(-2 * across_down, down_down - across_across)


def _thin_slope(grey: Tensor, gain: float) -> Tensor:
    """The slope at its ridges, squeezed into [0, 1)."""
    down, across = slopes(grey)
    return 1 - torch.exp(-gain * ridges(torch.hypot(down, across)[0], torch.atan2(down, across)[0]))


def sobel(grey: Tensor) -> Tensor:
    """The slope of (H, W), thinned."""
    return _thin_slope(grey[None], gain=6.0)


def canny(grey: Tensor) -> Tensor:
    """For each pixel of (H, W), about the highest threshold at which Canny's hysteresis keeps it."""
    strength = _thin_slope(smooth(grey[None], _CANNY_SIGMA), gain=18.0).numpy()
    places = np.flatnonzero(strength)
    values = strength.ravel()[places]
    kept_until = values.copy()
    for high in _CANNY_THRESHOLDS:
        labels, count = ndimage.label(strength >= _CANNY_LOW * high, np.ones((3, 3)))
        chains = labels.ravel()[places]
        has_strong_pixel = np.zeros(count + 1, bool)
        has_strong_pixel[chains[values >= high]] = True
        kept_until[has_strong_pixel[chains] & (kept_until < high)] = high
    strength.ravel()[places] = kept_until
    return torch.from_numpy(strength)
