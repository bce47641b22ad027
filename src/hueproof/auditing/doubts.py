"""Reasons why an audit's scores may not mean what they seem to."""

from dataclasses import dataclass

import numpy as np

from hueproof.auditing.conditions import FIXED
from hueproof.auditing.subject import Subject
from hueproof.tasks import Exam, Marks

_FINDS_NOTHING = 0.02  # the chance level of a task that has no commonest class to name
_NEAR_CHANCE = 0.1
_POOR = 0.5
_FAR_BETTER = 0.1
_SURELY_BETTER = 0.5
_MOST_TRIED_AS_BGR = 64


@dataclass(frozen=True)
class Doubt:
    """With any doubt, the audit does not say "no harm", and its gate does not pass."""

    reason: str
    advice: str
    voids_harm: bool = True  # whether a loss would mean nothing either


def find_doubt(subject: Subject) -> Doubt | None:
    exam = subject.exam
    if problem := exam.task.matching.problem:
        return Doubt(
            reason=f"{problem.rstrip('.')}, so there is no {exam.task.labelled_metric}",
            advice="Mend the names, or match them with --class-map.",
        )
    if exam.task.labelled and (doubt := _misread_pictures(subject) or _chance_level(exam)):
        return doubt
    if "answer" in exam.unshifted.table and len(exam) > 1 and len(np.unique(exam.unshifted["answer"])) == 1:
        return Doubt(
            reason="the model gives every picture the same answer, as a broken one would",
            advice="Audit it on pictures of several classes.",
            voids_harm=False,
        )
    return None


def _is_near(marks: Marks, chance: float) -> bool:
    margin = min(_NEAR_CHANCE, chance + 0.01)
    lead = marks.score - chance
    return lead <= margin / 4 or (lead <= margin and marks.interval()[0] <= chance)


def _chance_level(exam: Exam) -> Doubt | None:
    marks = exam.unshifted
    baseline = exam.summary().get("majority baseline")
    if baseline == 1 or not _is_near(marks, baseline or _FINDS_NOTHING):
        return None
    # A model that is tuned for a rare class may well be less accurate than one that never names it.
    balanced = marks.balanced()
    if balanced is not None and not _is_near(balanced, 1 / len(marks.class_results())):
        return None
    chance = "chance" if baseline is None else f"always naming the commonest class ({baseline:.1%})"
    return Doubt(
        reason=f"the model's {exam.task.metric}, {marks.score:.1%}, is no better than {chance}",
        advice="Unless it is untrained, that is likely a mismatch: check the order of its classes (--classes), "
        "of its channels (RGB or BGR), and its normalisation (--mean and --std).",
    )


def _misread_pictures(subject: Subject) -> Doubt | None:
    """A model that does poorly is also tried with red and blue swapped, as OpenCV and Caffe have them."""
    exam = subject.exam
    score = exam.unshifted.score
    chance = exam.summary().get("majority baseline", _FINDS_NOTHING)
    if score - chance >= _POOR * (1 - chance):
        return None
    affordable = min(map(len, subject.marks.values()), default=len(exam))
    positions = exam.pictures.drawn_order(proportional=True)[: min(affordable, _MOST_TRIED_AS_BGR)]
    swapped = exam.run([FIXED["channel-swaps"]["swap-bgr"].change], positions, title="Trying BGR")[0]
    gain = -swapped.drop_from(exam.unshifted)
    is_sure = swapped.drop_interval(exam.unshifted)[1] < 0 or (gain >= _SURELY_BETTER and swapped.score == 1)
    if gain < _FAR_BETTER or not is_sure:
        return None
    given, other = ("BGR", "RGB") if exam.model.load_options.get("channels") == "bgr" else ("RGB", "BGR")
    return Doubt(
        reason=f"the model was given {given}, but seems to read {other}: with red and blue swapped, its "
        f"{exam.task.metric} rises from {swapped.score - gain:.1%} to {swapped.score:.1%}",
        advice=f"Load it with --channels {other.lower()}.",
    )
