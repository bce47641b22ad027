"""An object's colours from its pixels alone, with no trained model. All colours here are CIELAB."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from hueproof.color import rgb_to_lab
from hueproof.color.differences import colors_to_lab
from hueproof.framing import Framing

Average = Literal["mean", "median"]

FRAMING = Framing((48, 48), (48, 48))

_SIDE = 20  # samples along a side
_SPREAD = 5.0  # of one paint's pixels, in the coordinates of `_unshaded`
_SECOND_SHARE = 0.6  # of the first colour's area, which a second one needs


def places(side: int) -> tuple[Tensor, Tensor]:
    """How far down and how far across each pixel of a square lies, from -1 to 1, in rows."""
    steps = (torch.arange(side) + 0.5) * (2 / side) - 1
    down, across = torch.cartesian_prod(steps, steps).unbind(1)
    return down, across


def _unshaded(lab: Tensor) -> Tensor:
    """Coordinates in which the lit and the shaded parts of one paint lie close: lightness and strong chroma shrink."""
    chroma = lab[..., 1:].norm(dim=-1, keepdim=True).clamp_min(1e-3)
    return torch.cat([0.5 * lab[..., :1], lab[..., 1:] * (25 * (chroma / 25).log1p() / chroma)], -1)


def likeness(first: Tensor, second: Tensor, spread: float | Tensor = _SPREAD) -> Tensor:
    """From 0 to 1, between every colour of (B, M, 3) and of (B, N, 3). It is a Gaussian of their distance."""
    first = _unshaded(first) / spread
    second = _unshaded(second) / spread
    exponent = -0.5 * (first.square().sum(2)[:, :, None] + second.square().sum(2)[:, None])
    return exponent.baddbmm_(first, second.mT).clamp_min_(-30).exp_()


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """(B, D) from values (B, P, D) and weights (B, P)."""
    return (weights[:, None] @ values)[:, 0] / weights.sum(1, keepdim=True).clamp_min(1e-30)


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    """0 up to `low`, and 1 from `high`."""
    return ((values - low) / (high - low)).clamp(0, 1)


def _restored(lightness: Tensor, ab: Tensor) -> Tensor:
    """Lab (B, 3) from (B, 1) and (B, 2). Shade, gloss and the sky make a paint darker, duller and bluer than it is."""
    chroma = ab.norm(dim=1, keepdim=True)
    lightest = torch.maximum(lightness, 92 - 0.3 * chroma)  # a vivid paint cannot be as light as white
    lightened = torch.minimum(1.3 * lightness + 0.1 * chroma - 5, lightest)
    return torch.cat([lightened.clamp_min(0), 1.15 * (ab + torch.tensor([-1.0, 2.5]))], 1)


def _within_reach(changes: Tensor, colours: Tensor) -> Tensor:
    """Changes (B, 3) to colours, cut to what light can explain. A black coat must not take the colour of a face."""
    lightness = colours[:, :1]
    most_in_ab = 0.1 * lightness + 0.3 * colours[:, 1:].norm(dim=1, keepdim=True)
    kept = (most_in_ab / changes[:, 1:].norm(dim=1, keepdim=True).clamp_min(1e-6)).clamp_max(1)
    return torch.cat([changes[:, :1].clamp(-0.5 * lightness, 0.5 * lightness), kept * changes[:, 1:]], 1)


@dataclass(frozen=True)
class Samples:
    """Colours from a grid over each of a batch of objects.

    Attributes:
        lab: The colours (B, P, 3).
        areas: How likely each is to lie on the object (B, P).
        weights: The same, with a preference for lit and colourful pixels, unlike windows, tyres and roads.
    """

    lab: Tensor
    areas: Tensor
    weights: Tensor

    @classmethod
    def of(cls, images: Tensor) -> Samples:
        """From sRGB crops (B, 3, H, W). The middle counts most, and what matches the corners may be background."""
        lab = rgb_to_lab(F.interpolate(images, (_SIDE, _SIDE), mode="bilinear").clamp(0, 1)).flatten(2).mT
        down, across = places(_SIDE)
        middle = torch.exp(-2.5 * (down - 0.15).square() - 1.5 * across.square())
        corners = down.abs() + across.abs() > 1.55
        background = likeness(lab, lab[:, corners]).mean(2)
        areas = middle * (1.02 - background)
        colourful = _ramp(lab[..., 1:].norm(dim=2), 5, 25)
        lit = torch.maximum(colourful, _ramp(lab[..., 0], 0, 60))
        return cls(lab, areas, weights=areas * (1 + lit) * (1 + 4 * colourful))

    def _like(self, colours: Tensor, spread: float | Tensor = _SPREAD) -> Tensor:
        """Each sample's likeness (B, P) to its object's colour (B, 3)."""
        return likeness(colours[:, None], self.lab, spread)[:, 0]

    def _favour_lit(self, weights: Tensor) -> Tensor:
        """The lit side shows a paint best."""
        return weights * (self.lab[..., 0] + 5) ** 1.5

    def commonest(self, weights: Tensor) -> Tensor:
        """The colour (B, 3) that the most weight lies near: the densest sample, and two steps of mean shift."""
        densest = (likeness(self.lab, self.lab) @ weights[..., None]).argmax(1, keepdim=True)
        colours = self.lab.take_along_dim(densest, 1)[:, 0]
        for _ in range(2):
            colours = _weighted_mean(self.lab, self._favour_lit(weights * self._like(colours)))
        return colours

    def nearest_to(self, typical: Tensor) -> Tensor:
        """The shade (B, 3) in which each object shows a colour that it is known to have."""
        return self.commonest(self.weights * self._like(typical, 3 * _SPREAD))

    def main_colours(self) -> tuple[Tensor, Tensor]:
        """The two commonest colours (B, 2, 3), and whether the second covers enough to count (B,)."""
        first = self.commonest(self.weights)
        # Shade and glare keep a paint's hue, or lose it, so only a clearly other colour may come second.
        same_hue = F.cosine_similarity(first[:, None, 1:], self.lab[..., 1:], dim=2) > 0.85
        both_vivid = torch.minimum(first[:, None, 1:].norm(dim=2), self.lab[..., 1:].norm(dim=2)) > 8
        is_other = (self._like(first) < 0.02) & ~(same_hue & both_vivid)
        second = self.commonest(self.weights * is_other)
        # Windows and tyres are scattered over many shades, so the second colour must be an even one.
        first_area = (self._like(first, 3 * _SPREAD) * ~is_other * self.areas).sum(1)
        second_area = (self._like(second) * is_other * self.areas).sum(1)
        return torch.stack([first, second], 1), second_area > _SECOND_SHARE * first_area

    def _shading(self, colours: Tensor, surface: Tensor) -> Tensor:
        """(B, 1): 1 where the `surface` (B, P) of a colour lies in light and shade, and 0 where it is flat."""
        lightness = self.lab[..., :1]
        variance = _weighted_mean((lightness - _weighted_mean(lightness, surface)[:, None]).square(), surface)
        is_same = (self.lab - colours[:, None]).norm(dim=2, keepdim=True) < 2.5
        flat_share = _weighted_mean(is_same.float(), surface)  # patches of several flat colours vary too
        return _ramp(variance.sqrt(), 5, 9) * (1 - _ramp(flat_share, 0.2, 0.4))

    def _smoothness(self) -> Tensor:
        """(B, P), near 1 where a sample is as light as those beside it, as on a panel and unlike on a grille."""
        rows = F.pad(self.lab[..., 0].unflatten(1, (_SIDE, _SIDE)), (1, 1), "replicate")
        steps = rows.diff(dim=2).abs()
        return torch.exp(-(steps[..., 1:] + steps[..., :-1]) / 10).flatten(1)

    def in_full_light(self, colours: Tensor) -> Tensor:
        """What a flat sample of each object's paint would look like, given the shade (B, 3) in which it appears.

        People name the paint and not the pixels: a white car is mostly grey. A flat colour stays as it is.
        """
        down, _ = places(_SIDE)
        surface = self.areas * self._like(colours, spread=torch.tensor([16.0, 9.0, 9.0]))
        paint = surface * self._smoothness() * torch.exp(-3 * down.square())
        # Hue and chroma show best where the paint is lit, has colour, and is surely not background.
        showing = self._favour_lit(paint) * (self.lab[..., 1:].norm(dim=2) + 3) * self.areas.square()
        lightness = _weighted_mean(self.lab[..., :1], paint)
        ab = _weighted_mean(self.lab[..., 1:], showing)
        changes = _within_reach(_restored(lightness, ab) - colours, colours)
        return colours + self._shading(colours, surface) * changes


def average_color(image: Image.Image, average: Average = "median") -> Tensor:
    """Take the mean or the median of each channel of an sRGB Pillow picture, and give that colour as Lab (3,).

    >>> round(float(average_color(Image.new("RGB", (4, 4), "white"))[0]))
    100
    """
    counts = np.array(image.histogram()).reshape(3, 256)
    if average == "mean":
        levels = counts @ np.arange(256) / counts.sum(1)
    else:
        up_to_level = counts.cumsum(1)
        half = counts[0].sum() / 2
        levels = ((up_to_level < half).sum(1) + (up_to_level <= half).sum(1)) / 2
    return colors_to_lab(torch.tensor(levels / 255, dtype=torch.float32))
