"""Families of real shifts: what cameras do, and what stains and scanners do, singly and together."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from hueproof.color.actions import check_amount
from hueproof.color.draws import DrawnTable, column_limits
from hueproof.color.imaging import LEAKS, NOISE_SEED, PARTS, check_floats_or_bytes, take_picture
from hueproof.color.ranges import Ranges, parse_ranges
from hueproof.errors import InputError, unknown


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
    p: float = 0.8  # the chance that a picture is changed at all

    def __post_init__(self) -> None:
        for name in [*self.ranges, *self.chances]:
            if name not in PARTS:
                raise unknown("part of a real shift", name, PARTS)
        if not all(0 <= chance <= 1 for chance in [self.p, *self.chances.values()]):
            raise InputError(f"chances are from 0 to 1, not p={self.p} and {self.chances}")

    def with_ranges(self, overrides: Ranges | None) -> ShiftFamily:
        """The same family with some ranges replaced. A range of 0 leaves that part out."""
        given = parse_ranges(overrides)
        for name in given:
            if name not in self.ranges:
                raise unknown(f"part of {self.name}", name, self.ranges)
        ranges = {name: ends for name, ends in {**self.ranges, **given}.items() if any(ends)}
        return dataclasses.replace(self, ranges=ranges)

    @functools.cached_property
    def _limits(self) -> np.ndarray:
        return column_limits(self.ranges, self.chances)

    def draw(self, count: int | tuple[int, ...], generator: torch.Generator | None = None) -> dict[str, Tensor]:
        """Amounts for `count` pictures, on the CPU. A part that a picture does not get has the amount 0.

        Beside the names in `ranges` there are "noise-seed" (count,) and "leaks" (count, 6), which fix the pattern of
        the noise and of the channel mixing.
        """
        shape = (count,) if isinstance(count, int) else tuple(count)
        return DrawnTable.draw(math.prod(shape), self._limits, self.p, generator).amounts(self.ranges, shape)

    @staticmethod
    def apply(images: Tensor, amounts: Mapping[str, float | Tensor]) -> Tensor:
        """Pictures (..., 3, H, W), float or uint8, under these amounts at once. Parts that are not named are 0."""
        check_floats_or_bytes(images)
        for name, amount in amounts.items():
            if name not in (*PARTS, NOISE_SEED, LEAKS):
                raise unknown("part of a real shift", name, PARTS)
            check_amount(amount)
        return take_picture(images, amounts)

    def __call__(self, images: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Each picture under a draw of its own. It equals `apply` after `draw`, and skips what no picture drew."""
        check_floats_or_bytes(images)
        table = DrawnTable.draw(math.prod(images.shape[:-3]), self._limits, self.p, generator)
        return table.stages().run(images)


# docs/shifts.md says how each range was measured.
CAMERA = ShiftFamily(
    "camera",
    ranges={
        "white-balance": (-200.0, 200.0),
        "tint": (-0.45, 0.45),
        "exposure": (-3.5, 1.7),
        "tone": (-1.0, 1.0),
        "contrast": (-0.9, 0.45),
        "channel-mix": (-0.3, 0.3),
        "low-light": (-7.0, 0.0),
        "noise": (0.0, 3.5),
        "jpeg": (0.0, 70.0),
    },
    chances={"low-light": 0.25, "noise": 0.25, "jpeg": 0.25},
)
STAIN = ShiftFamily(
    "stain",
    ranges={
        "haematoxylin": (-0.9, 0.9),
        "eosin": (-0.8, 0.8),
        "haematoxylin-hue": (-20.0, 20.0),
        "eosin-hue": (-25.0, 25.0),
        "white-balance": (-60.0, 60.0),
        "tint": (-0.7, 0.7),
        "exposure": (-1.0, 1.0),
        "contrast": (-0.9, 0.9),
        "channel-mix": (-0.3, 0.3),
    },
)
FAMILIES = {family.name: family for family in (CAMERA, STAIN)}
