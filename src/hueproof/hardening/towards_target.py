"""Hardening for one target. Fixes are fitted to its pictures and chosen by measurement, and never by its labels."""

import numpy as np

from hueproof.color.maps import ColorMap
from hueproof.data import Pictures
from hueproof.drifting import Drift, color_fit
from hueproof.errors import InputError
from hueproof.hardening.choice import UNCHANGED, Choice, Method, Trial, merits
from hueproof.hardening.distillation import distil
from hueproof.hardening.norms import NormFitter
from hueproof.hardening.shelf import Shelf
from hueproof.hardening.shifts import AroundDrift, as_change, in_whole_levels
from hueproof.models import Model
from hueproof.tasks import Exam, Marks

_MULTIPLY_ADDS = 1.5e12  # for all fixes to answer on the target
_FEWEST_JUDGED = 8
_MOST_JUDGED = 300
_MOST_FOR_NORMS = 200
_MARGIN = 0.003
_WORTH_DISTILLING = 0.01  # of merit that a colour map leaves lost
_SAME_ANSWERS = 0.98
_BY_COMMITTEE = "agreement with the other fixes on the target"
_BY_SIMULATION = "score on source pictures that were made to look like the target"


def _merit(marks: Marks) -> float:
    return float(merits(marks.table).mean())


def _color_maps(drift: Drift) -> dict[str, ColorMap]:
    if not drift.explained:  # only the noise or the sharpness has changed
        return {}
    given = drift.target.colours
    wanted = drift.source.colours
    return {
        "curves": color_fit.match_curves(given, wanted),
        "an affine map": color_fit.match_moments(given, wanted),
        "curves and mixing": color_fit.match_curves_and_moments(given, wanted),
    }


def _agreements(exam: Exam, models: dict[str, Model], target: Pictures) -> dict[str, dict[str, float]]:
    """How far each model's answers on the target bear out each other's: `[judge][judged]`."""
    count = int(np.clip(_MULTIPLY_ADDS / exam.call_cost / len(models), _FEWEST_JUDGED, _MOST_JUDGED))
    unlabelled = exam.without_labels().on(target.sample(count))
    sittings = {fix: unlabelled.of_model(model) for fix, model in models.items()}
    positions = np.arange(len(unlabelled))
    agreements = {}
    for judge, sitting in sittings.items():
        try:
            task = sitting.task
        except InputError:  # a detector that finds nothing has nothing to judge by
            continue
        truth = task.as_truth(sitting.answers, positions)
        agreements[judge] = {
            fix: float(merits(task.mark(other.answers, truth)).mean()) for fix, other in sittings.items()
        }
    return agreements


def _by_committee(agreements: dict[str, dict[str, float]], fixes: list[str]) -> dict[str, float]:
    """Fixes go wrong in different ways, and right in the same way. So the one nearest to all others is seldom bad."""
    return {
        fix: float(np.mean([row[fix] for judge, row in agreements.items() if judge not in (fix, UNCHANGED)] or [1.0]))
        for fix in fixes
    }


def _candidates(
    original: Model, maps: dict[str, ColorMap], source: Shelf, target: Shelf, method: Method
) -> dict[str, Model]:
    """From the simplest to the most elaborate."""
    models = {UNCHANGED: original} | {fix: original.replace(corrections=[layer]) for fix, layer in maps.items()}
    if method in ("auto", "norms") and (norms := NormFitter(original, source)):
        models["norms"] = norms.fit([], target)
        models |= {f"{fix}, then norms": norms.fit([layer], target) for fix, layer in maps.items()}
    elif method == "norms":
        raise InputError(f"{original.name} has no batch norms that can be re-estimated; choose another method")
    return models


def harden_towards(exam: Exam, source: Pictures, target: Pictures, drift: Drift, method: Method, seed: int) -> Choice:
    """Fit on `source` and the unlabelled `target`. The exam's pictures are others from the source."""
    original = exam.model
    shelf = Shelf(source, exam.framing)
    target_shelf = Shelf(target, exam.framing, _MOST_FOR_NORMS)
    maps = {} if method == "norms" else _color_maps(drift)
    models = _candidates(original, maps, shelf, target_shelf, method)
    agreements = _agreements(exam, models, target)
    votes = _by_committee(agreements, list(models))
    trials = [Trial(fix, _BY_COMMITTEE, value) for fix, value in votes.items()]
    fix = next(fix for fix, vote in votes.items() if vote >= max(votes.values()) - _MARGIN)  # the simplest of equals
    model = models[fix]

    change = as_change(lambda images, _: in_whole_levels(drift(images)), seed)

    def simulate(name: str, candidate: Model) -> float:
        value = _merit(exam.run([change], model=candidate, title=f"Trying {name}")[0])
        trials.append(Trial(name, _BY_SIMULATION, value))
        return value

    # Norms are fitted to the real target, so a simulation would wrong them. It judges what stands before them.
    has_norms = bool(model.tuned)
    mapped = original.replace(corrections=model.corrections)
    map_name = next((name for name, layer in maps.items() if layer in mapped.corrections), None)
    unfixed = simulate(UNCHANGED, original)
    with_map = unfixed if map_name is None else simulate(map_name, mapped)
    is_harmless = _merit(exam.unshifted) - unfixed < _MARGIN
    row = agreements.get(UNCHANGED)
    if is_harmless and row is not None and row[fix] >= _SAME_ANSWERS * row[UNCHANGED]:
        return Choice(UNCHANGED, original, trials, "the drift does this model no harm")

    if method == "distil" or (method == "auto" and _merit(exam.unshifted) - with_map > _WORTH_DISTILLING):
        shift = AroundDrift(drift)
        student = distil(original, mapped, shelf, shift, seed)
        name = f"{map_name}, then distillation" if map_name else "distillation"
        if student is None and method == "distil":
            raise InputError(f"{original.name} has no early layers that can be tuned; choose another method")
        # Distillation changes some answers for no better or worse, which counts against it without labels.
        if student is not None and simulate(name, student) > with_map - _MARGIN:
            fix = name
            model = student
            if has_norms:
                # The student expects simulated pictures, so its norms move by what the simulation lacks.
                fitter = NormFitter(student, shelf, lambda images: student.corrections(in_whole_levels(drift(images))))
                fix = f"{name} and norms"
                model = fitter.fit(student.corrections, target_shelf)
    return Choice(fix, model, trials, "none of the fixes helps" if fix == UNCHANGED else None)
