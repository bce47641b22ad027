"""Convolution over space and a colour group."""

import math
from typing import get_args

import torch
from torch import Tensor, nn

from hueproof.color import ColorGroup
from hueproof.errors import InputError, unknown
from hueproof.nn.base import Device, GroupConvBase, PaddingMode, Size
from hueproof.ops.arguments import BatchNorm, GroupFilters, Method, Window
from hueproof.ops.convolution import convolution_method, dense_filters, group_conv


class GroupConv2d(GroupConvBase):
    """`y[k] = sum_r w[r - k] * x[r]`, from (B, C, G, H, W) to (B, C', G, H', W').

    Takes `Conv2d`'s arguments after the group, and two more:

    - `separable`: each filter is one spatial kernel times one weight for each element, which saves parameters.
    - `method`: how the sum is computed; all give the same result. `"auto"` picks by shape and device, and
      `method_for` says which.

    >>> GroupConv2d("hue3", 8, 16, 3, padding=1)(torch.rand(2, 8, 3, 32, 32)).shape
    torch.Size([2, 16, 3, 32, 32])
    """

    unbatched_ndim = 4

    def __init__(
        self,
        group: ColorGroup | str,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: PaddingMode = "zeros",
        device: Device = None,
        dtype: torch.dtype | None = None,
        *,
        separable: bool = False,
        method: Method = "auto",
    ) -> None:
        geometry = kernel_size, stride, padding, dilation
        super().__init__(group, in_channels, out_channels, *geometry, groups, bias, padding_mode, device, dtype)
        if method not in get_args(Method):
            raise unknown("method", method, get_args(Method))
        self.method = method
        self.separable = separable
        taps = math.prod(self.kernel_size)
        is_factored = separable and taps > 1

        # Three axes with the channels last: the fast forms need no transpose, and `channels_last` leaves them alone.
        def parameter(count: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(count, in_channels // groups, out_channels, device=device, dtype=dtype))

        self.weight = parameter(self.group.order * (1 if is_factored else taps))
        self.spatial_weight = parameter(taps) if is_factored else None
        self.reset_parameters()
        self._place_constants()

    def reset_parameters(self) -> None:
        """Filters get the variance that `Conv2d` gives to as many inputs."""
        fan_in = self.group.order * math.prod(self.kernel_size) * self.in_channels // self.groups
        bound = 1 / math.sqrt(fan_in)
        if self.spatial_weight is not None:
            bound = math.sqrt(math.sqrt(3) * bound)
            nn.init.uniform_(self.spatial_weight, -bound, bound)
        nn.init.uniform_(self.weight, -bound, bound)
        self._reset_bias(fan_in)

    def convolve(self, inputs: Tensor, norm: BatchNorm | None = None) -> Tensor:
        if inputs.ndim != 5 or inputs.shape[1:3] != (self.in_channels, self.group.order):
            expected = f"(B, {self.in_channels}, {self.group.order}, H, W)"
            raise InputError(f"expected features shaped {expected}, got {tuple(inputs.shape)}")
        features, window = self._pad(inputs)
        return group_conv(features, self._factors(), window, self.method, norm)

    def _factors(self) -> GroupFilters:
        weight = self.weight.unflatten(0, (self.group.order, -1))
        return GroupFilters(weight, self.spatial_weight, self.bias, self._tables.to(weight), self.groups)

    def method_for(self, features: Tensor) -> Method:
        """The method that `forward` uses for these features."""
        features, window = self._pad(features[None] if features.ndim == self.unbatched_ndim else features)
        return convolution_method(features, self._factors(), window, self.method)

    def filters(self) -> Tensor:
        """`w` of the equation, shaped (C', C / groups, G, kernel height, kernel width)."""
        weight = self.weight.unflatten(0, (self.group.order, -1))
        if self.spatial_weight is not None:
            weight = weight * self.spatial_weight
        return weight.permute(3, 2, 0, 1).unflatten(3, self.kernel_size)

    def dense_filters(self) -> Tensor:
        """The filters of the equal `Conv2d`, whose channels are the features' C and G axes, flattened."""
        return dense_filters(self._factors(), Window(self.kernel_size))

    @torch.no_grad()
    def copy_plain(self, filters: Tensor) -> None:
        """Become a `Conv2d` with these filters at each element of the group, with no mixing between elements."""
        taps = filters.flatten(2).permute(2, 1, 0)
        self.weight.zero_()
        if self.spatial_weight is None:
            self.weight[: len(taps)] = taps
        else:
            self.weight[0] = 1
            self.spatial_weight.copy_(taps)

    def extra_repr(self) -> str:
        return super().extra_repr() + (", separable=True" if self.separable else "")
