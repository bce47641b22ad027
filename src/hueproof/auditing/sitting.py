"""Choosing the pictures and the conditions, and putting all models through them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hueproof.auditing.budget import Effort, choose_effort
from hueproof.auditing.conditions import Condition
from hueproof.auditing.options import Options
from hueproof.auditing.probes import Probes
from hueproof.auditing.search import search
from hueproof.auditing.silhouettes import Masks, Segmenter
from hueproof.auditing.studies import obstacles
from hueproof.auditing.subject import Subject
from hueproof.color import looks_like_he
from hueproof.data import Data, Pictures, to_float
from hueproof.errors import some
from hueproof.framing import Framing
from hueproof.tasks import Exam

_LOOKED_AT = 32  # pictures that tell whether the data is stained tissue
_LOOKED_AT_SIDE = 64


@dataclass(frozen=True)
class Sitting:
    """What the models of one audit share.

    Attributes:
        available: How many pictures there were to draw from.
        order: The drawn pictures' positions in a random order, any stretch of which has the classes in proportion.
        groups: Each drawn picture's group, if scores are wanted for groups.
    """

    subjects: list[Subject]
    probes: Probes
    effort: Effort
    data: str
    split: str
    available: int
    order: np.ndarray
    groups: np.ndarray | None
    notes: list[str]


def prepare(exams: Sequence[Exam], dataset: Data, options: Options, *, has_target: bool) -> Sitting:
    """`exams` have one model each, and all of the split's pictures."""
    split, _ = dataset.pick(options.split)
    available = exams[0].pictures
    notes = dataset.notes()
    if split == "train":
        notes.append("These are training pictures, so scores may flatter the model.")
    probes = options.probes
    if probes.by_default and _is_stained_tissue(available):
        probes = probes.for_stained_tissue()
        notes.append(
            "The pictures look like H&E, so the shifts are those of stains and scanners. "
            "For a camera's, use --probes camera."
        )

    costs = [exam.call_cost for exam in exams]
    effort = choose_effort(probes, costs, len(available), options.limit, has_target=has_target)
    drawn = available.sample(effort.pictures, options.seed, proportional=True)
    if len(drawn) < len(available) and options.limit is None:
        notes.append(f"To finish in minutes, {len(drawn):,} of {len(available):,} pictures were drawn (see --limit).")
    groups = None
    if options.by is not None:
        groups = drawn.groups(options.by)
        if len(unseen := np.setdiff1d(available.groups(options.by), groups)):
            notes.append(f"No picture was drawn from the groups {some(unseen)} (see --limit).")
    exams = [exam.on(drawn) for exam in exams]

    passed_over: dict[str, str] = {}
    for exam in exams:
        passed_over |= obstacles(probes, exam, has_masks=options.has_masks)
    if not probes.by_default:
        notes += [f"The probe {probe} was passed over: {why}." for probe, why in passed_over.items()]
    probes = probes.without(passed_over)

    subjects = [Subject(exam, probes.plan(effort.detail)) for exam in exams]
    if options.has_masks:
        _add_silhouettes(subjects, options)
    return Sitting(
        subjects=subjects,
        probes=probes,
        effort=effort,
        data=dataset.name,
        split=split,
        available=len(available),
        order=drawn.drawn_order(options.seed, proportional=True),
        groups=groups,
        notes=notes,
    )


def run(sitting: Sitting) -> list[str]:
    """Mark every subject, and return the keys of the conditions among which the worst is to be found."""
    if sitting.effort.search is not None:
        return search(sitting.subjects, sitting.order, sitting.effort.search)
    for subject in sitting.subjects:
        subject.sit(list(subject.plan.conditions), sitting.order, title="Auditing")
    return list(sitting.subjects[0].plan.judged)


def _is_stained_tissue(pictures: Pictures) -> bool:
    few = pictures.sample(_LOOKED_AT)
    return looks_like_he(to_float(next(few.batches(Framing.square(_LOOKED_AT_SIDE), len(few), draft=True))))


def _add_silhouettes(subjects: Sequence[Subject], options: Options) -> None:
    segmenter = None if options.segmenter is None else Segmenter(options.segmenter)
    for subject in subjects:
        change = segmenter or Masks(options.masks or "", subject.exam.pictures, subject.exam.framing)
        subject.plan.add_variant("silhouettes", Condition("silhouettes", change, is_colour=False))
