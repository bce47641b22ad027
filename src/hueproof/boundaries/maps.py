"""Texton, brightness and colour maps: each pixel's nearest cluster, with the clusters fitted to the picture itself."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hueproof.boundaries.banks import RADIUS, all_filters
from hueproof.color import formulas, rgb_to_hsv, rgb_to_lab, rgb_to_oklab
from hueproof.errors import unknown
from hueproof.ops.arithmetic import where
from hueproof.ops.lanes import WIDTH, load, spread, store
from hueproof.ops.launch import Kernel, flat, share

TEXTONS, LEVELS, COLOURS = 64, 16, 16

_SAMPLE = 2000  # pixels that the clusters are fitted to
_TRANSFORM = 192  # the side of each Fourier transform, small enough that all textons' stay in cache


def _ycbcr(images: Tensor) -> Tensor:
    red, green, blue = images.unbind(-3)
    luma = formulas.luma(red, green, blue)
    return torch.stack([luma, 0.564 * (blue - luma), 0.713 * (red - luma)], -3)


def _hsv_cone(images: Tensor) -> Tensor:
    """HSV as a cone, so that the reds on either side of 0° are neighbours."""
    hue, saturation, value = rgb_to_hsv(images).unbind(-3)
    return torch.stack([value, saturation * value * hue.deg2rad().cos(), saturation * value * hue.deg2rad().sin()], -3)


SPACES: dict[str, Callable[[Tensor], Tensor]] = {
    "lab": rgb_to_lab, "oklab": rgb_to_oklab, "rgb": torch.clone, "hsv": _hsv_cone, "ycbcr": _ycbcr,
}  # fmt: skip


def mirrored(positions: Tensor, size: int) -> Tensor:
    """Indices into an axis that is reflected at both ends, however far outside they reach."""
    folded = positions % (2 * size)
    return torch.minimum(folded, 2 * size - 1 - folded)


def window(image: Tensor, rows: range, columns: range) -> Tensor:
    """A part of (..., H, W), mirrored where it reaches past the edge."""
    down, across = (
        mirrored(torch.arange(x.start, x.stop), n) for x, n in zip((rows, columns), image.shape[-2:], strict=True)
    )
    first = int(across.min())
    return image[..., first : int(across.max()) + 1].index_select(-2, down).index_select(-1, across - first)


def grey_of(image: Tensor) -> Tensor:
    return formulas.luma(*image.unbind(-3))


@functools.cache
def _thread_pools() -> Any:
    from sklearn.cluster import KMeans  # noqa: F401  (its OpenMP library must be loaded before pools are listed)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _centres(points: Tensor, count: int) -> Tensor:
    from sklearn.cluster import KMeans

    # Equal points have equal dot products with any vector, which are much quicker to sort than rows.
    keys = (points @ torch.linspace(1, 2, points.shape[1]).sqrt()).numpy().round(5)
    distinct = np.unique(keys, return_index=True)[1]
    if len(distinct) <= count:
        return points[distinct]
    # One thread, because the order in which several add up their parts varies from run to run.
    with _thread_pools().limit(limits=1), warnings.catch_warnings(action="ignore"):
        return torch.from_numpy(
            KMeans(count, n_init=1, max_iter=12, random_state=0).fit(points.numpy()).cluster_centers_
        )


@Kernel
def _best_of(job: int, jobs: int, scores: np.ndarray, offsets: np.ndarray, labels: np.ndarray) -> None:
    """The row of `scores + offsets` that is largest in each column. The first wins a near tie, so flat stays flat."""
    area = len(labels)
    for block in share((area + WIDTH - 1) // WIDTH, job, jobs):
        at = block * WIDTH
        best, label = spread((-np.inf,)), spread((0.0,))
        for row in range(len(offsets)):
            score = load(scores, row * area + at, area - at) + offsets[row]
            label = where(score > best + 1e-6, row, label)
            best = where(score > best, score, best)
        store(labels, at, area - at, label)


def _nearest(products: Tensor, centres: Tensor) -> Tensor:
    """Each pixel's nearest centre, from its dot products (K, H, W) with them all."""
    labels = torch.empty(products.shape[1:], dtype=torch.uint8)
    _best_of(products.numel(), flat(products.contiguous()), flat(-0.5 * centres.square().sum(1)), flat(labels))
    return labels


@dataclass(frozen=True)
class Clusters:
    textons: Tensor
    levels: Tensor
    colours: Tensor
    space: str

    @classmethod
    def fit(cls, image: Tensor, space: str = "lab") -> "Clusters":
        if space not in SPACES:
            raise unknown("colour space", space, SPACES)
        (height, width), reach = image.shape[1:], torch.arange(-RADIUS, RADIUS + 1)
        places = torch.from_numpy(np.random.default_rng(0).choice(height * width, min(_SAMPLE, height * width), False))
        rows, columns = (
            mirrored(places[:, None] // width + reach, height),
            mirrored(places[:, None] % width + reach, width),
        )
        patches = grey_of(image).flatten()[(rows * width)[:, :, None] + columns[:, None]]
        responses = patches.flatten(1) @ torch.from_numpy(all_filters()).flatten(1).T
        pixels = image.flatten(1)[:, None, places]
        levels, colours = (
            _centres(grey_of(pixels).T, LEVELS),
            _centres(SPACES[space](pixels)[:, 0].T.contiguous(), COLOURS),
        )
        return cls(_centres(responses, TEXTONS), levels.sort(0).values, colours, space)

    @functools.cached_property
    def _spectra(self) -> Tensor:
        """A centre's dot product with the responses is itself one filter, so 64 filters do the work of all 152."""
        filters = torch.tensordot(self.textons, torch.from_numpy(all_filters()), 1)
        return torch.fft.rfft2(filters.flip(1, 2), (_TRANSFORM, _TRANSFORM))

    def _texton_map(self, image: Tensor, rows: range, columns: range) -> Tensor:
        labels, step = torch.empty(len(rows), len(columns), dtype=torch.uint8), _TRANSFORM - 2 * RADIUS
        for top in range(0, len(rows), step):
            for left in range(0, len(columns), step):
                target = labels[top : top + step, left : left + step]
                around = (range(start - RADIUS, start - RADIUS + _TRANSFORM) for start in (rows[top], columns[left]))
                spectra = torch.fft.rfft2(grey_of(window(image, *around))) * self._spectra
                products = torch.fft.irfft2(spectra)[:, 2 * RADIUS :, 2 * RADIUS :]
                target.copy_(_nearest(products[:, : len(target), : target.shape[1]], self.textons))
        return labels

    def maps(self, image: Tensor, rows: range, columns: range) -> list[Tensor]:
        """The texton, brightness and colour labels of a part of the picture, as bytes."""
        part = image[:, rows.start : rows.stop, columns.start : columns.stop]
        brightness = _nearest(self.levels[:, :, None] * grey_of(part), self.levels)
        colour = _nearest(torch.tensordot(self.colours, SPACES[self.space](part), 1), self.colours)
        return [self._texton_map(image, rows, columns), brightness, colour]
