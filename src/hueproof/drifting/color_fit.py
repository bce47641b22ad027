"""Fitting a colour map that makes one set of pictures look like another. The sets need not show the same scenes.

Colours are given as (pictures, 3, pixels). All pictures of a set are pooled, so a red scene is not taken for red light.
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from scipy.interpolate import PchipInterpolator
from torch import Tensor

from hueproof.color.maps import LEVELS, ColorMap

Fit = Callable[[Tensor, Tensor], ColorMap]  # of the colours that are given, and those that are wanted

# Few enough knots that a curve cannot follow the accidents of twenty pictures.
_SHARES = np.array([0.002, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 0.998])
_MOST_PIXELS = 100_000
_CLIPPED = 1.5 / 255  # a value this near to an end may stand for any beyond it
_LEAST_VARIANCE = (1.5 / 255) ** 2  # so that the colour of grey pictures, which is only rounding, is not amplified
_DIRECTIONS = 24
_REDRAWS = 100
_REDRAWN_PIXELS = 6000
_BEND_WIDTH = 0.35
_SHARED_BEND = 0.12
_OWN_BEND = 0.1


def pooled(colours: Tensor) -> Tensor:
    """All pictures' pixels (3, N), or an even sample of them."""
    pixels = colours.transpose(0, 1).flatten(1)
    return pixels[:, :: -(-pixels.shape[1] // _MOST_PIXELS) | 1]


def mapped(color_map: ColorMap, colours: Tensor) -> Tensor:
    return color_map(colours[..., None])[..., 0]


def curve_through(given: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A smooth, rising curve through the pairs of quantiles, which goes on straight beyond the outer ones."""
    # Where many pixels are clipped, only the innermost of their quantiles says anything about the curve.
    first = max(0, int((given < _CLIPPED).sum()) - 1)
    last = len(given) - max(0, int((given > 1 - _CLIPPED).sum()) - 1)
    knots, places = np.unique(given[first:last].round(3), return_inverse=True)
    heights = np.bincount(places, wanted[first:last]) / np.bincount(places)
    levels = np.linspace(0, 1, LEVELS)
    if len(knots) < 2:
        return (levels + wanted.mean() - given.mean()).clip(0, 1)
    inside = levels.clip(knots[0], knots[-1])
    slope = (heights[-1] - heights[0]) / (knots[-1] - knots[0])
    slope_to_black = min(slope, heights[0] / max(knots[0], 1e-6))
    slope_to_white = min(slope, (1 - heights[-1]) / max(1 - knots[-1], 1e-6))
    beyond = (levels - inside) * np.where(levels < inside, slope_to_black, slope_to_white)
    return (PchipInterpolator(knots, heights)(inside) + beyond).clip(0, 1)


def _quantiles(colours: Tensor) -> np.ndarray:
    """Shaped (3, knots)."""
    return np.quantile(pooled(colours).numpy(), _SHARES, axis=1).T


def _redrawn(colours: Tensor, count: int, samples: int = _REDRAWS) -> Iterator[Tensor]:
    """Samples of `count` pictures, to show what chance does. Each keeps few pixels, for speed."""
    random = np.random.default_rng(0)
    step = max(1, count * colours.shape[2] // _REDRAWN_PIXELS) | 1
    return (colours[random.integers(len(colours), size=count), :, ::step] for _ in range(samples))


def _pair_count(first: Tensor, second: Tensor) -> int:
    """A sample of this many pictures varies as much as the difference of these two does."""
    return max(1, round(1 / (1 / len(first) + 1 / len(second))))


def _smoothed(given: np.ndarray, wanted: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """The heights `wanted`, less the bends that chance explains. `chance` is their covariance between samples.

    This is a Gaussian process. Any straight line is likely, a bend that the channels share less so, and a bend in one
    channel least. Black and white vary little between scenes, so with few pictures they decide.
    """
    spans = given[:, -1:] - given[:, :1]
    places = ((given - given[:, :1]) / spans.clip(_CLIPPED)).ravel()
    same_channel = np.kron(np.eye(3), np.ones((len(_SHARES),) * 2))
    nearness = np.exp(-0.5 * np.square((places[:, None] - places) / _BEND_WIDTH))
    prior = same_channel * (1 + np.outer(places, places)) + nearness * (_SHARED_BEND**2 + same_channel * _OWN_BEND**2)
    heights = prior @ np.linalg.solve(prior + chance + _CLIPPED**2 * np.eye(len(places)), wanted.ravel())
    return np.maximum.accumulate(heights.reshape(wanted.shape), axis=1).clip(0, 1)


def match_curves(given: Tensor, wanted: Tensor) -> ColorMap:
    """The curves that bring each channel's quantiles to those of `wanted`."""
    knots = _quantiles(given)
    redrawn = [_quantiles(sample).ravel() for sample in _redrawn(wanted, _pair_count(given, wanted))]
    heights = _smoothed(knots, _quantiles(wanted), np.cov(np.transpose(redrawn)))
    return ColorMap(
        curves=torch.from_numpy(np.stack([curve_through(*pair) for pair in zip(knots, heights, strict=True)]))
    )


def _power(matrix: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    return vectors * values.clamp_min(1e-30) ** exponent @ vectors.T


def match_moments(given: Tensor, wanted: Tensor) -> ColorMap:
    """The affine map that moves colours least while it matches mean and covariance (Pitié and Kokaram, 2007)."""
    start = pooled(given).double()
    end = pooled(wanted).double()
    floor = _LEAST_VARIANCE * torch.eye(3)
    root = _power(start.cov() + floor, 0.5)
    inverse_root = torch.linalg.inv(root)
    mixing = inverse_root @ _power(root @ (end.cov() + floor) @ root, 0.5) @ inverse_root
    offset = end.mean(1) - mixing @ start.mean(1)
    return ColorMap(matrix=torch.column_stack([mixing, offset]))


def match_curves_and_moments(given: Tensor, wanted: Tensor) -> ColorMap:
    curves = match_curves(given, wanted)
    return ColorMap(curves.curves, match_moments(mapped(curves, given), wanted).matrix)


def mixes_channels(given: Tensor, wanted: Tensor) -> bool:
    """Whether, after curves, the channels still go together in another way than chance can explain."""

    def mixing(colours: Tensor) -> float:
        return float((match_moments(colours, wanted[:, :, ::7]).matrix[:, :3] - torch.eye(3)).norm())

    by_chance = [mixing(sample) for sample in _redrawn(wanted, _pair_count(given, wanted), _REDRAWS // 3)]
    return mixing(mapped(match_curves(given, wanted), given)) > max(by_chance)


def color_distance(first: Tensor, second: Tensor) -> float:
    """How far colours must move, on average, to turn one set into the other: the sliced Wasserstein distance."""
    directions = np.random.default_rng(0).normal(size=(_DIRECTIONS, 3)).astype(np.float32)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    shares = np.linspace(0.01, 0.99, 50)
    quantiles = [
        np.quantile(directions @ pooled(colours)[:, ::7].numpy(), shares, axis=1) for colours in (first, second)
    ]
    return float(np.abs(quantiles[0] - quantiles[1]).mean())


def distance_by_chance(colours: Tensor, count: int) -> float:
    """How far a sample of `count` pictures usually lies from its whole set."""
    return float(np.median([color_distance(sample, colours) for sample in _redrawn(colours, count, 9)]))
