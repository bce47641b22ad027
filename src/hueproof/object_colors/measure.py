"""An object's colours from its pixels alone, with no trained model."""

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from hueproof.color import rgb_to_lab
from hueproof.color.canonical import pixel_grid
from hueproof.color.differences import colors_to_lab
from hueproof.data import to_float
from hueproof.framing import Framing
from hueproof.object_colors.boxes import Box, fit_box
from hueproof.object_colors.objects import Object, Objects

Average = Literal["mean", "median"]

FRAMING = Framing((48, 48), (48, 48))

_SIDE = 20  # samples along a side
_SPREAD = 5.0  # of one paint's pixels, in the coordinates of `_unshaded`
_SECOND_SHARE = 0.6  # of the first colour's area, which a second one needs
_DERIVED_SIDE = 8  # px of `FRAMING`


def _unshaded(lab: Tensor) -> Tensor:
    """Coordinates in which the lit and the shaded parts of one paint lie close: lightness and strong chroma shrink."""
    chroma = lab[..., 1:].norm(dim=-1, keepdim=True).clamp_min(1e-3)
    return torch.cat([0.5 * lab[..., :1], lab[..., 1:] * (25 * (chroma / 25).log1p() / chroma)], -1)


def _likeness(first: Tensor, second: Tensor, spread: float = _SPREAD) -> Tensor:
    """From 0 to 1, between every colour of (B, M, 3) and of (B, N, 3)."""
    first, second = (_unshaded(lab) / spread for lab in (first, second))
    rest = -0.5 * (first.square().sum(2)[:, :, None] + second.square().sum(2)[:, None])
    return rest.baddbmm_(first, second.mT).clamp_min_(-30).exp_()


@dataclass(frozen=True)
class Samples:
    """Lab colours (B, P, 3) from a grid over each object, and how likely each is to be its surface (B, P)."""

    lab: Tensor
    areas: Tensor
    weights: Tensor  # the same, with a preference for lit and colourful pixels, unlike windows, tyres and roads

    @classmethod
    def of(cls, images: Tensor) -> "Samples":
        """The middle counts most. What matches the corners may be background, and what is dark may be shadow."""
        small = rgb_to_lab(F.interpolate(images, (_SIDE, _SIDE), mode="bilinear").clamp(0, 1))
        (down, across), lab = pixel_grid(small), small.flatten(2).mT
        middle = torch.exp(-2.5 * (down - 0.15).square() - 1.5 * across.square()).flatten()
        corners = (down.abs() + across.abs()).flatten() > 1.55
        background = _likeness(lab, lab[:, corners]).mean(2)
        lightness, chroma = lab[..., 0], lab[..., 1:].norm(dim=2)
        colourful = ((chroma - 5) / 20).clamp(0, 1)
        areas, lit = middle * (1.02 - background), torch.maximum(colourful, (lightness / 60).clamp_max(1))
        return cls(lab, areas, areas * (1 + lit) * (1 + 4 * colourful))

    def commonest(self, weights: Tensor) -> Tensor:
        """The colour (B, 3) that the most weight lies near."""
        peak = (_likeness(self.lab, self.lab) @ weights[..., None]).argmax(1, keepdim=True)
        colour = self.lab.take_along_dim(peak, 1)
        for _ in range(2):
            near = _likeness(colour, self.lab) * weights[:, None]
            lit = near * (self.lab[..., 0][:, None] + 5) ** 1.5  # the lit side shows a paint best
            colour = lit @ self.lab / lit.sum(2, keepdim=True).clamp_min(1e-20)
        return colour[:, 0]

    def nearest_to(self, typical: Tensor) -> Tensor:
        """The shade (B, 3) in which each object shows a colour that it is known to have."""
        return self.commonest(self.weights * _likeness(typical[:, None], self.lab, 3 * _SPREAD)[:, 0])

    def main_colours(self) -> tuple[Tensor, Tensor]:
        """The two commonest colours (B, 2, 3), and whether the second covers enough to count (B,)."""
        first = self.commonest(self.weights)
        # Shade and glare keep a paint's hue, or lose it, so only a clearly other colour may come second.
        chroma = first[:, None, 1:].norm(dim=2)
        same_hue = F.cosine_similarity(first[:, None, 1:], self.lab[..., 1:], 2) > 0.85
        both_vivid = torch.minimum(chroma, self.lab[..., 1:].norm(dim=2)) > 8
        other = (_likeness(first[:, None], self.lab)[:, 0] < 0.02) & ~(same_hue & both_vivid)
        second = self.commonest(self.weights * other)
        # Windows and tyres are scattered over many shades, so the second colour must be an even one.
        covered = (
            _likeness(second[:, None], self.lab)[:, 0] * other,
            _likeness(first[:, None], self.lab, 3 * _SPREAD)[:, 0] * ~other,
        )
        share, most = ((part * self.areas).sum(1) for part in covered)
        return torch.stack([first, second], 1), share > _SECOND_SHARE * most


def average_color(image: Image.Image, average: Average = "median") -> Tensor:
    """The mean or the median of each sRGB channel, as Lab."""
    counts = np.array(image.histogram()).reshape(3, 256)
    if average == "mean":
        levels = counts @ np.arange(256) / counts.sum(1)
    else:
        below, half = counts.cumsum(1), counts[0].sum() / 2
        levels = ((below < half).sum(1) + (below <= half).sum(1)) / 2
    return colors_to_lab(torch.tensor(levels / 255, dtype=torch.float32))


def derive_color_boxes(objects: Objects) -> Iterator[tuple[float, float, float, float]]:
    """For each object, the patch that is most nearly all of its commonest colour, in fractions of its box."""
    for pixels in objects.batches(FRAMING, 64):
        images = to_float(pixels)
        samples, lab = Samples.of(images), rgb_to_lab(images)
        alike = _likeness(samples.commonest(samples.weights)[:, None], lab.flatten(2).mT).view_as(lab[:, :1])
        down, across = pixel_grid(images)
        fits = F.avg_pool2d(alike * torch.exp(-0.5 * (down.square() + across.square())), _DERIVED_SIDE, 1)
        for best in fits.flatten(1).argmax(1).tolist():
            top, left = divmod(best, fits.shape[-1])
            corners = np.array([left, top, left + _DERIVED_SIDE, top + _DERIVED_SIDE]) / FRAMING.size[0]
            yield tuple(corners.tolist())


def with_color_boxes(objects: Objects) -> tuple[Objects, int]:
    """The objects with a derived colour box for each that has none, and how many those are."""
    if not (missing := sum(not each.color_boxes for each in objects)):
        return objects, 0
    derived, places = derive_color_boxes(objects), objects.map(lambda each, image: each.box or Box(0, 0, *image.size))

    def completed(each: Object, patch: tuple[float, ...], box: Box) -> Object:
        inner = fit_box(patch, (box.right - box.left, box.bottom - box.top), in_fractions=True)
        moved = Box(*(x + offset for x, offset in zip(inner, box[:2] * 2, strict=True)))
        return each if each.color_boxes else dataclasses.replace(each, color_boxes=(moved,))

    done = iter(list(itertools.starmap(completed, zip(objects, derived, places, strict=True))))
    return Objects(objects.pictures, [[next(done) for _ in inside] for inside in objects.inside]), missing


def box_colors(objects: Objects, average: Average = "median") -> list[Tensor]:
    """The Lab colours (boxes, 3) of each object's colour boxes."""
    return list(
        objects.map(lambda each, image: torch.stack([average_color(image.crop(x), average) for x in each.color_boxes]))
    )
