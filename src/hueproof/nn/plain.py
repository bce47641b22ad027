"""Exporting equivariant layers as ordinary `Conv2d` and `Linear` layers."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hueproof.color import ColorGroup
from hueproof.nn.base import GroupConvBase
from hueproof.nn.conv import GroupConv2d
from hueproof.nn.heads import PermutingLinear
from hueproof.nn.lift import LiftConv2d, read_views


class _Views(nn.Module):
    """The shifted, normalised pictures that a lift reads, side by side along the channels. It has no weights."""

    def __init__(self, group: ColorGroup, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.group = group
        self.mean = mean
        self.std = std

    def forward(self, images: Tensor) -> Tensor:
        mean, std = (images.new_tensor(values).view(3, 1, 1) for values in (self.mean, self.std))
        return read_views(self.group, images, mean, std).transpose(0, 1).flatten(1, 2)


class _GroupFirst(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return features.transpose(1, 2)


def _conv(layer: GroupConvBase, filters: Tensor, bias: Tensor | None, groups: int) -> nn.Conv2d:
    conv = nn.Conv2d(
        in_channels=filters.shape[1] * groups,
        out_channels=len(filters),
        kernel_size=layer.kernel_size,
        stride=layer.stride,
        padding=layer.padding,
        dilation=layer.dilation,
        groups=groups,
        padding_mode=layer.padding_mode,
        device="meta",
    )
    conv.weight = nn.Parameter(filters.contiguous())
    conv.bias = None if bias is None else nn.Parameter(bias)
    return conv


def _plain_layer(layer: nn.Module) -> nn.Module | None:
    if isinstance(layer, PermutingLinear):
        linear = nn.Linear(layer.weight[0].numel(), len(layer.slots), device="meta")
        linear.weight, linear.bias = map(nn.Parameter, layer.dense_weights())
        return nn.Sequential(nn.Flatten(), linear)
    if not isinstance(layer, GroupConv2d | LiftConv2d):
        return None
    order = layer.group.order
    channels = layer.out_channels
    read = nn.Flatten(1, 2) if isinstance(layer, GroupConv2d) else _Views(layer.group, layer.mean, layer.std)
    if isinstance(layer, LiftConv2d) and layer.group.lift == "image":
        bias = None if layer.bias is None else layer.bias.repeat(order)
        conv = _conv(layer, layer.weight.repeat(order, 1, 1, 1), bias, layer.groups * order)
        return nn.Sequential(read, conv, nn.Unflatten(1, (order, channels)), _GroupFirst())
    bias = None if layer.bias is None else layer.bias.repeat_interleave(order)
    return nn.Sequential(
        read, _conv(layer, layer.dense_filters(), bias, layer.groups), nn.Unflatten(1, (channels, order))
    )


@torch.no_grad()
def to_plain(module: nn.Module) -> nn.Module:
    """A copy in which every equivariant layer is an equal `Conv2d` or `Linear`, between reshapes.

    It is for tools that know only the standard layers. Training it would lose the symmetry.

    >>> from hueproof.nn import GroupConv2d
    >>> to_plain(GroupConv2d("hue3", 4, 8, 3))[1]
    Conv2d(12, 24, kernel_size=(3, 3), stride=(1, 1))
    """

    def convert(part: nn.Module) -> nn.Module:
        if (plain := _plain_layer(part)) is not None:
            return plain.train(part.training)
        for name, child in part.named_children():
            setattr(part, name, convert(child))
        return part

    return convert(copy.deepcopy(module))
