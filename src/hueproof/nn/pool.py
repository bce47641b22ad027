"""Pooling and dropout for group features (B, C, G, H, W). The spatial layers take (B, C, H, W) too."""

from typing import Literal

from torch import Tensor, nn
from torch.nn import functional as F

from hueproof.errors import InputError, unknown
from hueproof.nn.base import pair
from hueproof.ops.arguments import Window
from hueproof.ops.layout import each_element
from hueproof.ops.pooling import max_pool


class GroupMaxPool2d(nn.MaxPool2d):
    """`MaxPool2d` on each element of the group."""

    def forward(self, features: Tensor) -> Tensor:
        if self.return_indices:
            raise InputError("GroupMaxPool2d does not return indices")
        window = Window(
            size=pair("kernel_size", self.kernel_size, 1),
            stride=pair("stride", self.stride, 1),
            padding=pair("padding", self.padding, 0),
            dilation=pair("dilation", self.dilation, 1),
        )
        return each_element(lambda images: max_pool(images, window, self.ceil_mode), features)


class GroupAvgPool2d(nn.AvgPool2d):
    """`AvgPool2d` on each element of the group."""

    def forward(self, features: Tensor) -> Tensor:
        return each_element(super().forward, features)


class GroupAdaptiveAvgPool2d(nn.AdaptiveAvgPool2d):
    """`AdaptiveAvgPool2d` on each element of the group."""

    def forward(self, features: Tensor) -> Tensor:
        return each_element(super().forward, features)


class GroupPool(nn.Module):
    """The maximum or the mean over the group, which turns equivariant features (B, C, G, ...) into invariant ones.

    >>> import torch
    >>> GroupPool("mean")(torch.rand(2, 8, 3, 5, 5)).shape
    torch.Size([2, 8, 5, 5])
    """

    def __init__(self, reduce: Literal["max", "mean"] = "max") -> None:
        super().__init__()
        if reduce not in ("max", "mean"):
            raise unknown("group pooling", reduce, ("max", "mean"))
        self.reduce = reduce

    def forward(self, features: Tensor) -> Tensor:
        if features.ndim < 3:
            raise InputError(f"expected features shaped (B, C, G, ...), got {tuple(features.shape)}")
        elements = features.movedim(1, -1)  # so that the result has its channels last in memory
        pooled = elements.amax(1) if self.reduce == "max" else elements.mean(1)
        return pooled.movedim(-1, 1)

    def extra_repr(self) -> str:
        return repr(self.reduce)


class GroupDropout(nn.Module):
    """Drops whole channels, at all elements of the group together, so that training keeps the symmetry."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        if not 0 <= p < 1:
            raise InputError(f"the dropout probability must be from 0 to below 1, not {p}")
        self.p = p

    def forward(self, features: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return features
        kept = F.dropout(features.new_ones(*features.shape[:2], *[1] * (features.ndim - 2)), self.p)
        if features.ndim > 3 and features.stride(1) == 1:  # a whole row of factors makes a long loop out of short ones
            kept = kept.movedim(1, -1).repeat_interleave(features.shape[-1], -2).movedim(-1, 1)
        return features * kept

    def extra_repr(self) -> str:
        return f"p={self.p}"
