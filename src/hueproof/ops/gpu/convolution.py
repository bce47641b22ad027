"""Group convolution as one call of cuDNN, between kernels that mix the group's elements.

Those kernels also pad the channels for the tensor cores and keep them last in memory, so cuDNN has nothing to copy.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hueproof.ops.arguments import BatchNorm, GroupFilters, Method, Window
from hueproof.ops.dispatch import dispatch, needs_gradient
from hueproof.ops.eligibility import MOST_GPU_VALUES, result_dtype, result_shape, takes_convolution, takes_norm
from hueproof.ops.fourier import differences, fourier_basis
from hueproof.ops.gpu.launch import LAYOUTS, blocks, channels_last, launch
from hueproof.ops.reference import convolution as reference

_LARGEST_ORDER = 10  # a kernel holds all elements in registers
_ALIGNMENT = 8  # channels
_TILE = 1024  # values of one element that a program mixes
_FILTER_TILE_SIDE = 32
_NO_NORM = BatchNorm(None, None, None, None, training=False, momentum=0.0, eps=0.0)


class _Mix(NamedTuple):
    """A matrix that mixes G elements into F planes, or back. A backward pass goes the other way."""

    to_planes: Tensor  # (F, G)
    to_features: Tensor  # (G, F), its transpose


class _Basis(NamedTuple):
    """Fourier's planes are convolved one by one. In the dense form they are the elements, and each reads all."""

    inputs: _Mix
    outputs: _Mix
    of_weights: Tensor  # (F * planes read, G)
    planes: int
    planes_read: int


@functools.cache
def _basis(orders: tuple[int, ...], method: Method, device: torch.device) -> _Basis:
    def placed(matrix: np.ndarray) -> Tensor:
        with torch.inference_mode(False):
            return torch.tensor(np.ascontiguousarray(matrix), dtype=torch.float32, device=device)

    def mix(matrix: np.ndarray) -> _Mix:
        return _Mix(placed(matrix), placed(matrix.T))

    if method == "fourier":
        basis = fourier_basis(orders)
        return _Basis(mix(basis.inputs), mix(basis.outputs.T), placed(basis.weights), len(basis.inputs), planes_read=1)
    same = np.eye(math.prod(orders))
    return _Basis(mix(same), mix(same), placed(same[differences(orders).ravel()]), len(same), planes_read=len(same))


def _padded(channels: int) -> int:
    """cuDNN has kernels of its own for the few channels of a picture."""
    return channels if channels <= 3 else blocks(channels, _ALIGNMENT) * _ALIGNMENT


def _empty(shape: tuple[int, ...], like: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.empty(shape, dtype=dtype, device=like.device, memory_format=LAYOUTS[len(shape)])


def _mix(name: str, source: Tensor, target: Tensor, matrix: Tensor, *more: Any) -> Tensor:
    features, planes = (source, target) if source.ndim == 5 else (target, source)
    batch, channels, order, rows, columns = features.shape
    padded = _padded(channels)
    width = 4 if padded <= 4 else 16 if padded <= 16 else 64
    height = _TILE // width
    grid = batch * blocks(rows * columns, height), blocks(padded, width)
    sizes = rows * columns, channels, padded, order, planes.shape[1] // padded, height, width
    launch(f"mixing.{name}", grid, channels_last(source), target, matrix, *sizes, *more)
    return target


def _analyse(features: Tensor, mix: _Mix, dtype: torch.dtype) -> Tensor:
    """From features (B, C, G, H, W) to planes (B, F * padded C, H, W)."""
    batch, channels, _, rows, columns = features.shape
    planes = _empty((batch, len(mix.to_planes) * _padded(channels), rows, columns), features, dtype)
    return _mix("analyse", features, planes, mix.to_planes)


def _synthesise(
    planes: Tensor, mix: _Mix, dtype: torch.dtype, channels: int, bias: Tensor | None = None, norm: BatchNorm = _NO_NORM
) -> Tensor:
    """From planes back to features. The norm's statistics are its running ones."""
    batch, _, rows, columns = planes.shape
    features = _empty((batch, channels, len(mix.to_features), rows, columns), planes, dtype)
    residual = None if norm.residual is None else channels_last(norm.residual)
    finish = bias, norm.running_mean, norm.running_var, norm.weight, norm.bias, norm.eps, residual, norm.relu
    return _mix("synthesise", planes, features, mix.to_features, *finish)


def _mix_by_pytorch(values: Tensor, mix: _Mix, dtype: torch.dtype, channels: int) -> Tensor:
    if values.ndim == 5:
        planes = torch.einsum("fg,bcgyx->bfcyx", mix.to_planes, values.float())
        return torch.nn.functional.pad(planes, (0, 0, 0, 0, 0, _padded(channels) - channels)).flatten(1, 2).to(dtype)
    planes = values.unflatten(1, (-1, _padded(channels)))[:, :, :channels]
    return torch.einsum("gf,bfcyx->bcgyx", mix.to_features, planes.float()).to(dtype)


class _Mixing(torch.autograd.Function):
    """From features to planes, or from planes to features."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, mix: _Mix, dtype: torch.dtype, channels: int) -> Tensor:
        ctx.way_back = mix, values.dtype, channels
        return _analyse(values, mix, dtype) if values.ndim == 5 else _synthesise(values, mix, dtype, channels)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _mix_gradient(gradient, *ctx.way_back), None, None, None


_mix_gradient = dispatch(_mix_by_pytorch, gpu=_Mixing.apply)


def _bank(weight: Tensor, spatial_weight: Tensor | None, basis: _Basis, window: Window, dtype: torch.dtype) -> Tensor:
    """The filters that convolve the planes."""
    order, _, *channels = weight.shape
    in_padded, out_padded = map(_padded, channels)
    bank = _empty((basis.planes * out_padded, basis.planes_read * in_padded, *window.size), weight, dtype)
    grid = blocks(in_padded, _FILTER_TILE_SIDE), blocks(out_padded, _FILTER_TILE_SIDE), math.prod(window.size)
    sources = weight.contiguous(), None if spatial_weight is None else spatial_weight.contiguous()
    sizes = *channels, in_padded, out_padded, basis.planes, basis.planes_read, order, _FILTER_TILE_SIDE
    launch("mixing.spread_filters", grid, *sources, bank, basis.of_weights, *sizes)
    return bank


class _Bank(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, weight: Tensor, spatial_weight: Tensor | None, basis: _Basis, window: Window, dtype: torch.dtype
    ) -> Tensor:
        ctx.save_for_backward(weight, spatial_weight)
        ctx.basis = basis
        return _bank(weight, spatial_weight, basis, window, dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        weight, spatial_weight = ctx.saved_tensors
        basis = ctx.basis
        order, _, in_channels, out_channels = weight.shape
        shape = basis.planes, _padded(out_channels), basis.planes_read, _padded(in_channels), -1
        unpadded = gradient.reshape(shape)[:, :out_channels, :, :in_channels].permute(0, 2, 4, 3, 1)
        of_planes = unpadded.to(torch.float32, memory_format=torch.contiguous_format).reshape(len(basis.of_weights), -1)
        of_filters = (basis.of_weights.T @ of_planes).view(order, -1, in_channels, out_channels)
        if spatial_weight is None:
            return of_filters, None, None, None, None
        return (of_filters * spatial_weight).sum(1, keepdim=True), (of_filters * weight).sum(0), None, None, None


def _basis_for(features: Tensor, filters: GroupFilters, window: Window, method: Method) -> _Basis | None:
    """None where the kernels cannot do the work."""
    if not takes_convolution(features, filters, window) or features.shape[2] > _LARGEST_ORDER:
        return None
    if method not in ("dense", "fourier"):
        method = reference.best_method(features, filters, window)
    basis = _basis(filters.tables.orders, method, features.device)
    for batch, channels, _, rows, columns in (features.shape, result_shape(features, filters, window)):
        if batch * basis.planes * _padded(channels) * rows * columns > MOST_GPU_VALUES:
            return None
    return basis


def _convolve_planes(planes: Tensor, bank: Tensor, basis: _Basis, window: Window) -> Tensor:
    return reference.conv2d(planes, bank, None, window, basis.planes // basis.planes_read)


def _without_gradients(
    features: Tensor, filters: GroupFilters, window: Window, basis: _Basis, norm: BatchNorm
) -> Tensor:
    dtype = result_dtype(features)
    bank = _bank(filters.weight, filters.spatial_weight, basis, window, dtype)
    products = _convolve_planes(_analyse(features, basis.inputs, dtype), bank, basis, window)
    return _synthesise(products, basis.outputs, dtype, filters.weight.shape[3], filters.bias, norm)


def group_conv(features: Tensor, filters: GroupFilters, window: Window, method: Method = "auto") -> Tensor:
    basis = _basis_for(features, filters, window, method)
    if basis is None:
        return NotImplemented
    if not needs_gradient(features, filters.weight, filters.spatial_weight, filters.bias):
        return _without_gradients(features, filters, window, basis, _NO_NORM)
    dtype = result_dtype(features)
    in_channels, out_channels = filters.weight.shape[2:]
    bank = _Bank.apply(filters.weight, filters.spatial_weight, basis, window, dtype)
    products = _convolve_planes(_Mixing.apply(features, basis.inputs, dtype, in_channels), bank, basis, window)
    result = _Mixing.apply(products, basis.outputs, dtype, out_channels)
    return result if filters.bias is None else result + filters.bias.to(dtype).view(-1, 1, 1, 1)


def group_conv_norm(features: Tensor, filters: GroupFilters, window: Window, method: Method, norm: BatchNorm) -> Tensor:
    """With fixed statistics and no gradients, the norm, the residual and ReLU are applied as the result is written."""
    learned = filters.weight, filters.spatial_weight, filters.bias, norm.weight, norm.bias
    if norm.training or needs_gradient(features, norm.residual, *learned):
        return NotImplemented
    basis = _basis_for(features, filters, window, method)
    if basis is None:
        return NotImplemented
    if not takes_norm(result_shape(features, filters, window), result_dtype(features), norm, features.device):
        return NotImplemented
    return _without_gradients(features, filters, window, basis, norm)
