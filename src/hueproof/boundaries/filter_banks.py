"""Filter banks, each shaped (filters, 49, 49). Every filter has an absolute sum of one."""

import functools
import math
from collections.abc import Callable, Iterable

import numpy as np

RADIUS = 24

_DOWN, _ACROSS = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1].astype(float)
_ROOT2 = math.sqrt(2)


def _axes(degrees: float) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates along a direction and at right angles to it."""
    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    return _ACROSS * cos + _DOWN * sin, _DOWN * cos - _ACROSS * sin


def _gaussian(sigma: float, degrees: float = 0, elongation: float = 1, order: int = 0) -> np.ndarray:
    """A Gaussian, or its first or second derivative along a direction, stretched at right angles to that."""
    along, sideways = _axes(degrees)
    bell = np.exp(-(along**2 + (sideways / elongation) ** 2) / (2 * sigma**2))
    return bell * (1, -along, along**2 - sigma**2)[order]


def _bank(filters: Iterable[np.ndarray], zero_mean: bool = True) -> np.ndarray:
    bank = np.stack(list(filters))
    if zero_mean:
        bank -= bank.mean((1, 2), keepdims=True)
    return (bank / np.abs(bank).sum((1, 2), keepdims=True)).astype(np.float32)


def derivative_bank(sigmas: Iterable[float] = (1, 2), orientations: int = 16) -> np.ndarray:
    """First derivatives of Gaussians, at orientations all round the circle."""
    return _bank(
        _gaussian(sigma, 360 * turn / orientations, order=1) for sigma in sigmas for turn in range(orientations)
    )


def leung_malik_bank(large: bool = False) -> np.ndarray:
    """18 edge and 18 bar filters, 8 Laplacians of Gaussians and 4 Gaussians. Scales start at 1, or at √2 if large."""
    sigmas = [_ROOT2 ** (step + large) for step in range(4)]
    edges_and_bars = _bank(
        _gaussian(sigma, degrees, elongation=3, order=order)
        for order in (1, 2)
        for sigma in sigmas[:3]
        for degrees in range(0, 180, 30)
    )
    spot_sigmas = sigmas + [3 * sigma for sigma in sigmas]
    spots = _bank(_gaussian(sigma, 0, order=2) + _gaussian(sigma, 90, order=2) for sigma in spot_sigmas)
    blurs = _bank(map(_gaussian, sigmas), zero_mean=False)
    return np.concatenate([edges_and_bars, spots, blurs])


def gabor_bank(sigmas: Iterable[float] = (1.5, 2.5, 4), orientations: int = 8) -> np.ndarray:
    """Cosine waves under Gaussians, with a wavelength of three deviations."""
    angles = [180 * turn / orientations for turn in range(orientations)]
    return _bank(
        _gaussian(sigma, angle, elongation=1.5) * np.cos(2 * np.pi * _axes(angle)[0] / (3 * sigma))
        for sigma in sigmas
        for angle in angles
    )


BANKS: dict[str, Callable[[], np.ndarray]] = {
    "Derivatives of Gaussians": derivative_bank,
    "Leung-Malik, small": leung_malik_bank,
    "Leung-Malik, large": functools.partial(leung_malik_bank, large=True),
    "Gabor": gabor_bank,
}


@functools.cache
def all_filters() -> np.ndarray:
    """The 152 filters of all four banks."""
    return np.concatenate([make() for make in BANKS.values()])
