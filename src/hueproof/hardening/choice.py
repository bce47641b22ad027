"""The fixes that were tried, and the one that was chosen."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from hueproof.drifting import Drift
from hueproof.models import Model
from hueproof.tasks import Table

Method = Literal["auto", "color-map", "norms", "balance", "distil"]
UNCHANGED = "no change"
_DOUBT = 1.0  # standard errors by which a fix must be worse to be dropped


@dataclass(frozen=True)
class Trial:
    """How one fix did in one comparison. Higher is better, and only figures of the same `measure` can be compared."""

    fix: str
    measure: str
    merit: float


@dataclass(frozen=True)
class Choice:
    fix: str
    model: Model
    trials: list[Trial] = field(default_factory=list)
    reason: str | None = None  # why the model is left as it is
    drift: Drift | None = None  # the account of the target that the fix rests on

    @property
    def is_unchanged(self) -> bool:
        return self.fix == UNCHANGED


def merits(marks: Table) -> np.ndarray:
    """How right each answer is, and how firm. Firmness tells fixes apart on far fewer pictures."""
    return (marks["quality"] + marks["belief"]) / 2


def mean_merit(marks: Table) -> float:
    return float(merits(marks).mean())


def is_clearly_worse(merits: np.ndarray, others: np.ndarray) -> bool:
    """Few pictures are spared for choosing, and what is learned usually helps. So it has the benefit of the doubt."""
    gains = merits - others
    return bool(gains.mean() + _DOUBT * gains.std() / np.sqrt(len(gains)) <= 0)
