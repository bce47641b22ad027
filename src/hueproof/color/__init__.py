"""Colour spaces, actions, groups and canonical forms. Images are float sRGB in [0, 1], shaped (..., 3, H, W)."""

from hueproof.color.actions import ACTIONS, ColorAction, get_action, register_action, shift_hue
from hueproof.color.canonical import CANONICAL_FORMS, CanonicalForm
from hueproof.color.checks import check_images
from hueproof.color.differences import ciede2000, delta_e76
from hueproof.color.groups import ColorGroup, Cycle, Lift
from hueproof.color.jitter import Jitter
from hueproof.color.spaces import (
    hsl_to_rgb,
    hsv_to_rgb,
    lab_to_rgb,
    linear_to_rgb,
    oklab_to_rgb,
    rgb_to_grey,
    rgb_to_hsl,
    rgb_to_hsv,
    rgb_to_lab,
    rgb_to_linear,
    rgb_to_oklab,
)
from hueproof.color.symmetry import Symmetry

__all__ = [
    "ACTIONS",
    "CANONICAL_FORMS",
    "CanonicalForm",
    "ColorAction",
    "ColorGroup",
    "Cycle",
    "Jitter",
    "Lift",
    "Symmetry",
    "check_images",
    "ciede2000",
    "delta_e76",
    "get_action",
    "hsl_to_rgb",
    "hsv_to_rgb",
    "lab_to_rgb",
    "linear_to_rgb",
    "oklab_to_rgb",
    "register_action",
    "rgb_to_grey",
    "rgb_to_hsl",
    "rgb_to_hsv",
    "rgb_to_lab",
    "rgb_to_linear",
    "rgb_to_oklab",
    "shift_hue",
]
