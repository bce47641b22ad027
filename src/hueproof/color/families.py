"""Families of real shifts: what cameras do, and what stains and scanners do, singly and together."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from hueproof.color import camera, staining
from hueproof.color.actions import check_amount
from hueproof.color.checks import check_images
from hueproof.color.imaging import LEAKS, NOISE_SEED, PARTS, Stages, take_picture
from hueproof.color.ranges import Ranges, parse_ranges
from hueproof.errors import unknown

_USUAL_CHANCE = 0.5
_LEAK_RANGE = (-0.25, 1.25)
_SEEDS = 1 << 24  # float32 tells this many apart

# Columns of a drawn table.
_JPEG = PARTS.index("jpeg")
_CHANNEL_MIX = PARTS.index("channel-mix")
_LOW_LIGHT = PARTS.index("low-light")
_NOISE = PARTS.index("noise")
_STAINS = slice(PARTS.index(staining.PARTS[0]), PARTS.index(staining.PARTS[-1]) + 1)
_LEAKS = slice(len(PARTS), len(PARTS) + camera.LEAKS)
_CAMERA = slice(PARTS.index(camera.PARTS[0]), _LEAKS.stop)
# A dark frame has its own exposure, tone and noise. More of these on top would give pictures that no camera gives.
_NOT_IN_THE_DARK = np.array([PARTS.index(name) for name in ("exposure", "tone", "noise")])


def _check_floats_or_bytes(images: Tensor) -> None:
    if not (isinstance(images, Tensor) and images.dtype == torch.uint8 and images.shape[-3:-2] == (3,)):
        check_images(images)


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

    def with_ranges(self, overrides: Ranges | None) -> "ShiftFamily":
        """The same family with some ranges replaced. A range of 0 leaves that part out."""
        given = parse_ranges(overrides)
        for name in given:
            if name not in self.ranges:
                raise unknown(f"part of {self.name}", name, self.ranges)
        ranges = {name: ends for name, ends in {**self.ranges, **given}.items() if any(ends)}
        return dataclasses.replace(self, ranges=ranges)

    @functools.cached_property
    def _limits(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The lowest amount, the span and the rarity of each column of a drawn table."""
        ranges = [self.ranges.get(name, (0.0, 0.0)) for name in PARTS] + [_LEAK_RANGE] * camera.LEAKS + [(0, _SEEDS)]
        low, high = np.array(ranges, np.float32).T
        chances = [self.chances.get(name, _USUAL_CHANCE) if name in self.ranges else 1e-30 for name in PARTS]
        return low, high - low, 1 / np.array(chances, np.float32)

    def _draw_table(self, count: int, generator: torch.Generator | None) -> np.ndarray:
        """A row for each picture, with the columns `PARTS`, the leaks and the seed. It is in NumPy for its speed."""
        low, span, rarity = self._limits
        device = "cpu" if generator is None else generator.device
        size = (count, len(low) + len(PARTS) + 1)
        uniform = torch.rand(size, generator=generator, dtype=torch.float32, device=device).numpy(force=True)
        table = low + span * uniform[:, : len(low)]
        luck = (1 - uniform[:, len(low) : -1]) * rarity
        # The luckiest part is always drawn, so a picture that is to be changed is changed.
        is_drawn = luck <= luck.min(1, keepdims=True)
        is_drawn |= luck <= 1
        is_drawn &= uniform[:, -1:] < self.p
        is_drawn[:, _NOT_IN_THE_DARK] &= ~is_drawn[:, _LOW_LIGHT, None]
        table[:, : len(PARTS)] *= is_drawn
        table[:, _LEAKS] *= is_drawn[:, _CHANNEL_MIX, None]
        return table

    def draw(self, count: int | tuple[int, ...], generator: torch.Generator | None = None) -> dict[str, Tensor]:
        """Amounts for `count` pictures, on the CPU. A part that a picture does not get has the amount 0.

        Beside the names in `ranges` there are "noise-seed" (count,) and "leaks" (count, 6), which fix the pattern of
        the noise and of the channel mixing.
        """
        shape = (count,) if isinstance(count, int) else tuple(count)
        table = torch.from_numpy(self._draw_table(math.prod(shape), generator))
        table = table.view(*shape, table.shape[1])
        amounts = {name: table[..., PARTS.index(name)] for name in self.ranges}
        return amounts | {NOISE_SEED: table[..., -1].floor(), LEAKS: table[..., _LEAKS]}

    @staticmethod
    def apply(images: Tensor, amounts: Mapping[str, float | Tensor]) -> Tensor:
        """Pictures (..., 3, H, W), float or uint8, under these amounts at once. Parts that are not named are 0."""
        _check_floats_or_bytes(images)
        for name, amount in amounts.items():
            if name not in (*PARTS, NOISE_SEED, LEAKS):
                raise unknown("part of a real shift", name, PARTS)
            check_amount(amount)
        return take_picture(images, amounts)

    def __call__(self, images: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """Each picture under a draw of its own. It equals `apply` after `draw`, and skips what no picture drew."""
        _check_floats_or_bytes(images)
        pictures = images if images.ndim == 4 else images.reshape(images.shape[:-3].numel(), *images.shape[-3:])
        table = self._draw_table(pictures.shape[0], generator)
        is_used = table.any(0).tolist()
        stages = Stages(
            stains=torch.from_numpy(table[:, _STAINS]) if any(is_used[_STAINS]) else None,
            camera=torch.from_numpy(table[:, _CAMERA]) if any(is_used[_CAMERA]) else None,
            noise_seeds=torch.from_numpy(table[:, -1]) if is_used[_LOW_LIGHT] or is_used[_NOISE] else None,
            jpeg_quality=torch.from_numpy(100 - table[:, _JPEG]) if is_used[_JPEG] else None,
        )
        pictures = stages.run(pictures)
        return pictures if images.ndim == 4 else pictures.reshape(images.shape)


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
