"""Saying when a trained model is of no use, or could be much better."""

from collections.abc import Mapping

import numpy as np

from hueproof.tasks import Marks
from hueproof.training.run import ACCURACY, Run

# A model that scores less than this on the pictures that it was trained on has not learnt them.
_FITTED_ACCURACY = 0.85
_FITTED_OVERLAP = 0.5


def _no_better_than_a_constant(split: str, marks: Marks) -> str | None:
    """Accuracy alone would condemn a balanced model, so the balanced accuracy must be near chance too."""
    balanced = marks.balanced()
    if balanced is None:
        return None
    counts = np.bincount(marks["truth"])
    if np.count_nonzero(counts) < 2:
        return f"All {split} pictures are of one class, so their score cannot tell a good model from a constant one."
    baseline = counts.max() / counts.sum()
    chance = 1 / np.count_nonzero(counts)
    if balanced.interval()[0] > chance or marks.interval()[0] > baseline:
        return None
    commonest = marks.task.names[counts.argmax()]
    comparison = f"always answering {commonest!r}, which gets {baseline:.1%}"
    scores = f"It gets {marks.score:.1%} on the {len(marks)} {split} pictures"
    scores += f", and its balanced accuracy is {balanced.score:.1%} where chance is {chance:.1%}"
    if marks.score <= baseline or balanced.score <= chance:
        return f"The model is no better than {comparison}. {scores}."
    return f"The model is not clearly better than {comparison}. {scores}."


def _underfits(run: Run, marks: Marks) -> str | None:
    balanced = marks.balanced() if run.settings.balance else None
    score = (marks if balanced is None else balanced).score
    if score >= (_FITTED_ACCURACY if run.metric == ACCURACY else _FITTED_OVERLAP):
        return None
    metric = run.metric if balanced is None else "balanced accuracy"
    return (
        f"The model underfits: its {metric} is only {score:.1%} on its own training pictures. "
        f"Try more than {run.settings.epochs} epochs, a learning rate other than {run.settings.learning_rate:g}, "
        "or a larger model or size; or check the labels."
    )


def doubts(run: Run, marks: Mapping[str, Marks]) -> list[str]:
    """Warnings about a finished supervised run, from the marks of its splits."""
    judged = next(split for split in ("test", "validation", "train") if split in marks)
    found = [_no_better_than_a_constant(judged, marks[judged]), _underfits(run, marks["train"])]
    return [warning for warning in found if warning]
