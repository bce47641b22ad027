"""The random shifts that hardening learns from, and is measured on."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from hueproof.color import CAMERA, FAMILIES, STAIN, Jitter, ShiftFamily, get_action, looks_like_he
from hueproof.color.exposure import draw_clouds, in_whole_levels, underexpose
from hueproof.color.ranges import Ranges, parse_ranges
from hueproof.drifting import Drift
from hueproof.drifting.camera_model import CameraMap, random_camera
from hueproof.errors import InputError, some
from hueproof.hardening.distillation import RandomShift
from hueproof.tasks import Change

_DRIFT_AMOUNTS = (0.7, 1.2)  # twenty pictures do not measure a drift exactly, and light varies
_REAL_EXPOSURE_SHARE = 0.7
_CAST_SHARE = 0.35
_CAMERAS = 400
_DARK_SHARE = 0.5
# What a measured drift may have missed, and what varies within the target.
_SLIGHT = CAMERA.with_ranges(
    "white-balance=-40..40,tint=-0.15..0.15,exposure=-0.9..0.7,tone=-0.4..0.4,contrast=-0.3..0.2,"
    "channel-mix=-0.15..0.15,low-light=0,noise=0,jpeg=0"
)


@functools.cache
def _cameras(mireds: tuple[float, float], tints: tuple[float, float]) -> list[CameraMap]:
    random = np.random.default_rng(0)
    return [random_camera(random.uniform(*mireds), random.uniform(*tints), random) for _ in range(_CAMERAS)]


def _through_camera(family: ShiftFamily, images: Tensor, generator: torch.Generator) -> Tensor:
    """The family's draws, made more like real ones in two ways.

    A lower exposure mostly keeps its highlights. And some pictures have nothing but a cast, as one of many cameras
    renders it, since the family knows only one.
    """
    amounts = family.draw(len(images), generator)
    exposed = images
    if "exposure" in amounts:
        is_real = torch.rand(len(images), generator=generator) < _REAL_EXPOSURE_SHARE
        stops = amounts["exposure"].clamp_max(0) * is_real
        amounts["exposure"] = amounts["exposure"] - stops
        exposed = underexpose(images, stops, draw_clouds(len(images), generator))
    shifted = family.apply(exposed, amounts)
    if "white-balance" in family.ranges:
        cameras = _cameras(family.ranges["white-balance"], family.ranges.get("tint", (0.0, 0.0)))
        draws = torch.randint(round(_CAMERAS / _CAST_SHARE), (len(images),), generator=generator)
        for position, draw in enumerate(draws.tolist()):
            if draw < _CAMERAS:
                shifted[position] = cameras[draw](images[position])
    return shifted


def _through(part: ShiftFamily | Jitter, images: Tensor, generator: torch.Generator) -> Tensor:
    if isinstance(part, ShiftFamily) and part.name == CAMERA.name:
        return _through_camera(part, images, generator)
    return part.apply(images, part.draw(len(images), generator))


@dataclass(frozen=True)
class NamedShifts:
    """Families and single actions, one after another."""

    parts: tuple[ShiftFamily | Jitter, ...]

    @classmethod
    def of(cls, names: Sequence[str], ranges: Ranges | None = None) -> NamedShifts:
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

    def always(self) -> NamedShifts:
        """The same, but never leaving a picture as it is."""
        return NamedShifts(
            tuple(replace(part, p=1.0) if isinstance(part, ShiftFamily) else part for part in self.parts)
        )

    def often_dark(self) -> NamedShifts:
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

    @functools.cached_property
    def _variety(self) -> ShiftFamily:
        """Stains differ from slide to slide within one laboratory, about as much as between two."""
        return STAIN if looks_like_he(self.drift.source.thumbnails) else _SLIGHT

    def __call__(self, images: Tensor, generator: torch.Generator) -> Tensor:
        low, high = _DRIFT_AMOUNTS
        textures, chances = torch.rand(2, len(images), 1, 1, 1, generator=generator).to(images)
        shifted = self.drift.spread(self.drift.color_map(self._variety(images, generator)), 1.0, generator)
        if self.drift.texture:
            shifted = self.drift.texture(shifted, low + (high - low) * textures, generator)
        return torch.where(chances < self.unshifted_share, images, in_whole_levels(shifted))


def simulation_of(drift: Drift) -> RandomShift:
    """Source pictures as the target's camera would have stored them."""
    return lambda images, _: in_whole_levels(drift(images))


def as_change(shift: RandomShift, seed: int = 0) -> Change:
    """Each picture's draw follows from its position, so that every model meets the same shifted pictures."""

    def change(images: Tensor, positions: np.ndarray) -> Tensor:
        seeds = (int(np.random.SeedSequence([seed, position]).generate_state(1)[0]) for position in positions.tolist())
        return torch.cat(
            [shift(image[None], torch.Generator().manual_seed(each)) for image, each in zip(images, seeds, strict=True)]
        )

    return change
