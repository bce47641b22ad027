"""A group convolution's filters in the Fourier domain, made a few channels at a time while they are needed.

Whole transformed filters would be up to twelve times the size of the weights. Pieces that fit in cache cost less to
make than those would to read, and leave nothing behind that could go stale.

A piece is indexed by input channel, tap and `PANEL` output channels.
"""

from typing import NamedTuple

import numpy as np

from hueproof.ops.cpu.lanes import WIDTH, load, spread, store
from hueproof.ops.cpu.launch import subroutine
from hueproof.ops.cpu.matrices import PANEL


class Weights(NamedTuple):
    """A layer's weights, or their gradients, as flat arrays."""

    weight: np.ndarray  # (order, taps, in_channels, out_channels), with one tap if separable
    spatial: np.ndarray  # (taps, in_channels, out_channels) if separable, and otherwise empty
    taps: np.ndarray  # which of them are used, and in what order
    mix: np.ndarray  # (frequencies, order)
    in_channels: int
    out_channels: int


@subroutine
def make_piece(weights: Weights, frequency: int, inputs: range, outputs: range, piece: np.ndarray) -> None:
    """Fill a piece with the filters from some input channels to a panel of output channels."""
    mix = weights.mix[frequency]
    is_separable = len(weights.spatial) > 0
    element_step = len(weights.weight) // len(mix)
    tap_step = weights.in_channels * weights.out_channels
    for channel in inputs:
        for output in range(outputs.start, outputs.stop, WIDTH):
            at = channel * weights.out_channels + output
            count = outputs.stop - output
            to = (channel - inputs.start) * len(weights.taps) * PANEL + output - outputs.start
            if is_separable:
                scale = spread((0.0,))
                for element in range(len(mix)):
                    scale += load(weights.weight, element * element_step + at, count) * mix[element]
                for tap in weights.taps:
                    store(piece, to, WIDTH, load(weights.spatial, tap * tap_step + at, count) * scale)
                    to += PANEL
            else:
                for tap in weights.taps:
                    total = spread((0.0,))
                    for element in range(len(mix)):
                        total += (
                            load(weights.weight, element * element_step + tap * tap_step + at, count) * mix[element]
                        )
                    store(piece, to, WIDTH, total)
                    to += PANEL


@subroutine
def add_piece_gradient(
    weights: Weights,
    frequency: int,
    inputs: range,
    outputs: range,
    of_piece: np.ndarray,
    of_weight: np.ndarray,
    of_spatial: np.ndarray,
) -> None:
    """The backward pass of `make_piece`, which adds to the gradients of the weights."""
    mix = weights.mix[frequency]
    is_separable = len(weights.spatial) > 0
    element_step = len(weights.weight) // len(mix)
    tap_step = weights.in_channels * weights.out_channels
    for channel in inputs:
        for output in range(outputs.start, outputs.stop, WIDTH):
            at = channel * weights.out_channels + output
            count = outputs.stop - output
            source = (channel - inputs.start) * len(weights.taps) * PANEL + output - outputs.start
            if is_separable:
                scale = of_scale = spread((0.0,))
                for element in range(len(mix)):
                    scale += load(weights.weight, element * element_step + at, count) * mix[element]
                for tap in weights.taps:
                    gradient = load(of_piece, source, WIDTH)
                    to = tap * tap_step + at
                    of_scale += gradient * load(weights.spatial, to, count)
                    store(of_spatial, to, count, load(of_spatial, to, count) + gradient * scale)
                    source += PANEL
                for element in range(len(mix)):
                    to = element * element_step + at
                    store(of_weight, to, count, load(of_weight, to, count) + of_scale * mix[element])
            else:
                for tap in weights.taps:
                    gradient = load(of_piece, source, WIDTH)
                    for element in range(len(mix)):
                        to = element * element_step + tap * tap_step + at
                        store(of_weight, to, count, load(of_weight, to, count) + gradient * mix[element])
                    source += PANEL
