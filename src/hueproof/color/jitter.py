"""Random colour shifts, drawn for each image."""

import math
import numbers
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from hueproof.color.actions import get_action
from hueproof.color.families import ShiftFamily
from hueproof.color.imaging import NOISE_SEED, NOISY_PARTS, SEED_COUNT
from hueproof.errors import InputError

Bounds = float | tuple[float, float]

# torchvision, kornia and albumentations give hue as a fraction of a turn, up to this.
_HALF_A_TURN = 0.5


def _low_and_high(name: str, bounds: Bounds) -> tuple[float, float]:
    action = get_action(name)
    try:
        low, high = (-bounds, bounds) if isinstance(bounds, numbers.Real) else bounds  # type: ignore[misc]
        is_usable = -math.inf < low <= high < math.inf
    except TypeError, ValueError:
        is_usable = False
    if not is_usable:
        raise InputError(f"{name} jitter must be a positive number or run from low to high, not {bounds!r}")
    widest = max(abs(low), abs(high))
    if action.unit == "°" and 0 < widest <= _HALF_A_TURN:
        warnings.warn(
            f"{name} jitter is in degrees, and {widest:g}° does nothing visible. "
            f"torchvision's hue={widest:g} is {360 * widest:g}°",
            stacklevel=3,
        )
    return low, high


@dataclass(frozen=True, init=False)
class Jitter:
    """Shifts each image by amounts drawn evenly between bounds. One number `x` stands for `(-x, x)`.

    Amounts are in each action's own unit. Hue is in degrees, so torchvision's `hue=0.1` is 36 here.

    >>> jitter = Jitter({"hue": 180, "sat": (-0.2, 0.4)})
    >>> jitter(torch.rand(8, 3, 32, 32)).shape
    torch.Size([8, 3, 32, 32])
    """

    bounds: dict[str, tuple[float, float]]

    def __init__(self, bounds: Mapping[str, Bounds]) -> None:
        pairs = {}
        for name, given in bounds.items():
            pair = _low_and_high(name, given)
            if any(pair):
                pairs[name] = pair
        object.__setattr__(self, "bounds", pairs)

    def draw(self, shape: int | torch.Size, generator: torch.Generator | None = None) -> dict[str, Tensor]:
        """Amounts for that many images. With noise among the actions, there is also a "noise-seed" for each image."""
        device = None if generator is None else generator.device
        amounts = {
            name: low + (high - low) * torch.rand(shape, generator=generator, device=device)
            for name, (low, high) in self.bounds.items()
        }
        if not amounts.keys().isdisjoint(NOISY_PARTS):
            amounts[NOISE_SEED] = (torch.rand(shape, generator=generator, device=device) * SEED_COUNT).floor()
        return amounts

    @staticmethod
    def apply(images: Tensor, amounts: Mapping[str, Tensor]) -> Tensor:
        """Float images (..., 3, H, W) under each action in turn."""
        for name, amount in amounts.items():
            if name in NOISY_PARTS and NOISE_SEED in amounts:
                images = ShiftFamily.apply(images, {name: amount, NOISE_SEED: amounts[NOISE_SEED]})
            elif name != NOISE_SEED:
                images = get_action(name)(images, amount)
        return images

    def __call__(self, images: Tensor, generator: torch.Generator | None = None) -> Tensor:
        return self.apply(images, self.draw(images.shape[:-3], generator))
