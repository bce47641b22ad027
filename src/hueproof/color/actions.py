"""Colour actions: one-parameter families of changes to a picture.

An action is written once. Layers lift by it, augmentation samples it, audits sweep it and hardening undoes it.
"""

import math
import re
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from hueproof.color import formulas, shifts, units
from hueproof.color.checks import check_images
from hueproof.color.imaging import OnePart, check_floats_or_bytes
from hueproof.color.shifts import Amount, Shift
from hueproof.color.spaces import rgb_to_hsv, rgb_to_lab
from hueproof.errors import InputError, unknown
from hueproof.ops import is_eager
from hueproof.ops.pixels import map_pixels

Space = Literal["rgb", "hsv", "lab"]


@dataclass(frozen=True)
class ColorAction:
    """A change of colour by some amount, where 0 changes nothing.

    Call it with sRGB images (..., 3, H, W) and one amount, or one for each image.

    >>> exposure = get_action("exposure")
    >>> exposure(torch.rand(8, 3, 32, 32), -2.0).shape
    torch.Size([8, 3, 32, 32])
    >>> exposure.describe(-2.0)
    'exposure at −2 stops'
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
    reversible: bool = True  # amounts add up, so the opposite amount undoes it. Noise and compression are not

    def __call__(self, images: Tensor, amount: Amount) -> Tensor:
        check_images(images)
        check_amount(amount)
        return self.shift(images, amount)

    def sweep(self, steps: int | None = None) -> list[float]:
        """Evenly spaced amounts from one bound to the other."""
        low, high = self.bounds
        last = (steps or self.steps) - 1
        # Adding zero turns a negative zero into a plain one.
        return [round(low + (high - low) * step / last, 9) + 0.0 for step in range(last + 1)]

    def describe(self, amount: float) -> str:
        """A phrase for a report, such as "an amber cast from a 2850 K light"."""
        return units.describe_amount(self.title, float(amount), self.unit)

    def format_amount(self, amount: float) -> str:
        """The amount alone, for an axis or a table, such as "−2 stops" or "2850 K light"."""
        return units.format_amount(float(amount), self.unit)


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


def check_amount(amount: Amount) -> None:
    if is_eager() and not torch.as_tensor(amount).isfinite().all():
        raise InputError("the amount of a colour shift must be finite")


def shift_hue(images: Tensor, degrees: Amount) -> Tensor:
    """Turn the HSV hue of (..., 3, H, W) by one angle, or by one for each image. 120° takes red to green.

    Takes float sRGB in [0, 1], or uint8, and keeps the dtype.

    >>> shift_hue(torch.tensor([1.0, 0.0, 0.0]).view(3, 1, 1), degrees=60).flatten()
    tensor([1., 1., 0.])
    """
    check_floats_or_bytes(images)
    check_amount(degrees)
    return map_pixels(formulas.turn_hue, images, degrees)


def encode(images: Tensor, space: Space) -> Tensor:
    """sRGB as the coordinates that a network reads. HSV has its hue in radians here."""
    if space == "hsv":
        return rgb_to_hsv(images) * images.new_tensor([math.pi / 180, 1, 1]).view(3, 1, 1)
    return rgb_to_lab(images) if space == "lab" else images


def _turn(name: str, title: str, shift: Shift, *, steps: int = 13, **options: Any) -> None:
    register_action(ColorAction(name, title, "°", shift, bounds=(-180.0, 180.0), steps=steps, periodic=True, **options))


def _add(name: str, title: str, unit: str, shift: Shift | None = None, **options: Any) -> None:
    register_action(ColorAction(name, title, unit, shift or OnePart(name), **options))


_turn("hue", "HSV hue turn", shifts.turn_hue, steps=37, space="hsv", move=shifts.add_to_hue)
_turn("rgb-hue", "rotation about the grey axis", shifts.turn_in_rgb, move=shifts.rotate_about_grey, linear=True)
_turn("lab-hue", "Lab hue turn", shifts.turn_in_lab, space="lab", move=shifts.rotate_chroma, linear=True)
_turn("iso-hue", "hue turn at constant lightness", shifts.turn_at_lightness)

_add(
    "sat",
    "added saturation",
    "",
    shifts.add_saturation,
    bounds=(-1, 1),
    steps=21,
    space="hsv",
    move=shifts.AddAndClip(1),
)
_add("sat-gain", "saturation gain", "stops", shifts.scale_saturation, bounds=(-2, 2), steps=9)
_add("sat-power", "saturation power", "stops", shifts.raise_saturation, bounds=(-1, 1), steps=9)
_add("sat-fold", "folded saturation", "", shifts.fold_saturation, bounds=(-1, 1), steps=9, periodic=True)
_add("val", "added value", "", shifts.add_value, bounds=(-0.5, 0.5), steps=11, space="hsv", move=shifts.AddAndClip(2))

_add("exposure", "exposure", "stops", shifts.ScaleLight((1, 1, 1)), bounds=(-3, 3), steps=7)
_add(
    "temperature",
    "white balance from blue to amber",
    "stops",
    shifts.ScaleLight((0.5, 0, -0.5)),
    bounds=(-3, 3),
    steps=7,
)
_add(
    "tint",
    "white balance from green to magenta",
    "stops",
    shifts.ScaleLight((0.5, -0.5, 0.5)),
    bounds=(-1.5, 1.5),
    steps=7,
)

_add("white-balance", "white balance", "mireds", bounds=(-300, 300), steps=13)
_add("tone", "tone curve", "stops", bounds=(-2, 2), steps=9)
_add("contrast", "contrast", "stops", bounds=(-1.5, 1.5), steps=7)
_add("channel-mix", "channel mixing", "", bounds=(-0.6, 0.6), steps=7, reversible=False)
_add("low-light", "a dark, noisy frame", "stops", bounds=(-8, 0), steps=9, reversible=False)
_add("noise", "sensor noise", "stops", bounds=(0, 6), steps=7, reversible=False)
_add("jpeg", "JPEG", "quality lost", bounds=(0, 90), steps=7, reversible=False)

_add("haematoxylin", "haematoxylin stain", "stops", bounds=(-1, 1), steps=5)
_add("eosin", "eosin stain", "stops", bounds=(-1, 1), steps=5)
_add("haematoxylin-hue", "haematoxylin's colour", "°", bounds=(-45, 45), steps=7, reversible=False)
_add("eosin-hue", "eosin's colour", "°", bounds=(-45, 45), steps=7, reversible=False)
