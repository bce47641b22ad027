"""The pictures that a report shows: answers that a shift changes, and those that only a reference model gets right."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch

from hueproof.auditing.results import AuditResult, Flip, GapPicture, GapSet
from hueproof.auditing.subject import Subject
from hueproof.data import Pictures, to_bytes
from hueproof.tasks import Exam, Marks
from hueproof.tasks.feeding import feed

_SHOWN_CONDITIONS = 6
_SHOWN_GAP = 24


def _most_changed(marks: Marks, unshifted: Marks) -> list[int]:
    """The positions of the pictures whose answers got worse, from the firmest change down."""
    before = unshifted.at(marks.positions)
    lost = before["quality"].astype(float) - marks["quality"]
    severity = lost + before["belief"] - marks["belief"]
    rows = np.argsort(-severity, kind="stable")
    return marks.positions[rows[lost[rows] > 0]].tolist()


def flips(subject: Subject, keys: Sequence[str], count: int) -> list[Flip]:
    """Up to `count` pictures, taken in turn from the first colour shifts among `keys` that change any."""
    exam = subject.exam
    conditions = subject.plan.conditions
    ranked = {key: _most_changed(subject.marks[key], exam.unshifted) for key in keys if conditions[key].is_colour}
    queues = [[(position, key) for position in positions] for key, positions in ranked.items() if positions]
    chosen: dict[int, str] = {}
    for position, key in filter(None, itertools.chain(*itertools.zip_longest(*queues[:_SHOWN_CONDITIONS]))):
        if len(chosen) < count:
            chosen.setdefault(position, key)

    found = []
    for position, key in chosen.items():
        shown = exam.illustrate(position, conditions[key].change)
        if shown.answer_before != shown.answer_after:  # a change that only bfloat16 made is gone now
            found.append(
                Flip(
                    picture=exam.pictures.name(position),
                    shift=conditions[key].title,
                    before=shown.answer_before,
                    after=shown.answer_after,
                    original=shown.before,
                    shifted=shown.after,
                )
            )
    return found


def as_fed(exam: Exam, position: int) -> np.ndarray:
    """One picture as the model gets it, in bytes (H, W, 3)."""
    return to_bytes(next(feed(exam.pictures.take(np.array([position])), exam.framing, torch.device("cpu")))[0])


def gap_set(others: Sequence[AuditResult], reference: AuditResult, exam: Exam, split: Pictures) -> GapSet:
    """`exam` is that of any of the models, and `split` has the pictures from which its sample was drawn."""
    answers = others[0].answers
    all_wrong = np.all([~result.hits for result in others], 0)
    same_wrong = all_wrong & np.all([np.equal(result.answers, answers) for result in others], 0)
    gap = np.flatnonzero(same_wrong & reference.hits)
    pictures = [
        GapPicture(
            picture=exam.pictures.name(position),
            label=reference.answers[position],
            answer=answers[position],
            image=as_fed(exam, position) if number < _SHOWN_GAP else None,
        )
        for number, position in enumerate(gap.tolist())
    ]
    return GapSet(
        reference=reference.model,
        all_wrong=int(all_wrong.sum()),
        same_wrong=int(same_wrong.sum()),
        pictures=pictures,
        positions=np.flatnonzero(np.isin(split.indices, exam.pictures.indices[gap])).tolist(),
    )
