"""Hardening against random shifts: a balance for each picture, and then a distillation for what that leaves."""

from dataclasses import dataclass

import numpy as np

from hueproof.errors import InputError
from hueproof.hardening.balance_fit import fit_balance
from hueproof.hardening.choice import UNCHANGED, Choice, Method, Trial, is_clearly_worse, merits
from hueproof.hardening.distillation import RandomShift, distil
from hueproof.hardening.shelf import Shelf
from hueproof.hardening.shifts import as_change
from hueproof.models import Model
from hueproof.tasks import Exam, unchanged

# Without labels every changed answer looks like a loss, though on unshifted pictures most are as good as before.
_UNLABELLED_WEIGHT = 0.3


@dataclass(frozen=True)
class Curriculum:
    """The random shifts that each stage learns from, and those that the stages are tested on."""

    balance: RandomShift
    distillation: RandomShift
    test: RandomShift
    keeps_source: bool = True


@dataclass(frozen=True)
class _Entry:
    fix: str
    model: Model
    merits: np.ndarray  # of each picture

    def is_worse_than(self, other: _Entry) -> bool:
        return is_clearly_worse(self.merits, other.merits)


def harden_against(exam: Exam, shelf: Shelf, shifts: Curriculum, method: Method, seed: int) -> Choice:
    """Fit on the shelf's pictures, and choose on the exam's, which are others."""
    original = exam.model
    changes = [as_change(shifts.test, seed)]
    weights = [1.0]
    if shifts.keeps_source:
        changes.append(unchanged)
        weights.append(1.0 if exam.task.labelled else _UNLABELLED_WEIGHT)
    measure = "score on shifted and unshifted pictures" if shifts.keeps_source else "score on shifted pictures"
    trials = []

    def enter(fix: str, model: Model) -> _Entry:
        marks = exam.run(changes, model=model, title=f"Trying {fix}")
        entry = _Entry(fix, model, np.average([merits(each.table) for each in marks], axis=0, weights=weights))
        trials.append(Trial(fix, measure, float(entry.merits.mean())))
        return entry

    best = plain = enter(UNCHANGED, original)
    if method != "distil":
        balanced = enter("a balance", original.replace(corrections=[fit_balance(shelf, shifts.balance, seed)]))
        best = best if balanced.is_worse_than(best) else balanced
    if method != "balance":
        student = distil(original, best.model, shelf, shifts.distillation, seed)
        if student is None and method == "distil":
            raise InputError(f"{original.name} has no early layers that can be tuned; choose another method")
        if student is not None:
            distilled = enter("distillation" if best is plain else "a balance and distillation", student)
            best = best if distilled.is_worse_than(best) or distilled.is_worse_than(plain) else distilled
    return Choice(best.fix, best.model, trials, "none of the fixes helps" if best is plain else None)
