"""Hardening against random shifts, when there are no pictures of a target."""

from statistics import fmean

from hueproof.errors import InputError
from hueproof.hardening.balance_fit import fit_balance
from hueproof.hardening.choice import UNCHANGED, Choice, Method, Trial, best_of
from hueproof.hardening.distillation import RandomShift, distil
from hueproof.hardening.shelf import Shelf
from hueproof.hardening.shifts import as_change
from hueproof.models import Model
from hueproof.tasks import Exam, Marks, unchanged

_MARGIN = 0.002


def merit(marks: Marks) -> float:
    """How right the answers are, and how firm. Firmness tells fixes apart on far fewer pictures."""
    return float(marks["quality"].mean() + marks["belief"].mean()) / 2


def harden_against(
    exam: Exam,
    shelf: Shelf,
    learned: RandomShift,
    tested: RandomShift,
    method: Method,
    seed: int,
    keeps_source: bool = True,
) -> Choice:
    """Fit on the shelf's pictures under `learned`, and choose on the exam's, which are others, under `tested`."""
    original = exam.model
    changes = [as_change(tested, seed), *([unchanged] if keeps_source else [])]
    models: dict[str, Model] = {}
    merits: dict[str, float] = {}

    def enter(fix: str, model: Model) -> None:
        models[fix] = model
        merits[fix] = fmean(map(merit, exam.run(changes, model=model, title=f"Trying {fix}")))

    enter(UNCHANGED, original)
    if method != "distil":
        enter("balance", original.replace(corrections=[fit_balance(shelf, learned, seed)]))
    if method != "balance":
        # Distillation makes up for some of a balance's faults, so the balance stays unless it does clear harm.
        keeps_balance = merits.get("balance", 0) > merits[UNCHANGED] - 0.02
        student = distil(original, models["balance" if keeps_balance else UNCHANGED], shelf, learned, seed)
        if student is not None:
            enter("balance and distillation" if keeps_balance else "distillation", student)
        elif method == "distil":
            raise InputError(f"{original.name} has no early layers that can be tuned; choose another method")
    fix = best_of(merits, _MARGIN)
    measure = "score on shifted and unshifted pictures" if keeps_source else "score on shifted pictures"
    trials = [Trial(name, measure, value) for name, value in merits.items()]
    return Choice(fix, models[fix], trials, "none of the fixes helps" if fix == UNCHANGED else None)
