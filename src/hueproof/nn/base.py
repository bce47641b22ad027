"""What the equivariant layers share: a group that their weights belong to, and `Conv2d`'s geometry."""

import math
from collections.abc import Callable
from typing import Any, Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hueproof.color import ColorGroup
from hueproof.errors import InputError, unknown
from hueproof.nn.tiled import TiledConvolution

Size = int | tuple[int, int]
PaddingMode = Literal["zeros", "reflect", "replicate", "circular"]
Device = torch.device | str | None


def _pair(name: str, value: Size, lowest: int) -> tuple[int, int]:
    pair = (value, value) if isinstance(value, int) else tuple(value)
    if len(pair) != 2 or min(pair) < lowest:
        raise InputError(f"{name} must be one or two whole numbers of at least {lowest}, not {value!r}")
    return pair[0], pair[1]


def convolve(
    images: Tensor, filters: Tensor, bias: Tensor | None, stride: Any, padding: Any, dilation: Any, groups: int
) -> Tensor:
    """`F.conv2d`, around a fault of oneDNN: the backward pass of a narrow, strided 1x1 convolution corrupts memory."""
    if filters.shape[2:] == (1, 1) and filters.shape[1] < 16 and stride != (1, 1):
        images = F.pad(images, (padding[1], padding[1], padding[0], padding[0]))[..., :: stride[0], :: stride[1]]
        stride, padding = 1, 0
    return F.conv2d(images, filters, bias, stride, padding, dilation, groups)


class GroupModule(nn.Module):
    """A layer whose state dict names its group, and loads only into a layer of that group."""

    group_name: Tensor

    def __init__(self, group: ColorGroup | str, device: Device) -> None:
        super().__init__()
        self.group = ColorGroup.of(group)
        self.register_buffer("group_name", self._encoded_name(device))

    def _encoded_name(self, device: Device) -> Tensor:
        return torch.tensor(list(self.group.name.encode()), dtype=torch.uint8, device=device)

    def _constants(self) -> dict[str, Tensor]:
        """Tables that the layer needs as buffers, on the CPU and at full precision."""
        return {}

    def _place_constants(self) -> None:
        """Made anew after every move, so that half precision or the meta device leaves no trace in them."""
        weight = next(self.parameters())
        self.group_name = self._encoded_name(weight.device)
        for name, table in self._constants().items():
            dtype = weight.dtype if table.is_floating_point() else table.dtype
            self.register_buffer(name, table.to(weight.device, dtype), persistent=False)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)
        self._place_constants()
        return self

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        stored = state_dict.get(f"{prefix}group_name")
        if stored is not None and (name := bytes(stored.byte().tolist()).decode(errors="replace")) != self.group.name:
            raise RuntimeError(
                f"the weights of {prefix.rstrip('.') or 'this layer'} were made for the group {name!r}, "
                f"and mean nothing to a layer of {self.group.name!r}"
            )
        super()._load_from_state_dict(state_dict, prefix, *arguments)
        self._place_constants()


class GroupConvBase(GroupModule):
    """`Conv2d`'s arguments, checked, with the same attribute names."""

    def __init__(
        self,
        group: ColorGroup | str,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size,
        padding: Size | str,
        dilation: Size,
        groups: int,
        bias: bool,
        padding_mode: PaddingMode,
        device: Device,
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__(group, device)
        if min(in_channels, out_channels, groups) < 1 or in_channels % groups or out_channels % groups:
            raise InputError(f"channels ({in_channels} and {out_channels}) must be multiples of groups ({groups})")
        if padding_mode not in (modes := ("zeros", "reflect", "replicate", "circular")):
            raise unknown("padding_mode", padding_mode, modes)
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = _pair("kernel_size", kernel_size, 1)
        self.stride, self.dilation = _pair("stride", stride, 1), _pair("dilation", dilation, 1)
        self.padding = padding if isinstance(padding, str) else _pair("padding", padding, 0)
        self.padding_mode = padding_mode
        self._reach = [gap * (size - 1) for gap, size in zip(self.dilation, self.kernel_size, strict=True)]
        self._margins = self._total_padding()
        self.bias = nn.Parameter(torch.empty(out_channels, device=device, dtype=dtype)) if bias else None

    def _total_padding(self) -> list[int]:
        if not isinstance(self.padding, str):
            return [2 * side for side in self.padding]
        if self.padding not in ("same", "valid"):
            raise unknown("padding", self.padding, ("same", "valid"))
        if self.padding == "same" and self.stride != (1, 1):
            raise InputError("padding='same' needs a stride of 1")
        return self._reach if self.padding == "same" else [0, 0]

    def _reset_bias(self, fan_in: int) -> None:
        if self.bias is not None:
            nn.init.uniform_(self.bias, -1 / math.sqrt(fan_in), 1 / math.sqrt(fan_in))

    def output_size(self, height: int, width: int) -> tuple[int, int]:
        rows, columns = (
            (side + margin - reach - 1) // step + 1
            for side, margin, reach, step in zip((height, width), self._margins, self._reach, self.stride, strict=True)
        )
        return rows, columns

    def _checked_output_size(self, inputs: Tensor) -> tuple[int, int]:
        size = self.output_size(*inputs.shape[-2:])
        if size[0] < 1 or size[1] < 1:
            raise InputError(f"inputs of {tuple(inputs.shape[-2:])} px are smaller than the kernel {self.kernel_size}")
        return size

    @property
    def _pads_inside(self) -> bool:
        """Whether the padding is of the kind that a convolution adds by itself."""
        return self.padding_mode == "zeros" and not any(margin % 2 for margin in self._margins)

    @property
    def _inner_padding(self) -> tuple[int, int]:
        return (self._margins[0] // 2, self._margins[1] // 2) if self._pads_inside else (0, 0)

    def _pad(self, images: Tensor) -> Tensor:
        if self._pads_inside:
            return images
        amounts = [side for margin in reversed(self._margins) for side in (margin // 2, margin - margin // 2)]
        return F.pad(images, amounts, "constant" if self.padding_mode == "zeros" else self.padding_mode)

    def _convolve(self, padded: Tensor, filters: Tensor, bias: Tensor | None = None) -> Tensor:
        return convolve(padded, filters, bias, self.stride, self._inner_padding, self.dilation, self.groups)

    def _plan(self, orders: tuple[int, ...], planes: Tensor, size: tuple[int, int], winograd: bool) -> TiledConvolution:
        geometry = self.kernel_size, self.stride, self.dilation, self._inner_padding, (planes.shape[2], planes.shape[3])
        return TiledConvolution(orders, *geometry, size, self.in_channels, self.out_channels, winograd)

    def _convolve_bank(self, padded: Tensor, bank: Tensor) -> Tensor:
        """One convolution with filters (O * G, ...), as group features."""
        bias = None if self.bias is None else self.bias.repeat_interleave(self.group.order)
        return self._convolve(padded, bank, bias).unflatten(1, (self.out_channels, self.group.order))

    def extra_repr(self) -> str:
        defaults = {"stride": (1, 1), "padding": (0, 0), "dilation": (1, 1), "groups": 1, "padding_mode": "zeros"}
        changed = [
            f"{name}={getattr(self, name)!r}" for name, usual in defaults.items() if getattr(self, name) != usual
        ]
        start = f"{self.group.name!r}, {self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}"
        return ", ".join([start, *changed, *(["bias=False"] if self.bias is None else [])])
