"""Colour actions: one-parameter families of changes to a picture.

An action is written once. Layers lift by it, augmentation samples it, audits sweep it and hardening undoes it.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from hueproof.color import formulas
from hueproof.color.checks import check_images
from hueproof.color.spaces import lab_to_rgb, rgb_to_hsv, rgb_to_lab
from hueproof.errors import InputError, unknown
from hueproof.ops.launch import is_eager
from hueproof.ops.pixels import map_pixels, per_image

Amount = float | Tensor
Shift = Callable[[Tensor, Amount], Tensor]
Space = Literal["rgb", "hsv", "lab"]


@dataclass(frozen=True)
class ColorAction:
    """A change of colour by some amount, where 0 changes nothing and amounts add up.

    Call it with sRGB images (..., 3, H, W) and one amount, or one for each image.
    """

    name: str
    title: str  # what changes, in words
    unit: str
    shift: Shift  # on sRGB, unchecked
    bounds: tuple[float, float]  # of a sweep, and of a group's elements
    steps: int  # in a sweep
    periodic: bool = False  # the bounds meet
    space: Space = "rgb"  # where `move` works
    move: Shift | None = None  # the same action on that space's coordinates, or on filters that read them
    linear: bool = False  # `move` is a rotation

    def __call__(self, images: Tensor, amount: Amount) -> Tensor:
        check_images(images)
        _check_amount(amount)
        return self.shift(images, amount)

    def sweep(self, steps: int | None = None) -> list[float]:
        """Evenly spaced amounts from one bound to the other."""
        low, high = self.bounds
        last = (steps or self.steps) - 1
        return [round(low + (high - low) * step / last, 9) + 0.0 for step in range(last + 1)]


ACTIONS: dict[str, ColorAction] = {}


def register_action(action: ColorAction) -> ColorAction:
    """Make an action known by its name to symmetries, jitter, audits and hardening."""
    if action.name in ACTIONS or not re.fullmatch(r"[a-z]+(-[a-z]+)*", action.name):
        raise InputError(f"an action needs a new name of lower-case letters and hyphens, not {action.name!r}")
    ACTIONS[action.name] = action
    return action


def get_action(name: str | ColorAction) -> ColorAction:
    """The registered action of this name."""
    if isinstance(name, ColorAction):
        return name
    if name not in ACTIONS:
        raise unknown("colour action", name, ACTIONS)
    return ACTIONS[name]


def _check_amount(amount: Amount) -> None:
    if is_eager() and not torch.as_tensor(amount).isfinite().all():
        raise InputError("the amount of a colour shift must be finite")


def shift_hue(images: Tensor, degrees: Amount) -> Tensor:
    """Turn the HSV hue of (..., 3, H, W) by one angle, or by one for each image. 120° takes red to green.

    Takes float sRGB in [0, 1], or uint8, and keeps the dtype.

    >>> shift_hue(torch.tensor([1.0, 0.0, 0.0]).view(3, 1, 1), degrees=60).flatten()
    tensor([1., 1., 0.])
    """
    if not (isinstance(images, Tensor) and images.dtype == torch.uint8):
        check_images(images)
    _check_amount(degrees)
    return map_pixels(formulas.turn_hue, images, degrees)


def encode(images: Tensor, space: Space) -> Tensor:
    """sRGB as the coordinates that a network reads. HSV has its hue in radians here."""
    if space == "hsv":
        return rgb_to_hsv(images) * _channels(images, math.pi / 180, 1, 1)
    return rgb_to_lab(images) if space == "lab" else images


def _channels(like: Tensor, *values: float) -> Tensor:
    return like.new_tensor(values).view(3, 1, 1)


def _each(amount: Amount, images: Tensor) -> Tensor:
    return per_image(amount, images)[..., None, None, None]


def _turn_hue(images: Tensor, degrees: Amount) -> Tensor:
    if isinstance(degrees, int | float) and degrees % 120 == 0:
        return images.roll(int(degrees // 120) % 3, -3)
    return map_pixels(formulas.turn_hue, images, degrees)


def _rotate_about_grey(colours: Tensor, degrees: Amount) -> Tensor:
    angle = _each(degrees, colours) * (math.pi / 180)
    grey, sideways = colours.mean(-3, keepdim=True), (colours.roll(1, -3) - colours.roll(2, -3)) / math.sqrt(3)
    return (grey + (colours - grey) * angle.cos() + sideways * angle.sin()).to(colours.dtype)


def _rotate_chroma(lab: Tensor, degrees: Amount) -> Tensor:
    angle = _each(degrees, lab) * (math.pi / 180)
    lightness, a, b = lab.split(1, -3)
    turned = a * angle.cos() - b * angle.sin(), a * angle.sin() + b * angle.cos()
    return torch.cat([lightness, *(channel.to(lab.dtype) for channel in turned)], -3)


def _add_to_hue(hsv: Tensor, degrees: Amount) -> Tensor:
    # The nudge keeps hues that a turn takes exactly to red on one side of the seam, whatever the rounding.
    hue = (hsv[..., :1, :, :] + _each(degrees, hsv) * (math.pi / 180) + 1e-4).remainder(2 * math.pi) - 1e-4
    return torch.cat([hue.to(hsv.dtype), hsv[..., 1:, :, :]], -3)


@dataclass(frozen=True)
class _AddAndClip:
    channel: int

    def __call__(self, hsv: Tensor, amount: Amount) -> Tensor:
        channels = list(hsv.split(1, -3))
        channels[self.channel] = (channels[self.channel] + _each(amount, hsv)).clamp(0, 1).to(hsv.dtype)
        return torch.cat(channels, -3)


@dataclass(frozen=True)
class _ScaleLight:
    """Gains in linear light, as stops on red, green and blue for each unit of the amount."""

    stops: tuple[float, float, float]

    def __call__(self, images: Tensor, amount: Amount) -> Tensor:
        return map_pixels(formulas.scale_light, images, *(2 ** (per_image(amount, images) * s) for s in self.stops))


# Optical densities of haematoxylin and eosin in red, green and blue (Ruifrok and Johnston, 2001).
_STAINS = torch.tensor([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]], dtype=torch.float64, device="cpu")
_STAIN_AMOUNTS = torch.linalg.pinv(_STAINS).T


@dataclass(frozen=True)
class _ScaleStain:
    stain: int

    def __call__(self, images: Tensor, stops: Amount) -> Tensor:
        vector, unmix = (_channels(images, *table[self.stain].tolist()) for table in (_STAINS, _STAIN_AMOUNTS))
        present = (-images.clamp_min(1 / 255).log() * unmix).sum(-3, keepdim=True).clamp_min(0)
        return (images * torch.exp(present * (1 - 2 ** _each(stops, images)) * vector)).clamp(0, 1).to(images.dtype)


def _turn_rgb(images: Tensor, degrees: Amount) -> Tensor:
    return _rotate_about_grey(images, degrees).clamp(0, 1)


def _turn_lab(images: Tensor, degrees: Amount) -> Tensor:
    return lab_to_rgb(_rotate_chroma(rgb_to_lab(images), degrees))


def _turn_at_lightness(images: Tensor, degrees: Amount) -> Tensor:
    return map_pixels(formulas.turn_hue_at_lightness, images, degrees)


def _add_saturation(images: Tensor, amount: Amount) -> Tensor:
    return map_pixels(formulas.map_saturation, images, 1.0, amount)


def _scale_saturation(images: Tensor, stops: Amount) -> Tensor:
    return map_pixels(formulas.map_saturation, images, 2 ** per_image(stops, images), 0.0)


def _raise_saturation(images: Tensor, stops: Amount) -> Tensor:
    return map_pixels(formulas.raise_saturation, images, 2 ** -per_image(stops, images))


def _fold_saturation(images: Tensor, amount: Amount) -> Tensor:
    return map_pixels(formulas.fold_saturation, images, amount)


def _add_value(images: Tensor, amount: Amount) -> Tensor:
    return map_pixels(formulas.add_value, images, amount)


_CIRCLE = (-180.0, 180.0)
for _action in (
    ColorAction("hue", "HSV hue turn", "°", _turn_hue, _CIRCLE, 37, True, space="hsv", move=_add_to_hue),
    ColorAction(
        "rgb-hue",
        "rotation about the grey axis",
        "°",
        _turn_rgb,
        _CIRCLE,
        13,
        True,
        move=_rotate_about_grey,
        linear=True,
    ),
    ColorAction(
        "lab-hue", "Lab hue turn", "°", _turn_lab, _CIRCLE, 13, True, space="lab", move=_rotate_chroma, linear=True
    ),
    ColorAction("iso-hue", "hue turn at constant lightness", "°", _turn_at_lightness, _CIRCLE, 13, True),
    ColorAction("sat", "added saturation", "", _add_saturation, (-1, 1), 21, space="hsv", move=_AddAndClip(1)),
    ColorAction("sat-gain", "saturation gain", "stops", _scale_saturation, (-2, 2), 9),
    ColorAction("sat-power", "saturation power", "stops", _raise_saturation, (-1, 1), 9),
    ColorAction("sat-fold", "folded saturation", "", _fold_saturation, (-1, 1), 9, True),
    ColorAction("val", "added value", "", _add_value, (-0.5, 0.5), 11, space="hsv", move=_AddAndClip(2)),
    ColorAction("exposure", "exposure", "stops", _ScaleLight((1, 1, 1)), (-3, 3), 7),
    ColorAction("temperature", "white balance from blue to amber", "stops", _ScaleLight((0.5, 0, -0.5)), (-3, 3), 7),
    ColorAction("tint", "white balance from green to magenta", "stops", _ScaleLight((0.5, -0.5, 0.5)), (-1.5, 1.5), 7),
    ColorAction("haematoxylin", "haematoxylin stain", "stops", _ScaleStain(0), (-1, 1), 5),
    ColorAction("eosin", "eosin stain", "stops", _ScaleStain(1), (-1, 1), 5),
):
    register_action(_action)
