"""sRGB's transfer function, clipped at both ends. It is a straight line up to a knee, and a curve from there on."""

from typing import Any

import torch
from torch import Tensor

VALUE_AT_KNEE = 0.04045
LIGHT_AT_KNEE = 0.0031308
STRAIGHT_SLOPE = 12.92
# Added contrast can take a value past white, and a lower exposure can bring it back.
HIGHEST_VALUE = 1.25


def curve_to_light(value: Any) -> Any:
    return ((value + 0.055) / 1.055) ** 2.4


def curve_to_value(light: Any) -> Any:
    return light ** (1 / 2.4) * 1.055 - 0.055


def to_light(value: Tensor) -> Tensor:
    """sRGB, clipped to 0..1.25, as linear light."""
    value = value.clamp(0.0, HIGHEST_VALUE)
    return torch.where(value > VALUE_AT_KNEE, curve_to_light(value), value / STRAIGHT_SLOPE)


def to_value(light: Tensor) -> Tensor:
    """Linear light as sRGB, clipped to 0..1."""
    curved = curve_to_value(light.clamp_min(LIGHT_AT_KNEE))
    return torch.where(light > LIGHT_AT_KNEE, curved, light * STRAIGHT_SLOPE).clamp(0, 1)
