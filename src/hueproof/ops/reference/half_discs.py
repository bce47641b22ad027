"""Chi-square distances between the label histograms of a disc's two halves (Martin et al., 2004)."""

import functools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

ORIENTATIONS = 8
WEDGES = 2 * ORIENTATIONS


@functools.cache
def disc_wedges(radius: int) -> np.ndarray:
    """The wedge that each pixel of a disc lies in. The centre and the corners lie in none, and have `WEDGES`."""
    down, across = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    wedges = np.floor(np.arctan2(down, across) / np.pi * ORIENTATIONS + 1e-6).astype(np.intp) % WEDGES
    squared_distance = down**2 + across**2
    return np.where((squared_distance > 0) & (squared_distance <= radius**2), wedges, WEDGES)


def half_discs(radius: int) -> np.ndarray:
    """Masks shaped (orientations, 2, side, side)."""
    wedges = disc_wedges(radius)
    turned = (wedges - np.arange(ORIENTATIONS)[:, None, None]) % WEDGES
    return np.stack([turned < ORIENTATIONS, turned >= ORIENTATIONS], 1) & (wedges < WEDGES)


def chi_square(labels: Tensor, bins: int, radius: int) -> Tensor:
    """Distances in [0, 1], shaped (orientations, H, W), for bytes (H + 2 radius, W + 2 radius) below `bins`."""
    masks = torch.from_numpy(half_discs(radius)).float().flatten(0, 1).to(labels.device)
    distances = masks.new_zeros(ORIENTATIONS, *(side - 2 * radius for side in labels.shape))
    for label in range(bins):
        counts = F.conv2d((labels == label).float()[None], masks[:, None])
        first, second = counts.unflatten(0, (ORIENTATIONS, 2)).unbind(1)
        distances += (first - second).square() / (first + second).clamp_min(1)
    return distances / masks[:2].sum()
