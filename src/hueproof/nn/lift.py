"""From pictures to group features."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hueproof.color import ColorGroup, Lift
from hueproof.errors import InputError
from hueproof.nn.base import Device, GroupConvBase, PaddingMode, Size
from hueproof.ops.arguments import BatchNorm, GroupFilters, GroupTables
from hueproof.ops.convolution import conv2d, group_conv
from hueproof.ops.layout import channels_last
from hueproof.ops.normalisation import batch_norm


def _one_for_each_channel(value: float | Sequence[float]) -> tuple[float, ...]:
    return (value,) * 3 if isinstance(value, int | float) else tuple(map(float, value))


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

    unbatched_ndim = 3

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
        self._mean = _one_for_each_channel(mean)
        self._std = _one_for_each_channel(std)
        if len(self.mean) != 3 or len(self.std) != 3 or min(self.std) <= 0:
            raise InputError("mean and std must be one number or three, and std must be positive")
        if group.lift == "filters" and not group.commutes_with(self.mean, self.std):
            raise InputError(f"this mean and std would break the symmetry of {group.name!r}; use lift='image'")
        # Three HSV turns only roll red, green and blue. Normalised alike, those are already features of the group.
        is_uniform = len(set(self.mean)) == len(set(self.std)) == 1
        self._reads_channels_as_elements = group.name == "hue3" and is_uniform and groups == 1
        shape = out_channels, in_channels // groups, *self.kernel_size
        self.weight = nn.Parameter(torch.empty(shape, device=device, dtype=dtype))
        self.reset_parameters()
        self._place_constants()

    def reset_parameters(self) -> None:
        nn.init.kaiming_uniform_(self.weight, a=math.sqrt(5))
        self._reset_bias(self.weight[0].numel())

    @property
    def mean(self) -> tuple[float, ...]:
        return self._mean

    @property
    def std(self) -> tuple[float, ...]:
        return self._std

    def _make_tables(self, like: Tensor) -> None:
        self._tables = GroupTables.of(self.group.shape if self._reads_channels_as_elements else [1], like)
        self._normalisation = like.new_tensor([self.mean, self.std]).view(2, 3, 1, 1)

    def dense_filters(self) -> Tensor:
        """The shifted filters (C * G, ...) of a lift by filters."""
        shifted = self.group.shift_filters(self.weight.unflatten(1, (-1, 3)))
        return shifted.transpose(0, 1).flatten(2, 3).flatten(0, 1)

    def convolve(self, inputs: Tensor, norm: BatchNorm | None = None) -> Tensor:
        if inputs.ndim != 4 or inputs.shape[1] != self.in_channels:
            raise InputError(f"expected images shaped (B, {self.in_channels}, H, W), got {tuple(inputs.shape)}")
        mean, std = self._normalisation.to(self.weight)
        if self._reads_channels_as_elements:
            return self._convolve_channels(torch.addcmul(-mean / std, inputs.unflatten(1, (-1, 3)), 1 / std), norm)
        views = read_views(self.group, inputs, mean, std)
        if self.group.lift == "image" and (norm is None or norm.residual is None):
            return self._convolve_views(views, norm)
        features = self._convolve_views(views) if self.group.lift == "image" else self._convolve_by_filters(views[0])
        return features if norm is None else batch_norm(features, norm)

    def _convolve_channels(self, colours: Tensor, norm: BatchNorm | None) -> Tensor:
        """A group convolution of pictures (B, C / 3, 3, H, W)."""
        features, window = self._pad(colours)
        weight = self.weight.unflatten(1, (-1, 3)).flatten(3).permute(2, 3, 1, 0)
        return group_conv(features, GroupFilters(weight, None, self.bias, self._tables.to(weight)), window, norm=norm)

    def _convolve_views(self, views: Tensor, norm: BatchNorm | None = None) -> Tensor:
        """All views (G, B, C, H, W) make one batch for the same filters: a convolution over a group of one element."""
        images, window = self._pad(views.permute(1, 0, 3, 4, 2).flatten(0, 1).movedim(-1, 1))
        weight = self.weight.flatten(2).permute(2, 1, 0)[None]
        filters = GroupFilters(weight, None, self.bias, self._tables.to(weight), self.groups)
        features = group_conv(channels_last(images)[:, :, None], filters, window, norm=norm)
        return features.squeeze(2).unflatten(0, (views.shape[1], self.group.order)).transpose(1, 2)

    def _convolve_by_filters(self, images: Tensor) -> Tensor:
        images, window = self._pad(images)
        bias = None if self.bias is None else self.bias.repeat_interleave(self.group.order)
        features = conv2d(channels_last(images), self.dense_filters(), bias, window, self.groups)
        return features.unflatten(1, (self.out_channels, self.group.order))
