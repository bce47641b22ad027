"""Winograd's 3x3 convolution: a 4x4 tile of output from 36 multiplications in place of 144, or a 5x5 one from 49.

A tile of input and a filter are each transformed to a square of points. There the convolution is one matrix product
over the channels for each point, and the results transform back to the output (Lavin and Gray, 2016).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from hueproof.ops.cpu.lanes import WIDTH, load, spread, store
from hueproof.ops.cpu.launch import subroutine
from hueproof.ops.cpu.matrices import PANEL, Grid, grid_transform


class Transforms(NamedTuple):
    """Along one axis, `y = outputs @ ((filters @ w) * (inputs @ x))`."""

    inputs: np.ndarray
    filters: np.ndarray
    outputs: np.ndarray


def _transforms(points: Sequence[float]) -> Transforms:
    """From evaluating polynomials at these points and at infinity."""
    others = [[other for other in points if other != point] for point in points]
    scales = np.array([np.prod(np.subtract(point, rest)) for point, rest in zip(points, others, strict=True)])
    output_side = len(points) - 1
    return Transforms(
        inputs=np.array([*(np.append(polyfromroots(rest), 0) for rest in others), polyfromroots(points)]),
        filters=np.array([*(np.vander(points, 3, increasing=True) / scales[:, None]), [0, 0, 1]], np.float32),
        outputs=np.array([*np.vander(points, output_side, increasing=True), np.eye(output_side)[-1]]).T,
    )


# By the side of a tile of output. With these points a layer's relative error is about 1e-6 and 2e-6 in float32.
# Larger tiles lose more digits and save little.
TRANSFORMS = {4: _transforms([0, 5 / 8, -5 / 8, 3 / 2, -3 / 2]), 5: _transforms([0, 1, -1, 1 / 2, -1 / 2, 3])}


class Tiles(NamedTuple):
    """Tiles in two forms: as pixels on a canvas, and as one row of each point's matrix."""

    output_side: int
    channels: int
    canvas: np.ndarray
    at: int
    corners: np.ndarray  # of each tile, from `at`
    row_step: int
    pixel_step: int
    points: np.ndarray
    point_step: int
    tile_step: int


def _for_each_tile(name: str, matrices: Sequence[np.ndarray], to_points: bool) -> Callable[[Tiles], None]:
    """A subroutine that takes all tiles from one form to the other, given the matrix for each of `TRANSFORMS`."""
    small, large = map(grid_transform, matrices)

    def transform(tiles: Tiles) -> None:
        point_row_step = (tiles.output_side + 2) * tiles.point_step
        for tile in range(len(tiles.corners)):
            for channel in range(0, tiles.channels, WIDTH):
                pixels = Grid(tiles.canvas, tiles.at + tiles.corners[tile] + channel, tiles.row_step, tiles.pixel_step)
                points = Grid(tiles.points, tile * tiles.tile_step + channel, point_row_step, tiles.point_step)
                source, target = (pixels, points) if to_points else (points, pixels)
                if tiles.output_side == 4:
                    small(source, target)
                else:
                    large(source, target)

    transform.__qualname__ = name  # machine code is linked by it
    return subroutine(transform)


cut_inputs = _for_each_tile("cut_inputs", [each.inputs for each in TRANSFORMS.values()], to_points=True)
paste_outputs = _for_each_tile("paste_outputs", [each.outputs for each in TRANSFORMS.values()], to_points=False)
# The backward pass of `paste_outputs`.
cut_outputs = _for_each_tile("cut_outputs", [each.outputs.T for each in TRANSFORMS.values()], to_points=True)


class FilterPoints(NamedTuple):
    """A piece of the filters in two forms: as 3x3 taps, and as one row of points. All rows would not stay in cache."""

    matrix: np.ndarray  # `Transforms.filters`
    in_channels: int
    out_channels: int
    piece: np.ndarray
    tap_step: int
    points: np.ndarray
    point_step: int


@subroutine
def transform_filters(filters: FilterPoints, row: int) -> None:
    """From the taps to this row of points."""
    matrix = filters.matrix
    step = filters.tap_step
    for channel in range(filters.in_channels):
        for at in range(channel * PANEL, channel * PANEL + filters.out_channels, WIDTH):
            left = middle = right = spread((0.0,))
            for tap_row in range(3):
                tap = at + 3 * tap_row * step
                factor = matrix[np.uintp(row), tap_row]
                left += load(filters.piece, tap, WIDTH) * factor
                middle += load(filters.piece, tap + step, WIDTH) * factor
                right += load(filters.piece, tap + 2 * step, WIDTH) * factor
            for column in range(len(matrix)):
                point = left * matrix[column, 0] + middle * matrix[column, 1] + right * matrix[column, 2]
                store(filters.points, at + column * filters.point_step, WIDTH, point)


@subroutine
def gather_filter_gradient(filters: FilterPoints, row: int) -> None:
    """The backward pass of `transform_filters`. Row 0 sets the taps' gradient, and later rows add to it."""
    matrix = filters.matrix
    step = filters.tap_step
    for channel in range(filters.in_channels):
        for at in range(channel * PANEL, channel * PANEL + filters.out_channels, WIDTH):
            left = middle = right = spread((0.0,))
            for column in range(len(matrix)):
                point = load(filters.points, at + column * filters.point_step, WIDTH)
                left += point * matrix[column, 0]
                middle += point * matrix[column, 1]
                right += point * matrix[column, 2]
            for tap_row in range(3):
                tap = at + 3 * tap_row * step
                factor = matrix[np.uintp(row), tap_row]
                for values in (left, middle, right):
                    earlier = load(filters.piece, tap, WIDTH) if row > 0 else spread((0.0,))
                    store(filters.piece, tap, WIDTH, earlier + values * factor)
                    tap += step
