"""Refusing tensors that are plainly not sRGB pictures."""

import torch
from torch import Tensor

from hueproof.errors import InputError
from hueproof.ops import is_eager

# Room for the overshoot of bicubic resizing and of added noise.
_LOWEST = -0.5
_HIGHEST = 1.75
_SAMPLES_PER_SIDE = 16


def check_images(images: Tensor) -> None:
    """Raise `InputError` unless `images` is float sRGB in [0, 1], shaped (..., 3, H, W).

    The range is judged from a grid of pixels, so that the check costs next to nothing.
    """
    if not isinstance(images, Tensor):
        raise InputError(f"images must be a tensor, not {type(images).__name__}; hueproof.read_image gives one")
    if images.ndim < 3 or images.shape[-3] != 3:
        raise InputError(f"images must be shaped (..., 3, H, W), not {tuple(images.shape)}")
    if not images.is_floating_point():
        raise InputError(f"images must be float sRGB in [0, 1], not {images.dtype}; divide bytes by 255")
    if not is_eager() or images.is_meta or images.numel() == 0:
        return
    down, across = (max(1, side // _SAMPLES_PER_SIDE) for side in images.shape[-2:])
    low, high = map(float, torch.aminmax(images.detach()[..., ::down, ::across]))
    if low >= _LOWEST and high <= _HIGHEST:
        return
    if low < _LOWEST:
        cause = "they look normalised already; pass them without normalisation"
    elif high > _HIGHEST:
        cause = "divide 0..255 values by 255"
    else:
        cause = "they hold NaN"
    raise InputError(f"images must be sRGB in [0, 1], but their values run from {low:.3g} to {high:.3g}: {cause}")
