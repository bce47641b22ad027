"""Convolution over space and a colour group."""

import math
from typing import Any, Literal, Self, get_args

import torch
from torch import Tensor, nn

from hueproof.color import ColorGroup
from hueproof.errors import InputError, unknown
from hueproof.nn.base import Device, GroupConvBase, PaddingMode, Size
from hueproof.nn.fourier import differences, fourier_basis
from hueproof.nn.fused_norm import Epilogue
from hueproof.nn.layout import each_element, from_planes, to_planes
from hueproof.nn.tiled import TiledConvolution, TiledFunction
from hueproof.ops.cpu.hashing import fingerprint
from hueproof.ops.launch import can_launch, needs_gradient

Method = Literal["auto", "dense", "fourier", "tiled", "winograd"]

_TILED_FROM = 1 << 22  # multiply-adds of the dense form
_FOURIER_FROM = 32  # channels in a group of channels


def _along_first_axis(matrix: Tensor, values: Tensor) -> Tensor:
    return (matrix @ values.flatten(1)).unflatten(1, values.shape[1:])


class GroupConv2d(GroupConvBase):
    """`y[k] = sum_r w[r - k] * x[r]`, from (B, C, G, H, W) to (B, C', G, H', W').

    Takes `Conv2d`'s arguments after the group, and two more:

    - `separable`: each filter is one spatial kernel times one weight for each element, which saves parameters.
    - `method`: how the sum is computed; all give the same result. `"auto"` picks by shape and device, and
      `method_for` says which.

    >>> GroupConv2d("hue3", 8, 16, 3, padding=1)(torch.rand(2, 8, 3, 32, 32)).shape
    torch.Size([2, 16, 3, 32, 32])
    """

    _differences: Tensor
    _analyse: Tensor
    _analyse_weights: Tensor
    _synthesise: Tensor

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
        self.method, self.separable = method, separable
        self._cache: tuple[Any, Tensor] | None = None
        taps = math.prod(self.kernel_size)
        factored = separable and taps > 1

        # Three axes with the channels last: the fast forms need no transpose, and `channels_last` leaves them alone.
        def parameter(count: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(count, in_channels // groups, out_channels, device=device, dtype=dtype))

        self.weight = parameter(self.group.order * (1 if factored else taps))
        self.spatial_weight = parameter(taps) if factored else None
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

    def _constants(self) -> dict[str, Tensor]:
        names = "_differences", "_analyse", "_analyse_weights", "_synthesise"
        return dict(
            zip(
                names,
                map(torch.from_numpy, (differences(self.group.shape), *fourier_basis(self.group.shape))),
                strict=True,
            )
        )

    def filters(self) -> Tensor:
        """`w` of the equation, shaped (C', C / groups, G, kernel height, kernel width)."""
        weight = self.weight.unflatten(0, (self.group.order, -1))
        if self.spatial_weight is not None:
            weight = weight * self.spatial_weight
        return weight.permute(3, 2, 0, 1).unflatten(3, self.kernel_size)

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

    def dense_filters(self) -> Tensor:
        """The filters of the equal `Conv2d`, whose channels are the features' C and G axes, flattened."""
        return self.filters()[:, :, self._differences].transpose(1, 2).flatten(2, 3).flatten(0, 1)

    def _spectrum(self) -> Tensor:
        """The filters' Fourier transform, shaped (frequencies, taps, C / groups, C')."""
        spectrum = _along_first_axis(self._analyse_weights, self.weight.unflatten(0, (self.group.order, -1)))
        return spectrum if self.spatial_weight is None else spectrum * self.spatial_weight

    def method_for(self, features: Tensor) -> Method:
        """The method that `forward` uses for these features."""
        compiled = self.groups == 1 and can_launch(features) and can_launch(self.weight)
        three_by_three = (self.kernel_size, self.stride, self.dilation) == ((3, 3), (1, 1), (1, 1))
        if self.method in ("tiled", "winograd") and not compiled:
            raise InputError(f"method={self.method!r} needs eager float32 on a CPU, and groups=1")
        if self.method == "winograd" and not three_by_three:
            raise InputError("method='winograd' needs a 3x3 kernel with stride and dilation 1")
        if self.method != "auto":
            return self.method
        if not compiled:
            wide = min(self.in_channels, self.out_channels) // self.groups >= _FOURIER_FROM
            return "fourier" if wide and self.group.order > 2 and self.kernel_size != (1, 1) else "dense"
        batch, (height, width) = len(features), self.output_size(*features.shape[-2:])
        pairs = self.in_channels * self.out_channels
        if batch * height * width * math.prod(self.kernel_size) * pairs * self.group.order**2 < _TILED_FROM:
            return "dense"
        # In multiply-adds for each pair of channels. Winograd's filters are four times as large, and that costs
        # as much as some tiles do: more in training, where they are made anew in each pass.
        tiles = batch * math.ceil(height / 4) * math.ceil(width / 4)
        overhead = 40 if needs_gradient(features, self.weight) else 10
        saves = 36 * (tiles + overhead) < 9 * (batch * height * width + overhead)
        return "winograd" if three_by_three and saves else "tiled"

    def forward(self, features: Tensor, epilogue: Epilogue | None = None) -> Tensor:
        """`epilogue` is for `ConvNorm`, which passes one only where `can_fuse` allows."""
        if features.ndim == 4:
            return self.forward(features[None])[0]
        if features.ndim != 5 or features.shape[1:3] != (self.in_channels, self.group.order):
            expected = f"(B, {self.in_channels}, {self.group.order}, H, W)"
            raise InputError(f"expected features shaped {expected}, got {tuple(features.shape)}")
        size = self._checked_output_size(features)
        method = self.method_for(features)
        if method == "dense":
            return self._convolve_bank(self._pad(features.flatten(1, 2)), self.dense_filters())
        planes = to_planes(features if self._pads_inside else each_element(self._pad, features))
        if method == "fourier":
            result = self._fourier(planes, self._spectrum())
            return from_planes(result if self.bias is None else result + self.bias.to(result.dtype))
        plan = self._plan(self.group.shape, planes, size, method == "winograd")
        if needs_gradient(features, *self.parameters()):
            return from_planes(
                TiledFunction.apply(planes.contiguous(), self._spectrum(), self.bias, plan, self._fourier)
            )
        return from_planes(self._infer(plan, planes.contiguous(), epilogue))

    def can_fuse(self, features: Tensor) -> bool:
        return self.method_for(features) in ("tiled", "winograd")

    def _fourier(self, planes: Tensor, spectrum: Tensor) -> Tensor:
        filters = spectrum.unflatten(1, self.kernel_size)
        products = [
            self._convolve(from_planes(plane), weights.permute(3, 2, 0, 1))
            for plane, weights in zip(_along_first_axis(self._analyse, planes), filters, strict=True)
        ]
        return _along_first_axis(self._synthesise, torch.stack([to_planes(product) for product in products]))

    def _infer(self, plan: TiledConvolution, planes: Tensor, epilogue: Epilogue | None) -> Tensor:
        key = (
            plan.winograd,
            [fingerprint(weight) for weight in (self.weight, self.spatial_weight) if weight is not None],
        )
        cache = self._cache
        if cache is None or cache[0] != key:
            cache = self._cache = key, plan.filters(self._spectrum())
        return plan.forward(planes, cache[1], self.bias, epilogue)

    def train(self, mode: bool = True) -> Self:
        if mode:
            self._cache = None  # frees memory; the fingerprint is what keeps the cache fresh
        return super().train(mode)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_cache": None}

    def extra_repr(self) -> str:
        return super().extra_repr() + (", separable=True" if self.separable else "")
