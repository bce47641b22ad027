"""Families of real shifts: what cameras do, and what stains and scanners do, singly and together."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from hueproof.color import camera
from hueproof.color.actions import check_amount
from hueproof.color.checks import check_images
from hueproof.color.imaging import LEAKS, NOISE_SEED, PARTS, take_picture
from hueproof.color.ranges import Ranges, parse_ranges
from hueproof.errors import InputError, unknown

_UNCHANGED_CHANCE = 0.2
_USUAL_CHANCE = 0.5
# A camera that is short of light gives a dark frame, or raises its gain and gives a noisy one. It does not do both.
_NOT_IN_THE_DARK = ("exposure", "tone", "noise")
_LEAK_RANGE = (-0.25, 1.25)
_SEEDS = 1 << 24  # float32 tells this many apart


@dataclass(frozen=True)
class ShiftFamily:
    """Colour actions that occur together in practice, each with the range of amounts that is met there.

    >>> images = torch.rand(8, 3, 32, 32)
    >>> CAMERA(images).shape
    torch.Size([8, 3, 32, 32])
    >>> indoors = CAMERA.with_ranges("exposure=-2..1,white-balance=2800..7500K")
    >>> amounts = indoors.draw(8, torch.Generator().manual_seed(0))
    >>> torch.equal(indoors.apply(images, amounts), indoors.apply(images, amounts))
    True
    """

    name: str
    ranges: dict[str, tuple[float, float]]
    chances: dict[str, float] = field(default_factory=dict)  # of each part in a changed picture, where not one half

    def with_ranges(self, overrides: Ranges | None) -> "ShiftFamily":
        """The same family with some ranges replaced. A range of 0 leaves that part out."""
        given = parse_ranges(overrides)
        for name in given:
            if name not in self.ranges:
                raise unknown(f"part of {self.name}", name, self.ranges)
        ranges = {name: ends for name, ends in {**self.ranges, **given}.items() if any(ends)}
        return dataclasses.replace(self, ranges=ranges)

    @functools.cached_property
    def _limits(self) -> np.ndarray:
        """Each part's lowest amount, span and chance, shaped (3, parts)."""
        rows = [(low, high - low, self.chances.get(name, _USUAL_CHANCE)) for name, (low, high) in self.ranges.items()]
        return np.array(rows, np.float32).reshape(-1, 3).T

    def draw(self, count: int | tuple[int, ...], generator: torch.Generator | None = None) -> dict[str, Tensor]:
        """Amounts for `count` pictures, on the CPU. A part that a picture does not get has the amount 0.

        Beside the names in `ranges` there are "noise-seed" (count,) and "leaks" (count, 6), which fix the pattern of
        the noise and of the channel mixing.
        """
        shape = (count,) if isinstance(count, int) else tuple(count)
        parts = len(self.ranges)
        device = "cpu" if generator is None else generator.device
        uniform = torch.rand((*shape, 2 * parts + 2 + camera.LEAKS), generator=generator, device=device).cpu().numpy()
        low, span, chance = self._limits
        is_drawn = (uniform[..., :parts] < chance) & (uniform[..., -2:-1] >= _UNCHANGED_CHANCE)
        table = (low + span * uniform[..., parts : 2 * parts]) * is_drawn
        amounts = {name: table[..., column] for column, name in enumerate(self.ranges)}
        if "low-light" in amounts:
            for name in amounts.keys() & _NOT_IN_THE_DARK:
                amounts[name] *= amounts["low-light"] == 0
        amounts[NOISE_SEED] = np.floor(uniform[..., -1] * _SEEDS)
        amounts[LEAKS] = _LEAK_RANGE[0] + (_LEAK_RANGE[1] - _LEAK_RANGE[0]) * uniform[..., 2 * parts : -2]
        return {name: torch.from_numpy(np.array(values)) for name, values in amounts.items()}

    @staticmethod
    def apply(images: Tensor, amounts: Mapping[str, float | Tensor]) -> Tensor:
        """Pictures (..., 3, H, W), float or uint8, under these amounts at once. Parts that are not named are 0."""
        if not (isinstance(images, Tensor) and images.dtype == torch.uint8):
            check_images(images)
        elif images.ndim < 3 or images.shape[-3] != 3:
            raise InputError(f"images must be shaped (..., 3, H, W), not {tuple(images.shape)}")
        for name, amount in amounts.items():
            if name not in (*PARTS, NOISE_SEED, LEAKS):
                raise unknown("part of a real shift", name, PARTS)
            check_amount(amount)
        return take_picture(images, amounts)

    def __call__(self, images: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Each picture under a draw of its own."""
        return self.apply(images, self.draw(images.shape[:-3], generator))


CAMERA = ShiftFamily(
    "camera",
    ranges={
        "white-balance": (-180.0, 180.0),
        "tint": (-0.6, 0.6),
        "exposure": (-3.0, 2.0),
        "tone": (-0.6, 0.6),
        "contrast": (-1.0, 0.5),
        "channel-mix": (-0.3, 0.4),
        "low-light": (-6.5, 0.0),
        "noise": (0.0, 3.0),
        "jpeg": (0.0, 70.0),
    },
    chances={"low-light": 0.25, "noise": 0.25, "jpeg": 0.25},
)
STAIN = ShiftFamily(
    "stain",
    ranges={
        "haematoxylin": (-1.0, 1.0),
        "eosin": (-1.0, 1.0),
        "haematoxylin-hue": (-25.0, 25.0),
        "eosin-hue": (-25.0, 25.0),
        "white-balance": (-40.0, 40.0),
        "tint": (-0.3, 0.3),
        "exposure": (-0.7, 0.7),
        "contrast": (-0.6, 0.6),
        "channel-mix": (-0.3, 0.3),
    },
)
FAMILIES = {family.name: family for family in (CAMERA, STAIN)}
