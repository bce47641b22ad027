"""Batch norm, a residual and ReLU as compiled passes over rows of channels, with a hand-written backward pass."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hueproof.ops.arguments import BatchNorm
from hueproof.ops.arithmetic import Value, maximum, where
from hueproof.ops.cpu.lanes import WIDTH, load, padded, store
from hueproof.ops.cpu.launch import Kernel, inlined, share
from hueproof.ops.cpu.matrices import AHEAD, prefetch
from hueproof.ops.cpu.memory import allocate_features
from hueproof.ops.cpu.tensors import FEATURE_DTYPES, gradients_by_autograd, is_vector, memory_of, with_channels_last
from hueproof.ops.dispatch import dispatch, needs_gradient
from hueproof.ops.layout import channels_last
from hueproof.ops.reference import normalisation as reference

_BLOCK = 32  # rows summed in float32 before the sum moves to float64
_SAMPLED_ROWS = 61


class _Gate(NamedTuple):
    """Where ReLU let values through. Without a residual that follows from the features, which saves reading more."""

    is_open: bool  # there was no ReLU
    result: np.ndarray  # or empty
    scale: np.ndarray
    shift: np.ndarray


@inlined
def _stream(values: np.ndarray, at: int, count: int) -> Value:
    prefetch(values, at + AHEAD)
    return load(values, at, count)


@inlined
def _gated(gradient: Value, features: Value, gate: _Gate, at: int, channel: int, count: int) -> Value:
    if gate.is_open:
        return gradient
    if len(gate.result):
        return where(_stream(gate.result, at, count) <= 0.0, 0.0, gradient)
    result = features * load(gate.scale, channel, count) + load(gate.shift, channel, count)
    return where(result <= 0.0, 0.0, gradient)


@Kernel
def _normalise_rows(
    job: int,
    jobs: int,
    features: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    residual: np.ndarray,
    lowest: np.float32,
    result: np.ndarray,
) -> None:
    channels = len(scale)
    for row in share(len(features) // channels, job, jobs):
        for channel in range(0, channels, WIDTH):
            at = row * channels + channel
            count = channels - channel
            values = _stream(features, at, count) * load(scale, channel, count) + load(shift, channel, count)
            if len(residual):
                values += _stream(residual, at, count)
            store(result, at, count, maximum(values, lowest))


@Kernel
def _sum_rows(
    job: int,
    jobs: int,
    features: np.ndarray,
    centre: np.ndarray,
    gradient: np.ndarray,
    gate: _Gate,
    blocks: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Each channel's sums of g and g * (features - centre), where g is the gated gradient, or else that difference."""
    channels = len(centre)
    block = blocks[job]
    second = len(block) // 2
    rows = share(len(features) // channels, job, jobs)
    for first in range(rows.start, rows.stop, _BLOCK):
        for row in range(first, min(first + _BLOCK, rows.stop)):
            for channel in range(0, channels, WIDTH):
                at = row * channels + channel
                count = channels - channel
                values = _stream(features, at, count)
                terms = offsets = values - load(centre, channel, count)
                if len(gradient):
                    terms = _gated(_stream(gradient, at, count), values, gate, at, channel, count)
                store(block, channel, WIDTH, load(block, channel, WIDTH) + terms)
                store(block, second + channel, WIDTH, load(block, second + channel, WIDTH) + terms * offsets)
        for index in range(len(block)):
            sums[job, index] += block[index]
            block[index] = 0


class _Slopes(NamedTuple):
    """The features' gradient is `(g - offset - (features - mean) * slope) * scale`, where g is the gated gradient."""

    mean: np.ndarray
    offset: np.ndarray
    slope: np.ndarray


@Kernel
def _backward_rows(
    job: int,
    jobs: int,
    features: np.ndarray,
    gradient: np.ndarray,
    gate: _Gate,
    slopes: _Slopes,
    of_features: np.ndarray,
    of_residual: np.ndarray,
) -> None:
    channels = len(gate.scale)
    for row in share(len(features) // channels, job, jobs):
        for channel in range(0, channels, WIDTH):
            at = row * channels + channel
            count = channels - channel
            values = _stream(features, at, count)
            gated = _gated(_stream(gradient, at, count), values, gate, at, channel, count)
            if len(of_residual):
                store(of_residual, at, count, gated)
            gated -= load(slopes.offset, channel, count)
            gated -= (values - load(slopes.mean, channel, count)) * load(slopes.slope, channel, count)
            store(of_features, at, count, gated * load(gate.scale, channel, count))


def _channel_sums(features: Tensor, centre: np.ndarray, gradient: Tensor | None, gate: _Gate) -> np.ndarray:
    """The two sums of `_sum_rows`, shaped (2, C)."""
    threads = torch.get_num_threads()
    half = padded(len(centre)) + 16  # the spare values keep threads off one cache line
    blocks = np.zeros((threads, 2 * half), np.float32)
    sums = np.zeros((threads, 2 * half))
    _sum_rows(features.numel(), memory_of(features), centre, memory_of(gradient, features.dtype), gate, blocks, sums)
    return sums.sum(0).reshape(2, half)[:, : len(centre)]


def _batch_statistics(features: Tensor) -> tuple[np.ndarray, np.ndarray]:
    rows = features.detach().movedim(1, -1).flatten(0, -2)
    # A rough mean, which keeps the squares from cancelling.
    centre = rows[:: max(1, len(rows) // _SAMPLED_ROWS)].float().mean(0).numpy()
    no_gate = _Gate(True, memory_of(None, features.dtype), centre, centre)
    offset, square = _channel_sums(features, centre, None, no_gate) / len(rows)
    return (centre + offset).astype(np.float32), np.maximum(square - offset * offset, 0).astype(np.float32)


def running_statistics(norm: BatchNorm) -> tuple[np.ndarray, np.ndarray]:
    assert norm.running_mean is not None and norm.running_var is not None
    return norm.running_mean.numpy().copy(), norm.running_var.numpy().copy()


@np.errstate(all="ignore")  # like PyTorch, which passes NaN on in silence
def scale_and_shift(norm: BatchNorm, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The norm as `features * scale + shift`."""
    scale = 1 / np.sqrt(variance + np.float32(norm.eps))
    if norm.weight is not None:
        scale *= norm.weight.detach().numpy()
    shift = -mean * scale
    if norm.bias is not None:
        shift += norm.bias.detach().numpy()
    return scale, shift


def lowest_value(norm: BatchNorm) -> np.float32:
    return np.float32(0 if norm.relu else -math.inf)


def takes(shape: Sequence[int], dtype: torch.dtype, norm: BatchNorm) -> bool:
    """Whether the loops can apply this norm to features of this shape and dtype."""
    channels = shape[1]
    tracks = norm.running_mean is not None
    return (
        dtype in FEATURE_DTYPES
        and all(is_vector(each, channels) for each in (norm.running_mean, norm.running_var, norm.weight, norm.bias))
        and tracks == (norm.running_var is not None)
        and (math.prod(shape) > channels if norm.training else tracks)
        and not any(each is not None and each.requires_grad for each in (norm.running_mean, norm.running_var))
        and (norm.residual is None or (norm.residual.shape == tuple(shape) and norm.residual.dtype == dtype))
        and norm.eps > 0
    )


def _forward(features: Tensor, norm: BatchNorm, mean: np.ndarray, variance: np.ndarray) -> Tensor:
    result = allocate_features(features.shape, features.dtype)
    scale, shift = scale_and_shift(norm, mean, variance)
    residual = memory_of(norm.residual, features.dtype)
    _normalise_rows(result.numel(), memory_of(features), scale, shift, residual, lowest_value(norm), memory_of(result))
    return result


class _Saved(NamedTuple):
    """What the backward pass knows of the forward one."""

    features: Tensor
    result: Tensor | None  # only where both a residual and ReLU came before it
    norm: BatchNorm  # without its running statistics and its residual
    mean: np.ndarray
    variance: np.ndarray
    residual_needs_gradient: bool


def _backward_by_autograd(gradient: Tensor, saved: _Saved) -> tuple[Tensor | None, ...]:
    norm = saved.norm
    if not norm.training:
        norm = norm._replace(running_mean=torch.from_numpy(saved.mean), running_var=torch.from_numpy(saved.variance))
    if saved.result is not None:
        gradient = gradient.masked_fill(saved.result <= 0, 0)
        norm = norm._replace(relu=False)

    def normalise(features: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
        return reference.batch_norm(features, norm._replace(weight=weight, bias=bias))

    found = gradients_by_autograd(normalise, (saved.features, norm.weight, norm.bias), gradient)
    return *found, gradient if saved.residual_needs_gradient else None


@np.errstate(all="ignore")
def _backward_by_loops(gradient: Tensor, saved: _Saved) -> tuple[Tensor | None, ...]:
    if torch.is_grad_enabled():  # for gradients of gradients
        return NotImplemented
    norm = saved.norm
    features = with_channels_last(saved.features)
    gradient = with_channels_last(gradient)
    gate = _Gate(
        not norm.relu, memory_of(saved.result, features.dtype), *scale_and_shift(norm, saved.mean, saved.variance)
    )
    plain, weighted = _channel_sums(features, saved.mean, gradient, gate)
    precision = 1 / np.sqrt(saved.variance + norm.eps)
    if norm.training:
        rows = features.numel() // features.shape[1]
        slope = weighted * precision**2 / rows
        slopes = _Slopes(saved.mean, offset=(plain / rows).astype(np.float32), slope=slope.astype(np.float32))
    else:  # running statistics do not move with the features
        slopes = _Slopes(saved.mean, offset=np.zeros_like(saved.mean), slope=np.zeros_like(saved.mean))
    of_features = allocate_features(features.shape, features.dtype)
    of_residual = allocate_features(features.shape, features.dtype) if saved.residual_needs_gradient else None
    targets = memory_of(of_features), memory_of(of_residual, features.dtype)
    _backward_rows(features.numel(), memory_of(features), memory_of(gradient), gate, slopes, *targets)
    of_weight = None if norm.weight is None else torch.from_numpy(weighted * precision).float()
    of_bias = None if norm.bias is None else torch.from_numpy(plain).float()
    return of_features, of_weight, of_bias, of_residual


_backward = dispatch(_backward_by_autograd, _backward_by_loops)


class _BatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        residual: Tensor | None,
        norm: BatchNorm,
        statistics: tuple[np.ndarray, np.ndarray],
    ) -> Tensor:
        """The norm's tensors come as arguments too, since autograd does not look inside a tuple."""
        result = _forward(features, norm, *statistics)
        ctx.save_for_backward(features, weight, bias, result if norm.relu and residual is not None else None)
        ctx.norm = norm._replace(running_mean=None, running_var=None, weight=None, bias=None, residual=None)
        ctx.statistics = statistics
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, bias, result = ctx.saved_tensors
        norm = ctx.norm._replace(weight=weight, bias=bias)
        mean, variance = ctx.statistics
        saved = _Saved(features, result, norm, mean, variance, residual_needs_gradient=ctx.needs_input_grad[3])
        return *_backward(gradient, saved), None, None


def batch_norm(features: Tensor, norm: BatchNorm) -> Tensor:
    if not takes(features.shape, features.dtype, norm):
        return NotImplemented
    features = channels_last(features)
    with np.errstate(all="ignore"):
        mean, variance = _batch_statistics(features) if norm.training else running_statistics(norm)
    if needs_gradient(features, norm.weight, norm.bias, norm.residual):
        result = _BatchNorm.apply(features, norm.weight, norm.bias, norm.residual, norm, (mean, variance))
    else:
        result = _forward(features, norm, mean, variance)
    # Last, so that the reference cannot count this batch a second time after a loop has failed to compile.
    if norm.training and norm.running_mean is not None and norm.running_var is not None:
        rows = features.numel() // features.shape[1]
        norm.running_mean.lerp_(torch.from_numpy(mean), norm.momentum)
        norm.running_var.lerp_(torch.from_numpy(variance) * (rows / (rows - 1)), norm.momentum)
    return result
