"""Compiled loops that cut group features into transformed tiles, and paste tiles back.

Features are (G, B, H, W, C). Each loop does the Fourier transform along the group and the Winograd transform across
space in one pass over memory.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numba.np.unsafe.ndarray import to_fixed_tuple

from hueproof.kernels.arithmetic import maximum
from hueproof.kernels.lanes import WIDTH, block_transform, load, spread, store
from hueproof.kernels.launch import Kernel, share

# Winograd's F(4x4, 3x3), from the points 0, ±1, ±2 and infinity.
WINOGRAD_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
WINOGRAD_OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
WINOGRAD_FILTER = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24

_from_input = block_transform(WINOGRAD_INPUT.tolist())
_to_input = block_transform(WINOGRAD_INPUT.T.tolist())
_from_output = block_transform(WINOGRAD_OUTPUT.T.tolist())
_to_output = block_transform(WINOGRAD_OUTPUT.tolist())

COPY, INPUT, OUTPUT = range(3)  # what happens to a tile's pixels
MIX_ROWS = 4  # a mixing matrix is padded to a multiple of this, so that each value loaded serves four sums


class Tiling(NamedTuple):
    """Where the tiles of one feature map lie."""

    rows: int
    columns: int
    height: int
    width: int
    down: int = 1  # between tiles
    across: int = 1
    top: int = 0  # zero padding
    left: int = 0
    gap_down: int = 1  # dilation
    gap_across: int = 1
    transform: int = COPY


class Layout(NamedTuple):
    """A flat buffer of tiles: how many frequencies and channels it holds, and its strides."""

    frequencies: int
    channels: int
    frequency: int
    point: int
    tile: int


def pack(tiling: Tiling, layout: Layout, rows: range) -> np.ndarray:
    """Numba's parallel loops cannot be handed named tuples, so they travel as one array."""
    return np.array([*tiling, *layout, rows.start, len(rows)], np.intp)


@register_jitable(forceinline=True)
def _unpack(geometry: np.ndarray) -> tuple[Tiling, Layout, int, int]:
    numbers = to_fixed_tuple(geometry, 18)
    return Tiling(*numbers[:11]), Layout(*numbers[11:16]), numbers[16], numbers[17]


@register_jitable(forceinline=True)
def _mix(
    matrix: np.ndarray,
    source: np.ndarray,
    at: int,
    stride: int,
    channels: int,
    target: np.ndarray,
    to: int,
    target_stride: int,
    rows: int,
) -> None:
    """`target[row] = sum(matrix[row, column] * source[column])` for runs of channels. The target's are padded."""
    for row in range(0, rows, MIX_ROWS):
        for channel in range(0, channels, WIDTH):
            first = second = third = fourth = spread((0.0,))
            for column in range(matrix.shape[1]):
                values = load(source, at + column * stride + channel, channels - channel)
                first += values * matrix[row, column]
                second += values * matrix[row + 1, column]
                third += values * matrix[row + 2, column]
                fourth += values * matrix[row + 3, column]
            place = to + row * target_stride + channel
            store(target, place, WIDTH, first)
            if row + 1 < rows:
                store(target, place + target_stride, WIDTH, second)
            if row + 2 < rows:
                store(target, place + 2 * target_stride, WIDTH, third)
            if row + 3 < rows:
                store(target, place + 3 * target_stride, WIDTH, fourth)


@register_jitable(forceinline=True)
def _pixel(features: np.ndarray, tiling: Tiling, row: int, column: int, i: int, j: int) -> int:
    """The offset of a tile's pixel, or -1 in the padding. Rows of tiles are counted through the whole batch."""
    _, _, height, width, channels = features.shape
    y = row % tiling.rows * tiling.down - tiling.top + i * tiling.gap_down
    x = column * tiling.across - tiling.left + j * tiling.gap_across
    return ((row // tiling.rows * height + y) * width + x) * channels if 0 <= y < height and 0 <= x < width else -1


@Kernel
def cut_tiles(
    job: int,
    jobs: int,
    features: np.ndarray,
    matrix: np.ndarray,
    geometry: np.ndarray,
    tiles: np.ndarray,
    scratch: np.ndarray,
) -> None:
    tiling, layout, first_row, rows = _unpack(geometry)
    plane, channels = features.size // len(features), features.shape[4]
    block, window = scratch[job], tiling.height * tiling.width * layout.channels
    if tiling.transform == COPY:
        target, frequency_stride, point_stride = tiles, layout.frequency, layout.point
    else:
        target, frequency_stride, point_stride = block, window, layout.channels
    for tile in share(rows * tiling.columns, job, jobs):
        row, column = first_row + tile // tiling.columns, tile % tiling.columns
        start = tile * layout.tile if tiling.transform == COPY else 0
        for i in range(tiling.height):
            for j in range(tiling.width):
                at, to = _pixel(features, tiling, row, column, i, j), start + (i * tiling.width + j) * point_stride
                if at >= 0:
                    _mix(matrix, features, at, plane, channels, target, to, frequency_stride, layout.frequencies)
                    continue
                for frequency in range(layout.frequencies):
                    for channel in range(0, channels, WIDTH):
                        store(target, to + frequency * frequency_stride + channel, WIDTH, spread((0.0,)))
        if tiling.transform == COPY:
            continue
        for frequency in range(layout.frequencies):
            for channel in range(0, channels, WIDTH):
                at, to = frequency * window + channel, frequency * layout.frequency + tile * layout.tile + channel
                if tiling.transform == INPUT:
                    _from_input(block, at, layout.channels, tiles, to, layout.point)
                else:
                    _from_output(block, at, layout.channels, tiles, to, layout.point)


@Kernel
def paste_tiles(
    job: int,
    jobs: int,
    features: np.ndarray,
    matrix: np.ndarray,
    geometry: np.ndarray,
    tiles: np.ndarray,
    scratch: np.ndarray,
    phase: int,
    phases: int,
    affine: np.ndarray,
    addend: np.ndarray,
    lowest: float,
) -> None:
    """Write `max(pixel * affine[0] + affine[1] + addend, lowest)` for every `phases`-th row of tiles.

    An empty addend is left out. Passing the features themselves sums overlapping tiles, and the phases keep two
    threads off one pixel.
    """
    tiling, layout, first_row, rows = _unpack(geometry)
    order, channels = len(features), features.shape[4]
    plane, block, window = features.size // order, scratch[job], tiling.height * tiling.width * layout.channels
    mixed = layout.frequencies * window
    if tiling.transform == COPY:
        source, frequency_stride, point_stride = tiles, layout.frequency, layout.point
    else:
        source, frequency_stride, point_stride = block, window, layout.channels
    for index in share((rows - phase + phases - 1) // phases, job, jobs):
        row = phase + index * phases
        for column in range(tiling.columns):
            start = (row * tiling.columns + column) * layout.tile
            if tiling.transform != COPY:
                for frequency in range(layout.frequencies):
                    for channel in range(0, channels, WIDTH):
                        at, to = frequency * layout.frequency + start + channel, frequency * window + channel
                        if tiling.transform == INPUT:
                            _to_input(tiles, at, layout.point, block, to, layout.channels)
                        else:
                            _to_output(tiles, at, layout.point, block, to, layout.channels)
                start = 0
            for i in range(tiling.height):
                for j in range(tiling.width):
                    pixel = _pixel(features, tiling, first_row + row, column, i, j)
                    if pixel < 0:
                        continue
                    at = start + (i * tiling.width + j) * point_stride
                    _mix(matrix, source, at, frequency_stride, layout.channels, block, mixed, layout.channels, order)
                    for element in range(order):
                        for channel in range(0, channels, WIDTH):
                            to, left = element * plane + pixel + channel, channels - channel
                            values = load(block, mixed + element * layout.channels + channel, WIDTH)
                            values = values * load(affine, channel, left) + load(affine, channels + channel, left)
                            if addend.size:
                                values += load(addend, to, left)
                            store(features, to, left, maximum(values, lowest))


@Kernel
def hash_words(job: int, jobs: int, words: np.ndarray, sums: np.ndarray) -> None:
    part = share(len(words), job, jobs)
    mine, total = words[part.start : part.stop], np.uint64(0)
    for index in range(len(mine)):
        key = np.uint32(np.uint32(part.start + index) * np.uint32(0x9E3779B2)) | np.uint32(1)
        total += np.uint64(mine[index]) * np.uint64(np.uint32(key))
    sums[job] = total
