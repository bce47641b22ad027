"""Canonical forms: measure how far a picture has been shifted, and shift it back.

Each measure moves exactly as its action does, so all shifts of one picture end as the same canonical picture.
"""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from hueproof.color import formulas
from hueproof.color.actions import ACTIONS
from hueproof.color.spaces import rgb_to_hsv, rgb_to_linear
from hueproof.errors import unknown
from hueproof.ops.pixels import map_pixels

_STARTS = 24  # angles from which the best hue is sought
_NEWTON_STEPS = 5


def pixel_grid(images: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's place down (H, 1) and across (W,), from -1 to 1."""
    down, across = (
        (2 * torch.arange(side, device=images.device, dtype=images.dtype) + 1) / side - 1 for side in images.shape[-2:]
    )
    return down[:, None], across


def hue_moments(degrees: Tensor, weights: Tensor, harmonics: int) -> Tensor:
    """Sums of `weight * (cos, sin)(k * hue)`: from hues (B, P) and weights (B, bins, P) to (B, bins, 2, harmonics)."""
    multiples = torch.arange(1, harmonics + 1, device=degrees.device, dtype=degrees.dtype) * (math.pi / 180)
    angles = degrees[:, None] * multiples[:, None]
    return torch.stack([weights @ angles.cos().mT, weights @ angles.sin().mT], 2)


def series_peak(series: Tensor) -> Tensor:
    """The angle in degrees at which each Fourier series (B, 2, harmonics) is largest.

    Every start climbs to its own peak before they are compared, so the answer does not depend on a grid.
    """
    cos, sin = series[:, None].unbind(2)
    k = torch.arange(1, series.shape[-1] + 1, device=series.device, dtype=series.dtype)
    angles = torch.arange(_STARTS, device=series.device, dtype=series.dtype)[None] * (2 * math.pi / _STARTS)
    for _ in range(_NEWTON_STEPS + 1):
        reached, phases = angles, angles[..., None] * k
        terms = cos * phases.cos() + sin * phases.sin()
        slope, bend = ((sin * phases.cos() - cos * phases.sin()) * k).sum(-1), (terms * k * k).sum(-1)
        angles = angles + slope / (bend.maximum(slope.abs() * (_STARTS / math.pi)) + 1e-30)
    # Starts that are still climbing can tie with the peak to within rounding. Their last step tells them apart.
    height = terms.sum(-1) - (angles - reached).abs() * series.abs().sum((1, 2))[:, None]
    return angles.gather(1, height.argmax(1, keepdim=True))[:, 0] * (180 / math.pi)


class CanonicalForm(ABC):
    """A measure of pictures (B, 3, H, W) that follows some colour actions, and the shift that sets it to a target."""

    name: str
    actions: tuple[str, ...]  # what it undoes
    target: tuple[float, ...]  # for training from scratch

    @abstractmethod
    def measure(self, images: Tensor) -> Tensor:
        """Shaped (B, len(target))."""

    @abstractmethod
    def restore(self, images: Tensor, measured: Tensor, target: Tensor) -> Tensor: ...


class HueForm(CanonicalForm):
    """The dominant hue in degrees, by chroma and nearness to the centre.

    It is close to the circular mean. Where two or three hues cancel in that mean, the higher harmonics pick one.
    """

    name, actions, target = "hue", ("hue",), (0.0,)
    harmonics = (1.0, 0.2, 0.05)
    chroma_power = 2
    focus = 5.0

    def moments(self, images: Tensor) -> Tensor:
        """Shaped (B, 2, harmonics): weighted means of the hues' cosines and sines, which fade to zero with colour."""
        hue, saturation, value = rgb_to_hsv(images).unbind(1)
        down, across = pixel_grid(images)
        # A little off centre and finely rippled, so that neither mirrored halves nor a chequerboard tie.
        window = torch.exp(-self.focus * (down - 0.03).square()) * torch.exp(-self.focus * (across - 0.05).square())
        ripple = [torch.arange(side, device=images.device).remainder(2) * 0.02 + 1 for side in images.shape[-2:]]
        window = window * ripple[0][:, None] * ripple[1]
        weights = ((saturation * value) ** self.chroma_power * (window / window.sum())).flatten(1)[:, None]
        return hue_moments(hue.flatten(1), weights / (weights.sum(2, keepdim=True) + 1e-5), len(self.harmonics))[:, 0]

    def measure(self, images: Tensor) -> Tensor:
        return series_peak(self.moments(images) * images.new_tensor(self.harmonics))[:, None]

    def restore(self, images: Tensor, measured: Tensor, target: Tensor) -> Tensor:
        return map_pixels(formulas.turn_hue, images, (target - measured)[:, 0])


class LightForm(CanonicalForm):
    """The level of the highlights in stops, over all channels (exposure) or in each (white balance and exposure).

    A high power mean stands in for the white point: it scales exactly with a gain, and one pixel cannot sway it.
    """

    exponent = 6

    def __init__(self, name: str, actions: tuple[str, ...], channels: int) -> None:
        self.name, self.actions, self.target = name, actions, (-0.9,) * channels

    def measure(self, images: Tensor) -> Tensor:
        light = rgb_to_linear(images).reshape(images.shape[0], len(self.target), -1)
        top = light.amax(2, keepdim=True).clamp_min(1e-6)
        level = (light / top).square().pow(self.exponent // 2).mean(2).clamp_min(1e-12)
        return level.log2() / self.exponent + top[..., 0].log2()

    def restore(self, images: Tensor, measured: Tensor, target: Tensor) -> Tensor:
        return map_pixels(formulas.scale_light, images, *(2 ** (target - measured)).expand(-1, 3).unbind(1))


class _SaturationForm(CanonicalForm):
    @staticmethod
    def _saturation(images: Tensor) -> tuple[Tensor, Tensor]:
        """Each pixel's saturation and weight. Dark pixels have a noisy saturation, so they count less."""
        _, saturation, value = rgb_to_hsv(images).flatten(2).unbind(1)
        weights = value * (saturation > 0)
        return saturation, weights / weights.sum(1, keepdim=True).clamp_min(1e-12)


class SaturationGainForm(_SaturationForm):
    """The mean saturation, in stops."""

    name, actions, target = "sat-gain", ("sat-gain",), (-1.3,)

    def measure(self, images: Tensor) -> Tensor:
        saturation, weights = self._saturation(images)
        return (saturation * weights).sum(1, keepdim=True).clamp_min(1e-3).log2()

    def restore(self, images: Tensor, measured: Tensor, target: Tensor) -> Tensor:
        return ACTIONS["sat-gain"].shift(images, (target - measured)[:, 0])


class SaturationPowerForm(_SaturationForm):
    """The exponent, in stops, that the geometric mean of saturation has as a power of 1/e."""

    name, actions, target = "sat-power", ("sat-power",), (0.0,)

    def measure(self, images: Tensor) -> Tensor:
        saturation, weights = self._saturation(images)
        return -(-saturation.clamp_min(1e-12).log() * weights).sum(1, keepdim=True).clamp_min(1e-3).log2()

    def restore(self, images: Tensor, measured: Tensor, target: Tensor) -> Tensor:
        return ACTIONS["sat-power"].shift(images, (target - measured)[:, 0])


class SaturationForm(_SaturationForm):
    """The mean and the deviation of saturation, which follow both gains and offsets."""

    name, actions, target = "sat", ("sat-gain", "sat"), (0.5, 0.2)

    def measure(self, images: Tensor) -> Tensor:
        saturation, weights = self._saturation(images)
        mean = (saturation * weights).sum(1, keepdim=True)
        deviation = ((saturation - mean).square() * weights).sum(1, keepdim=True).sqrt()
        return torch.cat([mean, deviation.clamp_min(1e-3)], 1)

    def restore(self, images: Tensor, measured: Tensor, target: Tensor) -> Tensor:
        gain = target[..., 1] / measured[:, 1]
        return map_pixels(formulas.map_saturation, images, gain, target[..., 0] - measured[:, 0] * gain)


CANONICAL_FORMS: dict[str, CanonicalForm] = {
    form.name: form
    for form in (
        LightForm("wb", ("temperature", "tint", "exposure"), 3),
        LightForm("exposure", ("exposure",), 1),
        SaturationForm(),
        SaturationGainForm(),
        SaturationPowerForm(),
        HueForm(),
    )
}


def get_form(name: str) -> CanonicalForm:
    if name not in CANONICAL_FORMS:
        raise unknown("canonical form", name, CANONICAL_FORMS)
    return CANONICAL_FORMS[name]
