"""Hardening from start to end: divide the pictures, fit, choose and report."""

from hueproof.data import WHOLE, Data, Decoded, Pictures
from hueproof.drifting import Drift, measure_drift
from hueproof.errors import InputError
from hueproof.framing import Framing
from hueproof.hardening.against_shifts import Curriculum, harden_against
from hueproof.hardening.choice import UNCHANGED, Choice
from hueproof.hardening.finetune import finetune
from hueproof.hardening.invariance import fit_front
from hueproof.hardening.plan import Plan
from hueproof.hardening.report import make_report
from hueproof.hardening.shelf import Shelf
from hueproof.hardening.shifts import AroundDrift, as_change, simulation_of
from hueproof.hardening.towards_target import harden_towards
from hueproof.models import Model
from hueproof.tasks import Exam
from hueproof.tasks.class_matching import ClassMap

FEWEST_PICTURES = 8
_MOST_FITTED = 4000
_REPORTED_SHARE = 0.4  # of data that has no second split
_CHOOSING_SHARE = 0.2  # of the rest
# What one pass over the pictures for the report, and over those for choosing, may cost in multiply-adds.
_REPORT_PASS = 6e11
_CHOOSING_PASS = 1.5e11
_REPORTED = (30, 2000)  # the fewest and the most pictures, where there are so many
_CHOSEN_ON = (10, 400)
_SOURCE_SHARE = 0.5  # of the pictures that a fix learns from, when the source must keep working
_WHY_NO_FIX = {
    "chance": "nothing is needed, as the target's colours differ from the source's no more than chance explains",
    "subject": "the target's colours differ as other subjects or mixed cameras would make them, and not as one new "
    "camera would. One fix for all its pictures could do harm",
}


def _fitted_and_reported(data: Data) -> tuple[Pictures, Pictures]:
    name, fitted = data.pick(None, ("train", WHOLE, "validation"))
    others = [data.splits[split] for split in ("validation", "test") if split in data.splits and split != name]
    if others:
        reported = others[0]
    else:
        fitted, reported = fitted.hold_out(round(_REPORTED_SHARE * len(fitted)), keep_classes=False)
    if len(fitted) + len(reported) < FEWEST_PICTURES or len(fitted) < FEWEST_PICTURES // 2 + 1:
        raise InputError(f"hardening needs at least {FEWEST_PICTURES} pictures, and does best with several hundred")
    return fitted.sample(_MOST_FITTED, proportional=True), reported


def _exact(exam: Exam, pictures: Pictures, plan: Plan) -> Choice:
    original = exam.model
    if plan.finetune and not original.is_tunable:
        raise InputError(f"{original.name} cannot be fine-tuned, since it has no PyTorch weights")
    side = min((original.framing or pictures.natural_framing()).size)
    decoded = Decoded(pictures.without_labels(), Framing.square(side), draft=True)
    front = [layer.to(original.device) for layer in fit_front(plan.against, decoded, plan.orbit)]
    hardened = original.replace(front=front)
    if plan.finetune:
        hardened = finetune(hardened, original, exam.setup, decoded, side, plan.finetune, plan.seed)
    fix = f"an average over {plan.orbit} views" if plan.orbit else f"a step that undoes {' and '.join(plan.against)}"
    return Choice(fix, hardened)


def _learned(exam: Exam, pictures: Pictures, plan: Plan, target: Pictures | None, drift: Drift | None) -> Choice:
    if drift is not None and drift.evidence.cause != "camera":
        return Choice(UNCHANGED, exam.model, reason=_WHY_NO_FIX[drift.evidence.cause])
    count = min(exam.affordable(_CHOOSING_PASS, *_CHOSEN_ON), max(2, round(_CHOOSING_SHARE * len(pictures))))
    fitted, chosen_on = pictures.hold_out(count, plan.seed, keep_classes=False)
    trial = exam.with_other_labels(chosen_on) or exam.without_labels().on(chosen_on.without_labels())
    if drift is None or target is None:
        shifts = Curriculum(plan.shifts, plan.shifts.often_dark(), plan.shifts.always())
        return harden_against(trial, Shelf(fitted, exam.framing), shifts, plan.method, plan.seed)
    if plan.keep_source or plan.method == "balance":
        # One map for all pictures cannot serve two lights, so each picture is judged for itself.
        learned = AroundDrift(drift, unshifted_share=_SOURCE_SHARE if plan.keep_source else 0.0)
        shifts = Curriculum(learned, learned, AroundDrift(drift), plan.keep_source)
        return harden_against(trial, Shelf(fitted, exam.framing), shifts, plan.method, plan.seed)
    return harden_towards(trial, fitted, target.without_labels(), drift, plan.method, plan.seed)


def harden(
    model: Model,
    data: Data,
    target: Pictures | None,
    plan: Plan,
    *,
    limit: int | None = None,
    class_map: ClassMap | None = None,
    restrict: bool = False,
) -> tuple[Model, Pictures]:
    """The hardened model with its `report`, and the pictures that the report is on."""
    fitted, held = _fitted_and_reported(data)
    held.sample(limit)  # refuses a bad limit before the work
    if model.is_hardened:
        raise InputError(f"{model.name} is hardened already; harden its original against all the shifts at once")
    original = model.named_after(fitted).sized_for(fitted)
    exam = Exam.of(original, held, class_map=class_map, restrict=restrict)
    count = limit or exam.affordable(_REPORT_PASS, *_REPORTED)
    exam = exam.on(exam.pictures.sample(count, plan.seed, proportional=True))

    drift = None if target is None else measure_drift(fitted, target, exam.framing)
    choice = _exact(exam, fitted, plan) if plan.is_invariance else _learned(exam, fitted, plan, target, drift)
    shift = None
    if drift is None:
        shift = f"under random {' and '.join(plan.against)} shifts", as_change(plan.shifts.always(), plan.seed + 1)
    elif drift.evidence.cause == "camera":
        shift = "on source pictures made to look like the target", as_change(simulation_of(choice.drift or drift))
    hardened = choice.model.replace(name=f"{original.name}, hardened").eval()
    if original.device is not None:
        hardened.corrections.to(original.device)
    hardened.report = make_report(
        exam,
        choice,
        shift,
        against=list(plan.against),
        fitted_on=len(fitted),
        keeps_source=target is None or plan.keep_source,
        drift=drift,
        target=None
        if target is None
        else target.sample(max(count, 2 * exam.affordable(_REPORT_PASS, *_REPORTED)), proportional=True),
    )
    hardened.report.notes += data.notes()
    return hardened, exam.pictures
