"""A per-pixel formula as one compiled pass."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import types
from numba.extending import intrinsic
from torch import Tensor

from hueproof.ops.cpu.lanes import LANES, WIDTH, address, broadcast, load, store
from hueproof.ops.cpu.launch import Kernel, flat, share
from hueproof.ops.cpu.memory import allocate
from hueproof.ops.dispatch import needs_gradient
from hueproof.ops.reference.pixels import Formula

_SPAN = 1024  # pixels in one unit of work


def row_reader(length: int) -> Any:
    """An intrinsic that gives a row of a table as a tuple, with each value spread over the lanes."""

    @intrinsic
    def read_row(_: Any, table: Any, row: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            index = arguments[1].type
            start = address(context, builder, table, arguments[0], builder.mul(arguments[1], index(length)))
            values = [broadcast(builder, builder.load(builder.gep(start, [index(n)]))) for n in range(length)]
            return context.make_tuple(builder, signature.return_type, values)

        return types.Tuple([LANES] * length)(table, types.intp), generate

    return read_row


@functools.cache
def _kernel(formula: Formula, amount_count: int) -> Kernel:
    read_amounts = row_reader(amount_count)

    def pixels(job: int, jobs: int, source: np.ndarray, amounts: np.ndarray, area: int, target: np.ndarray) -> None:
        spans = (area + _SPAN - 1) // _SPAN
        for unit in share(len(amounts) * spans, job, jobs):
            image = unit // spans
            first = unit % spans * _SPAN
            given = read_amounts(amounts, image)
            for pixel in range(first, min(first + _SPAN, area), WIDTH):
                at = image * 3 * area + pixel
                left = area - pixel
                colour = load(source, at, left), load(source, at + area, left), load(source, at + 2 * area, left)
                result = formula(*(colour + given))
                store(target, at, left, result[0])
                store(target, at + area, left, result[1])
                store(target, at + 2 * area, left, result[2])

    return Kernel(pixels, formula)


def apply_formula(formula: Formula, images: Tensor, amounts: Sequence[Tensor]) -> Tensor:
    if images.dtype not in (torch.float32, torch.uint8) or needs_gradient(images, *amounts):
        return NotImplemented
    if formula.__code__.co_argcount != 3 + len(amounts):
        return NotImplemented
    leading = images.shape[:-3]
    table = np.empty((*leading, len(amounts)), np.float32)
    for column, amount in enumerate(amounts):
        table[..., column] = amount.detach().numpy()
    result = allocate(*images.shape) if images.is_floating_point() else images.new_empty(images.shape)
    area = images.shape[-2] * images.shape[-1]
    rows = table.reshape(leading.numel(), len(amounts))
    _kernel(formula, len(amounts))(images.numel(), flat(images.contiguous()), rows, area, flat(result))
    return result
