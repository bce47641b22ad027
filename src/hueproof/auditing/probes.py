"""The probes by name, and the plan that they lead to."""

import dataclasses
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from hueproof.auditing.conditions import FIXED, together
from hueproof.auditing.plan import Plan
from hueproof.color import ACTIONS, CAMERA, FAMILIES, STAIN, ShiftFamily, expand_names, parse_ranges
from hueproof.color.ranges import Ranges
from hueproof.errors import InputError, some

STUDIES = ("silhouettes", "texture", "shortcuts", "embeddings", "selectivity")
GRID = "hue-sat"

_DEFAULT_STUDIES = ("shortcuts", "texture")
_FOR_LIFTS = ("rgb-hue", "sat-power", "sat-fold")  # no camera does these, so "all" leaves them out
_MOST_STEPS = 1000
# The default audit's stress tests, with their steps for each level of detail.
_STRESS_STEPS = (
    {"hue": 4},
    {"hue": 7},
    {"hue": 37, "iso-hue": 5, "sat-gain": 5, "temperature": 5},
)
SPARSE, COARSE, FINE = range(len(_STRESS_STEPS))


@dataclass(frozen=True)
class Probes:
    """What the user asked for.

    Attributes:
        names: Actions, families, fixed changes and studies.
        demanded: The names that were given one by one, and so may not be passed over.
        ranges: The amounts that the user set for some actions.
        steps: The points in each sweep, if the user set them.
        by_default: Whether no probe was named.
    """

    names: tuple[str, ...]
    demanded: frozenset[str]
    ranges: dict[str, tuple[float, float]]
    steps: int | None
    by_default: bool

    @classmethod
    def of(cls, probes: str | Iterable[str] | None, ranges: Ranges | None = None, steps: int | None = None) -> Self:
        if steps is not None and not 2 <= steps <= _MOST_STEPS:
            raise InputError(f"steps must be from 2 to {_MOST_STEPS}, not {steps}")
        given = parse_ranges(ranges)
        if probes is None:
            return cls((CAMERA.name, *_DEFAULT_STUDIES), frozenset(), given, steps, by_default=True)
        others = [*FAMILIES, *FIXED, GRID, *STUDIES]
        everything = [*(name for name in ACTIONS if name not in _FOR_LIFTS), *others]
        asked = expand_names(probes, keep=["all", *others], kind="probe")
        names = dict.fromkeys(name for each in asked for name in (everything if each == "all" else [each]))
        swept = names.keys() | {part for name in names if name in FAMILIES for part in FAMILIES[name].ranges}
        if unused := [name for name in given if name not in swept]:
            raise InputError(f"ranges are given for {some(unused)}, which none of the probes sweeps")
        return cls(tuple(names), frozenset(asked), given, steps, by_default=False)

    def for_stained_tissue(self) -> Self:
        """Stain takes the camera's place: it has a scanner's shifts too, and a scanner is never short of light."""
        return dataclasses.replace(self, names=(STAIN.name, *_DEFAULT_STUDIES))

    def without(self, names: Iterable[str]) -> Self:
        return dataclasses.replace(self, names=tuple(name for name in self.names if name not in names))

    @property
    def families(self) -> list[ShiftFamily]:
        """Those that are named, with the user's ranges."""
        families = [FAMILIES[name] for name in self.names if name in FAMILIES]
        return [
            family.with_ranges({name: ends for name, ends in self.ranges.items() if name in family.ranges})
            for family in families
        ]

    def plan(self, detail: int = FINE) -> Plan:
        """Less `detail` thins the default audit. Sweeps that are named do not change with it."""
        plan = Plan()
        families = self.families
        for family in families:
            for name, ends in family.ranges.items():
                low, high = plan.ranges.get(name, ends)
                plan.ranges[name] = min(low, ends[0]), max(high, ends[1])
        plan.ranges |= {name: ends for name, ends in self.ranges.items() if any(ends)}

        for name in self.names:
            if name in ACTIONS and name not in self.ranges:
                plan.add_sweep(ACTIONS[name], ACTIONS[name].sweep(self.steps))
        for name, ends in plan.ranges.items():
            if name not in plan.sweeps:
                plan.add_sweep(ACTIONS[name], self._amounts_within(ends, detail))
        for family in families:
            if family.ranges:
                plan.add_variant(family.name, together(family))
        for name in self.names:
            for key, condition in FIXED.get(name, {}).items():
                plan.add_variant(key, condition)
        if GRID in self.names:
            plan.add_grid()
        if self.by_default:
            self._add_stress_tests(plan, detail)

        usual = STAIN.ranges | CAMERA.ranges
        plan.ranges = {name: usual[name] for name in plan.sweeps if name in usual} | plan.ranges
        return plan

    def _amounts_within(self, ends: tuple[float, float], detail: int) -> list[float]:
        """The ends of a range and no change between them. In fine detail, the points halfway too."""
        low, high = ends
        if self.steps:
            amounts = np.linspace(low, high, self.steps).tolist()
        else:
            amounts = [low, 0.0, high] if low < 0 < high else [low, high]
            if detail == FINE:
                amounts += [(left + right) / 2 for left, right in itertools.pairwise(amounts)]
        return sorted({round(amount, 9) + 0.0 for amount in amounts})

    def _add_stress_tests(self, plan: Plan, detail: int) -> None:
        for name, steps in _STRESS_STEPS[detail].items():
            if name not in plan.sweeps and name not in self.ranges:
                plan.add_sweep(ACTIONS[name], ACTIONS[name].sweep(self.steps or steps), judged=False)
        plan.add_variant("grey", FIXED["grey"]["grey"], judged=False)
