"""From each picture's answers under each condition to scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hueproof.auditing.passes import Suspect
from hueproof.auditing.probes import GRID_DEGREES, GRID_SATURATIONS, Plan
from hueproof.auditing.results import ClassScore, Flip, Grid, Outcome, ShapeBias, Sweep, paired_interval, wilson
from hueproof.color import ACTIONS
from hueproof.data import Pictures
from hueproof.tasks.statistics import calibration_error

_SHOWN_FLIPS = 12


@dataclass
class Answers:
    """`answers` and `confidence` are (pictures, conditions), and `names` says what each answer means."""

    plan: Plan
    answers: np.ndarray
    confidence: np.ndarray | None
    labels: np.ndarray | None
    names: Sequence[str]

    def __post_init__(self) -> None:
        self.truth = self.answers[:, 0] if self.labels is None else self.labels
        self.hits = self.answers == self.truth[:, None]
        self._columns = {key: column for column, key in enumerate(self.plan.conditions)}

    def outcome(self, key: str) -> Outcome:
        column = self._columns[key]
        hits, unshifted = self.hits[:, column], self.hits[:, 0]
        right = wrong = calibration = None
        if self.confidence is not None:
            confidence = self.confidence[:, column]
            right, wrong = (float(confidence[chosen].mean()) if chosen.any() else None for chosen in (hits, ~hits))
            calibration = None if self.labels is None else calibration_error(confidence, hits)
        drop, agreement = unshifted.mean() - hits.mean(), (self.answers[:, column] == self.answers[:, 0]).mean()
        scores = float(hits.mean()), wilson(hits), float(drop), paired_interval(unshifted, hits), float(agreement)
        return Outcome(self.plan.conditions[key].title, *scores, right, wrong, calibration)

    def sweep(self, name: str) -> Sweep:
        action, amounts = ACTIONS[name], list(self.plan.sweeps[name])
        outcomes = [self.outcome(key) for key in self.plan.sweeps[name].values()]
        scores = [outcome.score for outcome in outcomes]
        worst_amount = amounts[int(np.argmin(scores))]
        return Sweep(
            action.title, action.unit, amounts, scores, float(np.mean(scores)), min(scores), worst_amount, outcomes
        )

    def grid(self) -> Grid | None:
        scores = [[self.outcome(key).score for key in row] for row in self.plan.grid]
        return Grid(list(GRID_DEGREES), list(GRID_SATURATIONS), scores) if scores else None

    def classes(self) -> list[ClassScore]:
        """Those that lose most come first. A class of few pictures is pulled towards the usual loss for the ranking."""
        columns = [
            column for column, condition in enumerate(self.plan.conditions.values()) if column and condition.is_colour
        ]
        if not columns:
            return []
        present, inverse, counts = np.unique(self.truth, return_inverse=True, return_counts=True)
        clean, shifted = np.bincount(inverse, self.hits[:, 0]), np.bincount(inverse, self.hits[:, columns].mean(1))
        loss = (clean - shifted + 2 * (clean - shifted).sum() / counts.sum()) / (counts + 2)
        return [
            ClassScore(
                self.names[present[i]], int(counts[i]), float(clean[i] / counts[i]), float(shifted[i] / counts[i])
            )
            for i in np.argsort(-loss, kind="stable")
        ]

    def flips(self, suspects: Sequence[Suspect], pictures: Pictures) -> list[Flip]:
        titles = [condition.title for condition in self.plan.conditions.values()]
        flips = []
        for suspect in suspects:
            before, after = self.answers[suspect.position, [0, suspect.condition]]
            if before != after:
                words = (
                    pictures.name(suspect.position),
                    titles[suspect.condition],
                    self.names[before],
                    self.names[after],
                )
                flips.append(Flip(*words, *suspect.images))
        return flips[:_SHOWN_FLIPS]

    def shape_bias(self, textures: np.ndarray) -> ShapeBias:
        conflicting = textures != self.truth
        shape, texture = (int(((self.answers[:, 0] == cue) & conflicting).sum()) for cue in (self.truth, textures))
        count = max(1, int(conflicting.sum()))
        return ShapeBias(shape / count, texture / count, shape / (shape + texture) if shape + texture else None)
