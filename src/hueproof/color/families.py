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
from hueproof.ops.recolor import choose_parts

_USUAL_CHANCE = 0.5
_LEAK_RANGE = (-0.25, 1.25)
_SEED_COUNT = 1 << 24  # float32 tells this many apart
# A dark frame has its own exposure, tone and noise. More of these on top would give pictures that no camera gives.
_NOT_IN_THE_DARK = ("exposure", "tone", "noise")


def _bits(*names: str) -> int:
    return sum(1 << PARTS.index(name) for name in names)


# The columns of a drawn table.
_JPEG = PARTS.index("jpeg")
_STAINS = slice(PARTS.index(staining.PARTS[0]), PARTS.index(staining.PARTS[-1]) + 1)
_LEAKS = slice(len(PARTS), len(PARTS) + camera.LEAKS)
_CAMERA = slice(PARTS.index(camera.PARTS[0]), _LEAKS.stop)
_SEED = _LEAKS.stop
_OWNERS = np.array([*range(len(PARTS)), *[PARTS.index("channel-mix")] * camera.LEAKS, -1])
_OVERRULED_BY = np.full(len(_OWNERS), -1)
_OVERRULED_BY[[PARTS.index(name) for name in _NOT_IN_THE_DARK]] = PARTS.index("low-light")
_JPEG_BIT = _bits("jpeg")
_STAIN_BITS = _bits(*staining.PARTS)
_CAMERA_BITS = _bits(*camera.PARTS)
_NOISE_BITS = _bits("low-light", "noise")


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
    def _limits(self) -> np.ndarray:
        """The lowest amount, the highest and the chance of each column of a drawn table."""
        limits = np.zeros((len(_OWNERS), 3), np.float32)
        for name, ends in self.ranges.items():
            limits[PARTS.index(name)] = (*ends, self.chances.get(name, _USUAL_CHANCE))
        limits[_LEAKS, :2] = _LEAK_RANGE
        limits[_SEED, 1] = _SEED_COUNT
        return limits

    def _draw_table(self, count: int, generator: torch.Generator | None) -> tuple[np.ndarray, int]:
        """A row for each picture, with the columns `PARTS`, the leaks and the seed; and a bit for each used column."""
        device = "cpu" if generator is None else generator.device
        uniform = torch.rand(count, 2 * len(_OWNERS) + 1, generator=generator, dtype=torch.float32, device=device)
        return choose_parts(uniform.numpy(force=True), self._limits, _OWNERS, _OVERRULED_BY, float(self.p))

    def draw(self, count: int | tuple[int, ...], generator: torch.Generator | None = None) -> dict[str, Tensor]:
        """Amounts for `count` pictures, on the CPU. A part that a picture does not get has the amount 0.

        Beside the names in `ranges` there are "noise-seed" (count,) and "leaks" (count, 6), which fix the pattern of
        the noise and of the channel mixing.
        """
        shape = (count,) if isinstance(count, int) else tuple(count)
        table = torch.from_numpy(self._draw_table(math.prod(shape), generator)[0])
        table = table.view(*shape, table.shape[1])
        amounts = {name: table[..., PARTS.index(name)] for name in self.ranges}
        return amounts | {NOISE_SEED: table[..., _SEED].floor(), LEAKS: table[..., _LEAKS]}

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
        table, used = self._draw_table(pictures.shape[0], generator)
        stages = Stages(
            stains=torch.from_numpy(table[:, _STAINS]) if used & _STAIN_BITS else None,
            camera=torch.from_numpy(table[:, _CAMERA]) if used & _CAMERA_BITS else None,
            noise_seeds=torch.from_numpy(table[:, _SEED]) if used & _NOISE_BITS else None,
            jpeg_quality=torch.from_numpy(100 - table[:, _JPEG]) if used & _JPEG_BIT else None,
        )
        pictures = stages.run(pictures)
        return pictures if images.ndim == 4 else pictures.reshape(images.shape)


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
