"""Batch norm, a residual sum and ReLU as compiled passes over contiguous features whose last axis is the channel."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.ops.arithmetic import maximum, where
from hueproof.ops.cpu.lanes import WIDTH, load, spread, store
from hueproof.ops.cpu.memory import allocate
from hueproof.ops.launch import Kernel, flat, needs_reference, reference_gradients, share

_NOTHING = np.empty(0, np.float32)
_BLOCK = 32  # rows summed in float32 before the sum moves to float64


class Epilogue(NamedTuple):
    """What to do to features on their way to memory: `max(x * affine[0] + affine[1] + addend, lowest)`."""

    affine: Tensor
    addend: Tensor | None = None
    lowest: float = -math.inf

    def __call__(self, features: Tensor) -> Tensor:
        result = allocate(*features.shape)
        finish = self.affine.detach().numpy(), _optional(self.addend), np.float32(self.lowest)
        _finish_rows(features.numel(), flat(features), *finish, flat(result))
        return result


def _optional(tensor: Tensor | None) -> np.ndarray:
    return _NOTHING if tensor is None else flat(tensor)


@Kernel
def _finish_rows(
    job: int, jobs: int, source: np.ndarray, affine: np.ndarray, addend: np.ndarray, lowest: float, target: np.ndarray
) -> None:
    channels = affine.shape[1]
    for row in share(len(source) // channels, job, jobs):
        for channel in range(0, channels, WIDTH):
            at, left = row * channels + channel, channels - channel
            values = load(source, at, left) * load(affine, channel, left) + load(affine, channels + channel, left)
            if addend.size:
                values += load(addend, at, left)
            store(target, at, left, maximum(values, lowest))


@Kernel
def _sum_rows(
    job: int,
    jobs: int,
    features: np.ndarray,
    centre: np.ndarray,
    gradient: np.ndarray,
    gate: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Each channel's sums of g and g * (features - centre), where g is the gated gradient, or else that difference."""
    channels, block = len(centre), scratch[job]
    rows = share(len(features) // channels, job, jobs)
    for first in range(rows.start, rows.stop, _BLOCK):
        for channel in range(0, channels, WIDTH):
            left = channels - channel
            plain = weighted = spread((0.0,))
            for row in range(first, min(first + _BLOCK, rows.stop)):
                at = row * channels + channel
                offset = load(features, at, left) - load(centre, channel, left)
                values = load(gradient, at, left) if gradient.size else offset
                if gate.size:
                    values = where(load(gate, at, left) > 0.0, values, 0.0)
                plain += values
                weighted += values * offset
            store(block, channel, left, plain)
            store(block, channels + channel, left, weighted)
        for index in range(2 * channels):
            sums[job, index] += block[index]


@Kernel
def _backward_rows(
    job: int,
    jobs: int,
    features: np.ndarray,
    gradient: np.ndarray,
    gate: np.ndarray,
    terms: np.ndarray,
    of_features: np.ndarray,
    of_addend: np.ndarray,
) -> None:
    channels = terms.shape[1]
    for row in share(len(features) // channels, job, jobs):
        for channel in range(0, channels, WIDTH):
            at, left = row * channels + channel, channels - channel
            values = load(gradient, at, left)
            if gate.size:
                values = where(load(gate, at, left) > 0.0, values, 0.0)
            if of_addend.size:
                store(of_addend, at, left, values)
            offset = load(features, at, left) - load(terms, channel, left)
            values -= load(terms, channels + channel, left) + offset * load(terms, 2 * channels + channel, left)
            store(of_features, at, left, values * load(terms, 3 * channels + channel, left))


def _channel_means(
    features: Tensor, centre: Tensor, gradient: Tensor | None = None, gate: Tensor | None = None
) -> Tensor:
    shape = torch.get_num_threads(), 2 * len(centre) + 16  # the spare values keep threads off one cache line
    sums = np.zeros(shape)
    arrays = flat(features), flat(centre), _optional(gradient), _optional(gate), np.empty(shape, np.float32), sums
    _sum_rows(features.numel(), *arrays)
    return torch.from_numpy(sums.sum(0)[:-16].reshape(2, -1) * len(centre) / features.numel())


def mean_and_variance(features: Tensor) -> tuple[Tensor, Tensor]:
    rows = features.detach().flatten(0, -2)
    centre = rows[:: max(1, len(rows) // 61)].mean(0)  # a rough mean, which keeps the squares from cancelling
    offset, square = _channel_means(features, centre)
    return (centre + offset).float(), (square - offset * offset).clamp_min(0).float()


def normalising(mean: Tensor, variance: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    """Batch norm as the scale and shift of an `Epilogue`."""
    scale = weight * (variance + eps).rsqrt()
    return torch.stack([scale, bias - mean * scale])


class FusedBatchNorm(torch.autograd.Function):
    """Batch norm in training, given the batch's own mean and variance."""

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weight: Tensor,
        bias: Tensor,
        addend: Tensor | None,
        statistics: tuple[Tensor, Tensor],
        eps: float,
        relu: bool,
    ) -> Tensor:
        result = Epilogue(normalising(*statistics, weight, bias, eps), addend, 0.0 if relu else -math.inf)(features)
        ctx.save_for_backward(features, weight, bias, result if relu else None)
        ctx.statistics, ctx.eps = statistics, eps
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, bias, gate = ctx.saved_tensors
        if needs_reference(gradient):

            def reference(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
                return F.batch_norm(features.flatten(0, -2), None, None, weight, bias, True, eps=ctx.eps).view_as(
                    features
                )

            gated = gradient if gate is None else gradient * (gate > 0)
            found = reference_gradients(reference, (features, weight, bias), gated)
            return *found, gated if ctx.needs_input_grad[3] else None, None, None, None
        gradient = gradient.contiguous()
        mean, variance = ctx.statistics
        precision = (variance + ctx.eps).rsqrt()
        plain, weighted = _channel_means(features, mean, gradient, gate).float()
        terms = torch.stack([mean, plain, weighted * precision**2, weight * precision])
        of_features = allocate(*features.shape)
        of_addend = allocate(*features.shape) if ctx.needs_input_grad[3] else None
        arrays = flat(features), flat(gradient), _optional(gate), terms.numpy(), flat(of_features), _optional(of_addend)
        _backward_rows(features.numel(), *arrays)
        count = features.numel() // len(mean)
        return of_features, weighted * precision * count, plain * count, of_addend, None, None, None
