"""Finding the worst condition cheaply, by successive elimination (Karnin, Koren and Somekh, 2013).

Each round runs the remaining conditions on a few more pictures, and drops those that do least harm. The pictures that
the search never saw then measure the winner, so its luck in the search does not count.

A search can show harm, but not that there is none: it may have dropped the wrong condition. So if it finds no clear
harm, every condition is run after all, as far as the budget allows.
"""

import math
from collections.abc import Sequence

import numpy as np

from hueproof.auditing.budget import Search
from hueproof.auditing.subject import Subject
from hueproof.auditing.thresholds import is_harm

_THINNING = 3  # one in so many conditions survives a round
_FIRST_ROUND_WEIGHT = 2  # it gets more calls, since most conditions are reported from it alone
_MOST_SEARCHED = 0.45  # of the pictures
_CLEAR_LEVEL = 0.995  # high, because a search that falls short of it gets a second chance of a false alarm


def search(subjects: Sequence[Subject], order: np.ndarray, effort: Search) -> list[str]:
    """Run the plan on the start of `order` and its worst conditions on the rest, and return those conditions' keys.

    All subjects meet the same conditions on the same pictures: a condition stays while it is among anyone's worst.
    """
    plan = subjects[0].plan
    in_bfloat16 = [subject.bears_bfloat16() for subject in subjects]
    most_searched = max(1, int(_MOST_SEARCHED * len(order)))
    survivors = _survivor_counts(len(plan.judged))
    weights = [_FIRST_ROUND_WEIGHT] + [1] * (len(survivors) - 1)

    running = list(plan.conditions)  # stress tests take part in the first round only
    seen = 0
    calls_left = effort.calls
    for number, kept in enumerate(survivors):
        calls = calls_left * weights[number] // sum(weights[number:])
        wanted = max(weights[number], calls // len(running))
        positions = order[seen : min(most_searched, seen + wanted)]
        seen += len(positions)
        calls_left -= len(positions) * len(running)
        if len(positions):
            for subject, bfloat16 in zip(subjects, in_bfloat16, strict=True):
                subject.sit(running, positions, bfloat16=bfloat16, title="Searching for what harms")
        running = _worst_of(subjects, [key for key in running if key in plan.judged], kept)
        if not running:
            return []

    fresh = order[seen:][: max(1, effort.fresh_pictures // len(running))]
    _sit_anew(subjects, running, fresh, title="Measuring the worst shift for")
    if not effort.thorough_pictures or all(_is_clearly_harmed(subject, running) for subject in subjects):
        return running
    _sit_anew(subjects, list(plan.judged), order[: effort.thorough_pictures], title="Checking every shift for")
    return list(plan.judged)


def _sit_anew(subjects: Sequence[Subject], keys: list[str], positions: np.ndarray, title: str) -> None:
    """In the models' own precision, and without the marks of the search."""
    for subject in subjects:
        for key in keys:
            del subject.marks[key]
        subject.sit(keys, positions, title=title)


def _is_clearly_harmed(subject: Subject, keys: Sequence[str]) -> bool:
    unshifted = subject.exam.unshifted
    return any(
        is_harm(marks.drop_from(unshifted), marks.drop_interval(unshifted, _CLEAR_LEVEL), marks.task.metric)
        for marks in (subject.marks[key] for key in keys)
    )


def _survivor_counts(conditions: int) -> list[int]:
    """How many conditions are left after each round.

    >>> _survivor_counts(16)
    [6, 2, 1]
    """
    counts = [math.ceil(conditions / _THINNING)]
    while counts[-1] > 1:
        counts.append(math.ceil(counts[-1] / _THINNING))
    return counts


def _worst_of(subjects: Sequence[Subject], keys: Sequence[str], count: int) -> list[str]:
    """Each subject's `count` worst conditions, and on imbalanced data those that are worst for the classes alike."""
    worst: set[str] = set()
    for subject in subjects:
        for balanced in (False, True) if subject.is_imbalanced else (False,):
            standing = {key: _standing(subject, key, balanced) for key in keys}
            worst.update(sorted(keys, key=standing.__getitem__)[:count])
    return [key for key in keys if key in worst]


def _standing(subject: Subject, key: str, balanced: bool) -> float:
    """How well the model does under a condition. Belief is far less noisy than hits, and hits keep it on target."""
    marks = subject.marks[key]
    weights = marks.task.balancing_weights(marks.table) if balanced else None
    return float(np.average(marks["belief"] + marks["quality"], weights=weights))
