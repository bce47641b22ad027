"""What the equivariant layers share: a group that their weights belong to, and `Conv2d`'s geometry."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self, get_args

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hueproof.color import ColorGroup
from hueproof.errors import InputError, unknown
from hueproof.ops.arguments import BatchNorm, GroupTables, Pair, Window
from hueproof.ops.layout import each_element

Size = int | tuple[int, int]
PaddingMode = Literal["zeros", "reflect", "replicate", "circular"]
Device = torch.device | str | None


def pair(name: str, value: int | Sequence[int], lowest: int) -> Pair:
    """One number for both axes, or one for each."""
    if type(value) is tuple and len(value) == 2 and type(value[0]) is type(value[1]) is int and min(value) >= lowest:
        return value  # the usual case, which every call of a layer meets
    numbers = tuple(value) if isinstance(value, Sequence) else (value,)
    if len(numbers) not in (1, 2) or not all(hasattr(each, "__index__") and each >= lowest for each in numbers):
        raise InputError(f"{name} must be one or two whole numbers of at least {lowest}, not {value!r}")
    return operator.index(numbers[0]), operator.index(numbers[-1])


def _encode_name(name: str, like: Tensor) -> Tensor:
    """A row of bits for each byte. Unlike bytes, zeros and ones survive the sums and averages made of state dicts."""
    bits = [[byte >> place & 1 for place in range(8)] for byte in name.encode()]
    return torch.tensor(bits, device=like.device, dtype=like.dtype)


def _decode_name(stored: Tensor) -> str:
    if stored.ndim == 1:  # runs of format 1 hold the bytes themselves
        codes = [round(code) % 256 for code in stored.tolist()]
    else:
        rows = (stored.abs() > stored.abs().max() / 2).tolist()
        codes = [sum(bit << place for place, bit in enumerate(row)) for row in rows]
    return bytes(codes).decode(errors="replace")


class GroupModule(nn.Module):
    """A layer whose state dict names its group, and loads only into a layer of that group."""

    group_name: Tensor

    def __init__(self, group: ColorGroup | str) -> None:
        super().__init__()
        self.group = ColorGroup.of(group)

    def _place_constants(self) -> None:
        """Made anew after every move, so that half precision or the meta device leaves no trace in them.

        The tables are not buffers, because tools that average a model's buffers would round them.
        """
        weight = next(self.parameters())
        with torch.inference_mode(False):
            self.register_buffer("group_name", _encode_name(self.group.name, weight))
            self._make_tables(weight)

    def _make_tables(self, like: Tensor) -> None:
        self._tables = GroupTables.of(self.group.shape, like)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)
        self._place_constants()
        return self

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        key = f"{prefix}group_name"
        if key in state_dict and not state_dict[key].is_meta:
            name = _decode_name(state_dict[key])
            if name != self.group.name:
                raise RuntimeError(
                    f"the weights of {prefix.rstrip('.') or 'this layer'} were made for the group {name!r}, "
                    f"and mean nothing to a layer of {self.group.name!r}"
                )
            state_dict[key] = _encode_name(name, self.group_name)
        super()._load_from_state_dict(state_dict, prefix, *arguments)
        self._place_constants()


class GroupConvBase(GroupModule):
    """`Conv2d`'s arguments, under the same names. As there, stride, padding and dilation may be changed later."""

    unbatched_ndim: int  # of one input without its batch axis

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
        super().__init__(group)
        if min(in_channels, out_channels, groups) < 1 or in_channels % groups or out_channels % groups:
            raise InputError(f"channels ({in_channels} and {out_channels}) must be multiples of groups ({groups})")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.groups = groups
        self.kernel_size = pair("kernel_size", kernel_size, 1)
        self.stride = pair("stride", stride, 1)
        self.dilation = pair("dilation", dilation, 1)
        self.padding = padding if isinstance(padding, str) else pair("padding", padding, 0)
        self.padding_mode = padding_mode
        self._geometry()  # refuses what does not go together
        self.bias = nn.Parameter(torch.empty(out_channels, device=device, dtype=dtype)) if bias else None

    def _reset_bias(self, fan_in: int) -> None:
        if self.bias is not None:
            nn.init.uniform_(self.bias, -1 / math.sqrt(fan_in), 1 / math.sqrt(fan_in))

    def _geometry(self) -> tuple[Window, Pair]:
        """The window without padding, and the padding of both ends of each axis together."""
        if self.padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise unknown("padding_mode", self.padding_mode, get_args(PaddingMode))
        window = Window(
            size=pair("kernel_size", self.kernel_size, 1),
            stride=pair("stride", self.stride, 1),
            dilation=pair("dilation", self.dilation, 1),
        )
        if not isinstance(self.padding, str):
            top, left = pair("padding", self.padding, 0)
            return window, (2 * top, 2 * left)
        if self.padding == "valid":
            return window, (0, 0)
        if self.padding != "same":
            raise unknown("padding", self.padding, ("same", "valid"))
        if window.stride != (1, 1):
            raise InputError("padding='same' needs a stride of 1")
        return window, (window.reach(0) - 1, window.reach(1) - 1)

    def output_size(self, height: int, width: int) -> Pair:
        window, (more_rows, more_columns) = self._geometry()
        return window.output_size(height + more_rows, width + more_columns)

    def _pad(self, inputs: Tensor) -> tuple[Tensor, Window]:
        """The inputs with any padding that a convolution cannot add by itself, and the window that adds the rest."""
        window, (more_rows, more_columns) = self._geometry()
        height, width = inputs.shape[-2:]
        if height + more_rows < window.reach(0) or width + more_columns < window.reach(1):
            raise InputError(f"inputs of {(height, width)} px are smaller than the kernel {self.kernel_size}")
        top = more_rows // 2
        left = more_columns // 2
        if self.padding_mode == "zeros" and (2 * top, 2 * left) == (more_rows, more_columns):
            return inputs, Window(window.size, window.stride, (top, left), window.dilation)
        margins = left, more_columns - left, top, more_rows - top
        mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
        return each_element(lambda images: F.pad(images, margins, mode), inputs), window

    def convolve(self, inputs: Tensor, norm: BatchNorm | None = None) -> Tensor:
        """The layer's result for a batch, and then the norm if there is one. No hooks are called."""
        raise NotImplementedError

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.ndim == self.unbatched_ndim:
            return self.convolve(inputs[None])[0]
        return self.convolve(inputs)

    def extra_repr(self) -> str:
        defaults = {"stride": (1, 1), "padding": (0, 0), "dilation": (1, 1), "groups": 1, "padding_mode": "zeros"}
        changed = [
            f"{name}={getattr(self, name)!r}" for name, usual in defaults.items() if getattr(self, name) != usual
        ]
        start = f"{self.group.name!r}, {self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}"
        return ", ".join([start, *changed, *(["bias=False"] if self.bias is None else [])])
