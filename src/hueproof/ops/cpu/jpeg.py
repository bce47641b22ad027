"""What JPEG compression does to pictures, as one compiled loop."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import types
from numba.extending import intrinsic
from torch import Tensor

from hueproof.ops.arithmetic import Value, clip, formula
from hueproof.ops.cpu.lanes import (
    FLAGS,
    FLOATS,
    LANES,
    WIDTH,
    address,
    call,
    constant,
    emit_loads,
    emit_stores,
    load,
    operation,
    spread,
    store,
)
from hueproof.ops.cpu.launch import Kernel, subroutine
from hueproof.ops.cpu.pictures import (
    Pictures,
    are_readable,
    as_array,
    copy_pixels,
    load_pixels,
    memory_of,
    new_like,
    pick,
    scratch,
    store_pixels,
)
from hueproof.ops.dispatch import needs_gradient
from hueproof.ops.reference.jpeg import DCT, FROM_YCC, HALF, MIDDLE, STEPS_BY_QUALITY, TO_YCC
from hueproof.ops.reference.recolor import Numbers

_TO_YCC = tuple(map(tuple, (TO_YCC * 255).tolist()))
_FROM_YCC = tuple(map(tuple, (FROM_YCC / 255).tolist()))
_MIDDLE = MIDDLE / 255
# Indexed by quality, luma or chroma, horizontal frequency, and then vertical frequency for each block in a vector.
_STEPS = np.ascontiguousarray(np.tile(STEPS_BY_QUALITY.mT.numpy(), WIDTH // 8))


def _picker(places: Sequence[int]) -> Any:
    return operation(LANES, lambda builder, first, second: pick(builder, first, second, places))


_evens = _picker(range(0, 2 * WIDTH, 2))
_odds = _picker(range(1, 2 * WIDTH, 2))
_zip_first_halves = _picker([lane // 2 + lane % 2 * WIDTH for lane in range(WIDTH)])
_zip_second_halves = _picker([(WIDTH + lane) // 2 + lane % 2 * WIDTH for lane in range(WIDTH)])


def _emit_product(builder: Any, matrix: Tensor, rows: Sequence[Any]) -> list[Any]:
    products = [
        [builder.fmul(row, constant(FLOATS, weight), flags=FLAGS) for row, weight in zip(rows, weights, strict=True)]
        for weights in matrix.tolist()
    ]
    return [functools.reduce(lambda a, b: builder.fadd(a, b, flags=FLAGS), terms) for terms in products]


def _emit_dct(builder: Any, rows: Sequence[Any]) -> list[Any]:
    """Even frequencies are the same in a mirrored block and odd ones are opposite, which halves the work."""
    pairs = list(zip(rows[:4], rows[:3:-1], strict=True))
    even = _emit_product(builder, DCT[0::2, :4], [builder.fadd(*pair) for pair in pairs])
    odd = _emit_product(builder, DCT[1::2, :4], [builder.fsub(*pair) for pair in pairs])
    return [row for pair in zip(even, odd, strict=True) for row in pair]


def _emit_inverse_dct(builder: Any, rows: Sequence[Any]) -> list[Any]:
    even = _emit_product(builder, DCT[0::2, :4].T, rows[0::2])
    odd = _emit_product(builder, DCT[1::2, :4].T, rows[1::2])
    pairs = list(zip(even, odd, strict=True))
    return [builder.fadd(*pair) for pair in pairs] + [builder.fsub(*pair) for pair in reversed(pairs)]


def _emit_transpose(builder: Any, rows: Sequence[Any]) -> list[Any]:
    """Transpose each 8 by 8 block, by swapping ever larger corners."""
    rows = list(rows)
    for side in (1, 2, 4):
        upper = [WIDTH + lane - side if lane & side else lane for lane in range(WIDTH)]
        lower = [WIDTH + lane if lane & side else lane + side for lane in range(WIDTH)]
        for row in range(8):
            if not row & side:
                pair = rows[row], rows[row + side]
                rows[row] = pick(builder, *pair, upper)
                rows[row + side] = pick(builder, *pair, lower)
    return rows


@intrinsic
def _quantise_blocks(_: Any, plane: Any, start: Any, stride: Any, steps: Any, table: Any) -> Any:
    """Round the frequencies of the blocks in eight rows of one vector each, in place."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        index = arguments[1].type
        first_row = address(context, builder, plane, arguments[0], arguments[1])
        places = [builder.gep(first_row, [builder.mul(arguments[2], index(row))]) for row in range(8)]
        first_step = address(context, builder, steps, arguments[3], builder.mul(arguments[4], index(8 * WIDTH)))
        step_rows = emit_loads(builder, [builder.gep(first_step, [index(row * WIDTH)]) for row in range(8)])
        rows = _emit_dct(builder, emit_loads(builder, places))
        rows = _emit_dct(builder, _emit_transpose(builder, rows))
        for row, step in enumerate(step_rows):
            level = builder.fadd(builder.fdiv(rows[row], step), constant(FLOATS, HALF))
            rows[row] = builder.fmul(call(builder, f"llvm.floor.v{WIDTH}f32", FLOATS, level), step)
        rows = _emit_transpose(builder, _emit_inverse_dct(builder, rows))
        emit_stores(builder, places, _emit_inverse_dct(builder, rows))

    return types.void(plane, types.intp, types.intp, steps, types.intp), generate


@formula
def _weigh(weights: Any, first: Value, second: Value, third: Value) -> Value:
    return first * weights[0] + second * weights[1] + third * weights[2]


@subroutine
def _halve(planes: np.ndarray, start: int) -> None:
    """Average two rows' pixels in fours, into the left half of the first."""
    stride = planes.shape[3]
    for column in range(0, stride - WIDTH, 2 * WIDTH):
        at = start + column
        left = load(planes, at, WIDTH) + load(planes, at + stride, WIDTH)
        right = load(planes, at + WIDTH, WIDTH) + load(planes, at + stride + WIDTH, WIDTH)
        store(planes, start + column // 2, WIDTH, (_evens((left, right)) + _odds((left, right))) * 0.25)


@subroutine
def _split_planes(source: Pictures, image: int, height: int, width: int, planes: np.ndarray, start: int) -> None:
    """Luma, and each chroma at half size in the top left of its plane. The last row and column fill whole blocks."""
    _, _, rows, stride = planes.shape
    for row in range(rows):
        first = min(row, height - 1) * width
        luma = start + row * stride
        # Each pair of rows is halved while it is in cache.
        blue = start + (rows + (row + 1) // 2) * stride
        red = blue + rows * stride
        for column in range(0, width, WIDTH):
            r, g, b = load_pixels(source, image, first + column, source.area - first - column)
            r, g, b = r - _MIDDLE, g - _MIDDLE, b - _MIDDLE
            store(planes, luma + column, WIDTH, _weigh(_TO_YCC[0], r, g, b))
            store(planes, blue + column, WIDTH, _weigh(_TO_YCC[1], r, g, b))
            store(planes, red + column, WIDTH, _weigh(_TO_YCC[2], r, g, b))
        # Whatever was read past the row's end is replaced here.
        for at in (luma, blue, red):
            for column in range(width, stride - WIDTH, WIDTH):
                store(planes, at + column, WIDTH, spread((planes.flat[at + width - 1],)))
        if row % 2:
            _halve(planes, blue - stride)
            _halve(planes, red - stride)


@formula
def _double(planes: np.ndarray, near: int, far: int) -> Any:
    """Two vectors of chroma at full size, interpolated from the nearer and the farther of two halved rows."""
    before = load(planes, near - 1, WIDTH) * (3 / 16) + load(planes, far - 1, WIDTH) * (1 / 16)
    here = load(planes, near, WIDTH) * (9 / 16) + load(planes, far, WIDTH) * (3 / 16)
    after = load(planes, near + 1, WIDTH) * (3 / 16) + load(planes, far + 1, WIDTH) * (1 / 16)
    pair = here + before, here + after
    return _zip_first_halves(pair), _zip_second_halves(pair)


@subroutine
def _join_planes(planes: np.ndarray, start: int, height: int, width: int, target: Pictures, image: int) -> None:
    _, _, rows, stride = planes.shape
    size = rows * stride
    for row in range(height):
        near = start + row // 2 * stride
        far = start + min(max(row // 2 + row % 2 * 2 - 1, 0), rows // 2 - 1) * stride
        for left in range(0, width, 2 * WIDTH):
            blues = _double(planes, near + size + left // 2, far + size + left // 2)
            reds = _double(planes, near + 2 * size + left // 2, far + 2 * size + left // 2)
            for half in range(2):
                column = left + half * WIDTH
                if column < width:
                    luma = load(planes, start + row * stride + column, WIDTH)
                    blue = blues[1] if half else blues[0]
                    red = reds[1] if half else reds[0]
                    colour = (
                        clip(_weigh(_FROM_YCC[0], luma, blue, red) + _MIDDLE, 0.0, 1.0),
                        clip(_weigh(_FROM_YCC[1], luma, blue, red) + _MIDDLE, 0.0, 1.0),
                        clip(_weigh(_FROM_YCC[2], luma, blue, red) + _MIDDLE, 0.0, 1.0),
                    )
                    store_pixels(target, image, row * width + column, width - column, colour)


@Kernel
def _compress(
    job: int,
    jobs: int,
    source: Pictures,
    width: int,
    quality: np.ndarray,
    steps: np.ndarray,
    planes: np.ndarray,
    target: Pictures,
) -> None:
    _, _, rows, stride = planes.shape
    height = source.area // width
    start = job * 3 * rows * stride
    last_chroma = (width + 15) // 16 * 8 - 1
    for image in range(job, len(quality), jobs):
        if not quality[image] < 100:
            copy_pixels(source, target, image, 0, source.area)
            continue
        tables = 2 * round(max(quality[image], 0.0))
        _split_planes(source, image, height, width, planes, start)
        for plane in range(3):
            first = start + plane * rows * stride
            shrink = 2 if plane else 1
            for row in range(0, rows // shrink, 8):
                for column in range(0, (stride - WIDTH) // shrink, WIDTH):
                    _quantise_blocks(planes, first + row * stride + column, stride, steps, tables + (plane > 0))
            if plane:
                # Interpolation reads one value past each end of a row. The one before it is in the spare vector.
                for at in range(first, first + rows // 2 * stride, stride):
                    planes.flat[at - 1] = planes.flat[at]
                    planes.flat[at + last_chroma + 1] = planes.flat[at + last_chroma]
        _join_planes(planes, start, height, width, target, image)


def compress(images: Tensor, quality: Numbers) -> Tensor:
    if not are_readable(images) or quality.shape != images.shape[:1] or needs_gradient(images):
        return NotImplemented
    count, _, height, width = images.shape
    rows = -(-height // 16) * 16
    # Whole pairs of vectors, and a spare one.
    stride = -(-width // (2 * WIDTH)) * 2 * WIDTH + WIDTH
    planes = scratch(min(torch.get_num_threads(), count), 3, rows, stride)
    source = memory_of(images)
    result, target = new_like(images, source)
    _compress(len(source.values), source, width, as_array(quality).astype(np.float64), _STEPS, planes, target)
    return result
