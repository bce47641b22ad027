"""Random colour shifts, drawn for each image."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from hueproof.color.actions import get_action
from hueproof.errors import InputError

Bounds = float | tuple[float, float]


@dataclass(frozen=True, init=False)
class Jitter:
    """Shifts each image by amounts drawn evenly between bounds. One number `x` stands for `(-x, x)`.

    >>> jitter = Jitter({"hue": 180, "sat": (-0.2, 0.4)})
    >>> jitter(torch.rand(8, 3, 32, 32)).shape
    torch.Size([8, 3, 32, 32])
    """

    bounds: dict[str, tuple[float, float]]

    def __init__(self, bounds: Mapping[str, Bounds]) -> None:
        pairs = {name: (-x, x) if isinstance(x, int | float) else (x[0], x[1]) for name, x in bounds.items()}
        for name, (low, high) in pairs.items():
            get_action(name)
            if not -math.inf < low <= high < math.inf:
                raise InputError(f"{name} jitter must be a positive number or run from low to high, not {bounds[name]}")
        object.__setattr__(self, "bounds", {name: pair for name, pair in pairs.items() if any(pair)})

    def draw(self, shape: int | torch.Size, generator: torch.Generator | None = None) -> dict[str, Tensor]:
        """Amounts for that many images."""
        return {
            name: low + (high - low) * torch.rand(shape, generator=generator)
            for name, (low, high) in self.bounds.items()
        }

    @staticmethod
    def apply(images: Tensor, amounts: Mapping[str, Tensor]) -> Tensor:
        for name, amount in amounts.items():
            images = get_action(name)(images, amount)
        return images

    def __call__(self, images: Tensor, generator: torch.Generator | None = None) -> Tensor:
        return self.apply(images, self.draw(images.shape[:-3], generator))
