"""The first and last step of a group convolution: a band of features to the group's Fourier domain, and back.

A band is a few rows of one picture, or a few whole pictures: as much as stays in cache while it is convolved. In the
Fourier domain it lies on a canvas with its zero padding, so the steps between know nothing of edges or of the group.
"""

from typing import Any, NamedTuple

import numpy as np

from hueproof.ops.arithmetic import maximum
from hueproof.ops.cpu.lanes import WIDTH, load, spread, store
from hueproof.ops.cpu.launch import inlined, subroutine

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

    Whole vectors are written. Where pixels are closer than that, each overwrites the spare lanes of the one before.
    """
    zero = spread((0.0,))
    top = band.first_row * canvas.tile_advance - canvas.top
    for picture in range(band.pictures):
        for row in range((band.rows - 1) * canvas.tile_advance + canvas.tile_height):
            y = top + row
            source_row = (band.first_picture + picture) * features.picture_step + y * features.row_step
            for frequency in range(0, canvas.frequencies, MIXED_AT_ONCE):
                left = canvas.frequencies - frequency
                step = canvas.frequency_step
                target_row = frequency * step + picture * canvas.picture_step + row * canvas.row_step
                for column in range(canvas.columns):
                    x = column - canvas.left
                    inside = 0 <= y < features.height and 0 <= x < features.width
                    at = source_row + x * features.pixel_step + channels.start
                    to = target_row + column * canvas.pixel_step
                    for remaining in range(channels.stop - channels.start, 0, -WIDTH):
                        a = b = c = d = zero
                        for element in range(features.order if inside else 0):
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
def _write(values: Any, residual: np.ndarray, lowest: np.float32, out: np.ndarray, to: int, count: int) -> None:
    if len(residual):
        values += load(residual, to, count)
    store(out, to, count, maximum(values, lowest))
