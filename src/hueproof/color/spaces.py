"""Conversions between colour spaces.

All take and return float tensors shaped (..., 3, H, W), and have finite gradients everywhere, grey and black included.
"RGB" means sRGB in [0, 1].

>>> import torch
>>> orange = torch.tensor([1.0, 0.5, 0.0]).view(3, 1, 1)
>>> rgb_to_hsv(orange).flatten()
tensor([30.,  1.,  1.])
>>> rgb_to_lab(orange).flatten().round()
tensor([67., 43., 74.])
"""

from torch import Tensor

from hueproof.color import formulas
from hueproof.errors import InputError
from hueproof.ops.pixels import Formula, map_pixels


def _convert(function: Formula, images: Tensor) -> Tensor:
    if not images.is_floating_point():
        raise InputError(f"colour conversions take float images, not {images.dtype}; divide bytes by 255")
    return map_pixels(function, images)


def rgb_to_linear(images: Tensor) -> Tensor:
    """Undo the sRGB curve, giving light in [0, 1]."""
    return _convert(formulas.rgb_to_linear, images)


def linear_to_rgb(images: Tensor) -> Tensor:
    """Apply the sRGB curve to light in [0, 1]."""
    return _convert(formulas.linear_to_rgb, images)


def rgb_to_hsv(images: Tensor) -> Tensor:
    """Hue in degrees in [0, 360), with 0 for grey; saturation and value in [0, 1]."""
    return _convert(formulas.rgb_to_hsv, images)


def hsv_to_rgb(images: Tensor) -> Tensor:
    """The inverse of `rgb_to_hsv`. Hue may be any angle."""
    return _convert(formulas.hsv_to_rgb, images)


def rgb_to_hsl(images: Tensor) -> Tensor:
    """Hue in degrees in [0, 360), with 0 for grey; saturation and lightness in [0, 1]."""
    return _convert(formulas.rgb_to_hsl, images)


def hsl_to_rgb(images: Tensor) -> Tensor:
    """The inverse of `rgb_to_hsl`. Hue may be any angle."""
    return _convert(formulas.hsl_to_rgb, images)


def rgb_to_lab(images: Tensor) -> Tensor:
    """CIELAB under D65: L in [0, 100], a and b within ±110."""
    return _convert(formulas.rgb_to_lab, images)


def lab_to_rgb(images: Tensor) -> Tensor:
    """The inverse of `rgb_to_lab`. Colours outside sRGB are clipped."""
    return _convert(formulas.lab_to_rgb, images)


def rgb_to_oklab(images: Tensor) -> Tensor:
    """OKLab: L in [0, 1], a and b within ±0.32."""
    return _convert(formulas.rgb_to_oklab, images)


def oklab_to_rgb(images: Tensor) -> Tensor:
    """The inverse of `rgb_to_oklab`. Colours outside sRGB are clipped."""
    return _convert(formulas.oklab_to_rgb, images)


def rgb_to_grey(images: Tensor) -> Tensor:
    """Luma (0.299 R + 0.587 G + 0.114 B), repeated in three channels."""
    return formulas.luma(*images.split(1, dim=-3)).expand_as(images).contiguous()
