"""Cropping and blurring each picture in its own way, as compiled loops."""

import numpy as np
import torch
from torch import Tensor

from hueproof.ops.cpu.lanes import WIDTH, load, spread, store
from hueproof.ops.cpu.launch import Kernel, flat, share
from hueproof.ops.cpu.memory import allocate
from hueproof.ops.dispatch import needs_gradient


@Kernel
def _resample(
    job: int, jobs: int, pixels: np.ndarray, below: np.ndarray, beyond: np.ndarray, lines: np.ndarray, out: np.ndarray
) -> None:
    """`below` (B, 2, side) is the pixel before each sample, across and down, and `beyond` how far past it that is."""
    count, height, width, _ = pixels.shape
    line = lines[job]
    side = out.shape[2]
    length = 3 * width
    for image in share(count, job, jobs):
        for y in range(side):
            upper = (image * height + below[image, 1, y]) * length
            lower = upper + length * (below[image, 1, y] < height - 1)
            for at in range(0, length, WIDTH):
                first = load(pixels, upper + at, length - at)
                second = load(pixels, lower + at, length - at)
                store(line, at, WIDTH, (first + (second - first) * beyond[image, 1, y]) / 255.0)
            for x in range(side):
                left = 3 * below[image, 0, x]
                part = beyond[image, 0, x]
                for channel in range(3):
                    near = line[np.uintp(left + channel)]
                    far = line[np.uintp(left + channel + 3)]
                    out[image, channel, y, x] = near + (far - near) * part


def sample_grids(pixels: Tensor, places: Tensor) -> Tensor:
    if pixels.dtype != torch.uint8 or pixels.ndim != 4 or pixels.shape[3] != 3 or needs_gradient(places):
        return NotImplemented
    count, height, width, _ = pixels.shape
    if places.ndim != 3 or places.shape[:2] != (count, 2) or not places.isfinite().all():
        return NotImplemented
    sides = torch.tensor([[width], [height]], device="cpu")
    places = ((places.detach() + 1) * sides / 2 - 0.5).clamp_min(0).minimum(sides - 1).float().contiguous()
    out = allocate(count, 3, places.shape[2], places.shape[2])
    lines = np.zeros((torch.get_num_threads(), 3 * width + 4 * WIDTH), np.float32)
    below = places.long().numpy()
    _resample(out.numel(), pixels.contiguous().numpy(), below, places.frac().numpy(), lines, out.numpy())
    return out


@Kernel
def _filter_planes(
    job: int, jobs: int, planes: np.ndarray, chosen: np.ndarray, taps: np.ndarray, copies: np.ndarray
) -> None:
    """A job's row of `copies` holds one plane, and after it one line that is filtered down, with mirrored ends."""
    _, _, height, width = planes.shape
    copy = copies[job]
    radius = taps.shape[1] // 2
    line = height * width + radius
    for unit in share(3 * len(chosen), job, jobs):
        weights = taps[unit // 3]
        start = (3 * chosen[unit // 3] + unit % 3) * height * width
        for at in range(0, height * width, WIDTH):
            store(copy, at, WIDTH, load(planes, start + at, height * width - at))
        for y in range(height):
            for x in range(0, width, WIDTH):
                total = spread((0.0,))
                for tap in range(len(weights)):
                    row = height - 1 - abs(height - 1 - abs(y + tap - radius))
                    total += load(copy, row * width + x, WIDTH) * weights[tap]
                store(copy, line + x, WIDTH, total)
            for step in range(1, radius + 1):
                copy[line - step] = copy[line + step]
                copy[line + width - 1 + step] = copy[line + width - 1 - step]
            for x in range(0, width, WIDTH):
                total = spread((0.0,))
                for tap in range(len(weights)):
                    total += load(copy, line + x + tap - radius, WIDTH) * weights[tap]
                store(planes, start + y * width + x, width - x, total)


def filter_both_ways(images: Tensor, chosen: Tensor, taps: Tensor) -> None:
    fits = (
        images.dtype == torch.float32
        and images.ndim == 4
        and images.shape[1] == 3
        and images.is_contiguous()
        and not (images.requires_grad or taps.requires_grad)
        and chosen.dtype == torch.int64
        and taps.shape[:-1] == chosen.shape == chosen.unique().shape
        and 0 <= chosen.min() <= chosen.max() < len(images)
        and taps.shape[1] % 2 == 1
        and taps.shape[1] // 2 < min(images.shape[2:])
    )
    if not fits:
        return NotImplemented  # type: ignore[return-value]
    height, width = images.shape[2:]
    copies = np.zeros((torch.get_num_threads(), (height + 1) * width + taps.shape[1] + 4 * WIDTH), np.float32)
    _filter_planes(images.numel(), images.numpy(), flat(chosen.contiguous()), taps.float().contiguous().numpy(), copies)
    return None
