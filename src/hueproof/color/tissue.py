"""Telling tissue that is stained with haematoxylin and eosin from other pictures."""

import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.color.imaging import check_floats_or_bytes

_SIDE = 64
_GLASS_FROM = 0.8  # in the darkest channel
_PADDING_UP_TO = 0.03  # in the brightest
_LEAST_TISSUE = 0.05
# The rest are shares of the tissue, but for the grain, which is a step in green.
_LEAST_STAINED = 0.9
_MOST_FOREIGN = 0.02
_LEAST_GRAIN = 0.015
_LEAST_GRAINY = 0.2


def _share(of: Tensor, among: Tensor) -> Tensor:
    return (of & among).sum((1, 2)) / among.sum((1, 2)).clamp_min(1)


def looks_like_he(images: Tensor) -> bool:
    """Whether pictures (..., 3, H, W), float or uint8, are mostly of tissue stained with haematoxylin and eosin.

    Both stains absorb green most, so such tissue is pink to purple throughout, and it has a fine grain. Pink things in
    photographs lie among other colours, or are smooth. Patches of bare glass are not counted.

    >>> looks_like_he(torch.rand(8, 3, 64, 64))
    False
    """
    check_floats_or_bytes(images)
    if images.numel() == 0:
        return False
    pixels = F.interpolate(images.detach().reshape(-1, *images.shape[-3:]).cpu(), (_SIDE, _SIDE), mode="nearest")
    pixels = pixels.float() / (255 if images.dtype == torch.uint8 else 1)
    red, green, blue = pixels.unbind(1)
    is_tissue = (pixels.amin(1) < _GLASS_FROM) & (pixels.amax(1) > _PADDING_UP_TO)
    has_tissue = is_tissue.float().mean((1, 2)) > _LEAST_TISSUE
    is_stained = (red + blue) / 2 > green * 1.05 + 0.01
    # Blood is red to orange, so blue may fall a little below green. In skin, wood and leaves it falls further.
    is_foreign = (red < green - 0.06) | (blue < green - 0.06)
    grain = (green - F.avg_pool2d(green, 3, stride=1, padding=1, count_include_pad=False)).abs()
    is_he = (
        (_share(is_stained, among=is_tissue) > _LEAST_STAINED)
        & (_share(is_foreign, among=is_tissue) < _MOST_FOREIGN)
        & (_share(grain > _LEAST_GRAIN, among=is_tissue) > _LEAST_GRAINY)
    )
    return bool(2 * (is_he & has_tissue).sum() > has_tissue.sum())
