"""The random shifts that hardening learns from, and is measured on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from hueproof.color import CAMERA, FAMILIES, Jitter, ShiftFamily, get_action
from hueproof.color.ranges import Ranges, parse_ranges
from hueproof.drifting import Drift
from hueproof.errors import InputError, some
from hueproof.hardening.distillation import RandomShift
from hueproof.tasks import Change

_DRIFT_AMOUNTS = (0.7, 1.2)  # twenty pictures do not measure a drift exactly, and light varies
_SLIGHT = CAMERA.with_ranges(
    dict.fromkeys(CAMERA.ranges, 0) | {"white-balance": (-25, 25), "tint": (-0.12, 0.12), "exposure": (-0.4, 0.4)}
)


def in_whole_levels(images: Tensor) -> Tensor:
    """A dark frame loses much to its 8 bits."""
    return (images * 255).round() / 255


@dataclass(frozen=True)
class NamedShifts:
    """Families and single actions, one after another."""

    parts: tuple[ShiftFamily | Jitter, ...]

    @classmethod
    def of(cls, names: Sequence[str], ranges: Ranges | None = None) -> "NamedShifts":
        given = parse_ranges(ranges)
        families = [FAMILIES[name] for name in names if name in FAMILIES]
        known = CAMERA.ranges | {
            name: get_action(name).bounds for name in names if name not in (*FAMILIES, *CAMERA.ranges)
        }
        bounds = {name: given.get(name, known[name]) for name in names if name not in FAMILIES}
        if unused := given.keys() - bounds.keys() - {name for family in families for name in family.ranges}:
            raise InputError(f"ranges names {some(sorted(unused))}, which is not hardened against")
        parts: list[ShiftFamily | Jitter] = [
            family.with_ranges({name: given[name] for name in given.keys() & family.ranges.keys()})
            for family in families
        ]
        return cls((*parts, Jitter(bounds)))

    def always(self) -> "NamedShifts":
        """The same, but never leaving a picture as it is."""
        return NamedShifts(
            tuple(replace(part, p=1.0) if isinstance(part, ShiftFamily) else part for part in self.parts)
        )

    def __call__(self, images: Tensor, generator: torch.Generator) -> Tensor:
        for part in self.parts:
            images = part(images, generator)
        return in_whole_levels(images)


@dataclass(frozen=True)
class AroundDrift:
    """A measured drift, with a little variety. A share of the pictures may stay as the source has them."""

    drift: Drift
    unshifted_share: float = 0.0

    def __call__(self, images: Tensor, generator: torch.Generator) -> Tensor:
        low, high = _DRIFT_AMOUNTS
        textures, chances = torch.rand(2, len(images), 1, 1, 1, generator=generator).to(images)
        shifted = self.drift.spread(self.drift.color_map(_SLIGHT(images, generator)), 1.0, generator)
        if self.drift.texture:
            shifted = self.drift.texture(shifted, low + (high - low) * textures, generator)
        return torch.where(chances < self.unshifted_share, images, in_whole_levels(shifted))


def as_change(shift: RandomShift, seed: int) -> Change:
    """Each picture's draw follows from its position, so that every model meets the same shifted pictures."""

    def change(images: Tensor, positions: np.ndarray) -> Tensor:
        seeds = (int(np.random.SeedSequence([seed, position]).generate_state(1)[0]) for position in positions.tolist())
        return torch.cat(
            [shift(image[None], torch.Generator().manual_seed(each)) for image, each in zip(images, seeds, strict=True)]
        )

    return change
