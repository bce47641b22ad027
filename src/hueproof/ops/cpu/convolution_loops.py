"""The two loops of a group convolution: for its result, and for the gradient of its weights.

Each takes a band to the group's Fourier domain, where every frequency is an ordinary convolution. That is a matrix
product, of tiles by input channels and taps with those by output channels, made one piece of the filters at a time.
"""

import numpy as np

from hueproof.ops.cpu.bands import Band, Features, Finish, analyse, synthesise
from hueproof.ops.cpu.filters import Weights, add_piece_gradient, make_piece
from hueproof.ops.cpu.lanes import WIDTH
from hueproof.ops.cpu.launch import Kernel, share, subroutine
from hueproof.ops.cpu.matrices import PANEL, Gathered, Panel, multiply
from hueproof.ops.cpu.planning import Plan, Workspace
from hueproof.ops.cpu.winograd import (
    SIDE,
    cut_inputs,
    cut_outputs,
    gather_filter_gradient,
    paste_outputs,
    transform_filters,
)


@subroutine
def _share_vectors(channels: range, part: int, parts: int) -> range:
    """A part of some channels, cut between whole vectors."""
    vectors = share(_parts(channels.stop - channels.start, WIDTH), part, parts)
    return range(channels.start + vectors.start * WIDTH, min(channels.start + vectors.stop * WIDTH, channels.stop))


@subroutine
def _parts(count: int, most: int) -> int:
    return (count + most - 1) // most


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
    inputs = work.inputs[job]
    outputs = work.outputs[job]
    piece = work.piece[job]
    input_points = Panel(work.input_points[job], np.intp(0), plan.input_tile_step)
    output_points = Panel(work.output_points[job], np.intp(0), np.intp(PANEL))
    filter_points = work.filter_points[job]
    taps = len(weights.taps)
    pieces = _parts(source.channels, plan.piece_channels)
    for task in share(plan.teams * plan.members, job, jobs):
        mine = _share_vectors(range(target.channels), task % plan.members, plan.members)
        panels = _parts(mine.stop - mine.start, PANEL)
        for number in share(len(plan.bands), task // plan.members, plan.teams):
            band = Band(plan.bands[number, 0], plan.bands[number, 1], plan.bands[number, 2], plan.bands[number, 3])
            tiles = band.pictures * band.rows * plan.tiles_across
            rows = plan.matrix_rows[:tiles]
            analyse(source, range(source.channels), source_mix, band, plan.inputs, inputs)
            for frequency in range(plan.inputs.frequencies):
                read = Panel(inputs, frequency * plan.inputs.frequency_step, plan.inputs.pixel_step)
                if plan.is_winograd:
                    corners = plan.input_corners[:tiles]
                    cut_inputs(read, plan.inputs, corners, source.channels, input_points, plan.input_point_step)
                for panel in range(panels):
                    columns = _share_vectors(mine, panel, panels)
                    width = columns.stop - columns.start
                    vectors = _parts(width, WIDTH)
                    at = frequency * plan.outputs.frequency_step + columns.start - mine.start
                    written = Panel(outputs, at, plan.outputs.pixel_step)
                    for part in range(pieces):
                        channels = share(source.channels, part, pieces)
                        make_piece(weights, frequency, channels, columns, piece)
                        if not plan.is_winograd:
                            depth = plan.matrix_columns[channels.start * taps : channels.stop * taps]
                            patches = Gathered(inputs, read.at, rows, depth)
                            multiply(patches, Panel(piece, np.intp(0), np.intp(PANEL)), written, vectors, part > 0)
                            continue
                        depth = plan.matrix_columns[channels.start : channels.stop]
                        for point in range(SIDE * SIDE):
                            if point % SIDE == 0:
                                step = plan.filter_point_step
                                transform_filters(piece, len(depth), width, point // SIDE, filter_points, step)
                            left = Gathered(input_points.values, point * plan.input_point_step, rows, depth)
                            right = Panel(filter_points, point % SIDE * plan.filter_point_step, np.intp(PANEL))
                            out = Panel(output_points.values, point * plan.output_point_step, np.intp(PANEL))
                            multiply(left, right, out, vectors, part > 0)
                    if plan.is_winograd:
                        corners = plan.output_corners[:tiles]
                        paste_outputs(output_points, plan.output_point_step, width, written, plan.outputs, corners)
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
    """Each team adds to its own row of `of_weight` and `of_spatial`."""
    inputs = work.inputs[job]
    outputs = work.outputs[job]
    piece = work.piece[job]
    input_points = Panel(work.input_points[job], np.intp(0), plan.input_tile_step)
    output_points = Panel(work.output_points[job], np.intp(0), np.intp(PANEL))
    filter_points = work.filter_points[job]
    taps = len(weights.taps)
    pieces = _parts(source.channels, plan.piece_channels)
    for task in share(plan.teams * plan.members, job, jobs):
        team = task // plan.members
        mine = _share_vectors(range(gradient.channels), task % plan.members, plan.members)
        panels = _parts(mine.stop - mine.start, PANEL)
        for number in share(len(plan.bands), team, plan.teams):
            band = Band(plan.bands[number, 0], plan.bands[number, 1], plan.bands[number, 2], plan.bands[number, 3])
            tiles = band.pictures * band.rows * plan.tiles_across
            depth = plan.matrix_rows[:tiles]
            analyse(source, range(source.channels), source_mix, band, plan.inputs, inputs)
            analyse(gradient, mine, gradient_mix, band, plan.outputs, outputs)
            for frequency in range(plan.inputs.frequencies):
                read = Panel(inputs, frequency * plan.inputs.frequency_step, plan.inputs.pixel_step)
                if plan.is_winograd:
                    corners = plan.input_corners[:tiles]
                    cut_inputs(read, plan.inputs, corners, source.channels, input_points, plan.input_point_step)
                for panel in range(panels):
                    columns = _share_vectors(mine, panel, panels)
                    width = columns.stop - columns.start
                    vectors = _parts(width, WIDTH)
                    at = frequency * plan.outputs.frequency_step + columns.start - mine.start
                    of_output = Panel(outputs, at, plan.outputs.pixel_step)
                    if plan.is_winograd:
                        corners = plan.output_corners[:tiles]
                        cut_outputs(of_output, plan.outputs, corners, width, output_points, plan.output_point_step)
                    for part in range(pieces):
                        channels = share(source.channels, part, pieces)
                        if plan.is_winograd:
                            rows = plan.matrix_columns[channels.start : channels.stop]
                            for point in range(SIDE * SIDE):
                                step = plan.filter_point_step
                                left = Gathered(input_points.values, point * plan.input_point_step, rows, depth)
                                right = Panel(output_points.values, point * plan.output_point_step, np.intp(PANEL))
                                out = Panel(filter_points, point % SIDE * step, np.intp(PANEL))
                                multiply(left, right, out, vectors, np.bool_(False))
                                if point % SIDE == SIDE - 1:
                                    gather_filter_gradient(filter_points, step, len(rows), width, point // SIDE, piece)
                        else:
                            rows = plan.matrix_columns[channels.start * taps : channels.stop * taps]
                            patches = Gathered(inputs, read.at, rows, depth)
                            out = Panel(piece, np.intp(0), np.intp(PANEL))
                            multiply(patches, of_output, out, vectors, np.bool_(False))
                        add_piece_gradient(
                            weights, frequency, channels, columns, piece, of_weight[team], of_spatial[team]
                        )
