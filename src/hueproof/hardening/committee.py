"""Comparing fixes by their answers on the unlabelled target. It serves models whose layers are hidden."""

import numpy as np

from hueproof.data import Pictures
from hueproof.errors import InputError
from hueproof.hardening.choice import UNCHANGED, mean_merit
from hueproof.models import Model
from hueproof.tasks import Exam

_MULTIPLY_ADDS = 1.5e12  # for all fixes to answer on the target
_JUDGED = (8, 300)  # the fewest and the most pictures


def agreements(exam: Exam, models: dict[str, Model], target: Pictures) -> dict[str, dict[str, float]]:
    """How far each model's answers on the target bear out each other's: `[judge][judged]`."""
    unlabelled = exam.without_labels().on(target.sample(exam.affordable(_MULTIPLY_ADDS / len(models), *_JUDGED)))
    sittings = {fix: unlabelled.of_model(model) for fix, model in models.items()}
    positions = np.arange(len(unlabelled))
    found = {}
    for judge, sitting in sittings.items():
        try:
            task = sitting.task
        except InputError:  # a detector that finds nothing has nothing to judge by
            continue
        truth = task.as_truth(sitting.answers, positions)
        found[judge] = {fix: mean_merit(task.mark(other.answers, truth)) for fix, other in sittings.items()}
    return found


def votes(exam: Exam, models: dict[str, Model], target: Pictures) -> dict[str, float]:
    """Fixes go wrong in different ways, and right in the same way. So the one nearest to all others is seldom bad."""
    rows = agreements(exam, models, target)
    return {
        fix: float(np.mean([row[fix] for judge, row in rows.items() if judge not in (fix, UNCHANGED)] or [1.0]))
        for fix in models
    }
