"""Colour normalisation by Reinhard et al. (2001), in CIELAB as pathology uses it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hueproof.color.formulas import LAB_KNEE, LINEAR_FROM_XYZ, XYZ_FROM_LINEAR, as_constant, lab_cube
from hueproof.ops.arithmetic import Value, formula, where
from hueproof.ops.recolor import PixelProgram, moments, recolor
from hueproof.ops.whole_pixels import Pixel, clamp, constant_matrix, each, exp2, log2, lowest, mix, to_light, to_value
from hueproof.transforms.normalizer import Normalizer, no_amounts

# Measured on the AMi-Br patches of five scanners.
_USUAL_MEAN = (58.0, 32.1, -17.3)
_USUAL_DEVIATION = (17.1, 9.7, 8.0)
# A patch whose lightness varies less than this is bare glass, or flat.
_LEAST_CONTRAST = 2.0
_LEAST_DEVIATION = 0.25

# CIELAB is this matrix times the cube roots of X, Y and Z, less 16 in lightness.
_LAB_FROM_ROOTS = as_constant(np.array([[0.0, 116, 0], [500, -500, 0], [0, 200, -200]]))
_ROOTS_FROM_LAB = as_constant(np.linalg.inv(_LAB_FROM_ROOTS))
_ROOT_OF_BLACK = 16 / 116


@formula
def _lab_matrices(amounts: Any) -> Any:
    return constant_matrix(XYZ_FROM_LINEAR, amounts[0]), constant_matrix(_LAB_FROM_ROOTS, amounts[0])


@formula
def _transfer_settings(amounts: Any) -> Any:
    gains = amounts[0:3]
    offsets = amounts[3:6]
    way_back = constant_matrix(_ROOTS_FROM_LAB, amounts[0]), constant_matrix(LINEAR_FROM_XYZ, amounts[0])
    return _lab_matrices(amounts) + (gains, offsets) + way_back  # noqa: RUF005


@formula
def _root_above_black(t: Value) -> Value:
    root = exp2(log2(clamp(t, LAB_KNEE**3, None)) * (1 / 3))
    return where(t > LAB_KNEE**3, root - _ROOT_OF_BLACK, t * (1 / (3 * LAB_KNEE**2)))


@formula
def _cube(root_above_black: Value) -> Value:
    return lab_cube(root_above_black + _ROOT_OF_BLACK)


@formula
def _to_lab(pixel: Pixel, settings: Any) -> Pixel:
    """`rgb_to_lab` on whole pixels, at the lower precision that makes it twice as fast."""
    to_xyz, to_lab = settings[:2]
    return mix(to_lab, each(_root_above_black, (mix(to_xyz, each(to_light, (pixel,))),)))


@formula
def _weighted_lab(pixel: Pixel, noise: Pixel, settings: Any) -> Any:
    return _to_lab(pixel, settings), lowest(pixel) * 0.0 + 1.0


@formula
def _scale_and_shift(value: Value, gain: Value, offset: Value) -> Value:
    return value * gain + offset


@formula
def _reinhard(pixel: Pixel, noise: Pixel, settings: Any) -> Pixel:
    gains, offsets, to_roots, to_linear = settings[2:]
    lab = each(_scale_and_shift, (_to_lab(pixel, settings), gains, offsets))
    return each(to_value, (mix(to_linear, each(_cube, (mix(to_roots, lab),))),))


_LAB = PixelProgram(_lab_matrices, _weighted_lab, amount_count=1)
_TRANSFER = PixelProgram(_transfer_settings, _reinhard, amount_count=6)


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
