"""The conditions of one audit, and the sweeps and variants that they make up."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hueproof.auditing.conditions import Condition, shifted
from hueproof.color import ACTIONS, ColorAction

UNSHIFTED = "unshifted"
GRID_DEGREES = (-120.0, -60.0, 0.0, 60.0, 120.0, 180.0)
GRID_SATURATIONS = (-0.5, -0.25, 0.0, 0.25, 0.5)


@dataclass
class Plan:
    """Each condition is run once, however many probes share it. All other fields hold the conditions' keys.

    Attributes:
        conditions: All but the unshifted one.
        judged: The conditions that count for the verdict, each with its probe. The others are stress tests.
        ranges: The amounts that are met in practice, for each sweep that has such a range.
    """

    conditions: dict[str, Condition] = field(default_factory=dict)
    judged: dict[str, str] = field(default_factory=dict)
    sweeps: dict[str, dict[float, str]] = field(default_factory=dict)
    variants: list[str] = field(default_factory=list)
    grid: list[list[str]] = field(default_factory=list)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def stress_tests(self) -> list[str]:
        """The sweeps and variants of which no condition is judged."""
        probes = {name: list(keys.values()) for name, keys in self.sweeps.items()}
        probes |= {key: [key] for key in self.variants}
        return [name for name, keys in probes.items() if not self.judged.keys() & keys]

    def add_sweep(self, action: ColorAction, amounts: Sequence[float], *, judged: bool = True) -> None:
        probe = action.name if judged else None
        self.sweeps[action.name] = {amount: self._add_shifts([(action, amount)], probe) for amount in amounts}

    def add_variant(self, key: str, condition: Condition, *, judged: bool = True) -> None:
        self._add(key, condition, key if judged else None)
        self.variants.append(key)

    def add_grid(self) -> None:
        hue = ACTIONS["hue"]
        saturation = ACTIONS["sat"]
        self.grid = [
            [self._add_shifts([(hue, degrees), (saturation, added)], "hue-sat") for degrees in GRID_DEGREES]
            for added in GRID_SATURATIONS
        ]

    def _add_shifts(self, shifts: Sequence[tuple[ColorAction, float]], probe: str | None) -> str:
        applied = [
            (action, action.bounds[1] if action.periodic and amount == action.bounds[0] else amount)
            for action, amount in shifts
            if amount
        ]
        if not applied:
            return UNSHIFTED
        key = " ".join(f"{action.name}={amount}" for action, amount in applied)
        self._add(key, shifted(applied), probe)
        return key

    def _add(self, key: str, condition: Condition, probe: str | None) -> None:
        self.conditions.setdefault(key, condition)
        if probe is not None:
            self.judged.setdefault(key, probe)
