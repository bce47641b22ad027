"""The 3x3 convolutions of any network by Winograd's transform, which PyTorch does not use on a CPU.

A plain convolution is a group convolution whose group has one element, so the same loops compute it.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from hueproof.ops.arguments import GroupFilters, GroupTables, Window
from hueproof.ops.cpu import convolution as cpu
from hueproof.ops.dispatch import dispatch

# Below these, the transforms cost more than they save.
_FEWEST_CHANNELS = 16
_SHORTEST_SIDE = 4
_FEWEST_PIXELS = 384  # in the batch
_LEAST_WORK = 8e6  # pixels times input channels times output channels


@functools.cache
def _one_element() -> GroupTables:
    return GroupTables.of((1,), torch.zeros(0, dtype=torch.float32, device="cpu"))


def _is_worthwhile(images: Tensor, weight: Tensor) -> bool:
    out_channels, in_channels = weight.shape[:2]
    pixels = images.numel() // images.shape[1]
    return (
        min(in_channels, out_channels) >= _FEWEST_CHANNELS
        and min(images.shape[2:]) >= _SHORTEST_SIDE
        and pixels >= _FEWEST_PIXELS
        and pixels * in_channels * out_channels >= _LEAST_WORK
    )


def _by_loops(images: Tensor, weight: Tensor, bias: Tensor | None, *geometry: Any) -> Tensor:
    """`geometry` is the stride, padding, dilation and groups, as `Conv2d` passes them."""
    stride, padding, dilation, groups = geometry
    if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in (stride, padding, dilation)):
        return NotImplemented
    window = Window((weight.shape[-2], weight.shape[-1]), stride, padding, dilation)
    if not window.suits_winograd or images.ndim != 4 or weight.ndim != 4 or not _is_worthwhile(images, weight):
        return NotImplemented
    # The result has its channels last. A network may count on the layout that PyTorch would give.
    if images.stride(1) != 1 or torch.is_autocast_enabled("cpu"):
        return NotImplemented
    filters = GroupFilters(weight.flatten(2).permute(2, 1, 0)[None], None, bias, _one_element(), groups)
    result = cpu.group_conv(images[:, :, None], filters, window, "winograd")
    return result if result is NotImplemented else result.squeeze(2)


_conv2d: Callable[..., Tensor] = dispatch(F.conv2d, _by_loops)


class _Winograd(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, arguments: Sequence[Any] = (), options: Any = None) -> Any:
        if function is F.conv2d and len(arguments) == 7:
            return _conv2d(*arguments)
        return function(*arguments, **(options or {}))


def _may_gain(layer: nn.Module) -> bool:
    return (
        isinstance(layer, nn.Conv2d)
        and layer.weight.is_cpu
        and layer.kernel_size == (3, 3)
        and layer.stride == layer.dilation == (1, 1)
        and layer.groups == 1
        and min(layer.in_channels, layer.out_channels) >= _FEWEST_CHANNELS
    )


def fast_convolutions(network: nn.Module) -> contextlib.AbstractContextManager[Any]:
    """Inside, the network's larger float32 convolutions take Winograd's way. The network itself is not changed.

    Every operation is intercepted at a small cost, so a network with no such layer is left to PyTorch.
    """
    return _Winograd() if any(map(_may_gain, network.modules())) else contextlib.nullcontext()
