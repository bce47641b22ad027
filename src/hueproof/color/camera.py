"""A camera's way from the scene to the stored picture, in one pass over the pixels.

The steps are contrast, the colour and strength of the light, channel mixing, sensor noise, and the tone curve.
docs/shifts.md says how each constant was measured.
"""

import functools
from typing import Any

import numpy as np
from torch import Tensor

from hueproof.color.formulas import XYZ_FROM_LINEAR, multiply, with_inverse
from hueproof.ops.arithmetic import Value, formula, maximum
from hueproof.ops.recolor import Noise, Numbers, PixelProgram, recolor
from hueproof.ops.whole_pixels import Pixel, clamp, each, exp2, may_be_nonzero, mix, sqrt, to_light, to_value

# The columns of a table of amounts. The last six say how much of each other channel leaks into red, green and blue.
PARTS = ("white-balance", "tint", "exposure", "tone", "contrast", "channel-mix", "low-light", "noise")
LEAKS = 6

# A Canon EOS 550D's sensor, by the matrix that dcraw and LibRaw list for it. Cube++ measured its lights with one.
RAW_FROM_XYZ = np.array([[6941, -1164, -857], [-3825, 11597, 2534], [-416, 1540, 6039]]) / 10_000
_D65 = np.array([0.95047, 1.0, 1.08883])
RAW_FROM_LINEAR, LINEAR_FROM_RAW = with_inverse((RAW_FROM_XYZ * _D65) @ XYZ_FROM_LINEAR)
# How the sensor's red and blue move against its green as the light gets warmer.
RED_STOPS_PER_MIRED = 0.0038
BLUE_STOPS_PER_MIRED = -0.0048
# Pictures are rendered with more contrast than their scenes have, and that strengthens a cast too.
RENDERING_GAMMA = 1.2

MID_GREY = 0.46
# A dark frame lies in the toe of the camera's curve, which adds contrast.
CONTRAST_PER_DARK_STOP = 0.036
_LEVELS_PER_LIGHT = 255 * 12.92  # near black
# The variance of green's noise in linear light is READ_VARIANCE + SHOT_VARIANCE * light.
READ_VARIANCE = 0.494 / _LEVELS_PER_LIGHT**2
SHOT_VARIANCE = 0.135 / _LEVELS_PER_LIGHT
# Between red, green and blue, as multiples of that variance.
NOISE_COVARIANCE = np.array([[3.03, 0.51, 0.48], [0.51, 1.0, 0.21], [0.48, 0.21, 1.77]])
_NOISE_LENGTH = 16 * 8191  # 8191 is a prime, so the pattern does not line up with the rows of a picture
_LEAST_VARIANCE = 1e-24  # a root is infinitely steep at zero


@formula
def _light_path(r: Value, g: Value, b: Value, gains: Any, leaks: Any) -> Any:
    """Where a colour in linear light ends up."""
    raw_red, raw_blue, magenta, green = gains
    r, g, b = multiply(RAW_FROM_LINEAR, r, g, b)
    r, g, b = multiply(LINEAR_FROM_RAW, r * raw_red, g, b * raw_blue)
    r, g, b = r * magenta, g * green, b * magenta
    return (
        r + (g - r) * leaks[0] + (b - r) * leaks[1],
        g + (r - g) * leaks[2] + (b - g) * leaks[3],
        b + (r - b) * leaks[4] + (g - b) * leaks[5],
    )


@formula
def _prepare_camera(amounts: Any) -> Any:
    mireds, tint, exposure, tone, contrast, mixing, low_light, iso = amounts[:8]
    darkness = maximum(0.0 - low_light, 0.0)
    slope = exp2(contrast + darkness * CONTRAST_PER_DARK_STOP)
    gains = (
        exp2(mireds * (RED_STOPS_PER_MIRED * RENDERING_GAMMA)),
        exp2(mireds * (BLUE_STOPS_PER_MIRED * RENDERING_GAMMA)),
        exp2(exposure + low_light + tint * 0.5),
        exp2(exposure + low_light - tint * 0.5),
    )
    share = amounts[8:]
    leaks = (
        share[0] * mixing,
        share[1] * mixing,
        share[2] * mixing,
        share[3] * mixing,
        share[4] * mixing,
        share[5] * mixing,
    )
    nothing = mireds * 0.0
    red = _light_path(nothing + 1.0, nothing, nothing, gains, leaks)
    green = _light_path(nothing, nothing + 1.0, nothing, gains, leaks)
    blue = _light_path(nothing, nothing, nothing + 1.0, gains, leaks)
    matrix = (red[0], green[0], blue[0]), (red[1], green[1], blue[1]), (red[2], green[2], blue[2])
    # The picture brings its own noise along, darkened with it. Only the rest is added, so 0 adds none.
    gain = exp2(maximum(iso, 0.0))
    kept = exp2(0.0 - darkness)
    read = (gain * gain - kept * kept) * READ_VARIANCE
    shot = (gain - kept) * SHOT_VARIANCE
    return slope, (1.0 - slope) * MID_GREY, matrix, read, shot, exp2(0.0 - tone) - 1.0


@formula
def _to_light(value: Value, slope: Value, black: Value) -> Value:
    return to_light(value * slope + black)


@formula
def _add_noise(light: Value, noise: Value, read: Value, shot: Value) -> Value:
    return light + noise * sqrt(clamp(read + shot * light, _LEAST_VARIANCE, None))


@formula
def _bend(value: Value, bend: Value) -> Value:
    """A curve that keeps black and white, and divides the odds `value / (1 - value)` by `1 + bend`."""
    return value / (1.0 + bend * (1.0 - value))


@formula
def _photograph(pixel: Pixel, noise: Pixel, settings: Any) -> Pixel:
    slope, black, matrix, read, shot, bend = settings
    light = mix(matrix, each(_to_light, (pixel, slope, black)))
    if may_be_nonzero(read):
        light = each(_add_noise, (light, noise, read, shot))
    pixel = each(to_value, (light,))
    if may_be_nonzero(bend):
        pixel = each(_bend, (pixel, bend))
    return pixel


_CAMERA = PixelProgram(_prepare_camera, _photograph, amount_count=len(PARTS) + LEAKS)


@functools.cache
def _white_noise() -> np.ndarray:
    """Shaped (3, L). Real dark frames show no correlation between neighbouring pixels, but some between channels."""
    independent = np.random.default_rng(0).standard_normal((3, _NOISE_LENGTH))
    return Noise.pack(np.linalg.cholesky(NOISE_COVARIANCE) @ independent)


def photograph(images: Tensor, amounts: Numbers, seeds: Numbers | None = None) -> Tensor:
    """Pictures (B, 3, H, W) through a camera each. `amounts` (B, 14) has the columns `PARTS` and then the leaks.

    `seeds` (B,) are whole numbers that fix each picture's noise. Without them there is none.
    """
    noise = None if seeds is None else Noise(_white_noise(), seeds)
    return recolor(_CAMERA, images, amounts, noise)
