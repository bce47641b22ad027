"""Kernels for batch norm in training, on features that lie in memory as (rows, C).

A channel's two `sums` are those of its values and of their squares, both taken about its first value, which keeps the
squares from cancelling. A program adds up its own rows, and the caller adds up the programs' parts.
"""

import triton
import triton.language as tl

from hueproof.ops.gpu.language import Number, Pointer, Tile, finish, kernel, normalised, read


@triton.jit
def _my_columns(width: tl.constexpr) -> Tile:
    return (tl.program_id(1) * width + tl.arange(0, width))[None, :]


@triton.jit
def _places(block: Number, count: Number, channels: Number, columns: Tile, height: tl.constexpr) -> tl.tuple:
    """Where the values of a block of rows lie, and which of them exist."""
    rows = (block * height + tl.arange(0, height))[:, None]
    return rows * channels + columns, (rows < count) & (columns < channels)


@triton.jit
def _means(sums: Pointer, count: Number, channels: Number, columns: Tile) -> tl.tuple:
    exists = columns < channels
    return read(sums + columns, exists) / count, read(sums + channels + columns, exists) / count


@triton.jit
def _mean_and_variance(features: Pointer, sums: Pointer, count: Number, channels: Number, columns: Tile) -> tl.tuple:
    offset, square = _means(sums, count, channels, columns)
    variance = square - offset * offset
    return read(features + columns, columns < channels) + offset, tl.where(variance < 0, 0.0, variance)


@triton.jit
def _write_part(parts: Pointer, first: Tile, second: Tile, channels: Number, columns: Tile) -> None:
    mine = parts + tl.program_id(0) * 2 * channels + columns
    tl.store(mine, tl.sum(first, 0, keep_dims=True), columns < channels)
    tl.store(mine + channels, tl.sum(second, 0, keep_dims=True), columns < channels)


@triton.jit
def _move_towards(running: Tile, batch: Tile, momentum: Number, exists: Tile) -> None:
    tl.store(running, read(running, exists) * (1 - momentum) + batch * momentum, exists)


@kernel
def add_features(
    features: Pointer, count: Number, channels: Number, height: tl.constexpr, width: tl.constexpr, parts: Pointer
) -> None:
    columns = _my_columns(width)
    centre = read(features + columns, columns < channels)
    offsets = tl.zeros((height, width), tl.float32)
    squares = tl.zeros((height, width), tl.float32)
    for block in range(tl.program_id(0), tl.cdiv(count, height), tl.num_programs(0)):
        at, inside = _places(block, count, channels, columns, height)
        offset = tl.where(inside, read(features + at, inside) - centre, 0.0)
        offsets += offset
        squares += offset * offset
    _write_part(parts, offsets, squares, channels, columns)


@kernel
def normalise(
    features: Pointer,
    count: Number,
    channels: Number,
    height: tl.constexpr,
    width: tl.constexpr,
    sums: Pointer,
    weight: Pointer,
    bias: Pointer,
    eps: Number,
    relu: tl.constexpr,
    residual: Pointer,
    result: Pointer,
    running_mean: Pointer,
    running_var: Pointer,
    momentum: Number,
) -> None:
    columns = _my_columns(width)
    mean, variance = _mean_and_variance(features, sums, count, channels, columns)
    at, inside = _places(tl.program_id(0), count, channels, columns, height)
    values = normalised(read(features + at, inside), mean, tl.rsqrt(variance + eps), weight, bias, columns, channels)
    finish(result, values, residual, at, inside, relu)
    if running_mean is not None:  # noqa: SIM102, since this is settled in compiling and the next in running
        if tl.program_id(0) == 0:
            _move_towards(running_mean + columns, mean, momentum, columns < channels)
            _move_towards(running_var + columns, variance * count / (count - 1), momentum, columns < channels)


@triton.jit
def _through_relu(gradient: Tile, values: Tile, result: Pointer, at: Tile, inside: Tile, relu: tl.constexpr) -> Tile:
    """`values` are the norm's. Where a residual was added to them, `result` says what ReLU let through."""
    if result is not None:
        values = read(result + at, inside)
    if relu:
        gradient = tl.where(values <= 0, 0.0, gradient)
    return gradient


@kernel
def add_gradients(
    features: Pointer,
    count: Number,
    channels: Number,
    height: tl.constexpr,
    width: tl.constexpr,
    parts: Pointer,
    sums: Pointer,
    weight: Pointer,
    bias: Pointer,
    eps: Number,
    relu: tl.constexpr,
    result: Pointer,
    gradient: Pointer,
) -> None:
    """The parts of the gradients of the bias and of the weight."""
    columns = _my_columns(width)
    mean, variance = _mean_and_variance(features, sums, count, channels, columns)
    precision = tl.rsqrt(variance + eps)
    of_bias = tl.zeros((height, width), tl.float32)
    of_weight = tl.zeros((height, width), tl.float32)
    for block in range(tl.program_id(0), tl.cdiv(count, height), tl.num_programs(0)):
        at, inside = _places(block, count, channels, columns, height)
        values = read(features + at, inside)
        before_relu = normalised(values, mean, precision, weight, bias, columns, channels)
        passed = _through_relu(read(gradient + at, inside), before_relu, result, at, inside, relu)
        of_bias += passed
        of_weight += passed * (values - mean) * precision
    _write_part(parts, of_bias, of_weight, channels, columns)


@kernel
def pass_gradient_back(
    features: Pointer,
    count: Number,
    channels: Number,
    height: tl.constexpr,
    width: tl.constexpr,
    sums: Pointer,
    weight: Pointer,
    bias: Pointer,
    eps: Number,
    relu: tl.constexpr,
    result: Pointer,
    gradient: Pointer,
    gradient_sums: Pointer,
    of_features: Pointer,
    of_residual: Pointer,
) -> None:
    columns = _my_columns(width)
    mean, variance = _mean_and_variance(features, sums, count, channels, columns)
    precision = tl.rsqrt(variance + eps)
    at, inside = _places(tl.program_id(0), count, channels, columns, height)
    values = read(features + at, inside)
    before_relu = normalised(values, mean, precision, weight, bias, columns, channels)
    passed = _through_relu(read(gradient + at, inside), before_relu, result, at, inside, relu)
    if of_residual is not None:
        tl.store(of_residual + at, passed, inside)
    offset, slope = _means(gradient_sums, count, channels, columns)
    centred = normalised(
        passed, offset + (values - mean) * precision * slope, precision, weight, None, columns, channels
    )
    tl.store(of_features + at, centred, inside)
