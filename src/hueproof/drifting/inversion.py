"""The colour map that best undoes another on the colours that some pictures have.

Where the first map clips a channel, the inverse guesses it from the other two.
"""

import numpy as np
import torch
from torch import Tensor

from hueproof.color.maps import ColorMap
from hueproof.drifting.color_fit import curve_through, mapped, pooled

_SHARES = np.array([0.002, 0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.98, 0.998])
_DAMPING = 1e-5  # towards changing nothing, so that rounding is not amplified


def _nearest_matrix(given: Tensor, wanted: Tensor) -> Tensor:
    """Shaped (3, 4), by least squares on pixels (3, N)."""
    terms = torch.cat([given, torch.ones_like(given[:1])]).double()
    products = terms @ terms.T / terms.shape[1] + _DAMPING * torch.eye(4)
    return torch.eye(3, 4) + torch.linalg.solve(products, terms @ (wanted - given).double().T / terms.shape[1]).T


def invert_affinely(color_map: ColorMap, images: Tensor) -> ColorMap:
    original = pooled(images.flatten(2))
    return ColorMap(matrix=_nearest_matrix(mapped(color_map, original), original))


def invert(color_map: ColorMap, images: Tensor) -> ColorMap:
    """Curves that bring each channel's histogram back, and then the mixing that comes nearest to the original."""
    original = pooled(images.flatten(2))
    changed = mapped(color_map, original)
    knots, heights = (np.quantile(pixels.numpy(), _SHARES, axis=1).T for pixels in (changed, original))
    curves = torch.from_numpy(np.stack([curve_through(*pair) for pair in zip(knots, heights, strict=True)]))
    return ColorMap(curves, _nearest_matrix(mapped(ColorMap(curves), changed), original))
