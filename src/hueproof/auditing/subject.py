"""One model under audit."""

import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from hueproof.auditing import colour_cues
from hueproof.auditing.budget import pass_cost
from hueproof.auditing.passes import Observations, Observer, observe
from hueproof.auditing.probes import UNSHIFTED, Plan
from hueproof.auditing.results import AuditResult
from hueproof.auditing.scoring import Answers
from hueproof.auditing.selectivity import Selectivity, watched_layers
from hueproof.data import Pictures
from hueproof.errors import InputError
from hueproof.framing import Framing
from hueproof.models import Model
from hueproof.models.running import running
from hueproof.tasks.class_matching import ClassMap, Matching, match_classes
from hueproof.tasks.neighbours import knn_predict, nearest_neighbours


@dataclass
class Subject:
    """A model, ready to be audited on some pictures."""

    model: Model
    framing: Framing
    outputs: int
    matching: Matching
    price: float

    @classmethod
    def of(cls, model: Model, pictures: Pictures, class_map: ClassMap | None, restrict: bool) -> "Subject":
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


def examine(subject: Subject, sample: Pictures, plan: Plan, probes: Sequence[str], about: dict) -> AuditResult:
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
