"""Canonical forms: measure how far a picture has been shifted, and shift it back.

Each measure moves exactly as its action does, so all shifts of one picture end as the same canonical picture.
Behind another form that holds only if the earlier one commutes with the shift: see `exact_actions`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable

import torch
from torch import Tensor

from hueproof.color import formulas
from hueproof.color.actions import ACTIONS
from hueproof.color.spaces import rgb_to_hsv, rgb_to_linear
from hueproof.errors import unknown
from hueproof.ops.arithmetic import Value, formula, maximum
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
    cos, sin = series[:, None].unbind(2)  # the coefficients
    k = torch.arange(1, series.shape[-1] + 1, device=series.device, dtype=series.dtype)
    angles = torch.arange(_STARTS, device=series.device, dtype=series.dtype)[None] * (2 * math.pi / _STARTS)
    for _ in range(_NEWTON_STEPS + 1):
        reached = angles
        phases = angles[..., None] * k
        terms = cos * phases.cos() + sin * phases.sin()
        slope = ((sin * phases.cos() - cos * phases.sin()) * k).sum(-1)
        bend = (terms * k * k).sum(-1)
        angles = angles + slope / (bend.maximum(slope.abs() * (_STARTS / math.pi)) + 1e-30)
    # Starts that are still climbing can tie with the peak to within rounding. Their last step tells them apart.
    height = terms.sum(-1) - (angles - reached).abs() * series.abs().sum((1, 2))[:, None]
    return angles.gather(1, height.argmax(1, keepdim=True))[:, 0] * (180 / math.pi)


class CanonicalForm(ABC):
    """A measure of pictures (B, 3, H, W) that follows some colour actions, and the shift that sets it to a target."""

    name: str
    actions: tuple[str, ...]  # what it undoes
    target: tuple[float, ...]  # for training from scratch
    commutes_with: tuple[str, ...] = ()  # other actions, which give the same picture before it as after it

    @abstractmethod
    def measure(self, images: Tensor) -> Tensor:
        """Shaped (B, len(target))."""

    @abstractmethod
    def restore(self, images: Tensor, measured: Tensor, target: Tensor) -> Tensor: ...


class HueForm(CanonicalForm):
    """The dominant hue in degrees, by chroma and nearness to the centre.

    It is close to the circular mean. Where two or three hues cancel in that mean, the higher harmonics pick one.
    """

    name = "hue"
    actions = ("hue",)
    target = (0.0,)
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


def _highlight_stops(light: Tensor) -> Tensor:
    """The level of the highlights in stops, from linear light (B, channels, pixels) to (B, channels).

    A sixth-power mean stands in for the white point: it scales exactly with a gain, and one pixel cannot sway it.
    """
    top = light.amax(2, keepdim=True).clamp_min(1e-6)
    level = (light / top).square().pow(3).mean(2).clamp_min(1e-12)
    return level.log2() / 6 + top[..., 0].log2()


class WhiteBalanceForm(CanonicalForm):
    """The level of each channel's highlights, in stops."""

    name = "wb"
    actions = ("temperature", "tint", "exposure")
    target = (-0.9, -0.9, -0.9)

    def measure(self, images: Tensor) -> Tensor:
        return _highlight_stops(rgb_to_linear(images).flatten(2))

    def restore(self, images: Tensor, measured: Tensor, target: Tensor) -> Tensor:
        return map_pixels(formulas.scale_light, images, *(2 ** (target - measured)).unbind(1))


@formula
def _expose_keeping_colour(r: Value, g: Value, b: Value, gain: Value) -> formulas.Pixel:
    """A gain in linear light. A pixel that it takes past white is dimmed as a whole, which keeps hue and saturation."""
    r, g, b = formulas.rgb_to_linear(maximum(r, 0.0), maximum(g, 0.0), maximum(b, 0.0))
    r, g, b = formulas.linear_to_rgb(r * gain, g * gain, b * gain)
    top = maximum(maximum(maximum(r, g), b), 1.0)
    return r / top, g / top, b / top


class ExposureForm(CanonicalForm):
    """The level of the highlights in stops, by each pixel's largest channel, which hue and saturation do not move.

    It commutes with hue turns and saturation gains but for channels below 4%, where sRGB's curve turns straight.
    """

    name = "exposure"
    actions = ("exposure",)
    target = (-0.9,)

    def measure(self, images: Tensor) -> Tensor:
        return _highlight_stops(rgb_to_linear(images).amax(1, keepdim=True).flatten(2))

    def restore(self, images: Tensor, measured: Tensor, target: Tensor) -> Tensor:
        return map_pixels(_expose_keeping_colour, images, 2 ** (target - measured)[:, 0])


class _ExposureOfAllChannels(ExposureForm):
    """The exposure form of format 1, which measures and clips every channel, and so does not commute with hue."""

    def measure(self, images: Tensor) -> Tensor:
        return _highlight_stops(rgb_to_linear(images).flatten(1)[:, None])

    def restore(self, images: Tensor, measured: Tensor, target: Tensor) -> Tensor:
        gain = 2 ** (target - measured)[:, 0]
        return map_pixels(formulas.scale_light, images, gain, gain, gain)


class _SaturationForm(CanonicalForm):
    commutes_with = ("hue",)

    @staticmethod
    def _saturation(images: Tensor) -> tuple[Tensor, Tensor]:
        """Each pixel's saturation and weight. Dark pixels have a noisy saturation, so they count less."""
        _, saturation, value = rgb_to_hsv(images).flatten(2).unbind(1)
        weights = value * (saturation > 0)
        return saturation, weights / weights.sum(1, keepdim=True).clamp_min(1e-12)


class SaturationGainForm(_SaturationForm):
    """The mean saturation, in stops."""

    name = "sat-gain"
    actions = ("sat-gain",)
    target = (-1.3,)

    def measure(self, images: Tensor) -> Tensor:
        saturation, weights = self._saturation(images)
        return (saturation * weights).sum(1, keepdim=True).clamp_min(1e-3).log2()

    def restore(self, images: Tensor, measured: Tensor, target: Tensor) -> Tensor:
        return ACTIONS["sat-gain"].shift(images, (target - measured)[:, 0])


class SaturationPowerForm(_SaturationForm):
    """The exponent, in stops, that the geometric mean of saturation has as a power of 1/e."""

    name = "sat-power"
    actions = ("sat-power",)
    target = (0.0,)

    def measure(self, images: Tensor) -> Tensor:
        saturation, weights = self._saturation(images)
        return -(-saturation.clamp_min(1e-12).log() * weights).sum(1, keepdim=True).clamp_min(1e-3).log2()

    def restore(self, images: Tensor, measured: Tensor, target: Tensor) -> Tensor:
        return ACTIONS["sat-power"].shift(images, (target - measured)[:, 0])


class SaturationForm(_SaturationForm):
    """The mean and the deviation of saturation, which follow both gains and offsets."""

    name = "sat"
    actions = ("sat-gain", "sat")
    target = (0.5, 0.2)

    def measure(self, images: Tensor) -> Tensor:
        saturation, weights = self._saturation(images)
        mean = (saturation * weights).sum(1, keepdim=True)
        deviation = ((saturation - mean).square() * weights).sum(1, keepdim=True).sqrt()
        return torch.cat([mean, deviation.clamp_min(1e-3)], 1)

    def restore(self, images: Tensor, measured: Tensor, target: Tensor) -> Tensor:
        gain = target[..., 1] / measured[:, 1]
        return map_pixels(formulas.map_saturation, images, gain, target[..., 0] - measured[:, 0] * gain)


# In the order in which they are applied: light first and hue last, the reverse of what a camera and an editor do.
CANONICAL_FORMS: dict[str, CanonicalForm] = {
    form.name: form
    for form in (
        WhiteBalanceForm(),
        ExposureForm(),
        SaturationForm(),
        SaturationGainForm(),
        SaturationPowerForm(),
        HueForm(),
    )
}
# What a name means to weights that were stored in format 1.
FORMAT_1_FORMS: dict[str, CanonicalForm] = {"exposure": _ExposureOfAllChannels()}


def get_form(name: str) -> CanonicalForm:
    if name not in CANONICAL_FORMS:
        raise unknown("canonical form", name, CANONICAL_FORMS)
    return CANONICAL_FORMS[name]


def exact_actions(names: Iterable[str]) -> list[str]:
    """The actions that these forms, applied in this order, undo exactly while nothing clips. Others they only reduce.

    No order makes both hue and white balance exact. Turns and gains, taken by turns, can move a picture's colours
    almost anywhere, so whatever ignored both exactly would have to ignore almost all colour.

    >>> exact_actions(["sat-gain", "hue"])
    ['sat-gain', 'hue']
    >>> "hue" in exact_actions(["wb", "hue"])
    False
    """
    earlier: list[CanonicalForm] = []
    exact: list[str] = []
    for form in map(get_form, names):
        exact += [action for action in form.actions if all(action in each.commutes_with for each in earlier)]
        earlier.append(form)
    return list(dict.fromkeys(exact))
