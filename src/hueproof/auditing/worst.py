"""The loss under the worst condition, measured on other pictures than those that picked it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hueproof.auditing.results import Worst
from hueproof.auditing.scoring import outcome
from hueproof.auditing.subject import Subject
from hueproof.tasks import Marks

_FOLDS = 3
# The folds' picks lean on one another, so a 95% interval would be too narrow. In simulations this one is not.
_CROSS_FITTED_LEVEL = 0.98
# Balanced accuracy is a second chance of a false alarm, and gets a small part of the allowance for one.
_BALANCED_LEVEL = 0.995


def _lowest(marks: Mapping[str, Marks]) -> str:
    return min(marks, key=lambda key: (marks[key].score, marks[key]["belief"].mean()))


def cross_fit(marks: Mapping[str, Marks], order: np.ndarray) -> Marks:
    """Each fold of the pictures under the condition that is worst on the other folds."""
    folds = np.array_split(order, min(_FOLDS, len(order)))
    parts = []
    for fold in folds:
        others = np.setdiff1d(order, fold) if len(folds) > 1 else fold
        picked = _lowest({key: each.at(others) for key, each in marks.items()})
        parts.append(marks[picked].at(fold))
    return Marks.join(parts)


def measure_worst(subject: Subject, keys: list[str], order: np.ndarray, *, balanced: bool = False) -> Worst:
    """The worst of these conditions, which were all run on the same pictures. `order` is a random one of the sample."""
    unshifted = replace(subject.exam.unshifted, is_balanced=balanced)
    marks = {key: replace(subject.marks[key], is_balanced=balanced) for key in keys}
    key = _lowest(marks)
    title = subject.plan.conditions[key].title
    as_seen = outcome(title, marks[key], unshifted)

    honest = marks[key]
    level = 0.95
    if len(keys) > 1:
        honest = cross_fit(marks, order[np.isin(order, honest.positions)])
        level = _CROSS_FITTED_LEVEL
    measured = outcome(title, honest, unshifted, _BALANCED_LEVEL if balanced else level)
    # A fold that picks a milder condition makes the loss look small. So the hopeful end of each interval comes from
    # the held-out pictures, and the other end from the lowest score that was seen.
    return Worst(
        key=key,
        probe=subject.plan.judged[key],
        title=title,
        metric="balanced accuracy" if balanced else subject.exam.task.metric,
        pictures=len(honest),
        unshifted=unshifted.score,
        score=measured.score,
        interval=(min(as_seen.interval[0], measured.score), measured.interval[1]),
        drop=measured.drop,
        drop_interval=(measured.drop_interval[0], max(as_seen.drop_interval[1], measured.drop)),
        confidence_wrong=as_seen.confidence_wrong,
    )
