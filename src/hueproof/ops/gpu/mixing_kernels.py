"""Kernels that mix a group's elements by a small matrix, on the way into and out of an ordinary convolution.

Features lie in memory as (B, G, pixels, C). Planes lie as (B, pixels, F, padded C), with zeros in the padding.
"""

# Triton compiles no annotated assignment, so a tuple that grows cannot be given its type.
# mypy: disable-error-code="assignment"

import triton
import triton.language as tl

from hueproof.ops.gpu.language import Number, Pointer, Tile, finish, kernel, normalised, read


@triton.jit
def _combine(tiles: tl.tuple, matrix_row: Pointer, count: tl.constexpr) -> Tile:
    total = tiles[0] * tl.load(matrix_row)
    for index in tl.static_range(1, count):
        total += tiles[index] * tl.load(matrix_row + index)
    return total


@triton.jit
def _my_tile(pixels: Number, height: tl.constexpr, width: tl.constexpr) -> tl.tuple:
    """This program's picture, its pixels as a column, and its channels as a row."""
    tiles_in_picture = tl.cdiv(pixels, height)
    picture = tl.program_id(0) // tiles_in_picture
    rows = tl.program_id(0) % tiles_in_picture * height + tl.arange(0, height)
    columns = tl.program_id(1) * width + tl.arange(0, width)
    return picture, rows[:, None], columns[None, :]


@kernel
def analyse(
    features: Pointer,
    planes: Pointer,
    matrix: Pointer,
    pixels: Number,
    channels: Number,
    padded: Number,
    order: tl.constexpr,
    frequencies: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
) -> None:
    picture, rows, columns = _my_tile(pixels, height, width)
    inside = (rows < pixels) & (columns < channels)
    source = features + (picture * order * pixels + rows) * channels + columns
    elements = ()
    for element in tl.static_range(order):
        elements += (read(source + element * pixels * channels, inside),)
    target = planes + (picture * pixels + rows) * frequencies * padded + columns
    for frequency in range(frequencies):
        mixed = _combine(elements, matrix + frequency * order, order)
        tl.store(target + frequency * padded, mixed, (rows < pixels) & (columns < padded))


@kernel
def synthesise(
    planes: Pointer,
    features: Pointer,
    matrix: Pointer,
    pixels: Number,
    channels: Number,
    padded: Number,
    order: tl.constexpr,
    frequencies: tl.constexpr,
    height: tl.constexpr,
    width: tl.constexpr,
    bias: Pointer,
    running_mean: Pointer,
    running_var: Pointer,
    norm_weight: Pointer,
    norm_bias: Pointer,
    eps: Number,
    residual: Pointer,
    relu: tl.constexpr,
) -> None:
    picture, rows, columns = _my_tile(pixels, height, width)
    inside = (rows < pixels) & (columns < channels)
    source = planes + (picture * pixels + rows) * frequencies * padded + columns
    products = ()
    for frequency in tl.static_range(frequencies):
        products += (read(source + frequency * padded, inside),)
    for element in range(order):
        values = _combine(products, matrix + element * frequencies, frequencies)
        if bias is not None:
            values += read(bias + columns, columns < channels)
        if running_mean is not None:
            mean = read(running_mean + columns, columns < channels)
            precision = tl.rsqrt(read(running_var + columns, columns < channels) + eps)
            values = normalised(values, mean, precision, norm_weight, norm_bias, columns, channels)
        at = ((picture * order + element) * pixels + rows) * channels + columns
        finish(features, values, residual, at, inside, relu)


@kernel
def spread_filters(
    weight: Pointer,
    spatial_weight: Pointer,
    bank: Pointer,
    matrix: Pointer,
    in_channels: Number,
    out_channels: Number,
    in_padded: Number,
    out_padded: Number,
    planes: Number,
    planes_read: Number,
    order: tl.constexpr,
    side: tl.constexpr,
) -> None:
    """From `GroupFilters` to a bank (planes, padded C', taps, planes read, padded C)."""
    inputs = (tl.program_id(0) * side + tl.arange(0, side))[None, :]
    outputs = (tl.program_id(1) * side + tl.arange(0, side))[:, None]
    tap = tl.program_id(2)
    taps = tl.num_programs(2)
    inside = (inputs < in_channels) & (outputs < out_channels)
    at = inputs * out_channels + outputs
    pairs = in_channels * out_channels
    if spatial_weight is not None:
        of_tap = read(spatial_weight + tap * pairs + at, inside)
    elements = ()
    for element in tl.static_range(order):
        if spatial_weight is not None:
            elements += (read(weight + element * pairs + at, inside) * of_tap,)
        else:
            elements += (read(weight + (element * taps + tap) * pairs + at, inside),)
    for row in range(planes * planes_read):
        start = ((row // planes_read * out_padded + outputs) * taps + tap) * planes_read + row % planes_read
        mixed = _combine(elements, matrix + row * order, order)
        tl.store(bank + start * in_padded + inputs, mixed, (inputs < in_padded) & (outputs < out_padded))
