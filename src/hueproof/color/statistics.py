"""Colour histograms of pictures (B, 3, H, W), and distances between them."""

import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.color.spaces import rgb_to_hsv


def thumbnails(images: Tensor, side: int) -> Tensor:
    """Pictures averaged down to `side` by `side`."""
    return F.interpolate(images, size=(side, side), mode="bilinear", antialias=True).clamp(0, 1)


def tents(values: Tensor, count: int) -> Tensor:
    """Values (B, P) in [0, 1], each shared between the two nearest of `count` evenly spaced knots, as (B, count, P)."""
    knots = torch.arange(count, device=values.device, dtype=values.dtype)[:, None]
    distances = (values[:, None] * (count - 1) - knots).abs_()
    return distances.neg_().add_(1).clamp_min_(0)


def hue_tents(degrees: Tensor, bins: int) -> Tensor:
    """Hues (B, P) in [0, 360) shared between their two nearest bins, as (B, bins, P)."""
    shares = tents(degrees / 360, bins + 1)
    at_red = shares[:, :1] + shares[:, -1:]  # 0° and 360° are one bin
    return torch.cat([at_red, shares[:, 1:-1]], dim=1)


def hue_histogram(images: Tensor, bins: int = 72, by_chroma: bool = True) -> Tensor:
    """Shares (B, bins) of HSV hue. By chroma, grey pixels do not count; otherwise they count as red."""
    hue, saturation, value = rgb_to_hsv(images).flatten(2).unbind(1)
    weights = saturation * value if by_chroma else torch.ones_like(hue)
    bin_of_pixel = (hue * (bins / 360)).long() % bins
    histogram = hue.new_zeros(len(hue), bins).scatter_add(1, bin_of_pixel, weights)
    return F.normalize(histogram + 1e-9, p=1, dim=1)


def hue_distance(first: Tensor, second: Tensor, circular: bool = True) -> Tensor:
    """The earth mover's distance in degrees between hue histograms (..., bins), around the circle or along a line."""
    surplus = (first - second).cumsum(-1)
    if circular:
        surplus = surplus - surplus.median(-1, keepdim=True).values
    degrees_per_bin = 360 / first.shape[-1]
    return surplus.abs().sum(-1) * degrees_per_bin


def color_histogram(images: Tensor) -> Tensor:
    """Square roots of the shares (B, 104) of 12 hues at 2 saturations and 4 values, and of 8 greys."""
    hue, saturation, value = rgb_to_hsv(images).flatten(2).unbind(1)
    colourfulness = (saturation * value.sqrt()).sqrt()
    pixel_count = hue.shape[1]
    shares = tents(colourfulness, 3) / pixel_count
    grey = shares[:, :1]
    coloured = shares[:, 1:]
    by_saturation_and_value = (coloured[:, :, None] * tents(value, 4)[:, None]).flatten(1, 2)
    colours = (by_saturation_and_value @ hue_tents(hue, 12).mT).flatten(1)
    greys = (tents(value, 8) * grey).sum(2)
    return torch.cat([colours, greys], dim=1).clamp_min(0).sqrt()
