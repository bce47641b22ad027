"""Max pooling as compiled passes. For the backward pass it keeps one byte for each winner, and not the input."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hueproof.ops.arguments import Window
from hueproof.ops.arithmetic import where
from hueproof.ops.cpu.lanes import WIDTH, load, spread, store
from hueproof.ops.cpu.launch import Kernel, flat, share
from hueproof.ops.cpu.matrices import AHEAD, prefetch
from hueproof.ops.cpu.memory import allocate, allocate_features
from hueproof.ops.cpu.tensors import FEATURE_DTYPES, memory_of
from hueproof.ops.dispatch import dispatch, needs_gradient

_MOST_TAPS = 256  # a winner is the number of its tap, in one byte


class _Sizes(NamedTuple):
    batch: int
    channels: int
    height: int
    width: int
    rows: int  # of the result
    columns: int


@Kernel
def _take_maxima(
    job: int, jobs: int, source: np.ndarray, sizes: _Sizes, window: Window, target: np.ndarray, winners: np.ndarray
) -> None:
    for line in share(sizes.batch * sizes.rows, job, jobs):
        image = line // sizes.rows
        top = line % sizes.rows * window.stride[0] - window.padding[0]
        first_y = max(top, 0)
        end_y = min(top + window.size[0], sizes.height)
        for column in range(sizes.columns):
            left = column * window.stride[1] - window.padding[1]
            first_x = max(left, 0)
            end_x = min(left + window.size[1], sizes.width)
            for channel in range(0, sizes.channels, WIDTH):
                count = sizes.channels - channel
                best = spread((-math.inf,))
                winner = spread(((first_y - top) * window.size[1] + first_x - left,))
                nan = spread((0.0,))  # apart from `best`, so that neither waits for the other
                for y in range(first_y, end_y):
                    for x in range(first_x, end_x):
                        at = ((image * sizes.height + y) * sizes.width + x) * sizes.channels + channel
                        prefetch(source, at + AHEAD)
                        values = load(source, at, count)
                        if len(winners):
                            winner = where(values <= best, winner, (y - top) * window.size[1] + x - left)
                        best = where(values > best, values, best)
                        nan = where(values == values, nan, values)
                to = (line * sizes.columns + column) * sizes.channels + channel
                store(target, to, count, best + nan)
                if len(winners):
                    store(winners, to, count, winner)


@Kernel
def _collect_gradient(
    job: int, jobs: int, gradient: np.ndarray, winners: np.ndarray, sizes: _Sizes, window: Window, target: np.ndarray
) -> None:
    """Each pixel of the input sums the gradients of the windows that it won."""
    for line in share(sizes.batch * sizes.height, job, jobs):
        image = line // sizes.height
        y = line % sizes.height + window.padding[0]
        first_row = max(0, (y - window.size[0]) // window.stride[0] + 1)
        end_row = min(sizes.rows, y // window.stride[0] + 1)
        for pixel in range(sizes.width):
            x = pixel + window.padding[1]
            first_column = max(0, (x - window.size[1]) // window.stride[1] + 1)
            end_column = min(sizes.columns, x // window.stride[1] + 1)
            for channel in range(0, sizes.channels, WIDTH):
                count = sizes.channels - channel
                total = spread((0.0,))
                for row in range(first_row, end_row):
                    for column in range(first_column, end_column):
                        at = ((image * sizes.rows + row) * sizes.columns + column) * sizes.channels + channel
                        tap = (y - row * window.stride[0]) * window.size[1] + x - column * window.stride[1]
                        total += where(load(winners, at, count) == tap, load(gradient, at, count), 0.0)
                store(target, (line * sizes.width + pixel) * sizes.channels + channel, count, total)


def _forward(images: Tensor, sizes: _Sizes, window: Window, keeps_winners: bool) -> tuple[Tensor, Tensor]:
    result = allocate_features((sizes.batch, sizes.channels, sizes.rows, sizes.columns), images.dtype)
    winners = allocate(result.numel() if keeps_winners else 0, dtype=torch.uint8)
    _take_maxima(images.numel(), memory_of(images), sizes, window, memory_of(result), flat(winners))
    return result, winners


def _backward_by_scatter(gradient: Tensor, winners: Tensor, sizes: _Sizes, window: Window) -> Tensor:
    taps = winners.view(sizes.batch, sizes.rows, sizes.columns, sizes.channels).movedim(-1, 1).long()
    tops = torch.arange(sizes.rows, device="cpu")[:, None] * window.stride[0] - window.padding[0]
    lefts = torch.arange(sizes.columns, device="cpu") * window.stride[1] - window.padding[1]
    places = (tops + taps // window.size[1]) * sizes.width + lefts + taps % window.size[1]
    pixels = gradient.new_zeros(sizes.batch, sizes.channels, sizes.height * sizes.width)
    result = pixels.scatter_add(2, places.flatten(2), gradient.reshape(sizes.batch, sizes.channels, -1))
    return result.view(sizes.batch, sizes.channels, sizes.height, sizes.width)


def _backward_by_loop(gradient: Tensor, winners: Tensor, sizes: _Sizes, window: Window) -> Tensor:
    if torch.is_grad_enabled():  # for gradients of gradients
        return NotImplemented
    result = allocate_features((sizes.batch, sizes.channels, sizes.height, sizes.width), gradient.dtype)
    _collect_gradient(result.numel(), memory_of(gradient), flat(winners), sizes, window, memory_of(result))
    return result


_backward = dispatch(_backward_by_scatter, _backward_by_loop)


class _MaxPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, sizes: _Sizes, window: Window) -> Tensor:
        result, winners = _forward(images, sizes, window, keeps_winners=True)
        ctx.save_for_backward(winners)
        ctx.sizes = sizes
        ctx.window = window
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (winners,) = ctx.saved_tensors
        return _backward(gradient, winners, ctx.sizes, ctx.window), None, None


def max_pool(images: Tensor, window: Window, ceil_mode: bool = False) -> Tensor:
    if images.ndim != 4 or images.dtype not in FEATURE_DTYPES or ceil_mode or window.dilation != (1, 1):
        return NotImplemented
    for size, stride, padding in zip(window.size, window.stride, window.padding, strict=True):
        if min(size, stride) < 1 or not 0 <= 2 * padding <= size:
            return NotImplemented
    batch, channels, height, width = images.shape
    sizes = _Sizes(batch, channels, height, width, *window.output_size(height, width))
    if min(sizes) < 1 or math.prod(window.size) > _MOST_TAPS:
        return NotImplemented
    if needs_gradient(images):
        return _MaxPool.apply(images, sizes, window)
    return _forward(images, sizes, window, keeps_winners=False)[0]
