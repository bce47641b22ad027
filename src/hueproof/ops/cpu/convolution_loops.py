"""The two loops of a group convolution: for its result, and for the gradient of its weights.

Each takes a band to the group's Fourier domain, where every frequency is an ordinary convolution. That is a matrix
product, of tiles by taps and input channels with those by output channels, made one piece of the filters at a time.
With Winograd's transform there are no taps, but one such product for each point.
"""

import numpy as np

from hueproof.ops.cpu.bands import Band, Canvas, Features, Finish, analyse, synthesise
from hueproof.ops.cpu.filters import Piece, Weights, add_piece_gradient, make_piece
from hueproof.ops.cpu.lanes import WIDTH
from hueproof.ops.cpu.launch import Kernel, share, subroutine
from hueproof.ops.cpu.matrices import PANEL, Gathered, Panel, multiply
from hueproof.ops.cpu.planning import Plan, Workspace
from hueproof.ops.cpu.winograd import (
    FilterPoints,
    Tiles,
    cut_inputs,
    cut_outputs,
    gather_filter_gradient,
    paste_outputs,
    transform_filters,
)


@subroutine
def _parts(channels: range, most: int) -> int:
    return (channels.stop - channels.start + most - 1) // most


@subroutine
def _share_vectors(channels: range, part: int, parts: int) -> range:
    """A part of some channels, cut between whole vectors."""
    vectors = share(_parts(channels, WIDTH), part, parts)
    return range(channels.start + vectors.start * WIDTH, min(channels.start + vectors.stop * WIDTH, channels.stop))


@subroutine
def _tiles(
    canvas: Canvas, painted: np.ndarray, at: int, corners: np.ndarray, channels: range, points: Panel, point_step: int
) -> Tiles:
    return Tiles(
        output_side=canvas.tile_advance,
        channels=channels.stop - channels.start,
        canvas=painted,
        at=at,
        corners=corners,
        row_step=canvas.row_step,
        pixel_step=canvas.pixel_step,
        points=points.values,
        point_step=point_step,
        tile_step=int(points.row_step),
    )


@subroutine
def _filter_points(piece: Piece, matrix: np.ndarray, points: np.ndarray, point_step: int) -> FilterPoints:
    return FilterPoints(
        matrix=matrix,
        in_channels=piece.inputs.stop - piece.inputs.start,
        out_channels=piece.outputs.stop - piece.outputs.start,
        piece=piece.values,
        tap_step=piece.tap_step,
        points=points,
        point_step=point_step,
    )


@Kernel
def convolve_bands(
    job: int,
    jobs: int,
    plan: Plan,
    source: Features,
    source_mix: np.ndarray,
    weights: Weights,
    target_mix: np.ndarray,
    finish: Finish,
    target: Features,
    work: Workspace,
) -> None:
    zero = np.intp(0)  # Numba would compile each subroutine again for a literal
    panel_step = np.intp(PANEL)
    inputs = work.inputs[job]
    outputs = work.outputs[job]
    input_points = Panel(work.input_points[job], zero, plan.inputs.pixel_step)
    output_points = Panel(work.output_points[job], zero, panel_step)
    every_input = range(source.channels)
    taps = len(weights.taps)
    side = len(plan.filter_transform)  # of the square of points; 0 without Winograd's transform
    for task in share(plan.teams * plan.members, job, jobs):
        mine = _share_vectors(range(target.channels), task % plan.members, plan.members)
        panels = _parts(mine, PANEL)
        for number in share(len(plan.bands), task // plan.members, plan.teams):
            band = Band(plan.bands[number, 0], plan.bands[number, 1], plan.bands[number, 2], plan.bands[number, 3])
            tiles = band.pictures * band.rows * plan.tiles_across
            rows = plan.matrix_rows[:tiles]
            analyse(source, every_input, source_mix, band, plan.inputs, inputs)
            for frequency in range(plan.inputs.frequencies):
                read = frequency * plan.inputs.frequency_step
                if side:
                    corners = plan.input_corners[:tiles]
                    step = plan.input_point_step
                    cut_inputs(_tiles(plan.inputs, inputs, read, corners, every_input, input_points, step))
                for panel in range(panels):
                    columns = _share_vectors(mine, panel, panels)
                    vectors = _parts(columns, WIDTH)
                    written = frequency * plan.outputs.frequency_step + columns.start - mine.start
                    for part in range(plan.pieces):
                        channels = share(source.channels, part, plan.pieces)
                        tap_step = plan.filter_point_step if side else (channels.stop - channels.start) * PANEL
                        piece = Piece(work.piece[job], tap_step, frequency, channels, columns)
                        make_piece(weights, piece)
                        if not side:
                            depth = plan.matrix_columns[channels.start * taps : channels.stop * taps]
                            left = Gathered(inputs, read, rows, depth)
                            out = Panel(outputs, written, plan.outputs.pixel_step)
                            multiply(left, Panel(piece.values, zero, panel_step), out, vectors, part > 0)
                            continue
                        depth = plan.matrix_columns[channels.start : channels.stop]
                        filters = _filter_points(piece, plan.filter_transform, work.filter_points[job], tap_step)
                        for row in range(side):
                            transform_filters(filters, row)
                            for column in range(side):
                                point = row * side + column
                                left = Gathered(input_points.values, point * plan.input_point_step, rows, depth)
                                right = Panel(filters.points, column * filters.point_step, panel_step)
                                out = Panel(output_points.values, point * plan.output_point_step, panel_step)
                                multiply(left, right, out, vectors, part > 0)
                    if side:
                        corners = plan.output_corners[:tiles]
                        step = plan.output_point_step
                        paste_outputs(_tiles(plan.outputs, outputs, written, corners, columns, output_points, step))
            synthesise(outputs, plan.outputs, band, target_mix, finish, mine, target)


@Kernel
def add_weight_gradients(
    job: int,
    jobs: int,
    plan: Plan,
    source: Features,
    source_mix: np.ndarray,
    weights: Weights,
    gradient_mix: np.ndarray,
    gradient: Features,
    of_weight: np.ndarray,
    of_spatial: np.ndarray,
    work: Workspace,
) -> None:
    """The steps of `convolve_bands`, backwards. Each team adds to its own row of `of_weight` and `of_spatial`."""
    zero = np.intp(0)
    panel_step = np.intp(PANEL)
    adds = np.bool_(False)
    inputs = work.inputs[job]
    outputs = work.outputs[job]
    input_points = Panel(work.input_points[job], zero, plan.inputs.pixel_step)
    output_points = Panel(work.output_points[job], zero, panel_step)
    every_input = range(source.channels)
    taps = len(weights.taps)
    side = len(plan.filter_transform)
    for task in share(plan.teams * plan.members, job, jobs):
        team = task // plan.members
        mine = _share_vectors(range(gradient.channels), task % plan.members, plan.members)
        panels = _parts(mine, PANEL)
        for number in share(len(plan.bands), team, plan.teams):
            band = Band(plan.bands[number, 0], plan.bands[number, 1], plan.bands[number, 2], plan.bands[number, 3])
            tiles = band.pictures * band.rows * plan.tiles_across
            depth = plan.matrix_rows[:tiles]
            analyse(source, every_input, source_mix, band, plan.inputs, inputs)
            analyse(gradient, mine, gradient_mix, band, plan.outputs, outputs)
            for frequency in range(plan.inputs.frequencies):
                read = frequency * plan.inputs.frequency_step
                if side:
                    corners = plan.input_corners[:tiles]
                    step = plan.input_point_step
                    cut_inputs(_tiles(plan.inputs, inputs, read, corners, every_input, input_points, step))
                for panel in range(panels):
                    columns = _share_vectors(mine, panel, panels)
                    vectors = _parts(columns, WIDTH)
                    written = frequency * plan.outputs.frequency_step + columns.start - mine.start
                    if side:
                        corners = plan.output_corners[:tiles]
                        step = plan.output_point_step
                        cut_outputs(_tiles(plan.outputs, outputs, written, corners, columns, output_points, step))
                    for part in range(plan.pieces):
                        channels = share(source.channels, part, plan.pieces)
                        tap_step = plan.filter_point_step if side else (channels.stop - channels.start) * PANEL
                        piece = Piece(work.piece[job], tap_step, frequency, channels, columns)
                        if not side:
                            rows = plan.matrix_columns[channels.start * taps : channels.stop * taps]
                            left = Gathered(inputs, read, rows, depth)
                            right = Panel(outputs, written, plan.outputs.pixel_step)
                            multiply(left, right, Panel(piece.values, zero, panel_step), vectors, adds)
                        rows = plan.matrix_columns[channels.start : channels.stop]
                        filters = _filter_points(piece, plan.filter_transform, work.filter_points[job], tap_step)
                        for row in range(side):
                            for column in range(side):
                                point = row * side + column
                                left = Gathered(input_points.values, point * plan.input_point_step, rows, depth)
                                right = Panel(output_points.values, point * plan.output_point_step, panel_step)
                                out = Panel(filters.points, column * filters.point_step, panel_step)
                                multiply(left, right, out, vectors, adds)
                            gather_filter_gradient(filters, row)
                        add_piece_gradient(weights, piece, of_weight[team], of_spatial[team])
