"""A pixel program as one compiled pass that recolours pictures, or measures them."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hueproof.ops.arithmetic import where
from hueproof.ops.cpu.lane_math import any_lane
from hueproof.ops.cpu.lanes import WIDTH, add_lanes, load, padded, spread, store
from hueproof.ops.cpu.launch import Kernel, share, subroutine
from hueproof.ops.cpu.pictures import (
    Pictures,
    are_readable,
    as_array,
    copy_pixels,
    load_pixels,
    memory_of,
    new_like,
    scratch,
    store_pixels,
)
from hueproof.ops.cpu.pixels import row_reader
from hueproof.ops.dispatch import needs_gradient
from hueproof.ops.reference.recolor import NOISE_LEVEL, NOISE_STEP, RANKED_WITHIN, Noise, Numbers, PixelProgram

_SPAN = 4096  # pixels in one unit of work
_SILENCE = np.zeros((3, WIDTH), np.uint8)
_LANE_NUMBERS = np.arange(WIDTH, dtype=np.float32)
_HALVINGS = 26  # of the range in which a ranked value is sought


def _can_run(program: PixelProgram, images: Tensor, amounts: Numbers) -> bool:
    if isinstance(amounts, Tensor) and (amounts.dtype != torch.float32 or needs_gradient(amounts)):
        return False
    fits = are_readable(images) and amounts.shape == (images.shape[0], program.amount_count)
    return fits and not needs_gradient(images)


def _rows(amounts: Numbers) -> np.ndarray:
    return np.ascontiguousarray(as_array(amounts), np.float32)


def _parts_of(program: PixelProgram) -> tuple[Any, Any, Any]:
    """A compiled loop can capture functions, but not an object that holds them."""
    return program.prepare, program.run, row_reader(program.amount_count)


@subroutine
def _is_zero(amounts: np.ndarray, image: int) -> bool:
    is_zero = True
    for column in range(amounts.shape[1]):
        is_zero &= amounts[image, column] == 0
    return is_zero


@subroutine
def _load_noise(noise: np.ndarray, place: int) -> Any:
    length = noise.shape[1]
    lowest = -127.5 * NOISE_LEVEL
    return (
        load(noise, place, WIDTH) * NOISE_LEVEL + lowest,
        load(noise, length + place, WIDTH) * NOISE_LEVEL + lowest,
        load(noise, 2 * length + place, WIDTH) * NOISE_LEVEL + lowest,
    )


@functools.cache
def _recoloring_kernel(program: PixelProgram) -> Kernel:
    prepare, run, read_amounts = _parts_of(program)

    def recoloring(
        job: int,
        jobs: int,
        source: Pictures,
        amounts: np.ndarray,
        noise: np.ndarray,
        starts: np.ndarray,
        target: Pictures,
    ) -> None:
        spans = (source.area + _SPAN - 1) // _SPAN
        length = noise.shape[1]
        for unit in share(len(amounts) * spans, job, jobs):
            image = unit // spans
            first = unit % spans * _SPAN
            end = min(first + _SPAN, source.area)
            if _is_zero(amounts, image):
                copy_pixels(source, target, image, first, end)
                continue
            settings = prepare(read_amounts(amounts, image))
            place = (int(starts[image]) * NOISE_STEP + first) % length
            for pixel in range(first, end, WIDTH):
                colour = load_pixels(source, image, pixel, end - pixel)
                store_pixels(target, image, pixel, end - pixel, run(colour, _load_noise(noise, place), settings))
                place += WIDTH
                if place >= length:
                    place -= length

    return Kernel(recoloring, prepare, run)


def recolor(program: PixelProgram, images: Tensor, amounts: Numbers, noise: Noise | None = None) -> Tensor:
    if not _can_run(program, images, amounts):
        return NotImplemented
    rows = _rows(amounts)
    values = _SILENCE if noise is None else noise.values
    starts = np.zeros(len(rows)) if noise is None else as_array(noise.starts).astype(np.float64)
    is_noise_readable = values.dtype == np.uint8 and values.flags.c_contiguous and values.shape[0] == 3
    if not is_noise_readable or values.shape[1] % WIDTH or starts.shape != (len(rows),):
        return NotImplemented
    source = memory_of(images)
    result, target = new_like(images, source)
    _recoloring_kernel(program)(len(source.values), source, rows, values, starts, target)
    return result


@functools.cache
def _moments_kernel(program: PixelProgram) -> Kernel:
    prepare, run, read_amounts = _parts_of(program)

    def summing(job: int, jobs: int, source: Pictures, amounts: np.ndarray, sums: np.ndarray) -> None:
        spans = sums.shape[1]
        lanes = load(_LANE_NUMBERS, 0, WIDTH)
        zero = spread((0.0,))
        for unit in share(len(amounts) * spans, job, jobs):
            image = unit // spans
            first = unit % spans * _SPAN
            end = min(first + _SPAN, source.area)
            settings = prepare(read_amounts(amounts, image))
            total = x = y = z = xx = xy = xz = yy = yz = zz = zero
            for pixel in range(first, end, WIDTH):
                (r, g, b), weight = run(load_pixels(source, image, pixel, end - pixel), (zero, zero, zero), settings)
                weight = where(lanes < end - pixel, weight, 0.0)
                r, g, b = r * weight, g * weight, b * weight
                total += weight
                x, y, z = x + r, y + g, z + b
                xx, yy, zz = xx + r * r, yy + g * g, zz + b * b
                xy, xz, yz = xy + r * g, xz + r * b, yz + g * b
            for column, value in enumerate((total, x, y, z, xx, xy, xz, xy, yy, yz, xz, yz, zz)):
                sums[image, unit % spans, column] = add_lanes((value,))

    return Kernel(summing, prepare, run)


def moments(program: PixelProgram, images: Tensor, amounts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    if not _can_run(program, images, amounts):
        return NotImplemented
    source = memory_of(images)
    sums_by_span = np.empty((images.shape[0], -(-source.area // _SPAN), 13))
    _moments_kernel(program)(len(source.values), source, _rows(amounts), sums_by_span)
    sums = sums_by_span.sum(1)
    averages = sums / np.maximum(sums[:, :1], 1)
    mean = averages[:, 1:4]
    covariance = averages[:, 4:].reshape(-1, 3, 3) - mean[:, None] * mean[:, :, None]
    return torch.from_numpy(sums[:, 0]).float(), torch.from_numpy(mean).float(), torch.from_numpy(covariance).float()


@subroutine
def _select(values: np.ndarray, start: int, size: int, place: float) -> float:
    """The value at `place` from the top, by halving its range. Vectors that fall below that range are dropped."""
    low = -RANKED_WITHIN
    high = RANKED_WITHIN
    end = start + size
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        above = spread((0.0,))
        for at in range(start, end, WIDTH):
            above += where(load(values, at, WIDTH) > middle, 1.0, 0.0)
        if add_lanes((above,)) <= place:
            high = middle
            continue
        low = middle
        kept = start
        for at in range(start, end, WIDTH):
            vector = load(values, at, WIDTH)
            store(values, kept, WIDTH, vector)
            kept += WIDTH * any_lane((vector > middle,))
        end = kept
    return (low + high) / 2


@functools.cache
def _ranking_kernel(program: PixelProgram) -> Kernel:
    prepare, run, read_amounts = _parts_of(program)

    def ranking(
        job: int,
        jobs: int,
        source: Pictures,
        amounts: np.ndarray,
        places: np.ndarray,
        values: np.ndarray,
        found: np.ndarray,
    ) -> None:
        size = values.shape[2]
        lanes = load(_LANE_NUMBERS, 0, WIDTH)
        zero = spread((0.0,))
        for image in range(job, len(amounts), jobs):
            settings = prepare(read_amounts(amounts, image))
            start = job * 2 * size
            for pixel in range(0, source.area, WIDTH):
                left = source.area - pixel
                first, second, _ = run(load_pixels(source, image, pixel, left), (zero, zero, zero), settings)
                store(values, start + pixel, WIDTH, where(lanes < left, first, -RANKED_WITHIN))
                store(values, start + size + pixel, WIDTH, where(lanes < left, second, -RANKED_WITHIN))
            for channel in range(2):
                found[image, channel] = _select(values, start + channel * size, size, places[image])

    return Kernel(ranking, prepare, run)


def kth_largest(program: PixelProgram, images: Tensor, amounts: Tensor, places: Tensor) -> Tensor:
    if not _can_run(program, images, amounts) or places.shape != images.shape[:1]:
        return NotImplemented
    source = memory_of(images)
    count = images.shape[0]
    values = scratch(min(torch.get_num_threads(), count), 2, padded(source.area))
    found = np.empty((count, 2), np.float32)
    ranks = places.numpy(force=True).astype(np.float64)
    _ranking_kernel(program)(len(source.values), source, _rows(amounts), ranks, values, found)
    return torch.from_numpy(found)
