"""The audit of one model, or of several side by side."""

import functools
import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from hueproof import processes
from hueproof.auditing import colour_cues
from hueproof.auditing.budget import pass_cost, plan_within_budget
from hueproof.auditing.findings import findings, next_steps
from hueproof.auditing.matching import ClassMap, Matching, match_classes
from hueproof.auditing.passes import Observations, Observer, observe
from hueproof.auditing.probes import UNSHIFTED, Plan, expand
from hueproof.auditing.results import AuditResult, GapPicture, GapSet
from hueproof.auditing.scoring import Answers
from hueproof.auditing.selectivity import Selectivity, watched_layers
from hueproof.auditing.silhouettes import Masks, Segmenter
from hueproof.data import Data, DataLike, Pictures, load_data
from hueproof.errors import InputError
from hueproof.files import PathLike
from hueproof.framing import Framing
from hueproof.models import Classifier, ModelLike, load
from hueproof.models.running import running
from hueproof.training.evaluate import knn_predict, nearest_neighbours

_SHOWN_GAP = 24


@dataclass
class _Subject:
    """A model, ready to be audited on some pictures."""

    model: Classifier
    framing: Framing
    outputs: int
    matching: Matching
    price: float

    @classmethod
    def of(cls, model: Classifier, pictures: Pictures, class_map: ClassMap | None, restrict: bool) -> "_Subject":
        framing, matching = model.framing or pictures.natural_framing(), Matching()
        with running(model) as device:
            outputs = model.checked(torch.full((2, 3, *framing.size), 0.5, device=device)).shape[1]
            price = pass_cost(model, framing)
        if pictures.labels is not None and not model.embeds_only:
            present = np.unique(pictures.labels).tolist()
            matching = match_classes(pictures.classes, present, model.classes, outputs, class_map, restrict)
        elif class_map is not None or restrict:
            raise InputError("class_map and restrict need labelled pictures and a model that has classes")
        return cls(model, framing, outputs, matching, price)

    def answers(self, plan: Plan, seen: Observations, sample: Pictures) -> Answers:
        if not self.model.embeds_only:
            own = self.model.classes or [f"output {index}" for index in range(self.outputs)]
            names = [*sample.classes, *(name.split(",")[0] for name in own)]
            labels = sample.labels if self.matching.outputs else None
            return Answers(plan, seen.rows["answers"].numpy(), seen.rows["confidence"].numpy(), labels, names)
        columns = seen.rows["outputs"].unbind(1)
        if colour_cues.has_repeats(sample.labels):
            targets = torch.as_tensor(sample.labels)
            votes = [knn_predict(shifted, columns[0], targets, skip_own=True) for shifted in columns]
            return Answers(plan, torch.stack(votes, 1).numpy(), None, sample.labels, sample.classes)
        nearest = torch.cat([nearest_neighbours(shifted, columns[0], 1)[1] for shifted in columns], 1)
        return Answers(plan, nearest.numpy(), None, None, [sample.name(position) for position in range(len(sample))])

    def obstacles(self, sample: Pictures, has_masks: bool) -> dict[str, str]:
        """Why each probe that cannot run cannot."""
        scored = bool(self.matching.outputs) or (self.model.embeds_only and colour_cues.has_repeats(sample.labels))
        reasons = {
            "silhouettes": not has_masks and "it needs --masks or --segmenter",
            "texture": (sample.textures is None or not scored)
            and "it needs matched classes and a texture_label column",
            "shortcuts": not colour_cues.has_repeats(sample.labels)
            and "it needs labels, with several pictures a class",
            "embeddings": len(sample) <= colour_cues.NEIGHBOURS and "there are too few pictures",
            "selectivity": not watched_layers(self.model) and "the model's layers cannot be seen",
        }
        return {probe: reason for probe, reason in reasons.items() if reason}

    def notes(self, answers: Answers) -> list[str]:
        notes = [*self.model.assumptions, *self.matching.notes]
        if self.model.framing is None:
            notes.append(
                "The model states no input size, so it was given {} by {} px (see --size).".format(*self.framing.size)
            )
        if self.model.embeds_only:
            answer = (
                "the nearest unshifted picture"
                if answers.labels is None
                else "the vote of the 20 nearest other pictures"
            )
            notes.append(f"The model gives embeddings, so its answer is {answer} in the sample.")
        return notes


def _audit_one(subject: _Subject, sample: Pictures, plan: Plan, probes: Sequence[str], about: dict) -> AuditResult:
    model, began = subject.model, time.perf_counter()
    selectivity = Selectivity(model, len(sample)) if "selectivity" in probes else None
    observers: list[Observer] = [selectivity] if selectivity else []
    if "shortcuts" in probes:
        observers.append(colour_cues.observe_colours)
    if "embeddings" in probes:
        observers.append(functools.partial(colour_cues.observe_embeddings, model))
    with running(model) as device:
        seen = observe(
            model, sample, subject.framing, list(plan.conditions.values()), subject.matching, observers, device
        )
    answers = subject.answers(plan, seen, sample)
    unshifted, notes = answers.outcome(UNSHIFTED), subject.notes(answers)
    if "embeddings" in probes and not model.can_embed:
        notes.append("The model hides its features, so its outputs stand in for embeddings.")
    return AuditResult(
        model=model.name,
        pictures=len(sample),
        size=subject.framing.size,
        metric="agreement" if answers.labels is None else "accuracy",
        accuracy=None if answers.labels is None else unshifted.score,
        worst=float(answers.hits.mean(0).min()),
        unshifted=unshifted,
        sweeps={name: answers.sweep(name) for name in plan.sweeps},
        variants={key: answers.outcome(key) for key in plan.variants},
        grid=answers.grid(),
        classes=[] if model.embeds_only and answers.labels is None else answers.classes(),
        flips=answers.flips(seen.suspects, sample),
        shape=answers.shape_bias(sample.textures) if "texture" in probes and sample.textures is not None else None,
        shortcuts=colour_cues.shortcuts(seen.rows["colours"], np.asarray(sample.labels))
        if "shortcuts" in probes
        else None,
        embeddings=colour_cues.embedding_bias(seen.rows, sample.labels) if "embeddings" in probes else None,
        selectivity=selectivity.result(seen.rows, sample, subject.framing) if selectivity else None,
        answers=[answers.names[answer] for answer in answers.answers[:, 0]],
        hits=answers.hits[:, 0],
        notes=notes,
        model_seconds=seen.model_seconds,
        seconds=time.perf_counter() - began,
        **about,
    )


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
    return (
        os.fspath(argument)
        if isinstance(argument, str | os.PathLike)
        else getattr(argument, "spec", None) or placeholder
    )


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
    """See `hueproof.audit`."""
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
    subjects = [_Subject.of(each, pictures, class_map, restrict) for each in models]
    if reference is not None and not all(subject.matching.outputs or subject.model.embeds_only for subject in subjects):
        raise InputError("a reference needs labels that match every model's classes")
    if skipped := [label for subject in subjects for label in subject.matching.skipped]:
        pictures = pictures.take(np.flatnonzero(~np.isin(np.asarray(pictures.labels), skipped)))
    if not len(pictures):
        raise InputError("the class map leaves out every picture")
    price = sum(subject.price for subject in subjects) / processes.count()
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
        result = _audit_one(subject, sample, plan, [probe for probe in names if probe not in obstacles], about)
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
