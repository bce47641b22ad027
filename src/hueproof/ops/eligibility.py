"""Which dtypes and shapes the compiled forms can read. All else goes to the reference, and meets its errors."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from hueproof.ops.arguments import BatchNorm, GroupFilters, Window

# In memory, by the type of device. Weights are float32.
FEATURE_DTYPES = {"cpu": (torch.float32, torch.bfloat16), "cuda": (torch.float32, torch.bfloat16, torch.float16)}
MOST_GPU_VALUES = 2**31 - 2**24  # in a tensor: kernels count in 32 bits, and a last tile reaches past the end


def _is_vector(tensor: Tensor | None, length: int) -> bool:
    """Whether a tensor is absent, or else is that many adjacent float32 values."""
    return tensor is None or (tensor.shape == (length,) and tensor.dtype == torch.float32 and tensor.is_contiguous())


def result_dtype(features: Tensor) -> torch.dtype:
    """That of a convolution with float32 weights."""
    kind = features.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32


def result_shape(features: Tensor, filters: GroupFilters, window: Window) -> tuple[int, ...]:
    batch, _, order, height, width = features.shape
    return batch, filters.weight.shape[3], order, *window.output_size(height, width)


def takes_convolution(features: Tensor, filters: GroupFilters, window: Window) -> bool:
    if features.ndim != 5 or filters.weight.ndim != 4 or filters.groups != 1:
        return False
    order, weight_taps, in_channels, out_channels = filters.weight.shape
    taps = math.prod(window.size)
    spatial = filters.spatial_weight
    dtype = result_dtype(features)
    return (
        dtype in FEATURE_DTYPES[features.device.type]
        and features.dtype in (dtype, torch.float32)
        and features.shape[1:3] == (in_channels, order)
        and filters.weight.dtype == torch.float32
        and weight_taps == (taps if spatial is None else 1)
        and (spatial is None or (spatial.shape == (taps, in_channels, out_channels) and spatial.dtype == torch.float32))
        and _is_vector(filters.bias, out_channels)
        and math.prod(filters.tables.orders) == order
        and min(*window.size, *window.stride, *window.dilation, *window.output_size(*features.shape[3:])) > 0
        and min(window.padding) >= 0
    )


def takes_norm(shape: Sequence[int], dtype: torch.dtype, norm: BatchNorm, device: torch.device) -> bool:
    """Whether this norm can be applied to features of this shape and dtype."""
    channels = shape[1]
    tracks = norm.running_mean is not None
    return (
        dtype in FEATURE_DTYPES[device.type]
        and all(_is_vector(each, channels) for each in (norm.running_mean, norm.running_var, norm.weight, norm.bias))
        and tracks == (norm.running_var is not None)
        and (math.prod(shape) > channels if norm.training else tracks)
        and not any(each is not None and each.requires_grad for each in (norm.running_mean, norm.running_var))
        and (norm.residual is None or (norm.residual.shape == tuple(shape) and norm.residual.dtype == dtype))
        and norm.eps > 0
    )
