"""Colour spaces, actions, groups and canonical forms. Images are float sRGB in [0, 1], shaped (..., 3, H, W)."""

from hueproof.color.actions import ACTIONS, ColorAction, get_action, register_action, shift_hue
from hueproof.color.canonical import CANONICAL_FORMS, CanonicalForm
from hueproof.color.checks import check_images
from hueproof.color.differences import ciede2000, delta_e76
from hueproof.color.families import CAMERA, FAMILIES, STAIN, ShiftFamily
from hueproof.color.groups import ColorGroup, Cycle, Lift
from hueproof.color.jitter import Jitter
from hueproof.color.names import expand_names
from hueproof.color.ranges import parse_ranges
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
from hueproof.color.tissue import looks_like_he
from hueproof.color.units import kelvin_to_mireds

__all__ = [
    "ACTIONS",
    "CAMERA",
    "CANONICAL_FORMS",
    "FAMILIES",
    "STAIN",
    "CanonicalForm",
    "ColorAction",
    "ColorGroup",
    "Cycle",
    "Jitter",
    "Lift",
    "ShiftFamily",
    "Symmetry",
    "check_images",
    "ciede2000",
    "delta_e76",
    "expand_names",
    "get_action",
    "hsl_to_rgb",
    "hsv_to_rgb",
    "kelvin_to_mireds",
    "lab_to_rgb",
    "linear_to_rgb",
    "looks_like_he",
    "oklab_to_rgb",
    "parse_ranges",
    "register_action",
    "rgb_to_grey",
    "rgb_to_hsl",
    "rgb_to_hsv",
    "rgb_to_lab",
    "rgb_to_linear",
    "rgb_to_oklab",
    "shift_hue",
]
