"""How far apart two CIELAB colours look. Colours are (..., 3), with L, a and b last, and broadcast together.

Gradients are finite everywhere, so both differences can serve as losses.
"""

import torch
from torch import Tensor

from hueproof.color.spaces import lab_to_rgb, rgb_to_lab


def colors_to_lab(rgb: Tensor) -> Tensor:
    """sRGB colours (..., 3) in [0, 1] as Lab colours."""
    picture = rgb.reshape(-1, 3).T[:, None]
    return rgb_to_lab(picture)[:, 0].T.reshape(rgb.shape)


def colors_to_rgb(lab: Tensor) -> Tensor:
    """The inverse of `colors_to_lab`. Colours outside sRGB are clipped."""
    picture = lab.reshape(-1, 3).T[:, None]
    return lab_to_rgb(picture)[:, 0].T.reshape(lab.shape)


def delta_e76(first: Tensor, second: Tensor) -> Tensor:
    """The straight distance in Lab.

    >>> delta_e76(torch.tensor([50.0, 3.0, 0.0]), torch.tensor([50.0, 0.0, 4.0]))
    tensor(5.)
    """
    return (first - second).norm(dim=-1)


def _root(value: Tensor) -> Tensor:
    """A square root whose gradient at zero is zero, and not infinite."""
    is_zero = value <= torch.finfo(value.dtype).tiny ** 0.5
    return torch.where(is_zero, 0.0, torch.where(is_zero, 1.0, value).sqrt())


def _chroma(a: Tensor, b: Tensor) -> Tensor:
    return _root(a.square() + b.square())


def _vividness(chroma: Tensor) -> Tensor:
    """Near 0 for greys, and near 1 for a chroma well above 25."""
    return (chroma / 25) ** 3.5 * (1 + (chroma / 25) ** 7).rsqrt()


def _cos(degrees: Tensor) -> Tensor:
    return degrees.deg2rad().cos()


def _sin(degrees: Tensor) -> Tensor:
    return degrees.deg2rad().sin()


def ciede2000(first: Tensor, second: Tensor) -> Tensor:
    """The CIE's colour difference of 2000, in which about 1 is just noticeable (Sharma, Wu and Dalal, 2005).

    >>> ciede2000(torch.tensor([50.0, 2.6772, -79.7751]), torch.tensor([50.0, 0.0, -82.7485]))
    tensor(2.0425)
    """
    both = torch.stack(torch.broadcast_tensors(first, second))
    lightnesses, a, b = both.to(torch.promote_types(both.dtype, torch.float32)).unbind(-1)
    a = a * (1.5 - _vividness(_chroma(a, b).mean(0)) / 2)
    chromas = _chroma(a, b)
    # Grey has no hue. The standard gives it 0°, and this gives it no gradient either.
    is_grey = chromas == 0
    hues = torch.atan2(b.masked_fill(is_grey, 0), a.masked_fill(is_grey, 1)).rad2deg() % 360

    turn = hues[1] - hues[0]
    wraps = turn.abs() > 180
    turn = torch.where(wraps, turn - 360 * turn.sign(), turn)
    hue = (hues.mean(0) + 180 * wraps) % 360
    chroma = chromas.mean(0)
    from_middle = (lightnesses.mean(0) - 50).square()

    ripple = 1 - 0.17 * _cos(hue - 30) + 0.24 * _cos(2 * hue) + 0.32 * _cos(3 * hue + 6) - 0.2 * _cos(4 * hue - 63)
    in_lightness = (lightnesses[1] - lightnesses[0]) / (1 + 0.015 * from_middle / (20 + from_middle).sqrt())
    in_chroma = (chromas[1] - chromas[0]) / (1 + 0.045 * chroma)
    in_hue = 2 * _root(chromas[0] * chromas[1]) * _sin(turn / 2) / (1 + 0.015 * chroma * ripple)
    tilt_in_blue = -2 * _vividness(chroma) * _sin(60 * torch.exp(-((hue - 275) / 25).square()))
    difference = _root(in_lightness.square() + in_chroma.square() + in_hue.square() + tilt_in_blue * in_chroma * in_hue)
    return difference.to(both.dtype) if both.is_floating_point() else difference
