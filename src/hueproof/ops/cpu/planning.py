"""How a group convolution is cut into bands and tiles, and shared among threads.

A tile is one pixel of output, or with Winograd's transform a square of them. Teams of threads take different bands.
Where the tiles are too few for that, the members of a team take different output channels of the same bands.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from hueproof.ops.arguments import Pair, Window
from hueproof.ops.cpu.bands import Band, Canvas
from hueproof.ops.cpu.lanes import WIDTH, padded
from hueproof.ops.cpu.launch import share
from hueproof.ops.cpu.matrices import PANEL, ROWS
from hueproof.ops.cpu.winograd import TRANSFORMS

_LINE = 16  # values in a cache line
# Filters are transformed anew for each band, so a band needs enough tiles to pay for that. These sizes were measured.
_WINOGRAD_BAND_TILES = 100
_DIRECT_BAND_TILES = 500
_WINOGRAD_PIECE_CHANNELS = 64
_DIRECT_PIECE_ROWS = 150  # channels times taps
_FILTER_COST = 10  # making one point of a filter takes as long as multiplying it with so many tiles


class Problem(NamedTuple):
    """All that a plan depends on."""

    batch: int
    frequencies: int
    in_channels: int
    out_channels: int
    output_size: Pair
    window: Window  # its padding is that of the top and the left, and may be negative
    tile_side: int  # of output: 1, or that of one of Winograd's tiles
    threads: int


class Plan(NamedTuple):
    tile_side: int
    teams: int
    members: int
    bands: np.ndarray  # a row of `Band`'s fields for each
    tiles_across: int
    inputs: Canvas
    outputs: Canvas
    input_corners: np.ndarray  # where each tile of the largest band starts on its canvas
    output_corners: np.ndarray
    pieces: int  # into which the filters' input channels are cut
    # A tile's inputs are one row of a matrix. These tables place its rows, and its columns by piece, tap and channel.
    matrix_rows: np.ndarray
    matrix_columns: np.ndarray
    # With Winograd's transform there is such a matrix for each point. These are the steps between points.
    input_point_step: int
    output_point_step: int
    filter_point_step: int
    filter_transform: np.ndarray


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


def multiplications(batch: int, output_size: Pair, tile_side: int) -> int:
    """What a 3x3 convolution costs with tiles of this side, for each frequency and pair of channels."""
    tiles = batch * math.prod(math.ceil(side / tile_side) for side in output_size)
    return (tile_side + 2) ** 2 * (math.ceil(tiles / ROWS) * ROWS + _FILTER_COST)


def _patch_columns(problem: Problem, canvas: Canvas, pieces: int) -> np.ndarray:
    """Where each value of a patch lies on the canvas, from the patch's corner."""
    down, across = problem.window.dilation
    tap_row, tap_column = np.indices(problem.window.size).reshape(2, -1, 1)
    taps = tap_row * down * canvas.row_step + tap_column * across * canvas.pixel_step
    return np.concatenate([(taps + share(problem.in_channels, piece, pieces)).ravel() for piece in range(pieces)])


@functools.lru_cache(maxsize=512)
def make_plan(problem: Problem) -> tuple[Plan, list[int]]:
    """The plan, and the size of each of a job's work arrays in the order of `Workspace`."""
    is_winograd = problem.tile_side > 1
    sides = problem.tile_side, problem.tile_side
    output_tile = Window(size=sides, stride=sides)
    input_tile = problem.window
    if is_winograd:
        input_tile = Window(size=(sides[0] + 2, sides[1] + 2), stride=sides, padding=problem.window.padding)
    tiles_down, tiles_across = (math.ceil(side / problem.tile_side) for side in problem.output_size)
    tiles = problem.batch * tiles_down * tiles_across

    band_tiles = _WINOGRAD_BAND_TILES if is_winograd else _DIRECT_BAND_TILES
    teams = min(problem.threads, max(1, 2 * tiles // band_tiles))
    members = min(problem.threads // teams, math.ceil(problem.out_channels / PANEL))
    teams = problem.threads // members
    bands = _bands(problem.batch, tiles_down, wanted=teams * max(1, round(tiles / teams / band_tiles)))
    largest = Band(0, max(band.pictures for band in bands), 0, max(band.rows for band in bands))

    input_step = _pixel_step(problem.in_channels) if is_winograd else problem.in_channels
    output_step = _pixel_step(math.ceil(padded(problem.out_channels) / WIDTH / members) * WIDTH)
    inputs, input_corners = _canvas(problem.frequencies, largest, tiles_across, input_tile, input_step)
    outputs, output_corners = _canvas(problem.frequencies, largest, tiles_across, output_tile, output_step)

    taps = math.prod(problem.window.size)
    piece_channels = _WINOGRAD_PIECE_CHANNELS if is_winograd else max(1, _DIRECT_PIECE_ROWS // taps)
    pieces = math.ceil(problem.in_channels / piece_channels)
    plan = Plan(
        tile_side=problem.tile_side,
        teams=min(teams, len(bands)),
        members=members,
        bands=np.array(bands, np.intp),
        tiles_across=tiles_across,
        inputs=inputs,
        outputs=outputs,
        input_corners=input_corners,
        output_corners=output_corners,
        pieces=pieces,
        matrix_rows=np.arange(len(input_corners)) * input_step if is_winograd else input_corners,
        matrix_columns=np.arange(problem.in_channels) if is_winograd else _patch_columns(problem, inputs, pieces),
        input_point_step=_odd_lines(len(input_corners) * input_step),
        output_point_step=_odd_lines(len(input_corners) * PANEL),
        filter_point_step=_odd_lines(math.ceil(problem.in_channels / pieces) * PANEL),
        filter_transform=TRANSFORMS[problem.tile_side].filters if is_winograd else np.empty((0, 3), np.float32),
    )
    points_across = len(plan.filter_transform)
    sizes = [
        problem.frequencies * inputs.frequency_step,
        problem.frequencies * outputs.frequency_step,
        taps * plan.filter_point_step,
        points_across**2 * plan.input_point_step,
        points_across**2 * plan.output_point_step,
        points_across * plan.filter_point_step,
    ]
    return plan, sizes
