"""Colour normalisation by Reinhard et al. (2001), in CIELAB as pathology uses it."""

from typing import Any

import torch
from torch import Tensor

from hueproof.color import formulas
from hueproof.ops.arithmetic import Value, formula
from hueproof.ops.recolor import PixelProgram, moments, recolor
from hueproof.ops.whole_pixels import Pixel, convert, each, lowest
from hueproof.transforms.normalizer import Normalizer, no_amounts, no_settings

# Measured on the AMi-Br patches of five scanners.
_USUAL_MEAN = (58.0, 32.1, -17.3)
_USUAL_DEVIATION = (17.1, 9.7, 8.0)
# A patch whose lightness varies less than this is bare glass, or flat.
_LEAST_CONTRAST = 2.0
_LEAST_DEVIATION = 0.25


@formula
def _gains_and_offsets(amounts: Any) -> Any:
    return amounts[0:3], amounts[3:6]


@formula
def _weighted_lab(pixel: Pixel, noise: Pixel, settings: Any) -> Any:
    lab = convert(formulas.rgb_to_lab, pixel)
    return lab, lowest(pixel) * 0.0 + 1.0


@formula
def _scale_and_shift(value: Value, gain: Value, offset: Value) -> Value:
    return value * gain + offset


@formula
def _reinhard(pixel: Pixel, noise: Pixel, settings: Any) -> Pixel:
    gains, offsets = settings
    lab = convert(formulas.rgb_to_lab, pixel)
    return convert(formulas.lab_to_rgb, each(_scale_and_shift, (lab, gains, offsets)))


_LAB = PixelProgram(no_settings, _weighted_lab, amount_count=1)
_TRANSFER = PixelProgram(_gains_and_offsets, _reinhard, amount_count=6)


class Reinhard(Normalizer):
    """Gives each picture the reference's mean and deviation in each channel of CIELAB. It suits any stain.

    Until it is fitted, the reference is the average look of five scanners under H&E.

    >>> Reinhard().fit(torch.rand(3, 64, 64))(torch.rand(8, 3, 32, 32)).shape
    torch.Size([8, 3, 32, 32])
    """

    mean: Tensor  # (3,)
    deviation: Tensor  # (3,)

    def __init__(self, p: float = 1.0, *, seed: int | None = None) -> None:
        super().__init__(p, seed=seed)
        self.register_buffer("mean", torch.tensor(_USUAL_MEAN))
        self.register_buffer("deviation", torch.tensor(_USUAL_DEVIATION))

    def measure(self, images: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        _, mean, covariance = moments(_LAB, images, no_amounts(images))
        variances = covariance.flatten(1)[:, ::4]
        deviation = variances.clamp_min(_LEAST_DEVIATION**2).sqrt()
        return {"mean": mean, "deviation": deviation}, deviation[:, 0] > _LEAST_CONTRAST

    def restore(self, images: Tensor, measured: dict[str, Tensor], has_tissue: Tensor) -> Tensor:
        gains = self.deviation.to(measured["mean"]) / measured["deviation"]
        offsets = self.mean.to(gains) - gains * measured["mean"]
        return recolor(_TRANSFER, images, torch.where(has_tissue[:, None], torch.cat([gains, offsets], dim=1), 0.0))
