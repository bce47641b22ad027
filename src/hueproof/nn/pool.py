"""Pooling and dropout for group features (B, C, G, H, W). The spatial layers take (B, C, H, W) too."""

import math
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hueproof.errors import InputError, unknown
from hueproof.nn.layout import each_element, from_planes, to_planes
from hueproof.ops.arithmetic import where
from hueproof.ops.cpu.lanes import WIDTH, load, spread, store
from hueproof.ops.cpu.memory import allocate
from hueproof.ops.launch import (
    Kernel,
    can_launch,
    flat,
    needs_gradient,
    needs_reference,
    reference_gradients,
    share,
)

Window = tuple[int, int, int]  # size, stride, padding


@Kernel
def _take_maxima(
    job: int, jobs: int, source: np.ndarray, window: np.ndarray, target: np.ndarray, winners: np.ndarray
) -> None:
    size, stride, padding = window[0], window[1], window[2]
    _, height, width, channels = source.shape
    _, rows, columns, _ = target.shape
    for line in share(len(source) * rows, job, jobs):
        image, top = line // rows, line % rows * stride - padding
        for column in range(columns):
            start = column * stride - padding
            for channel in range(0, channels, WIDTH):
                left = channels - channel
                best, winner = spread((-math.inf,)), spread((max(-top, 0) * size + max(-start, 0),))
                for y in range(max(top, 0), min(top + size, height)):
                    for x in range(max(start, 0), min(start + size, width)):
                        values = load(source, ((image * height + y) * width + x) * channels + channel, left)
                        winner = where(values > best, (y - top) * size + x - start, winner)
                        best = where(values <= best, best, where(best == best, values, best))  # NaN wins and stays
                to = (line * columns + column) * channels + channel
                store(target, to, left, best)
                if winners.size:
                    store(winners, to, left, winner)


@Kernel
def _spread_gradient(
    job: int, jobs: int, target: np.ndarray, window: np.ndarray, gradient: np.ndarray, winners: np.ndarray
) -> None:
    size, stride, padding = window[0], window[1], window[2]
    _, height, width, channels = target.shape
    _, rows, columns, _ = gradient.shape
    for image in share(len(target), job, jobs):
        plane = height * width * channels
        for offset in range(0, plane, WIDTH):
            store(target, image * plane + offset, plane - offset, spread((0.0,)))
        for row in range(rows):
            for column in range(columns):
                top, start = row * stride - padding, column * stride - padding
                for channel in range(0, channels, WIDTH):
                    at, left = ((image * rows + row) * columns + column) * channels + channel, channels - channel
                    winner, values = load(winners, at, left), load(gradient, at, left)
                    for y in range(max(top, 0), min(top + size, height)):
                        for x in range(max(start, 0), min(start + size, width)):
                            to = image * plane + (y * width + x) * channels + channel
                            won = where(winner == (y - top) * size + x - start, values, 0.0)
                            store(target, to, left, won + load(target, to, left) if size > stride else won)


def _maxima(planes: Tensor, window: Window, with_winners: bool) -> tuple[Tensor, Tensor]:
    size, stride, padding = window
    rows, columns = ((side + 2 * padding - size) // stride + 1 for side in planes.shape[1:3])
    result = allocate(len(planes), rows, columns, planes.shape[3])
    winners = planes.new_empty(result.numel() if with_winners else 0, dtype=torch.uint8)
    _take_maxima(planes.numel(), planes.detach().numpy(), np.array(window), result.numpy(), flat(winners))
    return result, winners


class _MaxPool(torch.autograd.Function):
    """Keeps one byte for each winner where PyTorch keeps eight."""

    @staticmethod
    def forward(ctx: Any, planes: Tensor, window: Window) -> Tensor:
        result, ctx.winners = _maxima(planes, window, True)
        ctx.save_for_backward(planes)
        ctx.window = window
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, None]:
        (planes,) = ctx.saved_tensors
        if needs_reference(gradient):
            pooled = reference_gradients(
                lambda x: to_planes(F.max_pool2d(from_planes(x), *ctx.window)), [planes], gradient
            )
            return pooled[0], None
        result = allocate(*planes.shape)
        _spread_gradient(
            result.numel(), result.numpy(), np.array(ctx.window), gradient.contiguous().numpy(), flat(ctx.winners)
        )
        return result, None


class GroupMaxPool2d(nn.MaxPool2d):
    """`MaxPool2d` on each element of the group."""

    def forward(self, features: Tensor) -> Tensor:
        if self.return_indices:
            raise InputError("GroupMaxPool2d does not return indices")
        return each_element(self._pool, features)

    def _pool(self, images: Tensor) -> Tensor:
        size, stride, padding = self.kernel_size, self.stride, self.padding
        if not (
            isinstance(size, int)
            and isinstance(stride, int)
            and isinstance(padding, int)
            and (self.dilation, self.ceil_mode) == (1, False)
            and can_launch(images)
            and 0 <= 2 * padding <= size <= min(16, *images.shape[2:])
            and stride > 0
        ):
            return super().forward(images)
        planes, window = to_planes(images).contiguous(), (size, stride, padding)
        return from_planes(
            _MaxPool.apply(planes, window) if needs_gradient(planes) else _maxima(planes, window, False)[0]
        )


class GroupAvgPool2d(nn.AvgPool2d):
    """`AvgPool2d` on each element of the group."""

    def forward(self, features: Tensor) -> Tensor:
        return each_element(super().forward, features)


class GroupAdaptiveAvgPool2d(nn.AdaptiveAvgPool2d):
    """`AdaptiveAvgPool2d` on each element of the group."""

    def forward(self, features: Tensor) -> Tensor:
        return each_element(super().forward, features)


class GroupPool(nn.Module):
    """The maximum or the mean over the group, which turns equivariant features (B, C, G, ...) into invariant ones."""

    def __init__(self, reduce: Literal["max", "mean"] = "max") -> None:
        super().__init__()
        if reduce not in ("max", "mean"):
            raise unknown("group pooling", reduce, ("max", "mean"))
        self.reduce = reduce

    def forward(self, features: Tensor) -> Tensor:
        if features.ndim != 5:
            return self._reduce(features, 2)
        return from_planes(self._reduce(to_planes(features), 0))

    def _reduce(self, features: Tensor, axis: int) -> Tensor:
        return features.amax(axis) if self.reduce == "max" else features.mean(axis)

    def extra_repr(self) -> str:
        return repr(self.reduce)


class GroupDropout(nn.Module):
    """Drops whole channels, at all elements of the group together, so that training keeps the symmetry."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        if not 0 <= p < 1:
            raise InputError(f"the dropout probability must be from 0 to below 1, not {p}")
        self.p = p

    def forward(self, features: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return features
        kept = F.dropout(features.new_ones(*features.shape[:2], *[1] * (features.ndim - 2)), self.p)
        if features.ndim > 3 and features.stride(1) == 1:  # a whole row of factors makes a long loop out of short ones
            kept = kept.movedim(1, -1).repeat_interleave(features.shape[-1], -2).movedim(-1, 1)
        return features * kept

    def extra_repr(self) -> str:
        return f"p={self.p}"
