"""What the layers hand to the operations. Both implementations of an operation read the same arguments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from hueproof.ops.fourier import differences, fourier_basis

Pair = tuple[int, int]  # down, across
Method = Literal["auto", "dense", "fourier", "tiled", "winograd"]


class Window(NamedTuple):
    """How a kernel slides over a picture that is padded with zeros."""

    size: Pair
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)

    @property
    def suits_winograd(self) -> bool:
        return self.size == (3, 3) and self.stride == self.dilation == (1, 1)

    def reach(self, axis: int) -> int:
        """How many pixels the kernel spans."""
        return self.dilation[axis] * (self.size[axis] - 1) + 1

    def output_size(self, height: int, width: int) -> Pair:
        rows = (height + 2 * self.padding[0] - self.reach(0)) // self.stride[0] + 1
        columns = (width + 2 * self.padding[1] - self.reach(1)) // self.stride[1] + 1
        return rows, columns


@dataclass(frozen=True)
class GroupTables:
    """A group of G elements as a convolution needs it. Its Fourier transform has F frequencies."""

    orders: tuple[int, ...]  # of its cycles
    differences: Tensor  # (G, G): the index of the element `r - k` at `[k, r]`
    analyse: Tensor  # (F, G), for features
    analyse_weights: Tensor  # (F, G)
    synthesise: Tensor  # (G, F)

    @classmethod
    def of(cls, orders: Sequence[int], like: Tensor) -> GroupTables:
        """For a product of cycles of these orders, with the device and dtype of `like`."""
        matrices = (torch.from_numpy(matrix).to(like.dtype).to(like.device) for matrix in fourier_basis(orders))
        return cls(tuple(orders), torch.from_numpy(differences(orders)).to(like.device), *matrices)

    def to(self, like: Tensor) -> GroupTables:
        if self.analyse.device == like.device and self.analyse.dtype == like.dtype:
            return self
        matrices = (matrix.to(like) for matrix in (self.analyse, self.analyse_weights, self.synthesise))
        return GroupTables(self.orders, self.differences.to(like.device), *matrices)


class GroupFilters(NamedTuple):
    """The filters of a group convolution: `weight`, or `weight * spatial_weight` where they are separable."""

    weight: Tensor  # (G, taps, C / groups, C'), with one tap if separable
    spatial_weight: Tensor | None  # (taps, C / groups, C')
    bias: Tensor | None  # (C',)
    tables: GroupTables
    groups: int = 1  # of channels, as in `Conv2d`


class BatchNorm(NamedTuple):
    """Batch norm over all axes but the channels, then a residual and ReLU. The names are those of `F.batch_norm`."""

    running_mean: Tensor | None
    running_var: Tensor | None
    weight: Tensor | None
    bias: Tensor | None
    training: bool  # takes the batch's own statistics, and moves the running ones towards them
    momentum: float
    eps: float
    residual: Tensor | None = None
    relu: bool = False
