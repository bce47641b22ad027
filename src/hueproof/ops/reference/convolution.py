"""Group convolution, `y[k] = sum_r w[r - k] * x[r]`, as one large convolution or as one for each frequency."""

import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.ops.arguments import GroupFilters, Method, Window

_FOURIER_FROM = 32  # channels in a group of channels


def conv2d(images: Tensor, filters: Tensor, bias: Tensor | None, window: Window, groups: int = 1) -> Tensor:
    """`F.conv2d`, around a fault of oneDNN: the backward pass of a narrow, strided 1x1 convolution corrupts memory."""
    if filters.shape[2:] == (1, 1) and filters.shape[1] < 16 and window.stride != (1, 1):
        top, left = window.padding
        down, across = window.stride
        return F.conv2d(F.pad(images, (left, left, top, top))[..., ::down, ::across], filters, bias, groups=groups)
    return F.conv2d(images, filters, bias, window.stride, window.padding, window.dilation, groups)


def _spread_over_taps(weight: Tensor, filters: GroupFilters) -> Tensor:
    return weight if filters.spatial_weight is None else weight * filters.spatial_weight


def dense_filters(filters: GroupFilters, window: Window) -> Tensor:
    """The filters of the equal `Conv2d`, whose channels are the features' C and G axes, flattened."""
    # Indexed by output element, input element, tap, input channel and output channel.
    pairs = _spread_over_taps(filters.weight[filters.tables.differences], filters)
    return pairs.permute(4, 0, 3, 1, 2).flatten(2, 3).flatten(0, 1).unflatten(2, window.size)


def _dense(features: Tensor, filters: GroupFilters, window: Window) -> Tensor:
    order = features.shape[2]
    bias = None if filters.bias is None else filters.bias.repeat_interleave(order)
    result = conv2d(features.flatten(1, 2), dense_filters(filters, window), bias, window, filters.groups)
    return result.unflatten(1, (filters.weight.shape[-1], order))


def _spectrum(filters: GroupFilters) -> Tensor:
    """The filters' Fourier transform along the group, shaped (F, taps, C / groups, C')."""
    transformed = filters.tables.analyse_weights @ filters.weight.flatten(1)
    return _spread_over_taps(transformed.unflatten(1, filters.weight.shape[1:]), filters)


def _along_second_axis(matrix: Tensor, values: Tensor) -> Tensor:
    return torch.bmm(matrix.expand(values.shape[0], -1, -1), values.flatten(2)).unflatten(2, values.shape[2:])


def _fourier(features: Tensor, filters: GroupFilters, window: Window) -> Tensor:
    tables = filters.tables
    planes = _along_second_axis(tables.analyse, features.movedim(1, -1)).unbind(1)  # each (B, H, W, C)
    products = [
        conv2d(plane.movedim(-1, 1), taps.permute(2, 1, 0).unflatten(2, window.size), None, window, filters.groups)
        for plane, taps in zip(planes, _spectrum(filters), strict=True)
    ]
    result = _along_second_axis(tables.synthesise, torch.stack([product.movedim(1, -1) for product in products], 1))
    if filters.bias is not None:
        result = result + filters.bias.to(result.dtype)
    return result.movedim(-1, 1)


def best_method(features: Tensor, filters: GroupFilters, window: Window) -> Method:
    order, _, in_channels, out_channels = filters.weight.shape
    wide = min(in_channels, out_channels // filters.groups) >= _FOURIER_FROM
    return "fourier" if wide and order > 2 and window.size != (1, 1) else "dense"


def group_conv(features: Tensor, filters: GroupFilters, window: Window, method: Method = "auto") -> Tensor:
    """Convolve features (B, C, G, H, W) over space and the group, which gives (B, C', G, H', W')."""
    if method not in ("dense", "fourier"):
        method = best_method(features, filters, window)
    return _dense(features, filters, window) if method == "dense" else _fourier(features, filters, window)
