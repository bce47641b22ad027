"""The changes of hue, saturation, value and light behind the colour actions. None of them checks its input."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from hueproof.color import formulas
from hueproof.color.spaces import lab_to_rgb, rgb_to_lab
from hueproof.ops.pixels import map_pixels, per_image

Amount = float | Tensor
Shift = Callable[[Tensor, Amount], Tensor]


def _for_each_pixel(amount: Amount, images: Tensor) -> Tensor:
    return per_image(amount, images)[..., None, None, None]


def _radians(degrees: Amount, images: Tensor) -> Tensor:
    return _for_each_pixel(degrees, images) * (math.pi / 180)


def turn_hue(images: Tensor, degrees: Amount) -> Tensor:
    if isinstance(degrees, int | float) and degrees % 120 == 0:
        return images.roll(int(degrees // 120) % 3, dims=-3)
    return map_pixels(formulas.turn_hue, images, degrees)


def rotate_about_grey(colours: Tensor, degrees: Amount) -> Tensor:
    angle = _radians(degrees, colours)
    grey = colours.mean(-3, keepdim=True)
    sideways = (colours.roll(1, dims=-3) - colours.roll(2, dims=-3)) / math.sqrt(3)
    return (grey + (colours - grey) * angle.cos() + sideways * angle.sin()).to(colours.dtype)


def rotate_chroma(lab: Tensor, degrees: Amount) -> Tensor:
    angle = _radians(degrees, lab)
    lightness, a, b = lab.split(1, dim=-3)
    turned_a = a * angle.cos() - b * angle.sin()
    turned_b = a * angle.sin() + b * angle.cos()
    return torch.cat([lightness, turned_a.to(lab.dtype), turned_b.to(lab.dtype)], dim=-3)


def add_to_hue(hsv: Tensor, degrees: Amount) -> Tensor:
    # The nudge keeps hues that a turn takes exactly to red on one side of the seam, whatever the rounding.
    nudge = 1e-4
    hue = (hsv[..., :1, :, :] + _radians(degrees, hsv) + nudge).remainder(2 * math.pi) - nudge
    return torch.cat([hue.to(hsv.dtype), hsv[..., 1:, :, :]], dim=-3)


@dataclass(frozen=True)
class AddAndClip:
    channel: int

    def __call__(self, hsv: Tensor, amount: Amount) -> Tensor:
        channels = list(hsv.split(1, dim=-3))
        channels[self.channel] = (channels[self.channel] + _for_each_pixel(amount, hsv)).clamp(0, 1).to(hsv.dtype)
        return torch.cat(channels, dim=-3)


@dataclass(frozen=True)
class ScaleLight:
    """Gains in linear light, as stops on red, green and blue for each unit of the amount."""

    stops: tuple[float, float, float]

    def __call__(self, images: Tensor, amount: Amount) -> Tensor:
        gains = [2 ** (per_image(amount, images) * stops) for stops in self.stops]
        return map_pixels(formulas.scale_light, images, *gains)


def turn_in_rgb(images: Tensor, degrees: Amount) -> Tensor:
    return rotate_about_grey(images, degrees).clamp(0, 1)


def turn_in_lab(images: Tensor, degrees: Amount) -> Tensor:
    return lab_to_rgb(rotate_chroma(rgb_to_lab(images), degrees))


def turn_at_lightness(images: Tensor, degrees: Amount) -> Tensor:
    return map_pixels(formulas.turn_hue_at_lightness, images, degrees)


def add_saturation(images: Tensor, amount: Amount) -> Tensor:
    return map_pixels(formulas.map_saturation, images, 1.0, amount)


def scale_saturation(images: Tensor, stops: Amount) -> Tensor:
    return map_pixels(formulas.map_saturation, images, 2 ** per_image(stops, images), 0.0)


def raise_saturation(images: Tensor, stops: Amount) -> Tensor:
    return map_pixels(formulas.raise_saturation, images, 2 ** -per_image(stops, images))


def fold_saturation(images: Tensor, amount: Amount) -> Tensor:
    return map_pixels(formulas.fold_saturation, images, amount)


def add_value(images: Tensor, amount: Amount) -> Tensor:
    return map_pixels(formulas.add_value, images, amount)
