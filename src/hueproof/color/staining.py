"""Haematoxylin and eosin: changing each stain's amount and colour."""

import math
from typing import Any

import numpy as np
from torch import Tensor

from hueproof.color.formulas import as_constant
from hueproof.ops.arithmetic import Value, clip, formula
from hueproof.ops.recolor import Numbers, PixelProgram, recolor
from hueproof.ops.whole_pixels import Pixel, clamp, constant_matrix, each, exp2, log2, mix

# The columns of a table of amounts.
PARTS = ("haematoxylin", "eosin", "haematoxylin-hue", "eosin-hue")

# Optical densities of haematoxylin and eosin in red, green and blue (Ruifrok and Johnston, 2001).
STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
_HAEMATOXYLIN, _EOSIN = as_constant(STAINS)
# Gives the amounts of both stains in a density. A pixel has three channels, so there is a third row of zeros.
_UNMIXING = as_constant(np.linalg.pinv(np.vstack([STAINS, np.zeros(3)])).T)


@formula
def _turn(degrees: Value) -> Any:
    """The cosine and the sine, from a series that is good to 1e-6 within a quarter of a turn."""
    x = clip(degrees, -90.0, 90.0) * (math.pi / 180)
    s = x * x
    cos = 1.0 - s * (1 / 2 - s * (1 / 24 - s * (1 / 720 - s * (1 / 40320 - s * (1 / 3628800)))))
    sin = x * (1.0 - s * (1 / 6 - s * (1 / 120 - s * (1 / 5040 - s * (1 / 362880 - s * (1 / 39916800))))))
    return cos, sin


@formula
def _density_lost(stain: Any, stops: Value, degrees: Value) -> Any:
    """A unit of stain, less what it becomes when it is strengthened and turned about the grey axis."""
    r, g, b = stain
    cos, sin = _turn(degrees)
    gain = exp2(stops)
    grey = (r + g + b) / 3
    sideways = sin * (1 / math.sqrt(3))
    return (
        r - (cos * (r - grey) + sideways * (b - g) + grey) * gain,
        g - (cos * (g - grey) + sideways * (r - b) + grey) * gain,
        b - (cos * (b - grey) + sideways * (g - r) + grey) * gain,
    )


@formula
def _prepare_stains(amounts: Any) -> Any:
    haematoxylin = _density_lost(_HAEMATOXYLIN, amounts[0], amounts[2])
    eosin = _density_lost(_EOSIN, amounts[1], amounts[3])
    nothing = amounts[0] * 0.0
    lost = (
        (haematoxylin[0], eosin[0], nothing),
        (haematoxylin[1], eosin[1], nothing),
        (haematoxylin[2], eosin[2], nothing),
    )
    return constant_matrix(_UNMIXING, nothing), lost


@formula
def _density(value: Value) -> Value:
    return 0.0 - log2(clamp(value, 1 / 255, None))


@formula
def _positive(value: Value) -> Value:
    return clamp(value, 0.0, None)


@formula
def _lighten(value: Value, density_lost: Value) -> Value:
    return clamp(value * exp2(clamp(density_lost, None, 100.0)), 0.0, 1.0)


@formula
def _restain(pixel: Pixel, noise: Pixel, settings: Any) -> Pixel:
    unmix, lost = settings
    present = each(_positive, (mix(unmix, each(_density, (pixel,))),))
    return each(_lighten, (pixel, mix(lost, present)))


_STAINING = PixelProgram(_prepare_stains, _restain, amount_count=len(PARTS))


def restain(images: Tensor, amounts: Numbers) -> Tensor:
    """Pictures (B, 3, H, W), each stained anew by its row of `amounts` (B, 4), which has the columns `PARTS`."""
    return recolor(_STAINING, images, amounts)
