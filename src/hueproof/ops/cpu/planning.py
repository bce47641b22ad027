"""How a group convolution is cut into bands and tiles, and shared among threads.

A tile is one pixel of output, or with Winograd's transform 4x4 of them. Teams of threads take different bands. Where
the tiles are too few for that, the members of a team take different output channels of the same bands.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from hueproof.ops.arguments import Pair, Window
from hueproof.ops.cpu import winograd
from hueproof.ops.cpu.bands import Band, Canvas
from hueproof.ops.cpu.lanes import WIDTH, padded
from hueproof.ops.cpu.launch import share
from hueproof.ops.cpu.matrices import PANEL

_LINE = 16  # values in a cache line
# Filters are transformed anew for each band, so a band needs enough tiles to pay for that.
_BAND_TILES = {"narrow": 56, "wide": 100, "direct": 400}
_PIECE_CHANNELS = 64  # of input in a piece of Winograd's filters
_PIECE_ROWS = 150  # channels times taps in any other piece


class Problem(NamedTuple):
    """All that a plan depends on."""

    batch: int
    frequencies: int
    in_channels: int
    out_channels: int
    output_size: Pair
    window: Window  # its padding is that of the top and the left, and may be negative
    is_winograd: bool
    threads: int


class Plan(NamedTuple):
    is_winograd: bool
    teams: int
    members: int
    bands: np.ndarray  # a row of `Band`'s fields for each
    tiles_across: int
    inputs: Canvas
    outputs: Canvas
    input_corners: np.ndarray  # where each tile of the largest band starts on its canvas
    output_corners: np.ndarray
    piece_channels: int  # the most input channels in one piece of the filters
    # A tile's inputs are one row of a matrix. These tables place its rows, and its columns by input channel and tap.
    matrix_rows: np.ndarray
    matrix_columns: np.ndarray
    # With Winograd's transform there is such a matrix for each point. These are the steps between points.
    input_point_step: int
    output_point_step: int
    filter_point_step: int
    input_tile_step: int


class Workspace(NamedTuple):
    """The work arrays of a job, or their sizes."""

    inputs: np.ndarray  # the canvases
    outputs: np.ndarray
    piece: np.ndarray
    input_points: np.ndarray
    output_points: np.ndarray  # for one panel of output channels
    filter_points: np.ndarray  # for one piece, and one row of points


def _odd_lines(values: int) -> int:
    """Rounded up to an odd number of cache lines, so that rows this far apart do not evict each other."""
    return (math.ceil(values / _LINE) | 1) * _LINE


def _pixel_step(channels: int) -> int:
    return padded(channels) if channels <= 4 * _LINE else _odd_lines(channels)


def _bands(batch: int, rows: int, wanted: int) -> list[Band]:
    """About so many bands of like size, from a batch of pictures that each have `rows` rows of tiles."""
    if wanted <= batch:
        parts = (share(batch, part, wanted) for part in range(wanted))
        return [Band(pictures.start, len(pictures), 0, rows) for pictures in parts]
    cuts = min(rows, math.ceil(wanted / batch))
    slices = [share(rows, cut, cuts) for cut in range(cuts)]
    return [Band(picture, 1, each.start, len(each)) for picture in range(batch) for each in slices]


def _canvas(
    frequencies: int, largest: Band, tiles_across: int, tile: Window, pixel_step: int
) -> tuple[Canvas, np.ndarray]:
    """A canvas for tiles of the size, stride and padding of `tile`, and their corners on it."""
    down, across = tile.stride
    columns = (tiles_across - 1) * across + tile.reach(1)
    row_step = columns * pixel_step
    picture_step = ((largest.rows - 1) * down + tile.reach(0)) * row_step
    canvas = Canvas(
        frequencies=frequencies,
        top=tile.padding[0],
        left=tile.padding[1],
        tile_height=tile.reach(0),
        tile_advance=down,
        columns=columns,
        frequency_step=_odd_lines(largest.pictures * picture_step + WIDTH),
        picture_step=picture_step,
        row_step=row_step,
        pixel_step=pixel_step,
    )
    picture, row, column = np.indices((largest.pictures, largest.rows, tiles_across)).reshape(3, -1)
    return canvas, picture * picture_step + row * down * row_step + column * across * pixel_step


@functools.lru_cache(maxsize=512)
def make_plan(problem: Problem) -> tuple[Plan, list[int]]:
    """The plan, and the size of each of a job's work arrays in the order of `Workspace`."""
    window = problem.window
    taps = math.prod(window.size)
    if problem.is_winograd:
        output_tile = Window(size=(winograd.OUTPUT_SIDE,) * 2, stride=(winograd.OUTPUT_SIDE,) * 2)
        input_tile = Window(size=(winograd.SIDE,) * 2, stride=output_tile.stride, padding=window.padding)
        band_tiles = _BAND_TILES["narrow" if problem.in_channels <= 64 else "wide"]
        most_channels = _PIECE_CHANNELS
    else:
        output_tile = Window(size=(1, 1))
        input_tile = window
        band_tiles = _BAND_TILES["direct"]
        most_channels = max(1, _PIECE_ROWS // taps)
    tiles_down, tiles_across = (math.ceil(side / output_tile.size[0]) for side in problem.output_size)
    tiles = problem.batch * tiles_down * tiles_across

    vectors = padded(problem.out_channels) // WIDTH
    teams = min(problem.threads, max(1, tiles // band_tiles))
    members = min(problem.threads // teams, math.ceil(problem.out_channels / PANEL))
    teams = problem.threads // members
    bands = _bands(problem.batch, tiles_down, wanted=teams * math.ceil(tiles / teams / band_tiles))
    largest = Band(0, max(band.pictures for band in bands), 0, max(band.rows for band in bands))

    input_step = (
        _pixel_step(problem.in_channels) if problem.is_winograd or problem.in_channels > 8 else problem.in_channels
    )
    output_step = _pixel_step(math.ceil(vectors / members) * WIDTH)
    inputs, input_corners = _canvas(problem.frequencies, largest, tiles_across, input_tile, input_step)
    outputs, output_corners = _canvas(problem.frequencies, largest, tiles_across, output_tile, output_step)

    piece_channels = min(most_channels, problem.in_channels)
    if problem.is_winograd:
        matrix_rows = np.arange(len(input_corners)) * input_step
        matrix_columns = np.arange(problem.in_channels)
    else:
        channel, tap_row, tap_column = np.indices((problem.in_channels, *window.size)).reshape(3, -1)
        down, across = window.dilation
        matrix_rows = input_corners
        matrix_columns = tap_row * down * inputs.row_step + tap_column * across * inputs.pixel_step + channel
    plan = Plan(
        is_winograd=problem.is_winograd,
        teams=min(teams, len(bands)),
        members=members,
        bands=np.array(bands, np.intp),
        tiles_across=tiles_across,
        inputs=inputs,
        outputs=outputs,
        input_corners=input_corners,
        output_corners=output_corners,
        piece_channels=piece_channels,
        matrix_rows=matrix_rows,
        matrix_columns=matrix_columns,
        input_point_step=_odd_lines(len(input_corners) * input_step),
        output_point_step=_odd_lines(len(input_corners) * PANEL),
        filter_point_step=_odd_lines(piece_channels * PANEL),
        input_tile_step=input_step,
    )
    points_across = winograd.SIDE if problem.is_winograd else 0
    sizes = [
        problem.frequencies * inputs.frequency_step,
        problem.frequencies * outputs.frequency_step,
        piece_channels * taps * PANEL,
        points_across**2 * plan.input_point_step,
        points_across**2 * plan.output_point_step,
        points_across * plan.filter_point_step,
    ]
    return plan, sizes
