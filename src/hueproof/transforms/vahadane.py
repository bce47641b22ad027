"""Stain normalisation by Vahadane et al. (2016)."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.color import rgb_to_lab
from hueproof.color.staining import STAINS
from hueproof.ops.arithmetic import Value, formula, maximum, minimum
from hueproof.ops.recolor import PixelProgram, kth_largest, recolor
from hueproof.ops.whole_pixels import Pixel, each, mix
from hueproof.transforms import density
from hueproof.transforms.density import from_density, mixing_matrix, to_density, unmixing_matrix
from hueproof.transforms.normalizer import TwoStainNormalizer, sample_pixels

_BACKGROUND = 256.0
_SPARSITY = 0.1  # the weight of the amounts' sum in the factorisation, as in the paper
_LIGHTEST_TISSUE = 80  # in CIELAB
_LIGHTEST_PADDING = 1
_SAMPLED_PIXELS = 2309  # a prime, so that they do not fall in a few columns
_STEPS = 24


@formula
def _unmixing(amounts: Any) -> Any:
    return unmixing_matrix(amounts), (amounts[0:3], amounts[3:6], amounts[3:6])


@formula
def _restaining(amounts: Any) -> Any:
    together, alone = _unmixing(amounts)
    return together, alone, mixing_matrix(amounts[6:12])


@formula
def _density(value: Value) -> Value:
    return to_density(value, _BACKGROUND)


@formula
def _value(optical_density: Value) -> Value:
    return from_density(optical_density, _BACKGROUND - 1)


@formula
def _never_negative(beside_the_other: Value, alone: Value) -> Value:
    """A stain's best amount if neither may be negative. The other's would be, just where `alone` is the smaller."""
    return maximum(minimum(beside_the_other, alone), 0.0)


@formula
def _stain_amounts(pixel: Pixel, noise: Pixel, settings: Any) -> Pixel:
    unmixing, stains = settings[:2]
    densities = each(_density, (pixel,))
    return each(_never_negative, (mix(unmixing, densities), mix(stains, densities)))


@formula
def _vahadane(pixel: Pixel, noise: Pixel, settings: Any) -> Pixel:
    return each(_value, (mix(settings[2], _stain_amounts(pixel, noise, settings)),))


_AMOUNTS = PixelProgram(_unmixing, _stain_amounts, amount_count=6)
_RESTAIN = PixelProgram(_restaining, _vahadane, amount_count=12)


def _refit(stain: Tensor, pull: Tensor) -> Tensor:
    """The unit vector without negative parts that is nearest to `pull`, or `stain` if no pixel holds any of it."""
    return density.to_unit_length(pull.clamp_min(0) + 1e-6 * stain)


def _factorise(densities: Tensor) -> Tensor:
    """The stains (B, 2, 3) whose sparse, positive amounts best explain `densities` (B, 3, N).

    It finds the amounts for the stains and the stains for the amounts, in turn. For two stains both have closed forms.
    """
    stains = F.normalize(densities.new_tensor(STAINS.tolist()), dim=1).expand(densities.shape[0], 2, 3)
    for _ in range(_STEPS):
        alone = stains @ densities - _SPARSITY
        amounts = torch.minimum(density.share_out(alone, stains), alone).clamp_min(0)
        overlap = amounts[:, :1] @ amounts[:, 1:].mT
        pulls = amounts @ densities.mT
        first = _refit(stains[:, :1], pulls[:, :1] - overlap * stains[:, 1:])
        second = _refit(stains[:, 1:], pulls[:, 1:] - overlap * first)
        stains = torch.cat([first, second], dim=1)
    return density.haematoxylin_first(stains)


class Vahadane(TwoStainNormalizer):
    """Finds the two stains by a sparse, non-negative factorisation, and swaps them for the reference's.

    Until it is fitted, the reference is the average look of five scanners.

    >>> Vahadane()(torch.rand(8, 3, 32, 32)).shape
    torch.Size([8, 3, 32, 32])
    """

    # Measured on the AMi-Br patches of five scanners.
    usual_stains = ((0.513, 0.765, 0.378), (0.284, 0.852, 0.424))
    usual_strengths = (3.65, 1.51)

    def measure(self, images: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        sample = sample_pixels(images, _SAMPLED_PIXELS).float() / (255 if images.dtype == torch.uint8 else 1)
        lightness = rgb_to_lab(sample)[:, :1]
        is_tissue = ((lightness < _LIGHTEST_TISSUE) & (lightness > _LIGHTEST_PADDING)).float()
        stains = _factorise((_density(sample) * is_tissue).flatten(2))
        tissue_share = is_tissue.mean((1, 2, 3))
        area = torch.zeros_like(tissue_share) + images.shape[2] * images.shape[3]
        strengths = kth_largest(_AMOUNTS, images, stains.flatten(1), density.top_hundredth(area))
        has_tissue = (tissue_share > density.LEAST_TISSUE_SHARE) & density.are_two_stains(stains, strengths)
        return {"stains": stains, "strengths": strengths}, has_tissue

    def restore(self, images: Tensor, measured: dict[str, Tensor], has_tissue: Tensor) -> Tensor:
        return recolor(_RESTAIN, images, self.swaps(measured, has_tissue))
