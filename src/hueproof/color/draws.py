"""The table that a family of shifts draws: a row for each picture, and a column for each amount."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hueproof.color import camera, staining
from hueproof.color.imaging import LEAKS, NOISE_SEED, NOISY_PARTS, PARTS, SEED_COUNT, Stages
from hueproof.ops.recolor import choose_parts

_USUAL_CHANCE = 0.5
_LEAK_RANGE = (-0.25, 1.25)
# A dark frame has its own exposure, tone and noise. More of these on top would give pictures that no camera gives.
_NOT_IN_THE_DARK = ("exposure", "tone", "noise")

# The columns are `PARTS`, the leaks and the seed, in an order that keeps each stage's amounts together.
_JPEG = PARTS.index("jpeg")
_STAINS = slice(PARTS.index(staining.PARTS[0]), PARTS.index(staining.PARTS[-1]) + 1)
_LEAKS = slice(len(PARTS), len(PARTS) + camera.LEAKS)
_CAMERA = slice(PARTS.index(camera.PARTS[0]), _LEAKS.stop)
_SEED = _LEAKS.stop
_COLUMN_COUNT = _SEED + 1

# The leaks are drawn with channel mixing, and the seed always.
_OWNERS = np.array([*range(len(PARTS)), *[PARTS.index("channel-mix")] * camera.LEAKS, -1])
_OVERRULED_BY = np.full(_COLUMN_COUNT, -1)
_OVERRULED_BY[[PARTS.index(name) for name in _NOT_IN_THE_DARK]] = PARTS.index("low-light")


def _bits(*names: str) -> int:
    return sum(1 << PARTS.index(name) for name in names)


_JPEG_BIT = _bits("jpeg")
_STAIN_BITS = _bits(*staining.PARTS)
_CAMERA_BITS = _bits(*camera.PARTS)
_NOISE_BITS = _bits(*NOISY_PARTS)


def column_limits(ranges: Mapping[str, tuple[float, float]], chances: Mapping[str, float]) -> np.ndarray:
    """The lowest amount, the highest and the chance of each column."""
    limits = np.zeros((_COLUMN_COUNT, 3), np.float32)
    for name, (low, high) in ranges.items():
        limits[PARTS.index(name)] = low, high, chances.get(name, _USUAL_CHANCE)
    limits[_LEAKS, :2] = _LEAK_RANGE
    limits[_SEED, 1] = SEED_COUNT
    return limits


class DrawnTable(NamedTuple):
    rows: np.ndarray
    used: int  # a bit for each column that any picture drew

    @classmethod
    def draw(cls, count: int, limits: np.ndarray, p: float, generator: torch.Generator | None) -> DrawnTable:
        device = "cpu" if generator is None else generator.device
        uniform = torch.rand(count, 2 * _COLUMN_COUNT + 1, generator=generator, dtype=torch.float32, device=device)
        return cls(*choose_parts(uniform.cpu().numpy(), limits, _OWNERS, _OVERRULED_BY, float(p)))

    def amounts(self, names: Iterable[str], shape: tuple[int, ...]) -> dict[str, Tensor]:
        """These parts' amounts by name, with the seeds and the leaks."""
        table = torch.from_numpy(self.rows).view(*shape, _COLUMN_COUNT)
        amounts = {name: table[..., PARTS.index(name)] for name in names}
        return amounts | {NOISE_SEED: table[..., _SEED].floor(), LEAKS: table[..., _LEAKS]}

    def stages(self) -> Stages:
        """Only the stages that some picture needs."""
        rows, used = self
        return Stages(
            stains=rows[:, _STAINS] if used & _STAIN_BITS else None,
            camera=rows[:, _CAMERA] if used & _CAMERA_BITS else None,
            noise_seeds=rows[:, _SEED] if used & _NOISE_BITS else None,
            jpeg_quality=100 - rows[:, _JPEG] if used & _JPEG_BIT else None,
        )
