"""Applying a per-pixel formula to pictures, as tensor operations or as one compiled pass."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hueproof.errors import InputError
from hueproof.ops.lanes import WIDTH, load, spread, store
from hueproof.ops.launch import Kernel, can_launch, flat, needs_gradient, share
from hueproof.ops.memory import allocate

Formula = Callable[..., tuple[Any, Any, Any]]

_MOST_AMOUNTS = 4
_SPAN = 1024  # pixels in one unit of work


@functools.cache
def _kernel(function: Formula) -> Kernel:
    arity = function.__code__.co_argcount

    def pixels(job: int, jobs: int, source: np.ndarray, amounts: np.ndarray, area: int, target: np.ndarray) -> None:
        spans = (area + _SPAN - 1) // _SPAN
        for unit in share(len(amounts) * spans, job, jobs):
            image, first = unit // spans, unit % spans * _SPAN
            row = amounts[image]
            given = spread((row[0],)), spread((row[1],)), spread((row[2],)), spread((row[3],))
            for pixel in range(first, min(first + _SPAN, area), WIDTH):
                at, left = image * 3 * area + pixel, area - pixel
                colour = load(source, at, left), load(source, at + area, left), load(source, at + 2 * area, left)
                result = function(*(colour + given)[:arity])
                store(target, at, left, result[0])
                store(target, at + area, left, result[1])
                store(target, at + 2 * area, left, result[2])

    return Kernel(pixels, function)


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
    given = [per_image(amount, images) for amount in amounts]
    if all(can_launch(tensor, (torch.float32, torch.uint8)) for tensor in (images, *given)) and not needs_gradient(
        images, *given
    ):
        table = np.zeros((*images.shape[:-3], _MOST_AMOUNTS), np.float32)
        for column, values in enumerate(given):
            table[..., column] = values.detach().numpy()
        result = allocate(*images.shape) if images.is_floating_point() else images.new_empty(images.shape)
        area = images.shape[-2] * images.shape[-1]
        _kernel(function)(
            images.numel(), flat(images.contiguous()), table.reshape(-1, _MOST_AMOUNTS), area, flat(result)
        )
        return result
    channels = images.to(torch.promote_types(images.dtype, torch.float32)).unbind(-3)
    result = torch.stack(function(*channels, *(values[..., None, None] for values in given)), -3)
    return (result if images.is_floating_point() else result.round()).to(images.dtype)
