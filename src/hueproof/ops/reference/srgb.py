"""The curved part of sRGB's transfer function, on tensors and arrays. Below the knee it is a straight line."""

from typing import Any

VALUE_AT_KNEE = 0.04045
LIGHT_AT_KNEE = 0.0031308
STRAIGHT_SLOPE = 12.92
# Compiled loops follow the curve this far past white.
HIGHEST_VALUE = 1.25


def curve_to_light(value: Any) -> Any:
    return ((value + 0.055) / 1.055) ** 2.4


def curve_to_value(light: Any) -> Any:
    return light ** (1 / 2.4) * 1.055 - 0.055
