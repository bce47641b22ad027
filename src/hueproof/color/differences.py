"""How far apart two CIELAB colours look. Colours are (..., 3), with L, a and b last, and broadcast together."""

import torch
from torch import Tensor

from hueproof.color.spaces import lab_to_rgb, rgb_to_lab


def colors_to_lab(rgb: Tensor) -> Tensor:
    """sRGB colours (..., 3) in [0, 1] as Lab colours."""
    return rgb_to_lab(rgb.reshape(-1, 3).T[:, None])[:, 0].T.reshape(rgb.shape)


def colors_to_rgb(lab: Tensor) -> Tensor:
    """The inverse of `colors_to_lab`. Colours outside sRGB are clipped."""
    return lab_to_rgb(lab.reshape(-1, 3).T[:, None])[:, 0].T.reshape(lab.shape)


def delta_e76(first: Tensor, second: Tensor) -> Tensor:
    """The straight distance in Lab."""
    return (first - second).norm(dim=-1)


def _vividness(chroma: Tensor) -> Tensor:
    return (1 + (25 / chroma.clamp_min(1e-3)) ** 7).rsqrt()


def _cos(degrees: Tensor) -> Tensor:
    return degrees.deg2rad().cos()


def ciede2000(first: Tensor, second: Tensor) -> Tensor:
    """The CIE's colour difference of 2000, in which about 1 is just noticeable (Sharma, Wu and Dalal, 2005)."""
    lightnesses, a, b = torch.stack(torch.broadcast_tensors(first, second)).unbind(-1)
    a = a * (1.5 - _vividness(a.hypot(b).mean(0)) / 2)
    chromas, hues = a.hypot(b), b.atan2(a).rad2deg() % 360
    turn = hues[1] - hues[0]
    wraps = turn.abs() > 180
    turn, hue = torch.where(wraps, turn - 360 * turn.sign(), turn), (hues.mean(0) + 180 * wraps) % 360
    chroma, from_middle = chromas.mean(0), (lightnesses.mean(0) - 50).square()
    ripple = 1 - 0.17 * _cos(hue - 30) + 0.24 * _cos(2 * hue) + 0.32 * _cos(3 * hue + 6) - 0.2 * _cos(4 * hue - 63)
    in_lightness = (lightnesses[1] - lightnesses[0]) / (1 + 0.015 * from_middle / (20 + from_middle).sqrt())
    in_chroma = (chromas[1] - chromas[0]) / (1 + 0.045 * chroma)
    in_hue = 2 * chromas.prod(0).sqrt() * (turn / 2).deg2rad().sin() / (1 + 0.015 * chroma * ripple)
    tilt = -2 * _vividness(chroma) * (60 * torch.exp(-(((hue - 275) / 25) ** 2))).deg2rad().sin()
    return (in_lightness.square() + in_chroma.square() + in_hue.square() + tilt * in_chroma * in_hue).sqrt()
