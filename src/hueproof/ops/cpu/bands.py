"""The first and last step of a group convolution: a band of features to the group's Fourier domain, and back.

A band is a few rows of one picture, or a few whole pictures: as much as stays in cache while it is convolved. In the
Fourier domain it lies on a canvas with its zero padding, so the steps between know nothing of edges or of the group.
"""

from typing import NamedTuple

import numpy as np

from hueproof.ops.arithmetic import Value, maximum
from hueproof.ops.cpu.lanes import WIDTH, load, spread, store
from hueproof.ops.cpu.launch import inlined, subroutine
from hueproof.ops.cpu.matrices import AHEAD, prefetch

MIXED_AT_ONCE = 4  # a mixing matrix is padded with zeros to a multiple of so many columns


class Features(NamedTuple):
    """Group features whose channels are adjacent in a flat array."""

    values: np.ndarray
    order: int
    height: int
    width: int
    channels: int
    picture_step: int
    element_step: int
    row_step: int
    pixel_step: int


class Band(NamedTuple):
    """A part of the batch, counted in pictures and in rows of tiles."""

    first_picture: int
    pictures: int
    first_row: int
    rows: int


class Canvas(NamedTuple):
    """Where a band lies in a work array, which is indexed by frequency, picture, row, column and channel."""

    frequencies: int
    top: int  # zero padding of the whole picture
    left: int
    tile_height: int
    tile_advance: int  # rows of pixels between rows of tiles
    columns: int
    frequency_step: int
    picture_step: int
    row_step: int
    pixel_step: int


class Finish(NamedTuple):
    """What is written for a value x: `max(x * scale + shift + residual, lowest)`."""

    scale: np.ndarray
    shift: np.ndarray
    residual: np.ndarray  # laid out as the result is, or empty
    lowest: np.float32


@subroutine
def analyse(features: Features, channels: range, mix: np.ndarray, band: Band, canvas: Canvas, out: np.ndarray) -> None:
    """Paint some channels of a band onto a canvas. `mix` is (elements, frequencies).

    Whole vectors are written. Their spare lanes are overwritten by what comes next, or fall past the canvas.
    """
    zero = spread((0.0,))
    step = canvas.frequency_step
    top = band.first_row * canvas.tile_advance - canvas.top
    first = min(max(canvas.left, 0), canvas.columns)  # the columns that the picture covers
    end = max(min(canvas.left + features.width, canvas.columns), first)
    count = channels.stop - channels.start
    # Pixels that are adjacent on both sides make one run, which fills the lanes however few the channels are.
    is_one_run = features.pixel_step == canvas.pixel_step == count
    runs = 1 if is_one_run else end - first
    length = (end - first) * count if is_one_run else count
    for picture in range(band.pictures):
        for row in range((band.rows - 1) * canvas.tile_advance + canvas.tile_height):
            y = top + row
            is_inside = 0 <= y < features.height
            source = (band.first_picture + picture) * features.picture_step + y * features.row_step
            source += (first - canvas.left) * features.pixel_step + channels.start
            target = picture * canvas.picture_step + row * canvas.row_step
            _clear(out, target, (first if is_inside else canvas.columns) * canvas.pixel_step, canvas)
            if not is_inside:
                continue
            for frequency in range(0, canvas.frequencies, MIXED_AT_ONCE):
                left = canvas.frequencies - frequency
                for run in range(runs):
                    at = source + run * features.pixel_step
                    to = frequency * step + target + (first + run) * canvas.pixel_step
                    for remaining in range(length, 0, -WIDTH):
                        a = b = c = d = zero
                        for element in range(features.order):
                            prefetch(features.values, at + element * features.element_step + AHEAD)
                            values = load(features.values, at + element * features.element_step, remaining)
                            factors = mix[np.uintp(element)]
                            a += values * factors[np.uintp(frequency)]
                            b += values * factors[np.uintp(frequency + 1)]
                            c += values * factors[np.uintp(frequency + 2)]
                            d += values * factors[np.uintp(frequency + 3)]
                        store(out, to, WIDTH, a)
                        if left > 1:
                            store(out, to + step, WIDTH, b)
                        if left > 2:
                            store(out, to + 2 * step, WIDTH, c)
                        if left > 3:
                            store(out, to + 3 * step, WIDTH, d)
                        at += WIDTH
                        to += WIDTH
            _clear(out, target + end * canvas.pixel_step, (canvas.columns - end) * canvas.pixel_step, canvas)


@inlined
def _clear(out: np.ndarray, start: int, length: int, canvas: Canvas) -> None:
    for frequency in range(canvas.frequencies):
        for offset in range(0, length, WIDTH):
            store(out, frequency * canvas.frequency_step + start + offset, WIDTH, spread((0.0,)))


@subroutine
def synthesise(
    painted: np.ndarray, canvas: Canvas, band: Band, mix: np.ndarray, finish: Finish, channels: range, out: Features
) -> None:
    """Write some channels of a band from a canvas without padding. `mix` is (frequencies, elements)."""
    zero = spread((0.0,))
    top = band.first_row * canvas.tile_advance
    for picture in range(band.pictures):
        for y in range(top, min(top + band.rows * canvas.tile_advance, out.height)):
            source_row = picture * canvas.picture_step + (y - top) * canvas.row_step
            for element in range(0, out.order, MIXED_AT_ONCE):
                left = out.order - element
                step = out.element_step
                target_row = (band.first_picture + picture) * out.picture_step + element * step + y * out.row_step
                for x in range(out.width):
                    at = source_row + x * canvas.pixel_step
                    for channel in range(channels.start, channels.stop, WIDTH):
                        a = b = c = d = zero
                        for frequency in range(canvas.frequencies):
                            values = load(painted, at + frequency * canvas.frequency_step, WIDTH)
                            factors = mix[np.uintp(frequency)]
                            a += values * factors[np.uintp(element)]
                            b += values * factors[np.uintp(element + 1)]
                            c += values * factors[np.uintp(element + 2)]
                            d += values * factors[np.uintp(element + 3)]
                        to = target_row + x * out.pixel_step + channel
                        count = channels.stop - channel
                        scale = load(finish.scale, channel, count)
                        shift = load(finish.shift, channel, count)
                        _write(a * scale + shift, finish.residual, finish.lowest, out.values, to, count)
                        if left > 1:
                            _write(b * scale + shift, finish.residual, finish.lowest, out.values, to + step, count)
                        if left > 2:
                            _write(c * scale + shift, finish.residual, finish.lowest, out.values, to + 2 * step, count)
                        if left > 3:
                            _write(d * scale + shift, finish.residual, finish.lowest, out.values, to + 3 * step, count)
                        at += WIDTH


@inlined
def _write(values: Value, residual: np.ndarray, lowest: np.float32, out: np.ndarray, to: int, count: int) -> None:
    if len(residual):
        prefetch(residual, to + AHEAD)
        values += load(residual, to, count)
    prefetch(out, to + AHEAD)
    store(out, to, count, maximum(values, lowest))
