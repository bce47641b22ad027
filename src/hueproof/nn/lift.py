"""From pictures to group features."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hueproof.color import ColorGroup, Lift
from hueproof.errors import InputError
from hueproof.nn.base import Device, GroupConvBase, PaddingMode, Size
from hueproof.nn.fused_norm import Epilogue
from hueproof.nn.layout import channels_last, from_planes, to_planes
from hueproof.nn.tiled import TiledFunction
from hueproof.ops.launch import can_launch, needs_gradient

_TILED_FROM = 25  # taps


def read_views(group: ColorGroup, images: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """What a lift's filters read: (G, B, C, H, W) if it shifts the image, and (1, B, C, H, W) if it shifts them."""
    colours = images.unflatten(1, (-1, 3))
    views = group.shift_images(colours) if group.lift == "image" else group.encode(colours)[None]
    return torch.addcmul(-mean / std, views, 1 / std).flatten(2, 3)


class LiftConv2d(GroupConvBase):
    """Convolve pictures (B, 3, H, W) once for each element of a colour group, giving (B, C, G, H', W').

    Acting on a picture with an element then permutes the G axis. Several pictures may be stacked along the channels.
    Takes `Conv2d`'s arguments after the group, and:

    - `lift`: `"image"` shifts the picture, which is exact for any invertible action. `"filters"` shifts the filters,
      which is exact for linear actions. The default is the group's own.
    - `mean`, `std`: the normalisation, in the group's colour space. It belongs here, after the shift: per-channel
      means applied before it would break the symmetry.

    >>> LiftConv2d("hue3", 3, 16, 3)(torch.rand(2, 3, 32, 32)).shape
    torch.Size([2, 16, 3, 30, 30])
    """

    _mean: Tensor
    _std: Tensor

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
        lift: Lift | None = None,
        mean: float | Sequence[float] = 0.0,
        std: float | Sequence[float] = 1.0,
    ) -> None:
        group = ColorGroup.of(group).lifted_by(lift)
        geometry = kernel_size, stride, padding, dilation
        super().__init__(group, in_channels, out_channels, *geometry, groups, bias, padding_mode, device, dtype)
        if in_channels % 3 or (group.lift == "filters" and in_channels // groups % 3):
            raise InputError("a lift reads whole colours: in_channels, and each group of filters, must be 3, 6, 9...")
        self.mean, self.std = ((x,) * 3 if isinstance(x, int | float) else tuple(x) for x in (mean, std))
        if len(self.mean) != 3 or len(self.std) != 3 or min(self.std) <= 0:
            raise InputError("mean and std must be one number or three, and std must be positive")
        if group.lift == "filters" and not group.commutes_with(self.mean, self.std):
            raise InputError(f"this mean and std would break the symmetry of {group.name!r}; use lift='image'")
        shape = out_channels, in_channels // groups, *self.kernel_size
        self.weight = nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        self.reset_parameters()
        self._place_constants()

    def reset_parameters(self) -> None:
        nn.init.kaiming_uniform_(self.weight, a=math.sqrt(5))
        self._reset_bias(self.weight[0].numel())

    def _constants(self) -> dict[str, Tensor]:
        return {
            name: torch.tensor(values, dtype=torch.float64, device="cpu").view(3, 1, 1)
            for name, values in (("_mean", self.mean), ("_std", self.std))
        }

    def dense_filters(self) -> Tensor:
        """The shifted filters (C * G, ...) of a lift by filters."""
        shifted = self.group.shift_filters(self.weight.unflatten(1, (-1, 3)))
        return shifted.transpose(0, 1).flatten(2, 3).flatten(0, 1)

    def can_fuse(self, images: Tensor) -> bool:
        """Tiles beat PyTorch's convolution of three channels only with large kernels."""
        wanted = self.group.lift == "image" and self.groups == 1 and math.prod(self.kernel_size) >= _TILED_FROM
        return wanted and can_launch(images) and can_launch(self.weight)

    def forward(self, images: Tensor, epilogue: Epilogue | None = None) -> Tensor:
        """`epilogue` is for `ConvNorm`, which passes one only where `can_fuse` allows."""
        if images.ndim == 3:
            return self.forward(images[None])[0]
        if images.ndim != 4 or images.shape[1] != self.in_channels:
            raise InputError(f"expected images shaped (B, {self.in_channels}, H, W), got {tuple(images.shape)}")
        size = self._checked_output_size(images)
        views = read_views(self.group, images, self._mean, self._std)
        padded = channels_last(self._pad(views.flatten(0, 1)))
        if self.group.lift == "filters":
            return self._convolve_bank(padded, self.dense_filters())
        if self.can_fuse(images):
            features = self._tiled(to_planes(padded)[None], size, epilogue)
        else:
            features = self._convolve(padded, self.weight, self.bias)
        return features.unflatten(0, (self.group.order, images.shape[0])).movedim(0, 2)

    def _tiled(self, planes: Tensor, size: tuple[int, int], epilogue: Epilogue | None) -> Tensor:
        """Every view is a picture of one batch, so this is the convolution of a group with one element."""

        def reference(planes: Tensor, taps: Tensor) -> Tensor:
            filters = taps[0].permute(2, 1, 0).unflatten(2, self.kernel_size)
            return to_planes(self._convolve(from_planes(planes[0]), filters))[None]

        plan, taps = self._plan((1,), planes, size, False), self.weight.flatten(2).permute(2, 1, 0)[None].contiguous()
        if needs_gradient(planes, *self.parameters()):
            return from_planes(TiledFunction.apply(planes, taps, self.bias, plan, reference)[0])
        return from_planes(plan.forward(planes, plan.filters(taps), self.bias, epilogue)[0])
