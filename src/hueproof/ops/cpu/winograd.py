"""Winograd's F(4x4, 3x3): a 4x4 tile of a 3x3 convolution from 36 multiplications in place of 144.

A 6x6 tile of input and a filter are each transformed to 6x6 points. There the convolution is one matrix product over
the channels for each point, whose results transform back to the output (Lavin and Gray, 2016).
"""

import numpy as np

from hueproof.ops.cpu.bands import Canvas
from hueproof.ops.cpu.lanes import WIDTH, load, store
from hueproof.ops.cpu.launch import subroutine
from hueproof.ops.cpu.matrices import PANEL, Grid, Panel, grid_transform

SIDE = 6  # of a tile of input, and of the points
OUTPUT_SIDE = 4

# From the points 0, ±1, ±2 and infinity.
_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
_FILTER = np.float32(np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24)

_from_input = grid_transform(_INPUT.tolist())
_to_output = grid_transform(_OUTPUT.tolist())
_from_output = grid_transform(_OUTPUT.T.tolist())


@subroutine
def cut_inputs(pixels: Panel, canvas: Canvas, corners: np.ndarray, channels: int, points: Panel, step: int) -> None:
    """Transform the tile at each corner of a canvas into one row of each of 36 matrices, which lie `step` apart."""
    for tile in range(len(corners)):
        for channel in range(0, channels, WIDTH):
            source = Grid(pixels.values, pixels.at + corners[tile] + channel, canvas.row_step, canvas.pixel_step)
            target = Grid(points.values, points.at + tile * points.row_step + channel, SIDE * step, step)
            _from_input(source, target)


@subroutine
def paste_outputs(points: Panel, step: int, channels: int, pixels: Panel, canvas: Canvas, corners: np.ndarray) -> None:
    """Transform one row of each of 36 matrices into the tile of output at each corner."""
    for tile in range(len(corners)):
        for channel in range(0, channels, WIDTH):
            source = Grid(points.values, points.at + tile * points.row_step + channel, SIDE * step, step)
            target = Grid(pixels.values, pixels.at + corners[tile] + channel, canvas.row_step, canvas.pixel_step)
            _to_output(source, target)


@subroutine
def cut_outputs(pixels: Panel, canvas: Canvas, corners: np.ndarray, channels: int, points: Panel, step: int) -> None:
    """The backward pass of `paste_outputs`."""
    for tile in range(len(corners)):
        for channel in range(0, channels, WIDTH):
            source = Grid(pixels.values, pixels.at + corners[tile] + channel, canvas.row_step, canvas.pixel_step)
            target = Grid(points.values, points.at + tile * points.row_step + channel, SIDE * step, step)
            _from_output(source, target)


@subroutine
def transform_filters(piece: np.ndarray, channels: int, outputs: int, row: int, points: np.ndarray, step: int) -> None:
    """One row of the filters' points, as six panels that lie `step` apart. All 36 would not stay in cache."""
    upper, middle, lower = _FILTER[row, 0], _FILTER[row, 1], _FILTER[row, 2]
    for channel in range(channels):
        for output in range(0, outputs, WIDTH):
            at = channel * 9 * PANEL + output
            a = load(piece, at, WIDTH) * upper
            b = load(piece, at + PANEL, WIDTH) * upper
            c = load(piece, at + 2 * PANEL, WIDTH) * upper
            a += load(piece, at + 3 * PANEL, WIDTH) * middle
            b += load(piece, at + 4 * PANEL, WIDTH) * middle
            c += load(piece, at + 5 * PANEL, WIDTH) * middle
            a += load(piece, at + 6 * PANEL, WIDTH) * lower
            b += load(piece, at + 7 * PANEL, WIDTH) * lower
            c += load(piece, at + 8 * PANEL, WIDTH) * lower
            near = (a + c) * (-1 / 6)
            far = a * (1 / 24) + c * (1 / 6)
            to = channel * PANEL + output
            store(points, to, WIDTH, a * 0.25)
            store(points, to + step, WIDTH, near - b * (1 / 6))
            store(points, to + 2 * step, WIDTH, near + b * (1 / 6))
            store(points, to + 3 * step, WIDTH, far + b * (1 / 12))
            store(points, to + 4 * step, WIDTH, far - b * (1 / 12))
            store(points, to + 5 * step, WIDTH, c)


@subroutine
def gather_filter_gradient(
    of_points: np.ndarray, step: int, channels: int, outputs: int, row: int, of_piece: np.ndarray
) -> None:
    """The backward pass of `transform_filters`. Row 0 sets the piece's gradient, and later rows add to it."""
    for channel in range(channels):
        for output in range(0, outputs, WIDTH):
            at = channel * PANEL + output
            at_one = load(of_points, at + step, WIDTH)
            at_minus_one = load(of_points, at + 2 * step, WIDTH)
            at_two = load(of_points, at + 3 * step, WIDTH)
            at_minus_two = load(of_points, at + 4 * step, WIDTH)
            near = (at_one + at_minus_one) * (-1 / 6)
            far = at_two + at_minus_two
            a = near + far * (1 / 24) + load(of_points, at, WIDTH) * 0.25
            b = (at_minus_one - at_one) * (1 / 6) + (at_two - at_minus_two) * (1 / 12)
            c = near + far * (1 / 6) + load(of_points, at + 5 * step, WIDTH)
            for tap_row in range(3):
                to = (channel * 9 + tap_row * 3) * PANEL + output
                factor = _FILTER[row, tap_row]
                if row == 0:
                    store(of_piece, to, WIDTH, a * factor)
                    store(of_piece, to + PANEL, WIDTH, b * factor)
                    store(of_piece, to + 2 * PANEL, WIDTH, c * factor)
                elif factor != 0:
                    store(of_piece, to, WIDTH, load(of_piece, to, WIDTH) + a * factor)
                    store(of_piece, to + PANEL, WIDTH, load(of_piece, to + PANEL, WIDTH) + b * factor)
                    store(of_piece, to + 2 * PANEL, WIDTH, load(of_piece, to + 2 * PANEL, WIDTH) + c * factor)
