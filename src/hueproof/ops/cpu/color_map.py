"""A curve for each channel and then a matrix, as one compiled pass."""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from torch import Tensor

from hueproof.ops.arithmetic import Value, clip, floor, formula, where
from hueproof.ops.cpu.lanes import FLOATS, LANES, WIDTH, address, call, constant, emit_loads
from hueproof.ops.cpu.launch import Kernel, flat, share
from hueproof.ops.cpu.pictures import INT, INTS, Pictures, are_readable, load_pixels, memory_of, new_like, store_pixels
from hueproof.ops.cpu.pixels import row_reader
from hueproof.ops.dispatch import needs_gradient

_LEVELS = 256
_SPAN = 4096  # pixels in one unit of work
_read_matrix = row_reader(12)


def _emit_permutes(builder: Any, table: Any, levels: Any) -> Any:
    """AVX-512 looks up 32 values in registers at once. Eight such look-ups take far less time than one gather."""
    vectors = emit_loads(builder, [builder.gep(table, [INT(start)]) for start in range(0, _LEVELS, WIDTH)])
    found = [
        call(builder, "llvm.x86.avx512.vpermi2var.ps.512", FLOATS, lower, levels, upper)
        for lower, upper in zip(vectors[::2], vectors[1::2], strict=True)
    ]
    for bit in (32, 64, 128):
        is_upper = builder.icmp_signed("!=", builder.and_(levels, constant(INTS, bit)), constant(INTS, 0))
        found = [builder.select(is_upper, upper, lower) for lower, upper in zip(found[::2], found[1::2], strict=True)]
    return found[0]


def _emit_gather(builder: Any, table: Any, levels: Any) -> Any:
    found = ir.Constant(FLOATS, None)
    for lane in map(INT, range(WIDTH)):
        value = builder.load(builder.gep(table, [builder.extract_element(levels, lane)]))
        found = builder.insert_element(found, value, lane)
    return found


@intrinsic
def _look_up(_: Any, tables: Any, row: Any, levels: Any) -> Any:
    """The values in one row of 256 at these levels, which must be from 0 to below 256."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        table = address(context, builder, tables, arguments[0], builder.mul(arguments[1], arguments[1].type(_LEVELS)))
        return (_emit_permutes if WIDTH == 16 else _emit_gather)(builder, table, builder.fptosi(arguments[2], INTS))

    return LANES(tables, types.intp, LANES), generate


@formula
def _curve(tables: np.ndarray, channel: int, value: Value, is_on_levels: bool) -> Value:
    """The first three rows of `tables` are the curves, and the last three their slopes."""
    if is_on_levels:
        return _look_up(tables, channel, value * (_LEVELS - 1) + 0.5)
    place = clip(value, 0.0, 1.0) * (_LEVELS - 1)
    below = where(place >= 0.0, floor(place), 0.0)  # NaN must not become an index
    return _look_up(tables, channel, below) + _look_up(tables, channel + 3, below) * (place - below)


@Kernel
def _map_colors(
    job: int, jobs: int, source: Pictures, tables: np.ndarray, matrix: np.ndarray, target: Pictures
) -> None:
    spans = (source.area + _SPAN - 1) // _SPAN
    holds_bytes = source.values.itemsize == 1
    m = _read_matrix(matrix, 0)
    for unit in share(len(source.values) // (3 * source.area) * spans, job, jobs):
        image = unit // spans
        first = unit % spans * _SPAN
        end = min(first + _SPAN, source.area)
        for pixel in range(first, end, WIDTH):
            r, g, b = load_pixels(source, image, pixel, end - pixel)
            r = _curve(tables, 0, r, holds_bytes)
            g = _curve(tables, 1, g, holds_bytes)
            b = _curve(tables, 2, b, holds_bytes)
            mixed = (
                clip(m[3] + m[0] * r + m[1] * g + m[2] * b, 0.0, 1.0),
                clip(m[7] + m[4] * r + m[5] * g + m[6] * b, 0.0, 1.0),
                clip(m[11] + m[8] * r + m[9] * g + m[10] * b, 0.0, 1.0),
            )
            store_pixels(target, image, pixel, end - pixel, mixed)


def apply_color_map(images: Tensor, curves: Tensor, matrix: Tensor) -> Tensor:
    if images.ndim < 3 or curves.shape != (3, _LEVELS) or matrix.shape != (3, 4):
        return NotImplemented
    batch = images.reshape(-1, *images.shape[-3:])
    is_float32 = curves.dtype == matrix.dtype == torch.float32
    if not (are_readable(batch) and is_float32) or needs_gradient(images, curves, matrix):
        return NotImplemented
    tables = np.zeros((6, _LEVELS), np.float32)
    tables[:3] = curves.numpy(force=True)
    tables[3:, :-1] = tables[:3, 1:] - tables[:3, :-1]
    source = memory_of(batch)
    result, target = new_like(batch, source)
    _map_colors(len(source.values), source, tables, flat(matrix.contiguous()), target)
    return result.view(images.shape)
