"""What the user asked to harden against, checked before any work."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

from hueproof.color import ACTIONS, CANONICAL_FORMS, FAMILIES, expand_names
from hueproof.color.ranges import Ranges
from hueproof.errors import InputError, unknown
from hueproof.hardening.choice import Method
from hueproof.hardening.shifts import NamedShifts

_NEED_A_TARGET = ("color-map", "norms")


@dataclass(frozen=True)
class Plan:
    """There are three ways to harden: towards a target, by learning from random shifts, and by an exact invariance."""

    against: tuple[str, ...]  # empty with a target
    shifts: NamedShifts  # random draws of `against`
    method: Method = "auto"
    keep_source: bool = False
    orbit: int | None = None
    finetune: int = 0
    seed: int = 0

    @classmethod
    def of(
        cls,
        *,
        has_target: bool,
        against: str | Iterable[str] | None,
        ranges: Ranges | None,
        method: Method,
        keep_source: bool,
        orbit: int | None,
        finetune: int,
        seed: int,
    ) -> Plan:
        if method not in get_args(Method):
            raise unknown("method", method, get_args(Method))
        if finetune < 0 or seed < 0:
            raise InputError("finetune and seed must not be negative")
        wants_invariance = orbit is not None or finetune > 0
        if has_target:
            if against is not None or ranges is not None or wants_invariance:
                raise InputError("a target is measured, so leave out against, ranges, orbit and finetune")
            if keep_source and method in _NEED_A_TARGET:
                raise InputError(
                    f"the method {method} changes all pictures alike, so it cannot keep the source working"
                )
            return cls((), NamedShifts(()), method, keep_source, seed=seed)
        if keep_source or method in _NEED_A_TARGET:
            raise InputError(
                f"{'keep_source' if keep_source else f'the method {method}'} needs a target; name one with --to"
            )
        if against is None:
            against = "hue" if wants_invariance else "camera"
        names = tuple(expand_names(against, keep=[*FAMILIES, *CANONICAL_FORMS], kind="shift to harden against"))
        plan = cls(names, NamedShifts.of(actions_of(names), ranges), method, orbit=orbit, finetune=finetune, seed=seed)
        if plan.is_invariance and (method != "auto" or ranges is not None):
            raise InputError(
                f"{' and '.join(names)} is undone in a fixed way at every amount, so leave out method and ranges"
            )
        if wants_invariance and not plan.is_invariance:
            raise InputError(f"orbit and finetune serve shifts such as hue, exposure or wb, not {', '.join(names)}")
        return plan

    @property
    def is_invariance(self) -> bool:
        """Whether every shift can be measured in a picture and undone. Noise and whole families cannot."""

        def is_undone(name: str) -> bool:
            return name in CANONICAL_FORMS or (name in ACTIONS and ACTIONS[name].reversible)

        return bool(self.against) and all(map(is_undone, self.against))


def actions_of(names: Iterable[str]) -> list[str]:
    """The names, with each canonical form replaced by the actions that it undoes."""
    listed = (CANONICAL_FORMS[name].actions if name in CANONICAL_FORMS else (name,) for name in names)
    return list(dict.fromkeys(action for actions in listed for action in actions))
