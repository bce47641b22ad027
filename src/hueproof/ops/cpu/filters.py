"""A group convolution's filters in the Fourier domain, made a few channels at a time while they are needed.

Whole transformed filters would be up to sixteen times the size of the weights. Pieces that fit in cache cost about as
much to make as those would to read, and leave nothing behind that could go stale.
"""

from typing import NamedTuple

import numpy as np

from hueproof.ops.arithmetic import Value
from hueproof.ops.cpu.lanes import WIDTH, load, spread, store
from hueproof.ops.cpu.launch import inlined, subroutine
from hueproof.ops.cpu.matrices import PANEL, prefetch

_AHEAD = 3  # channels; their weights lie too far apart for the processor to foresee


class Weights(NamedTuple):
    """A layer's weights as flat arrays."""

    weight: np.ndarray  # (order, taps, in_channels, out_channels), with one tap if separable
    spatial: np.ndarray  # (taps, in_channels, out_channels) if separable, and otherwise empty
    taps: np.ndarray  # which of them are used, and in what order
    mix: np.ndarray  # (frequencies, order)
    in_channels: int
    out_channels: int


class Piece(NamedTuple):
    """The filters of one frequency between some channels, indexed by tap, input channel and `PANEL` output channels."""

    values: np.ndarray
    tap_step: int
    frequency: int
    inputs: range
    outputs: range


@inlined
def _mix(weight: np.ndarray, at: int, step: int, mix: np.ndarray, count: int, ahead: int) -> Value:
    """The sum of the elements' weights, which lie `step` apart, each times its entry of `mix`."""
    total = spread((0.0,))
    for element in range(len(mix)):
        prefetch(weight, at + element * step + ahead)
        total += load(weight, at + element * step, count) * mix[element]
    return total


@inlined
def _unmix(gradient: Value, of_weight: np.ndarray, at: int, step: int, mix: np.ndarray, count: int, ahead: int) -> None:
    """The backward pass of `_mix`."""
    for element in range(len(mix)):
        to = at + element * step
        prefetch(of_weight, to + ahead)
        store(of_weight, to, count, load(of_weight, to, count) + gradient * mix[element])


@subroutine
def make_piece(weights: Weights, piece: Piece) -> None:
    mix = weights.mix[piece.frequency]
    element_step = len(weights.weight) // len(mix)
    tap_step = weights.in_channels * weights.out_channels
    ahead = _AHEAD * weights.out_channels
    for channel in piece.inputs:
        for output in range(piece.outputs.start, piece.outputs.stop, WIDTH):
            at = channel * weights.out_channels + output
            count = piece.outputs.stop - output
            to = (channel - piece.inputs.start) * PANEL + output - piece.outputs.start
            if len(weights.spatial):
                mixed = _mix(weights.weight, at, element_step, mix, count, ahead)
                for tap in weights.taps:
                    prefetch(weights.spatial, tap * tap_step + at + ahead)
                    store(piece.values, to, WIDTH, mixed * load(weights.spatial, tap * tap_step + at, count))
                    to += piece.tap_step
            else:
                for tap in weights.taps:
                    mixed = _mix(weights.weight, tap * tap_step + at, element_step, mix, count, ahead)
                    store(piece.values, to, WIDTH, mixed)
                    to += piece.tap_step


@subroutine
def add_piece_gradient(weights: Weights, of_piece: Piece, of_weight: np.ndarray, of_spatial: np.ndarray) -> None:
    """The backward pass of `make_piece`, which adds to the gradients of the weights."""
    mix = weights.mix[of_piece.frequency]
    element_step = len(weights.weight) // len(mix)
    tap_step = weights.in_channels * weights.out_channels
    ahead = _AHEAD * weights.out_channels
    for channel in of_piece.inputs:
        for output in range(of_piece.outputs.start, of_piece.outputs.stop, WIDTH):
            at = channel * weights.out_channels + output
            count = of_piece.outputs.stop - output
            source = (channel - of_piece.inputs.start) * PANEL + output - of_piece.outputs.start
            if len(weights.spatial):
                mixed = _mix(weights.weight, at, element_step, mix, count, ahead)
                of_mixed = spread((0.0,))
                for tap in weights.taps:
                    gradient = load(of_piece.values, source, WIDTH)
                    to = tap * tap_step + at
                    prefetch(weights.spatial, to + ahead)
                    prefetch(of_spatial, to + ahead)
                    store(of_spatial, to, count, load(of_spatial, to, count) + gradient * mixed)
                    of_mixed += gradient * load(weights.spatial, to, count)
                    source += of_piece.tap_step
                _unmix(of_mixed, of_weight, at, element_step, mix, count, ahead)
            else:
                for tap in weights.taps:
                    gradient = load(of_piece.values, source, WIDTH)
                    _unmix(gradient, of_weight, tap * tap_step + at, element_step, mix, count, ahead)
                    source += of_piece.tap_step
