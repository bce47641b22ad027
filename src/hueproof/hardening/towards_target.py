"""Hardening for one target. Fixes are fitted to its pictures and chosen by measurement, and never by its labels."""

from dataclasses import dataclass, field

import numpy as np
import torch

from hueproof.data import Pictures
from hueproof.drifting import Drift
from hueproof.errors import InputError
from hueproof.hardening import committee
from hueproof.hardening.choice import UNCHANGED, Choice, Method, Trial, is_clearly_worse, mean_merit, merits
from hueproof.hardening.distillation import RandomShift, distil
from hueproof.hardening.leveller import fit_leveller
from hueproof.hardening.norms import NormFitter
from hueproof.hardening.resemblance import Resemblance
from hueproof.hardening.shelf import Shelf
from hueproof.hardening.shifts import AroundDrift, as_change, simulation_of
from hueproof.models import Model
from hueproof.tasks import Exam

_MOST_TARGET_PICTURES = 200
_MAPS_BEFORE_NORMS = 2  # the best ones
_MARGIN = 0.003
_WORTH_DISTILLING = 0.003  # of merit that a colour map leaves lost
_SAME_ANSWERS = 0.98
_NORMS = "norms"
_BY_RESEMBLANCE = "resemblance of the target to the source, in the model's own features"
_BY_COMMITTEE = "agreement with the other fixes on the target"
_BY_SIMULATION = "score on source pictures that were made to look like the target"
_BY_VARIED_SIMULATION = "score on source pictures under the drift, varied from one to the next"


@dataclass(frozen=True)
class _Fix:
    model: Model
    drift: Drift  # whose inverse stands before the network, if any map does
    steps: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return ", then ".join(self.steps) or UNCHANGED


def _simplest_of_best(fixes: list[_Fix], ratings: dict[str, float]) -> _Fix:
    """The fixes come in order of simplicity."""
    highest = max(ratings[fix.name] for fix in fixes)
    return next(fix for fix in fixes if ratings[fix.name] >= highest - _MARGIN)


@dataclass
class _Search:
    """The exam's pictures are others from the source than the shelf's."""

    exam: Exam
    source: Shelf
    target: Pictures
    drift: Drift
    method: Method
    seed: int
    trials: list[Trial] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.original = self.exam.model
        self.target_shelf = Shelf(self.target, self.exam.framing, _MOST_TARGET_PICTURES)
        self.resemblance = Resemblance(self.original, self.source, self.target_shelf)

    def _rate(self, fixes: list[_Fix]) -> dict[str, float]:
        """On the real target."""
        if self.resemblance:
            ratings = {fix.name: self.resemblance(fix.model) for fix in fixes}
        else:
            ratings = committee.votes(self.exam, {fix.name: fix.model for fix in fixes}, self.target)
        measure = _BY_RESEMBLANCE if self.resemblance else _BY_COMMITTEE
        self.trials += [Trial(name, measure, rating) for name, rating in ratings.items()]
        return ratings

    def _maps(self) -> list[_Fix]:
        if self.method == "norms":
            return []
        levels = self.drift.spread and self.method != "color-map"  # which promises one map for all pictures
        before = {"an exposure for each picture": fit_leveller(self.drift)} if levels else {}
        return [
            _Fix(self.original.replace(corrections=[*before.values(), drift.inverse_map]), drift, (*before, kind))
            for kind, drift in self.drift.with_each_map().items()
        ]

    def _with_norms(self, fixes: list[_Fix]) -> list[_Fix]:
        wants_norms = self.method in ("auto", "norms") and self.resemblance
        if wants_norms and (norms := NormFitter(self.original, self.source)):
            return [
                _Fix(norms.fit(fix.model.corrections, self.target_shelf), fix.drift, (*fix.steps, _NORMS))
                for fix in fixes
            ]
        if self.method == "norms":
            raise InputError(f"{self.original.name} has no batch norms that can be re-estimated; choose another method")
        return []

    def without_learning(self) -> tuple[_Fix, _Fix]:
        """The best among no change, the colour maps and re-estimated norms; and the best to distil behind."""
        nothing = _Fix(self.original, self.drift)
        maps = self._maps()
        ratings = self._rate([nothing, *maps])
        best_maps = sorted(maps, key=lambda fix: -ratings[fix.name])[:_MAPS_BEFORE_NORMS]
        # A map that brightens a dark frame raises its noise too. The model gains, but its features look less familiar,
        # so with noise the rating can only say which map is best.
        unmapped = [] if maps and self.drift.texture.noise else [nothing]
        norms = self._with_norms([*unmapped, *best_maps])
        ratings |= self._rate(norms) if norms else {}
        return _simplest_of_best([*unmapped, *maps, *norms], ratings), _simplest_of_best([*unmapped, *maps], ratings)

    def simulate(self, fix: _Fix, shift: RandomShift, measure: str) -> np.ndarray:
        """Each picture's merit."""
        (marks,) = self.exam.run([as_change(shift, self.seed)], model=fix.model, title=f"Trying {fix.name}")
        self.trials.append(Trial(fix.name, measure, mean_merit(marks.table)))
        return merits(marks.table)

    def changes_answers(self, fix: _Fix) -> bool:
        models = {UNCHANGED: self.original, fix.name: fix.model}
        row = committee.agreements(self.exam, models, self.target).get(UNCHANGED)
        return row is None or row[fix.name] < _SAME_ANSWERS * row[UNCHANGED]

    def distilled(self, mapped: _Fix) -> _Fix | None:
        student = distil(self.original, mapped.model, self.source, AroundDrift(mapped.drift), self.seed)
        if student is None and self.method == "distil":
            raise InputError(f"{self.original.name} has no early layers that can be tuned; choose another method")
        return None if student is None else _Fix(student, mapped.drift, (*mapped.steps, "distillation"))

    def with_students_norms(self, student: _Fix) -> _Fix:
        """The student expects simulated pictures, so its norms move by what the simulation lacks."""
        simulate = simulation_of(student.drift)
        corrections = student.model.corrections
        norms = NormFitter(student.model, self.source, lambda images: corrections(simulate(images, torch.Generator())))
        return _Fix(norms.fit(corrections, self.target_shelf), student.drift, (*student.steps, _NORMS))


def harden_towards(exam: Exam, source: Pictures, target: Pictures, drift: Drift, method: Method, seed: int) -> Choice:
    """Fit on `source` and the unlabelled `target`. The exam's pictures are others from the source."""
    search = _Search(exam, Shelf(source, exam.framing), target, drift, method, seed)
    best, mapped = search.without_learning()
    unshifted = mean_merit(exam.unshifted.table)
    unfixed = search.simulate(_Fix(exam.model, best.drift), simulation_of(best.drift), _BY_SIMULATION)
    if unshifted - unfixed.mean() < _MARGIN and not search.changes_answers(best):
        return Choice(UNCHANGED, exam.model, search.trials, "the drift does this model no harm", best.drift)

    if method in ("auto", "distil"):
        # Norms are fitted to the real target, so a simulation would wrong them. It judges what stands before them.
        varied = AroundDrift(mapped.drift)
        with_map = search.simulate(mapped, varied, _BY_VARIED_SIMULATION)
        is_worthwhile = method == "distil" or unshifted - with_map.mean() > _WORTH_DISTILLING
        student = search.distilled(mapped) if is_worthwhile else None
        if student and not is_clearly_worse(search.simulate(student, varied, _BY_VARIED_SIMULATION), with_map):
            best = search.with_students_norms(student) if _NORMS in best.steps else student
    return Choice(best.name, best.model, search.trials, None if best.steps else "none of the fixes helps", best.drift)
