"""The audit of one model, or of several side by side."""

import os
from collections.abc import Iterable, Sequence

import numpy as np

from hueproof import processes
from hueproof.auditing.budget import plan_within_budget
from hueproof.auditing.findings import findings, next_steps
from hueproof.auditing.probes import expand
from hueproof.auditing.results import AuditResult, GapPicture, GapSet
from hueproof.auditing.silhouettes import Masks, Segmenter
from hueproof.auditing.subject import Subject, examine
from hueproof.data import Data, DataLike, Pictures, load_data
from hueproof.errors import InputError
from hueproof.files import PathLike
from hueproof.framing import Framing
from hueproof.models import ModelLike, load
from hueproof.tasks.class_matching import ClassMap

_SHOWN_GAP = 24


def _gap_set(group: Sequence[AuditResult], reference: AuditResult, sample: Pictures, framing: Framing) -> GapSet:
    all_wrong = np.all([~result.hits for result in group], 0)
    same_wrong = all_wrong & np.all([np.equal(result.answers, group[0].answers) for result in group], 0)
    gap = np.flatnonzero(same_wrong & reference.hits)
    images = [image for batch in sample.take(gap[:_SHOWN_GAP]).batches(framing, _SHOWN_GAP) for image in batch]
    pictures = [
        GapPicture(sample.name(at), reference.answers[at], group[0].answers[at], images[n] if n < len(images) else None)
        for n, at in enumerate(gap.tolist())
    ]
    return GapSet(reference.model, int(all_wrong.sum()), int(same_wrong.sum()), pictures)


def _as_typed(argument: object, placeholder: str) -> str:
    if isinstance(argument, Data):
        return argument.name
    if isinstance(argument, str | os.PathLike):
        return os.fspath(argument)
    return getattr(argument, "spec", None) or placeholder


def audit(
    model: ModelLike,
    data: DataLike,
    *,
    probes: str | Iterable[str] | None = None,
    limit: int | None = None,
    steps: int | None = None,
    split: str | None = None,
    seed: int = 0,
    class_map: ClassMap | None = None,
    restrict: bool = False,
    masks: PathLike | None = None,
    segmenter: str | None = None,
    beside: Sequence[ModelLike] = (),
    reference: ModelLike | None = None,
) -> AuditResult:
    """Measure how a model's answers change when colour shifts.

    Args:
        model: Anything that `load` opens, or a callable from sRGB (B, 3, H, W) in [0, 1] to scores.
        data: Anything that `load_data` opens. Without matching labels, the scores are agreement with the model itself.
        probes: Names, or `"all"`. By default, those that matter most.
        limit: How many pictures to draw. By default, as many as take a few minutes.
        steps: Points in each sweep.
        split: By default test, or else validation.
        seed: Picks the sample.
        class_map: From the data's class names to the model's names or numbers: a mapping, or a JSON or CSV file.
        restrict: Let only the matched outputs compete.
        masks: A folder of object masks, for the silhouette probe.
        segmenter: A Hugging Face segmentation model to make the masks.
        beside: More models to audit on the same pictures.
        reference: One more model, and the gap set: pictures that it gets right and all others get wrong alike.
    """
    names, demanded = expand(probes)
    if seed < 0:
        raise InputError(f"seed must not be negative, as {seed} is")
    if masks is not None and segmenter is not None:
        raise InputError("give masks or a segmenter, not both")
    has_masks = masks is not None or segmenter is not None
    dataset = load_data(data)
    split, pictures = dataset.pick(split)
    pictures.sample(limit)  # refuses a bad limit before any model is loaded
    models = [load(each) for each in (model, *beside, *([] if reference is None else [reference]))]
    subjects = [Subject.of(each, pictures, class_map, restrict) for each in models]
    if reference is not None and not all(subject.matching.outputs or subject.model.embeds_only for subject in subjects):
        raise InputError("a reference needs labels that match every model's classes")
    if skipped := [label for subject in subjects for label in subject.matching.skipped]:
        pictures = pictures.take(np.flatnonzero(~np.isin(np.asarray(pictures.labels), skipped)))
    if not len(pictures):
        raise InputError("the class map leaves out every picture")
    price = sum(subject.price for subject in subjects)
    plan, affordable = plan_within_budget(
        names, probes is None, steps, limit or len(pictures), price, processes.start()
    )
    sample = pictures.sample(limit or affordable, seed)
    shared_notes = dataset.notes()
    if len(sample) < len(pictures) and limit is None:
        shared_notes.append(
            f"To finish in minutes, {len(sample):,} of {len(pictures):,} pictures were drawn; --limit takes more."
        )
    if split == "train":
        shared_notes.append("These are training pictures, so scores may flatter the model.")
    silhouettes, results = segmenter and Segmenter(segmenter), list[AuditResult]()
    for subject in subjects:
        obstacles = {probe: why for probe, why in subject.obstacles(sample, has_masks).items() if probe in names}
        if refused := [probe for probe in obstacles if probe in demanded]:
            raise InputError(f"the probe {refused[0]} cannot run: {obstacles[refused[0]]}")
        if has_masks:
            plan.add_variant(
                "silhouettes", "silhouettes", silhouettes or Masks(masks or "", sample, subject.framing), False
            )
        about = {"data": dataset.name, "split": split, "available": len(pictures)}
        result = examine(subject, sample, plan, [probe for probe in names if probe not in obstacles], about)
        result.notes += shared_notes + [
            f"The probe {probe} was passed over: {why}." for probe, why in obstacles.items() if probes
        ]
        if any(result.model == earlier.model for earlier in results):
            result.model += f" ({len(results) + 1})"
        result.findings = findings(result)
        results.append(result)
    first = results[0]
    first.beside, first.next_steps = results[1:], next_steps(first, _as_typed(model, "MODEL"), _as_typed(data, "DATA"))
    if reference is not None:
        first.gap = _gap_set(results[:-1], results[-1], sample, subjects[0].framing)
    return first
