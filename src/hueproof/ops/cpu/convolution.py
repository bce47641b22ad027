"""Group convolution by compiled loops, with a hand-written backward pass.

Under bfloat16 autocast the features are read and written in bfloat16, as PyTorch's are. The arithmetic stays float32.
"""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hueproof.ops.arguments import BatchNorm, GroupFilters, Method, Pair, Window
from hueproof.ops.cpu import normalisation
from hueproof.ops.cpu.bands import MIXED_AT_ONCE, Features, Finish
from hueproof.ops.cpu.convolution_loops import add_weight_gradients, convolve_bands
from hueproof.ops.cpu.filters import Weights
from hueproof.ops.cpu.launch import flat
from hueproof.ops.cpu.memory import allocate, allocate_features, workspace
from hueproof.ops.cpu.planning import Plan, Problem, Workspace, make_plan, multiplications
from hueproof.ops.cpu.tensors import FEATURE_DTYPES, gradients_by_autograd, is_vector, memory_of, with_channels_last
from hueproof.ops.cpu.winograd import TRANSFORMS
from hueproof.ops.dispatch import dispatch, needs_gradient
from hueproof.ops.fourier import fourier_basis
from hueproof.ops.reference import convolution as reference

_WINOGRAD_FROM = 8  # channels, in and out; with fewer, the transforms cost more than they save


def _result_dtype(features: Tensor) -> torch.dtype:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32


def takes(features: Tensor, filters: GroupFilters, window: Window) -> bool:
    """Whether every dtype and shape is one that the loops can read."""
    if features.ndim != 5 or filters.weight.ndim != 4 or filters.groups != 1:
        return False
    order, weight_taps, in_channels, out_channels = filters.weight.shape
    taps = math.prod(window.size)
    spatial = filters.spatial_weight
    dtype = _result_dtype(features)
    return (
        dtype in FEATURE_DTYPES
        and features.dtype in (dtype, torch.float32)
        and features.shape[1:3] == (in_channels, order)
        and filters.weight.dtype == torch.float32
        and weight_taps == (taps if spatial is None else 1)
        and (spatial is None or (spatial.shape == (taps, in_channels, out_channels) and spatial.dtype == torch.float32))
        and is_vector(filters.bias, out_channels)
        and math.prod(filters.tables.orders) == order
        and min(*window.size, *window.stride, *window.dilation, *window.output_size(*features.shape[3:])) > 0
        and min(window.padding) >= 0
    )


def best_method(features: Tensor, filters: GroupFilters, window: Window) -> Method:
    if not window.suits_winograd or min(filters.weight.shape[2:]) < _WINOGRAD_FROM:
        return "tiled"
    size = window.output_size(*features.shape[3:])
    by_winograd = multiplications(len(features), size, _winograd_side(len(features), size))
    return "winograd" if by_winograd < multiplications(len(features), size, tile_side=1) else "tiled"


@functools.lru_cache(maxsize=512)
def _winograd_side(batch: int, output_size: Pair) -> int:
    """The larger tile is less exact, so it must save a tenth."""
    small, large = TRANSFORMS
    saves = multiplications(batch, output_size, large) < 0.9 * multiplications(batch, output_size, small)
    return large if saves else small


class _Mixes(NamedTuple):
    """A group's Fourier matrices as the loops take them."""

    frequencies: int
    of_weights: np.ndarray
    analyse: np.ndarray
    synthesise: np.ndarray
    # For the backward pass.
    analyse_transposed: np.ndarray
    synthesise_transposed: np.ndarray


@functools.cache
def _mixes(orders: tuple[int, ...]) -> _Mixes:
    basis = fourier_basis(orders)
    matrices = basis.inputs, basis.outputs, basis.inputs.T, basis.outputs.T
    return _Mixes(len(basis.inputs), basis.weights.astype(np.float32), *map(_mixing, matrices))


class _Convolution(NamedTuple):
    """One pass of the loops. The backward pass for the features is made of such passes too."""

    weights: Weights
    mixes: _Mixes
    window: Window
    is_winograd: bool

    @classmethod
    def of(cls, filters: GroupFilters, window: Window, method: Method) -> _Convolution:
        spatial = filters.spatial_weight
        mixes = _mixes(filters.tables.orders)
        weights = Weights(
            weight=flat(filters.weight.contiguous()),
            spatial=memory_of(None) if spatial is None else flat(spatial.contiguous()),
            taps=np.arange(math.prod(window.size)),
            mix=mixes.of_weights,
            in_channels=filters.weight.shape[2],
            out_channels=filters.weight.shape[3],
        )
        return cls(weights, mixes, window, is_winograd=method == "winograd")

    def _prepare(self, features: Tensor, result: Tensor) -> tuple[int, Plan, Features, Workspace]:
        """The amount of work, the plan, the features that are read and the work arrays."""
        window = self.window
        if window.size == (1, 1) and window.padding == (0, 0):  # the pixels between the strides need no transform
            features = features[..., :: window.stride[0], :: window.stride[1]]
            window = Window(size=(1, 1))
        output_size = result.shape[3], result.shape[4]
        problem = Problem(
            batch=len(features),
            frequencies=self.mixes.frequencies,
            in_channels=self.weights.in_channels,
            out_channels=self.weights.out_channels,
            output_size=output_size,
            window=window,
            tile_side=_winograd_side(len(features), output_size) if self.is_winograd else 1,
            threads=torch.get_num_threads(),
        )
        plan, sizes = make_plan(problem)
        effort = result.numel() * self.weights.in_channels * len(self.weights.taps) // 32
        return effort, plan, _describe(features), Workspace(*workspace(sizes, problem.threads))

    def write(self, features: Tensor, result: Tensor, finish: Finish) -> None:
        effort, plan, source, work = self._prepare(features, result)
        reads = source, self.mixes.analyse, self.weights, self.mixes.synthesise
        convolve_bands(effort, plan, *reads, finish, _describe(result), work)

    def weight_gradients(self, features: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Of the flat `weight` and `spatial`."""
        effort, plan, source, work = self._prepare(features, gradient)
        of_weight = allocate(plan.teams, len(self.weights.weight)).zero_()
        of_spatial = allocate(plan.teams, len(self.weights.spatial)).zero_()
        reads = source, self.mixes.analyse, self.weights, self.mixes.synthesise_transposed, _describe(gradient)
        add_weight_gradients(effort, plan, *reads, of_weight.numpy(), of_spatial.numpy(), work)
        return _add_rows(of_weight), _add_rows(of_spatial)

    def feature_gradient(self, gradient: Tensor, shape: Sequence[int]) -> Tensor:
        """The transposed convolution. Pixels of one phase of the stride are an ordinary convolution of the gradient."""
        weights = self.weights._replace(
            weight=_swap_channels(self.weights.weight, self.weights),
            spatial=_swap_channels(self.weights.spatial, self.weights),
            in_channels=self.weights.out_channels,
            out_channels=self.weights.in_channels,
        )
        mixes = self.mixes._replace(analyse=self.mixes.synthesise_transposed, synthesise=self.mixes.analyse_transposed)
        result = allocate_features(shape, gradient.dtype)
        finish = _plain_finish(None, result)
        for row, column in itertools.product(*(_phases(self.window, axis) for axis in (0, 1))):
            pixels = result[..., row.pixels, column.pixels]
            if not (row.taps and column.taps and pixels.numel()):
                pixels.zero_()
                continue
            window = Window(
                size=(len(row.taps), len(column.taps)),
                padding=(row.padding, column.padding),
                dilation=(row.dilation, column.dilation),
            )
            taps = np.array([y * self.window.size[1] + x for y in row.taps for x in column.taps])
            phase = _Convolution(weights._replace(taps=taps), mixes, window, self.is_winograd)
            phase.write(gradient, pixels, finish)
        return result


class _Phase(NamedTuple):
    """Along one axis: every stride-th pixel of the input, and the convolution that gives their gradient."""

    pixels: slice
    taps: list[int]  # those that read these pixels, last first
    padding: int
    dilation: int


def _phases(window: Window, axis: int) -> list[_Phase]:
    stride = window.stride[axis]
    gap = window.dilation[axis]
    phases = []
    for first in range(stride):
        place = first + window.padding[axis]
        taps = [tap for tap in reversed(range(window.size[axis])) if (place - tap * gap) % stride == 0]
        padding = (taps[0] * gap - place) // stride if taps else 0
        phases.append(_Phase(slice(first, None, stride), taps, padding, gap // math.gcd(gap, stride)))
    return phases


def _describe(features: Tensor) -> Features:
    """Features (B, C, G, H, W) with any strides. They are copied only if their channels are not adjacent."""
    if features.stride(1) != 1 and features.shape[1] > 1:
        features = with_channels_last(features)
    _, channels, order, height, width = shape = features.shape
    picture_step, _, element_step, row_step, pixel_step = steps = features.stride()
    extent = 1 + sum(map(operator.mul, shape, steps, strict=True)) - sum(steps)  # from the first value to the last
    values = flat(features.detach().as_strided((extent,), (1,)))
    return Features(values, order, height, width, channels, picture_step, element_step, row_step, pixel_step)


def _mixing(matrix: np.ndarray) -> np.ndarray:
    """A matrix as `analyse` and `synthesise` take it: transposed, and padded."""
    outputs, inputs = matrix.shape
    table = np.zeros((inputs, math.ceil(outputs / MIXED_AT_ONCE) * MIXED_AT_ONCE), np.float32)
    table[:, :outputs] = matrix.T
    return table


def _swap_channels(values: np.ndarray, weights: Weights) -> np.ndarray:
    matrices = torch.from_numpy(values).view(-1, weights.in_channels, weights.out_channels).mT
    return flat(allocate(*matrices.shape).copy_(matrices))


def _add_rows(rows: Tensor) -> Tensor:
    return rows[0] if len(rows) == 1 else rows.sum(0)


def _plain_finish(bias: Tensor | None, result: Tensor) -> Finish:
    channels = result.shape[1]
    shift = np.zeros(channels, np.float32) if bias is None else flat(bias.contiguous())
    return Finish(np.ones(channels, np.float32), shift, memory_of(None, result.dtype), np.float32(-math.inf))


def _result_shape(features: Tensor, filters: GroupFilters, window: Window) -> tuple[int, ...]:
    batch, _, order, height, width = features.shape
    return batch, filters.weight.shape[3], order, *window.output_size(height, width)


def _forward(features: Tensor, filters: GroupFilters, window: Window, method: Method) -> Tensor:
    result = allocate_features(_result_shape(features, filters, window), features.dtype)
    _Convolution.of(filters, window, method).write(features, result, _plain_finish(filters.bias, result))
    return result


class _Gradients(NamedTuple):
    features: Tensor | None
    weight: Tensor | None
    spatial_weight: Tensor | None


def _backward_by_autograd(
    gradient: Tensor, features: Tensor, filters: GroupFilters, window: Window, method: Method, wanted: Sequence[bool]
) -> _Gradients:
    def convolve(features: Tensor, weight: Tensor, spatial_weight: Tensor | None) -> Tensor:
        unbiased = filters._replace(weight=weight, spatial_weight=spatial_weight, bias=None)
        return reference.group_conv(features.float(), unbiased, window).to(features.dtype)

    return _Gradients(*gradients_by_autograd(convolve, (features, filters.weight, filters.spatial_weight), gradient))


def _backward_by_loops(
    gradient: Tensor, features: Tensor, filters: GroupFilters, window: Window, method: Method, wanted: Sequence[bool]
) -> _Gradients:
    if torch.is_grad_enabled():  # for gradients of gradients
        return NotImplemented
    if gradient.stride(1) != 1:
        gradient = with_channels_last(gradient)
    convolution = _Convolution.of(filters, window, method)
    of_features = convolution.feature_gradient(gradient, features.shape) if wanted[0] else None
    if not any(wanted[1:]):
        return _Gradients(of_features, None, None)
    of_weight, of_spatial = convolution.weight_gradients(features, gradient)
    spatial = filters.spatial_weight
    return _Gradients(
        of_features, of_weight.view(filters.weight.shape), None if spatial is None else of_spatial.view(spatial.shape)
    )


_backward = dispatch(_backward_by_autograd, _backward_by_loops)


class _GroupConv(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        weight: Tensor,
        spatial_weight: Tensor | None,
        bias: Tensor | None,
        filters: GroupFilters,
        window: Window,
        method: Method,
    ) -> Tensor:
        """The filters' tensors come as arguments too, since autograd does not look inside a tuple."""
        ctx.save_for_backward(features, weight, spatial_weight)
        ctx.tables = filters.tables
        ctx.window = window
        ctx.method = method
        return _forward(features, filters, window, method)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, spatial_weight = ctx.saved_tensors
        filters = GroupFilters(weight, spatial_weight, None, ctx.tables)
        gradients = _backward(gradient, features, filters, ctx.window, ctx.method, ctx.needs_input_grad[:3])
        of_bias = gradient.sum((0, 2, 3, 4), dtype=torch.float32) if ctx.needs_input_grad[3] else None
        return *gradients, of_bias, None, None, None


def group_conv(features: Tensor, filters: GroupFilters, window: Window, method: Method = "auto") -> Tensor:
    if method in ("dense", "fourier") or not takes(features, filters, window):
        return NotImplemented
    if method == "auto" or not window.suits_winograd:
        method = best_method(features, filters, window)
    features = features.to(_result_dtype(features))
    learned = filters.weight, filters.spatial_weight, filters.bias
    if needs_gradient(features, *learned):
        return _GroupConv.apply(features, *learned, filters, window, method)
    return _forward(features, filters, window, method)


def group_conv_norm(features: Tensor, filters: GroupFilters, window: Window, method: Method, norm: BatchNorm) -> Tensor:
    """With fixed statistics and no gradients, the norm, the residual and ReLU are applied as the result is written."""
    learned = filters.weight, filters.spatial_weight, filters.bias, norm.weight, norm.bias
    if norm.training or needs_gradient(features, norm.residual, *learned):
        return NotImplemented
    if method in ("dense", "fourier") or not takes(features, filters, window):
        return NotImplemented
    shape = _result_shape(features, filters, window)
    dtype = _result_dtype(features)
    if not normalisation.takes(shape, dtype, norm):
        return NotImplemented
    if method == "auto" or not window.suits_winograd:
        method = best_method(features, filters, window)
    scale, shift = normalisation.scale_and_shift(norm, *normalisation.running_statistics(norm))
    if filters.bias is not None:
        with np.errstate(all="ignore"):
            shift += scale * filters.bias.detach().numpy()
    finish = Finish(scale, shift, memory_of(norm.residual, dtype), normalisation.lowest_value(norm))
    result = allocate_features(shape, dtype)
    _Convolution.of(filters, window, method).write(features.to(dtype), result, finish)
    return result
