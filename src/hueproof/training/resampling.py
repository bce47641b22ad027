"""Cropping and blurring each picture in its own way: compiled on a CPU, and as tensor operations elsewhere."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.data import to_float
from hueproof.ops.cpu.lanes import WIDTH, load, spread, store
from hueproof.ops.cpu.memory import allocate
from hueproof.ops.launch import Kernel, can_launch, flat, share


@Kernel
def _resample(
    job: int, jobs: int, pixels: np.ndarray, below: np.ndarray, beyond: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    """`below` (B, 2, side) is the pixel before each sample, across and down, and `beyond` how far past it that is."""
    count, height, width, _ = pixels.shape
    line, side, length = scratch[job], out.shape[2], 3 * width
    for image in share(count, job, jobs):
        for y in range(side):
            upper, part = (image * height + below[image, 1, y]) * length, beyond[image, 1, y]
            lower = upper + length * (below[image, 1, y] < height - 1)
            for at in range(0, length, WIDTH):
                first, second = load(pixels, upper + at, length - at), load(pixels, lower + at, length - at)
                store(line, at, WIDTH, (first + (second - first) * part) / 255.0)
            for x in range(side):
                left, part = 3 * below[image, 0, x], beyond[image, 0, x]
                for channel in range(3):
                    near, far = line[np.uintp(left + channel)], line[np.uintp(left + channel + 3)]
                    out[image, channel, y, x] = near + (far - near) * part


def resample_boxes(pixels: Tensor, centres: Tensor, extents: Tensor, side: int) -> Tensor:
    """Each picture's box at `side` px, from bytes (B, H, W, 3) to sRGB.

    Centres and half extents are (B, 2) as (x, y), with the picture from -1 to 1. Past its edge, the edge repeats.
    """
    steps = (2 * torch.arange(side, device=pixels.device) + 1) / side - 1
    places = centres[..., None] + extents[..., None] * steps
    if not can_launch(pixels, [torch.uint8]):
        grid = torch.stack(torch.broadcast_tensors(places[:, 0, None], places[:, 1, :, None]), -1)
        return F.grid_sample(to_float(pixels), grid, padding_mode="border", align_corners=False)
    sides = torch.tensor([[pixels.shape[2]], [pixels.shape[1]]])
    places = ((places + 1) * sides / 2 - 0.5).clamp_min(0).minimum(sides - 1).float()
    out = allocate(len(pixels), 3, side, side)
    scratch = np.zeros((torch.get_num_threads(), 3 * pixels.shape[2] + 4 * WIDTH), np.float32)
    _resample(
        out.numel(), pixels.contiguous().numpy(), places.long().numpy(), places.frac().numpy(), scratch, out.numpy()
    )
    return out


@Kernel
def _blur_planes(
    job: int, jobs: int, planes: np.ndarray, chosen: np.ndarray, taps: np.ndarray, scratch: np.ndarray
) -> None:
    _, _, height, width = planes.shape
    copy, radius = scratch[job], taps.shape[1] // 2
    line = height * width + radius
    for unit in share(3 * len(chosen), job, jobs):
        weights, start = taps[unit // 3], (3 * chosen[unit // 3] + unit % 3) * height * width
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
                copy[line - step], copy[line + width - 1 + step] = copy[line + step], copy[line + width - 1 - step]
            for x in range(0, width, WIDTH):
                total = spread((0.0,))
                for tap in range(len(weights)):
                    total += load(copy, line + x + tap - radius, WIDTH) * weights[tap]
                store(planes, start + y * width + x, width - x, total)


def blur(images: Tensor, chosen: Tensor, sigmas: Tensor, widest: float) -> None:
    """Blur the pictures at the places `chosen` in place, each by its own deviation in px, with mirrored edges."""
    height, width = images.shape[-2:]
    radius = min(math.ceil(2.5 * widest), height - 1, width - 1)
    taps = (-0.5 * (torch.arange(-radius, radius + 1, device=images.device) / sigmas[:, None]).square()).softmax(1)
    taps = taps * (taps > 1e-8)  # tiny products would be denormal numbers, which are slow
    if can_launch(images) and images.is_contiguous():
        scratch = np.zeros((torch.get_num_threads(), (height + 1) * width + 2 * radius + 4 * WIDTH), np.float32)
        _blur_planes(images.numel(), images.numpy(), flat(chosen.contiguous()), taps.float().numpy(), scratch)
    elif len(chosen):
        kernels = taps.to(images.dtype).repeat_interleave(3, 0)
        planes = F.pad(images[chosen], [radius] * 4, "reflect").flatten(0, 1)[None]
        for shaped in (kernels[:, None, :, None], kernels[:, None, None, :]):
            planes = F.conv2d(planes, shaped, groups=len(kernels))
        images[chosen] = planes.view(-1, 3, height, width)
