"""From marks to the figures of a result."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from hueproof.auditing.plan import GRID_DEGREES, GRID_SATURATIONS, UNSHIFTED, Plan
from hueproof.auditing.results import ClassScore, Grid, GroupScore, Outcome, Sweep
from hueproof.auditing.subject import Subject
from hueproof.color import ACTIONS
from hueproof.tasks import Marks
from hueproof.tasks.statistics import calibration_error


def _scale(whole: float, part: float) -> float:
    """Some pictures are easier than others. This factor takes a score on a part of them to the whole sample."""
    return whole / part if part else 1.0


def outcome(title: str, marks: Marks, unshifted: Marks, level: float = 0.95) -> Outcome:
    """The figures of one condition. If it saw only some of the pictures, they are scaled to stand for all."""
    before = unshifted.at(marks.positions).score
    scale = 1.0 if len(marks) == len(unshifted) else _scale(unshifted.score, before)
    low, high = marks.interval(level)
    least, most = marks.drop_interval(unshifted, level)
    score = min(1.0, scale * marks.score)

    confidence_right = confidence_wrong = calibration = None
    if "confidence" in marks.table:
        confidence = marks["confidence"]
        hits = marks["quality"]
        confidence_right = float(confidence[hits].mean()) if hits.any() else None
        confidence_wrong = None if hits.all() else float(confidence[~hits].mean())
        calibration = calibration_error(confidence, hits) if marks.task.labelled else None
    return Outcome(
        title=title,
        pictures=len(marks),
        score=score,
        interval=(min(score, scale * low), min(1.0, scale * high)),
        drop=scale * before - score,
        drop_interval=(max(-1.0, scale * least), min(1.0, scale * most)),
        agreement=float(marks["agreement"].mean()),
        confidence_right=confidence_right,
        confidence_wrong=confidence_wrong,
        calibration_error=calibration,
    )


def outcomes(subject: Subject) -> dict[str, Outcome]:
    """Of every condition by its key, the unshifted one included."""
    unshifted = subject.exam.unshifted
    conditions = subject.plan.conditions
    shifted = {key: outcome(conditions[key].title, subject.marks[key], unshifted) for key in conditions}
    return {UNSHIFTED: outcome("no shift", unshifted, unshifted), **shifted}


def sweep(name: str, plan: Plan, by_key: Mapping[str, Outcome]) -> Sweep:
    amounts = list(plan.sweeps[name])
    swept = [by_key[key] for key in plan.sweeps[name].values()]
    scores = [each.score for each in swept]
    return Sweep(
        title=ACTIONS[name].title,
        unit=ACTIONS[name].unit,
        amounts=amounts,
        scores=scores,
        mean=float(np.mean(scores)),
        worst=min(scores),
        worst_amount=amounts[int(np.argmin(scores))],
        outcomes=swept,
        range=plan.ranges.get(name),
    )


def grid(plan: Plan, by_key: Mapping[str, Outcome]) -> Grid | None:
    scores = [[by_key[key].score for key in row] for row in plan.grid]
    return Grid(list(GRID_DEGREES), list(GRID_SATURATIONS), scores) if scores else None


def _by_class(marks: Marks, unshifted: Marks) -> dict[str, float]:
    scores = {each.name: each.score for each in marks.class_results()}
    if len(marks) == len(unshifted):
        return scores
    whole = {each.name: each.score for each in unshifted.class_results()}
    return {
        each.name: min(1.0, scores[each.name] * _scale(whole[each.name], each.score))
        for each in unshifted.at(marks.positions).class_results()
        if each.name in scores
    }


def class_scores(subject: Subject, keys: list[str], worst: str | None) -> list[ClassScore]:
    """Each class's score without a shift, over the colour shifts among `keys`, and under the `worst` condition."""
    unshifted = subject.exam.unshifted
    shifted = defaultdict(list)
    for key in keys:
        if subject.plan.conditions[key].is_colour:
            for name, score in _by_class(subject.marks[key], unshifted).items():
                shifted[name].append(score)
    under_worst = {} if worst is None else _by_class(subject.marks[worst], unshifted)
    scores = [
        ClassScore(
            name=each.name,
            pictures=each.pictures,
            score=each.score,
            shifted=float(np.mean(shifted[each.name])) if shifted[each.name] else None,
            worst=under_worst.get(each.name),
        )
        for each in unshifted.class_results()
    ]

    def evident_loss(each: ClassScore) -> float:
        """A class of few pictures does not lead the list on their word alone."""
        return 0.0 if each.worst is None else (each.score - each.worst) * each.pictures / (each.pictures + 2)

    return sorted(scores, key=evident_loss, reverse=True)


def group_scores(subject: Subject, groups: np.ndarray, worst: str | None) -> list[GroupScore]:
    """The scores of each group, from the lowest up. `groups` names each picture's."""
    scores = []
    for name in np.unique(groups):
        unshifted = subject.exam.unshifted.at(np.flatnonzero(groups == name))
        balanced = unshifted.balanced() if subject.exam.task.labelled else None
        under_worst = None
        if worst is not None:
            marks = subject.marks[worst]
            if len(rows := np.flatnonzero(groups[marks.positions] == name)):
                under_worst = outcome(subject.plan.conditions[worst].title, marks.take(rows), unshifted)
        scores.append(
            GroupScore(
                name=str(name),
                pictures=len(unshifted),
                score=unshifted.score,
                interval=unshifted.interval(),
                balanced_accuracy=None if balanced is None else balanced.score,
                worst=under_worst,
            )
        )
    return sorted(scores, key=lambda each: each.score)
