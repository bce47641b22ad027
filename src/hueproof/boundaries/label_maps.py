"""Texton, brightness and colour maps: each pixel's nearest cluster, with the clusters fitted to the picture itself."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hueproof.boundaries.filter_banks import RADIUS, all_filters
from hueproof.boundaries.tiles import mirrored, window
from hueproof.color import formulas, rgb_to_hsv, rgb_to_lab, rgb_to_oklab
from hueproof.errors import unknown
from hueproof.ops.boundaries import best_plane, chi_square

# How many clusters each map has.
_TEXTONS = 64
_LEVELS = 16
_COLOURS = 16

_SAMPLE = 2000  # pixels that the clusters are fitted to
_TRANSFORM = 192  # the side of each Fourier transform, small enough that all textons' stay in cache


def _ycbcr(images: Tensor) -> Tensor:
    red, green, blue = images.unbind(-3)
    luma = formulas.luma(red, green, blue)
    return torch.stack([luma, 0.564 * (blue - luma), 0.713 * (red - luma)], -3)


def _hsv_cone(images: Tensor) -> Tensor:
    """HSV as a cone, so that the reds on either side of 0° are neighbours."""
    hue, saturation, value = rgb_to_hsv(images).unbind(-3)
    chroma = saturation * value
    return torch.stack([value, chroma * hue.deg2rad().cos(), chroma * hue.deg2rad().sin()], -3)


SPACES: dict[str, Callable[[Tensor], Tensor]] = {
    "lab": rgb_to_lab,
    "oklab": rgb_to_oklab,
    "rgb": torch.clone,
    "hsv": _hsv_cone,
    "ycbcr": _ycbcr,
}


def grey_of(image: Tensor) -> Tensor:
    """The luma (H, W) of sRGB (3, H, W)."""
    return formulas.luma(*image.unbind(-3))


@dataclass(frozen=True)
class LabelMap:
    """Each pixel's cluster, as bytes (H, W) below `count`."""

    labels: Tensor
    count: int

    def gradients(self, radius: int) -> Tensor:
        """How much the two halves of a disc differ, in [0, 1] and shaped (orientations, H, W). Edges are mirrored."""
        height, width = self.labels.shape
        extended = window(self.labels, range(-radius, height + radius), range(-radius, width + radius))
        return chi_square(extended, self.count, radius)


@functools.cache
def _thread_pools() -> Any:
    from sklearn.cluster import KMeans  # noqa: F401  (its OpenMP library must be loaded before pools are listed)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _centres(points: Tensor, count: int) -> Tensor:
    """At most `count` centres of points (N, D), by k-means."""
    from sklearn.cluster import KMeans

    # Equal points have equal dot products with any vector, which are much quicker to sort than rows.
    keys = (points @ torch.linspace(1, 2, points.shape[1]).sqrt()).numpy().round(5)
    distinct = np.unique(keys, return_index=True)[1]
    if len(distinct) <= count:
        return points[distinct]
    # One thread, because the order in which several add up their parts varies from run to run.
    with _thread_pools().limit(limits=1), warnings.catch_warnings(action="ignore"):
        means = KMeans(count, n_init=1, max_iter=12, random_state=0).fit(points.numpy())
    return torch.from_numpy(means.cluster_centers_)


def _nearest(products: Tensor, centres: Tensor) -> Tensor:
    """Each pixel's nearest centre, from its dot products (K, H, W) with them all."""
    return best_plane(products, -0.5 * centres.square().sum(1))


def _filter_responses(grey: Tensor, places: Tensor) -> Tensor:
    """Every filter's response (N, filters) at N flat indices into (H, W)."""
    height, width = grey.shape
    reach = torch.arange(-RADIUS, RADIUS + 1)
    rows = mirrored(places[:, None] // width + reach, height)
    columns = mirrored(places[:, None] % width + reach, width)
    patches = grey.flatten()[(rows * width)[:, :, None] + columns[:, None]]
    return patches.flatten(1) @ torch.from_numpy(all_filters()).flatten(1).T


@dataclass(frozen=True)
class Clusters:
    """The centres (K, D) of one picture's filter responses, grey levels, and colours in `space`."""

    textons: Tensor
    levels: Tensor
    colours: Tensor
    space: str

    @classmethod
    def fit(cls, image: Tensor, space: str = "lab") -> Clusters:
        if space not in SPACES:
            raise unknown("colour space", space, SPACES)
        area = image[0].numel()
        places = torch.from_numpy(np.random.default_rng(0).choice(area, min(_SAMPLE, area), replace=False))
        pixels = image.flatten(1)[:, None, places]  # as a picture of one row
        return cls(
            textons=_centres(_filter_responses(grey_of(image), places), _TEXTONS),
            levels=_centres(grey_of(pixels).T, _LEVELS).sort(0).values,
            colours=_centres(SPACES[space](pixels)[:, 0].T.contiguous(), _COLOURS),
            space=space,
        )

    @functools.cached_property
    def _spectra(self) -> Tensor:
        """A centre's dot product with the responses is itself one filter, so 64 filters do the work of all 152."""
        filters = torch.tensordot(self.textons, torch.from_numpy(all_filters()), 1)
        return torch.fft.rfft2(filters.flip(1, 2), (_TRANSFORM, _TRANSFORM))

    def _texton_labels(self, image: Tensor, rows: range, columns: range) -> Tensor:
        labels = torch.empty(len(rows), len(columns), dtype=torch.uint8)
        step = _TRANSFORM - 2 * RADIUS
        for top in range(0, len(rows), step):
            for left in range(0, len(columns), step):
                target = labels[top : top + step, left : left + step]
                around = (range(start - RADIUS, start - RADIUS + _TRANSFORM) for start in (rows[top], columns[left]))
                spectra = torch.fft.rfft2(grey_of(window(image, *around))) * self._spectra
                products = torch.fft.irfft2(spectra)[:, 2 * RADIUS :, 2 * RADIUS :]
                target.copy_(_nearest(products[:, : len(target), : target.shape[1]], self.textons))
        return labels

    def maps(self, image: Tensor, rows: range, columns: range) -> list[LabelMap]:
        """The texture, brightness and colour maps of a part of the picture."""
        part = image[:, rows.start : rows.stop, columns.start : columns.stop]
        textons = self._texton_labels(image, rows, columns)
        levels = _nearest(self.levels[:, :, None] * grey_of(part), self.levels)
        colours = _nearest(torch.tensordot(self.colours, SPACES[self.space](part), 1), self.colours)
        return [LabelMap(textons, _TEXTONS), LabelMap(levels, _LEVELS), LabelMap(colours, _COLOURS)]
