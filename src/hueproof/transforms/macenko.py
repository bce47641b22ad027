"""Stain normalisation by Macenko et al. (2009)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.linalg import cross

from hueproof.color.staining import STAINS
from hueproof.ops.arithmetic import Value, formula, maximum, where
from hueproof.ops.recolor import RANKED_WITHIN, PixelProgram, kth_largest, moments, recolor
from hueproof.ops.whole_pixels import Pixel, each, lowest, mix
from hueproof.transforms import density
from hueproof.transforms.density import from_density, mixing_matrix, to_density, unmixing_matrix
from hueproof.transforms.normalizer import TwoStainNormalizer, no_amounts

# The settings that the method's implementations share.
_BACKGROUND = 240.0
_LEAST_DENSITY = 0.15  # of tissue, in every channel

_USUAL_NORMAL = np.cross(*STAINS).tolist()
_SQUARINGS = 5


@formula
def _no_settings(amounts: Any) -> Any:
    return amounts


@formula
def _slope_matrices(amounts: Any) -> Any:
    middle = amounts[0:3]
    across = amounts[3:6]
    back = 0.0 - across[0], 0.0 - across[1], 0.0 - across[2]
    return (across, back, back), (middle, middle, middle)


@formula
def _unmixing(amounts: Any) -> Any:
    return (unmixing_matrix(amounts),)


@formula
def _restaining(amounts: Any) -> Any:
    return unmixing_matrix(amounts), mixing_matrix(amounts[6:12])


@formula
def _density(value: Value) -> Value:
    return to_density(value, _BACKGROUND)


@formula
def _value(optical_density: Value) -> Value:
    return from_density(optical_density, _BACKGROUND)


@formula
def _tissue_density(pixel: Pixel, noise: Pixel, settings: Any) -> Any:
    densities = each(_density, (pixel,))
    least = lowest(densities)
    return densities, where(least >= _LEAST_DENSITY, least * 0.0 + 1.0, 0.0)


@formula
def _slope(rise: Value, run: Value, least_density: Value) -> Value:
    return where(least_density >= _LEAST_DENSITY, rise / maximum(run, 1e-6), -RANKED_WITHIN)


@formula
def _tissue_slopes(pixel: Pixel, noise: Pixel, settings: Any) -> Pixel:
    """The tangent of each pixel's angle in the plane of the stains, and its negative."""
    across, middle = settings
    densities = each(_density, (pixel,))
    return each(_slope, (mix(across, densities), mix(middle, densities), lowest(densities)))


@formula
def _stain_amounts(pixel: Pixel, noise: Pixel, settings: Any) -> Pixel:
    return mix(settings[0], each(_density, (pixel,)))


@formula
def _macenko(pixel: Pixel, noise: Pixel, settings: Any) -> Pixel:
    return each(_value, (mix(settings[1], _stain_amounts(pixel, noise, settings)),))


_TISSUE = PixelProgram(_no_settings, _tissue_density, amount_count=1)
_SLOPES = PixelProgram(_slope_matrices, _tissue_slopes, amount_count=6)
_AMOUNTS = PixelProgram(_unmixing, _stain_amounts, amount_count=6)
_RESTAIN = PixelProgram(_restaining, _macenko, amount_count=12)


def _plane_normal(covariance: Tensor) -> Tensor:
    """The direction (B, 1, 3) of least variance. ONNX has no eigenvectors, so this is a power iteration."""
    # The adjugate has the same eigenvectors, with the smallest made the largest.
    adjugate = cross(covariance.roll(-1, dims=1), covariance.roll(-2, dims=1))
    power = density.to_unit_length(adjugate, dim=(1, 2))
    for _ in range(_SQUARINGS):
        power = power.bmm(power)
    # No plane of two stains stands at right angles to the usual one, so its normal is a safe start.
    return density.to_unit_length(power.new_tensor([_USUAL_NORMAL]) @ power)


class Macenko(TwoStainNormalizer):
    """Finds the two stains as the extreme angles of a picture's optical densities, and swaps them for the reference's.

    Until it is fitted, the reference is the one that the method's implementations share.

    >>> reference = torch.rand(3, 64, 64) * 0.3 + torch.tensor([0.5, 0.2, 0.5]).view(3, 1, 1)
    >>> Macenko().fit(reference)(torch.rand(8, 3, 32, 32)).shape
    torch.Size([8, 3, 32, 32])
    """

    usual_stains = ((0.5626, 0.7201, 0.4062), (0.2159, 0.8012, 0.5581))
    usual_strengths = (1.9705, 1.0308)

    def measure(self, images: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        tissue, mean, covariance = moments(_TISSUE, images, no_amounts(images))
        normal = _plane_normal(covariance)
        across = density.to_unit_length(cross(normal, mean.unsqueeze(1)))
        middle = cross(across, normal)
        plane = torch.cat([middle, across], dim=2).flatten(1)
        slopes = kth_largest(_SLOPES, images, plane, density.top_hundredth(tissue))
        stains = density.to_unit_length(torch.addcmul(middle, slopes.unsqueeze(2), torch.cat([across, -across], dim=1)))
        stains = density.haematoxylin_first(stains)
        area = torch.zeros_like(tissue) + images.shape[2] * images.shape[3]
        strengths = kth_largest(_AMOUNTS, images, stains.flatten(1), density.top_hundredth(area))
        has_tissue = (tissue > density.LEAST_TISSUE_SHARE * area) & density.are_two_stains(stains, strengths)
        return {"stains": stains, "strengths": strengths}, has_tissue

    def restore(self, images: Tensor, measured: dict[str, Tensor], has_tissue: Tensor) -> Tensor:
        return recolor(_RESTAIN, images, self.swaps(measured, has_tissue))
