"""The random shifts that hardening learns from, and is measured on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.color import CAMERA, FAMILIES, Jitter, ShiftFamily, get_action
from hueproof.color.ranges import Ranges, parse_ranges
from hueproof.drifting import Drift
from hueproof.errors import InputError, some
from hueproof.hardening.distillation import RandomShift
from hueproof.tasks import Change

_DRIFT_AMOUNTS = (0.7, 1.2)  # twenty pictures do not measure a drift exactly, and light varies
_REAL_EXPOSURE_SHARE = 0.7
_DARK_SHARE = 0.5
_SRGB_POWER = 2.2
_KNEE = 0.7  # where a camera begins to compress highlights
_CLOUDS = 8  # patches of light along a side
_MOST_FOUND = 1.3  # times the light that keeps white white
_SLIGHT = CAMERA.with_ranges(
    dict.fromkeys(CAMERA.ranges, 0) | {"white-balance": (-25, 25), "tint": (-0.12, 0.12), "exposure": (-0.4, 0.4)}
)


def in_whole_levels(images: Tensor) -> Tensor:
    """A dark frame loses much to its 8 bits."""
    return (images * 255).round() / 255


def _exposed_for_highlights(images: Tensor, stops: Tensor, generator: torch.Generator) -> Tensor:
    """A shorter exposure of the scene itself, for `stops` (B, 1, 1, 1) below 0.

    Darkening a picture turns its whites grey. A camera finds light beyond them, such as clouds in a burnt-out sky, so
    its highlights stay bright while all else darkens.
    """
    gains = (stops / _SRGB_POWER).exp2()
    is_burnt = ((images.amax(1, keepdim=True) - _KNEE) / (1 - _KNEE)).clamp(0, 1).square()
    patches = torch.rand(len(images), 1, _CLOUDS, _CLOUDS, generator=generator).to(images)
    found = F.interpolate(patches, images.shape[2:], mode="bilinear") * _MOST_FOUND
    return (images * (gains + (1 - gains) * is_burnt * found)).clamp(0, 1)


def _through(part: ShiftFamily | Jitter, images: Tensor, generator: torch.Generator) -> Tensor:
    """Where a camera's draw lowers the exposure, that is mostly done as a real camera would."""
    amounts = part.draw(len(images), generator)
    if isinstance(part, ShiftFamily) and part.name == CAMERA.name and "exposure" in amounts:
        is_real = torch.rand(len(images), generator=generator) < _REAL_EXPOSURE_SHARE
        stops = amounts["exposure"].clamp_max(0) * is_real
        amounts["exposure"] = amounts["exposure"] - stops
        images = _exposed_for_highlights(images, stops.to(images).view(-1, 1, 1, 1), generator)
    return part.apply(images, amounts)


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

    def often_dark(self) -> "NamedShifts":
        """The same with more dark frames, and darker ones. Their noise is what a balance leaves for distillation."""

        def darker(part: ShiftFamily | Jitter) -> ShiftFamily | Jitter:
            if not isinstance(part, ShiftFamily) or "low-light" not in part.ranges:
                return part
            darkest, lightest = part.ranges["low-light"]
            ranges = part.ranges | {"low-light": (darkest, (darkest + lightest) / 2)}
            return replace(part, ranges=ranges, chances=part.chances | {"low-light": _DARK_SHARE})

        return NamedShifts(tuple(map(darker, self.parts)))

    def __call__(self, images: Tensor, generator: torch.Generator) -> Tensor:
        for part in self.parts:
            images = _through(part, images, generator)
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
