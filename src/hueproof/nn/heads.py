"""Heads whose outputs follow the colour of the picture."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hueproof.color import ColorGroup
from hueproof.errors import InputError
from hueproof.nn.base import Device, GroupModule

Slot = tuple[int, int | None]


class PermutingLinear(GroupModule):
    """From pooled group features (B, C, G) to logits (B, classes) that the group permutes.

    A class's slot is its orbit ("seven") and its element ("red"). All classes of an orbit share their weights, so a
    rare green seven learns from the common red ones. A class whose element is `None` ignores the group. Given only a
    number of classes, class `orbit * G + element` has that slot.

    >>> PermutingLinear("hue3", 16, 30)(torch.rand(2, 16, 3)).shape
    torch.Size([2, 30])
    """

    def __init__(
        self,
        group: ColorGroup | str,
        in_features: int,
        classes: int | Sequence[Slot],
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(group)
        order = self.group.order
        if isinstance(classes, int):
            if classes % order:
                raise InputError(f"{classes} classes do not split into orbits of {order}; give each class its slot")
            classes = [divmod(index, order) for index in range(classes)]
        self.slots = [(orbit, element) for orbit, element in classes]
        in_range = all(orbit >= 0 and 0 <= (element or 0) < order for orbit, element in self.slots)
        if not self.slots or not in_range or len(set(self.slots)) < len(self.slots):
            raise InputError(f"each class needs its own slot: an orbit, and an element below {order} or None")
        orbits = 1 + max(orbit for orbit, _ in self.slots)
        self.weight = nn.Parameter(torch.empty(orbits, in_features, order, device=device, dtype=dtype))
        self.bias = nn.Parameter(torch.empty(orbits, device=device, dtype=dtype))
        self.reset_parameters()
        self._place_constants()

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.weight[0].numel())
        nn.init.uniform_(self.weight, -bound, bound)
        nn.init.zeros_(self.bias)

    def _make_tables(self, like: Tensor) -> None:
        super()._make_tables(like)
        # Each orbit has a row of weights for each element, and a last one that ignores the group.
        order = self.group.order
        rows = [orbit * (order + 1) + (order if element is None else element) for orbit, element in self.slots]
        self._class_rows = torch.tensor(rows, device=like.device)

    def dense_weights(self) -> tuple[Tensor, Tensor]:
        """The weight and bias of the equal `Linear` on flattened features."""
        chosen = self._class_rows.to(self.weight.device)
        rows = self.weight[:, :, self._tables.to(self.weight).differences].transpose(1, 2).flatten(2)
        rows = torch.cat([rows, rows.mean(1, keepdim=True)], 1)
        return rows.flatten(0, 1)[chosen], self.bias[chosen // (self.group.order + 1)]

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.linear(features.flatten(1), *self.dense_weights())

    def extra_repr(self) -> str:
        return f"{self.group.name!r}, {self.weight.shape[1]}, {len(self.slots)}"
