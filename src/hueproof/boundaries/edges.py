"""Local edges: derivatives, thinning to ridges, and the Sobel and Canny baselines as soft maps."""

import math

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

_CANNY_SIGMA, _CANNY_LEVELS, _CANNY_LOW = 2.0, 12, 0.4


def smooth(planes: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur of (C, H, W)."""
    radius = math.ceil(3 * sigma)
    kernel = (-0.5 * (torch.arange(-radius, radius + 1) / sigma).square()).softmax(0).tolist()
    result = F.pad(planes, [radius] * 4, "replicate")
    for axis, size in ((1, planes.shape[1]), (2, planes.shape[2])):
        source, result = result, result.narrow(axis, 0, size) * kernel[0]
        for offset, weight in enumerate(kernel[1:], 1):
            result.add_(source.narrow(axis, offset, size), alpha=weight)
    return result


def slopes(planes: Tensor) -> tuple[Tensor, Tensor]:
    """Sobel's derivatives of (C, H, W), down and across, for each pixel of distance."""
    padded = F.pad(planes, [1] * 4, "replicate")
    down, across = padded[:, 2:] - padded[:, :-2], padded[:, :, 2:] - padded[:, :, :-2]
    return (down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]) / 8, (
        across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]
    ) / 8


def ridges(strength: Tensor, normals: Tensor) -> Tensor:
    """Keep the pixels of (H, W) that are no weaker than their neighbours along `normals`, in radians."""
    height, width = strength.shape
    down, across = torch.meshgrid(torch.arange(height) + 0.5, torch.arange(width) + 0.5, indexing="ij")
    centres, steps = torch.stack([across, down], -1), torch.stack([normals.cos(), normals.sin()], -1)
    grid = torch.stack([centres + steps, centres - steps]) * torch.tensor([2 / width, 2 / height]) - 1
    neighbours = F.grid_sample(strength.expand(2, 1, -1, -1), grid, padding_mode="border", align_corners=False)
    return strength * (strength * 1.001 >= neighbours.amax((0, 1)))


def ridge_normals(strength: Tensor) -> Tensor:
    """The direction in which a map (H, W) curves down most."""
    (down_down, across_down), (_, across_across) = slopes(torch.cat(slopes(smooth(strength[None], 2.0))))
    return 0.5 * torch.atan2(-2 * across_down, down_down - across_across)


def _thin_slope(grey: Tensor, gain: float) -> Tensor:
    """The slope at its ridges, squeezed into [0, 1)."""
    down, across = slopes(grey)
    return 1 - torch.exp(-gain * ridges(torch.hypot(down, across)[0], torch.atan2(down, across)[0]))


def sobel(grey: Tensor) -> Tensor:
    return _thin_slope(grey[None], 6.0)


def canny(grey: Tensor) -> Tensor:
    """For each pixel, about the highest threshold at which Canny's hysteresis keeps it."""
    strength = _thin_slope(smooth(grey[None], _CANNY_SIGMA), 18.0).numpy()
    places = np.flatnonzero(strength)
    values = strength.ravel()[places]
    kept = values.copy()
    for high in np.arange(1, _CANNY_LEVELS) / _CANNY_LEVELS:
        labels, count = ndimage.label(strength >= _CANNY_LOW * high, np.ones((3, 3)))
        chains, strong = labels.ravel()[places], np.zeros(count + 1, bool)
        strong[chains[values >= high]] = True
        kept[strong[chains] & (kept < high)] = high
    strength.ravel()[places] = kept
    return torch.from_numpy(strength)
