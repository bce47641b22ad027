"""The compiled loop that cuts group features into transformed tiles, multiplies them with filters and pastes them back.

Features are flat (G, B, H, W, C). A few neighbouring tiles at a time pass through a strip: their rows of pixels, in the
Fourier domain of the group. Tiles are numbered row by row through the whole batch.
"""

from typing import NamedTuple

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from hueproof.ops.arithmetic import maximum
from hueproof.ops.cpu.lanes import WIDTH, load, spread, store
from hueproof.ops.cpu.matrices import PANEL, Matrix, block_transform, by_rows, multiply
from hueproof.ops.launch import Kernel, share, subroutine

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
_add_to_input = block_transform(WINOGRAD_INPUT.T.tolist(), adds=True)
_from_output = block_transform(WINOGRAD_OUTPUT.T.tolist())
_to_output = block_transform(WINOGRAD_OUTPUT.tolist())

COPY, INPUT, OUTPUT = range(3)  # what happens to a tile's pixels
CUT, WEIGH, MULTIPLY, PASTE, EVERY_STEP = 1, 2, 4, 8, 16


class Side(NamedTuple):
    """The input or the output of a convolution, and where its tiles lie.

    Transformed, a tile is one row of each of the `matrices` that the filters multiply.
    """

    order: int
    frequencies: int
    image_height: int
    image_width: int
    channels: int
    rows: int  # of tiles in one picture
    columns: int
    height: int  # of a tile
    width: int
    down: int  # between tiles
    across: int
    top: int  # zero padding
    left: int
    gap_down: int  # dilation
    gap_across: int
    transform: int
    matrices: int
    length: int  # of a matrix's row
    slot: int  # between a tile's rows in the workspace
    tile: int  # between tiles there
    segment: int  # the most tiles in a strip
    strip_row: int
    reach: int  # tiles further apart than this share no pixel


class Work(NamedTuple):
    """One launch: either `EVERY_STEP`, each job on blocks of its own, or one step on one block that the jobs share."""

    steps: int
    first: int  # tile
    tiles: int
    block: int  # the most tiles in the workspace
    phase: int
    phases: int
    space: int  # of each job in the workspace
    target_tiles: int  # places in the workspace; the source's tiles are at 0
    strip: int


_FIELDS = 2 * len(Side._fields) + len(Work._fields)


@subroutine
def _fill_zero(values: np.ndarray, start: int, stop: int) -> None:
    for at in range(start, stop, WIDTH):
        store(values, at, stop - at, spread((0.0,)))


@subroutine
def _strip_of(side: Side, tile: int, stop: int) -> tuple[int, int, int, int, int, int]:
    """The strip that starts at a tile: how many tiles it has, its top row, and offsets in values.

    Those are its length, where its part inside the picture starts and ends, and where that part is in row 0.
    """
    row, column = divmod(tile, side.columns)
    image, row = divmod(row, side.rows)
    count, x = min(stop - tile, side.columns - column, side.segment), column * side.across - side.left
    pixels = (count - 1) * side.across + (side.width - 1) * side.gap_across + 1
    low, high = min(max(-x, 0), pixels), max(min(side.image_width - x, pixels), 0)
    corner, channels = image * side.image_height * side.image_width + x + low, side.channels
    return count, row * side.down - side.top, pixels * channels, low * channels, high * channels, corner * channels


@subroutine
def _exchange(side: Side, space: np.ndarray, strip: int, tiles: int, count: int, pasting: bool) -> None:
    """Make `count` tiles from the strip, or put them into it."""
    channels, plane = side.channels, side.height * side.strip_row
    runs, run = (1, side.width * channels) if side.gap_across == 1 else (side.width, channels)
    for frequency in range(side.frequencies):
        for column in range(count):
            at, to = strip + frequency * plane + column * side.across * channels, tiles + column * side.tile
            if side.transform == COPY:
                to += frequency * side.slot
                for i in range(side.height):
                    for j in range(runs):
                        pixel = at + i * side.strip_row + j * side.gap_across * channels
                        for offset in range(0, run, WIDTH):
                            values = load(space, pixel + offset, WIDTH)
                            if pasting:
                                store(space, pixel + offset, run - offset, values + load(space, to + offset, WIDTH))
                            else:
                                store(space, to + offset, run - offset, values)
                        to += run
                continue
            for channel in range(0, channels, WIDTH):
                pixels = Matrix(space, at + channel, side.strip_row, channels)
                points = Matrix(space, to + frequency * 36 * side.slot + channel, 6 * side.slot, side.slot)
                if pasting and side.transform == INPUT:
                    _add_to_input(points, pixels, channels - channel)
                elif pasting:
                    _to_output(points, pixels, channels - channel)
                elif side.transform == INPUT:
                    _from_input(pixels, points, WIDTH)
                else:
                    _from_output(pixels, points, WIDTH)


@subroutine
def _cut(
    side: Side, features: np.ndarray, mix: np.ndarray, space: np.ndarray, strip: int, to: int, tile: int, stop: int
) -> None:
    plane, mixing = side.height * side.strip_row, by_rows(mix, 0, side.order)
    while tile < stop:
        count, top, length, low, high, corner = _strip_of(side, tile, stop)
        for i in range(side.height):
            y, at = top + i * side.gap_down, strip + i * side.strip_row
            inside = 0 <= y < side.image_height and low < high
            for frequency in range(side.frequencies):
                _fill_zero(space, at + frequency * plane, at + frequency * plane + (low if inside else length))
                _fill_zero(
                    space, at + frequency * plane + (high if inside else length), at + frequency * plane + length
                )
            if inside:
                row = by_rows(features, corner + y * side.image_width * side.channels, len(features) // side.order)
                multiply(mixing, row, by_rows(space, at + low, plane), side.frequencies, side.order, high - low, False)
        _exchange(side, space, strip, to, count, False)
        tile, to = tile + count, to + count * side.tile


@subroutine
def _paste(
    side: Side,
    features: np.ndarray,
    mix: np.ndarray,
    space: np.ndarray,
    strip: int,
    tiles: int,
    tile: int,
    stop: int,
    affine: np.ndarray,
    addend: np.ndarray,
    lowest: float,
) -> None:
    """Write `max(pixel * affine[0] + affine[1] + addend, lowest)`, or without `affine`, add to the features."""
    plane, mixing = side.height * side.strip_row, Matrix(mix, np.intp(0), np.intp(1), side.order)
    step, adds = len(features) // side.order, affine.size == 0
    while tile < stop:
        count, top, length, low, high, corner = _strip_of(side, tile, stop)
        for row in range(0 if side.transform == OUTPUT else side.frequencies * side.height):
            _fill_zero(space, strip + row * side.strip_row, strip + row * side.strip_row + length)
        _exchange(side, space, strip, tiles, count, True)
        for i in range(side.height):
            y = top + i * side.gap_down
            if not 0 <= y < side.image_height:
                continue
            pixels, run = by_rows(space, strip + i * side.strip_row + low, plane), high - low
            to = corner + y * side.image_width * side.channels
            multiply(mixing, pixels, by_rows(features, to, step), side.order, side.frequencies, run, adds)
            for element in range(0 if adds else side.order):
                for offset in range(0, run, WIDTH):
                    at, left = to + element * step + offset, run - offset
                    values = load(features, at, left) * load(affine, offset, left)
                    values += load(affine, affine.shape[1] + offset, left)
                    if addend.size:
                        values += load(addend, at, left)
                    store(features, at, left, maximum(values, lowest))
        tile, tiles = tile + count, tiles + count * side.tile


@subroutine
def _span(side: Side, work: Work, first: int, count: int, job: int, jobs: int) -> range:
    """A job's tiles. Where tiles are summed, each phase leaves gaps between the jobs, to keep them off one pixel."""
    spans = work.phases * max(1, min(jobs, count // (work.phases * max(1, side.reach))))
    part = share(count, min(job * work.phases + work.phase, spans), spans)
    return range(first + part.start, first + min(part.stop, count))


@subroutine
def _columns(matrix: int, matrices: int, columns: int, job: int, jobs: int) -> tuple[int, int]:
    """The first of a matrix's columns that fall to a job, and how many do."""
    panels = (columns + PANEL - 1) // PANEL
    mine = share(matrices * panels, job, jobs)
    first = max(mine.start - matrix * panels, 0) * PANEL
    return first, min((mine.stop - matrix * panels) * PANEL, columns) - first


@Kernel
def convolve_tiles(
    job: int,
    jobs: int,
    geometry: np.ndarray,
    space: np.ndarray,
    source: np.ndarray,
    source_mix: np.ndarray,
    target: np.ndarray,
    target_mix: np.ndarray,
    filters: np.ndarray,
    inputs: np.ndarray,
    of_filters: np.ndarray,
    affine: np.ndarray,
    addend: np.ndarray,
    lowest: float,
) -> None:
    """From `source` to `target`, if that is not empty. Backwards, `inputs` also gives the filters' gradient."""
    numbers = to_fixed_tuple(geometry, _FIELDS)
    a, b, work = Side(*numbers[:23]), Side(*numbers[23:46]), Work(*numbers[46:])
    alone, matrices = work.steps & EVERY_STEP != 0, a.matrices
    strip, home = job * work.space + work.strip, job * work.space if alone else 0
    part, parts = (0, 1) if alone else (job, jobs)
    tiles = _span(b, work, work.first, work.tiles, job, jobs) if alone else range(work.first, work.first + work.tiles)
    blocks = (len(tiles) + work.block - 1) // work.block
    for block in range(blocks):
        first = tiles.start + block * work.block
        count = min(work.block, tiles.stop - first)
        if work.steps & CUT:
            mine = share(count, part, parts)
            start, stop = first + mine.start, first + mine.stop
            _cut(a, source, source_mix, space, strip, home + mine.start * a.tile, start, stop)
            if inputs.size:
                _cut(b, inputs, target_mix, space, strip, home + work.target_tiles + mine.start * b.tile, start, stop)
        for matrix in range(matrices):
            at, to = home + matrix * a.slot, home + work.target_tiles + matrix * b.slot
            if work.steps & WEIGH:
                column, wide = _columns(matrix, matrices, a.length, part, parts)
                place = ((job if alone else 0) * matrices + matrix) * b.length * a.length + column
                left, right = Matrix(space, to, np.intp(1), b.tile), by_rows(space, at + column, a.tile)
                multiply(left, right, by_rows(of_filters, place, a.length), b.length, count, wide, alone or first > 0)
            if work.steps & MULTIPLY:
                column, wide = _columns(matrix, matrices, b.length, part, parts)
                right = by_rows(filters, matrix * a.length * b.length + column, b.length)
                out = by_rows(space, to + column, b.tile)
                multiply(by_rows(space, at, a.tile), right, out, count, a.length, wide, False)
        if work.steps & PASTE:
            mine = range(first, first + count) if alone else _span(b, work, first, count, job, jobs)
            at = home + work.target_tiles + (mine.start - first) * b.tile
            _paste(b, target, target_mix, space, strip, at, mine.start, mine.stop, affine, addend, lowest)
