"""Applying a per-pixel formula to pictures, as tensor operations or as one compiled pass."""

import torch
from torch import Tensor

from hueproof.errors import InputError
from hueproof.ops.cpu import pixels as cpu
from hueproof.ops.dispatch import dispatch
from hueproof.ops.reference import pixels as reference
from hueproof.ops.reference.pixels import Formula

_apply_formula = dispatch(reference.apply_formula, cpu.apply_formula)


def per_image(amount: float | Tensor, images: Tensor) -> Tensor:
    """One amount, or one for each image, as a float tensor that broadcasts to the images' leading shape."""
    dtype = torch.promote_types(images.dtype, torch.float32)
    amounts = torch.as_tensor(amount, dtype=dtype, device=images.device)
    leading = images.shape[:-3]
    if amounts.ndim > len(leading) or any(
        given != 1 and given != wanted for given, wanted in zip(amounts.shape[::-1], leading[::-1], strict=False)
    ):
        raise InputError(
            f"give one amount, or one for each image: got shape {tuple(amounts.shape)} for images {tuple(images.shape)}"
        )
    return amounts


def map_pixels(function: Formula, images: Tensor, *amounts: float | Tensor) -> Tensor:
    """Apply `function(first, second, third, *amounts)` to each pixel of (..., 3, H, W), keeping the dtype.

    Bytes are passed as they are, from 0 to 255, so only a formula that commutes with scaling may be given them.
    """
    if images.ndim < 3 or images.shape[-3] != 3:
        raise InputError(f"images must be shaped (..., 3, H, W), not {tuple(images.shape)}")
    return _apply_formula(function, images, [per_image(amount, images) for amount in amounts])
