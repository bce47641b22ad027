"""Measuring a hardened model beside its original, and saying what to do with it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hueproof.data import Pictures
from hueproof.drifting import Drift
from hueproof.hardening.choice import Choice, Trial
from hueproof.hardening.verdict import Comparison, Decision, decide, hurts
from hueproof.tasks import Change, Exam, Illustration, Marks, unchanged

_EXAMPLES = 4
_IMBALANCED = 0.1  # how far the commonest class must be above an even share for balanced accuracy to decide
_COLOUR_IS_THE_LABEL = (
    "Hardening hurts here: colour is the label, or much of it, and this removes it. "
    "Keep the original model unless colour really shifts where it is used."
)


@dataclass
class HardeningReport:
    """The original and the hardened model, on source pictures that the fix was neither fitted nor chosen on.

    Attributes:
        decision: "ship", "do not ship" or "cannot tell".
        verdict: All of this in sentences, the decision first.
        fix: What was done to the model, or "no change".
        against: The shifts that were named. With a target there are none.
        fitted_on: How many source pictures the fix was fitted and chosen on.
        unshifted: Both models on the source.
        shifted: Both models on the source under random shifts, or made to look like the target.
        target: Both models on the target, if it has labels. Those play no part in choosing the fix.
        kept: The share of the original's unshifted answers that the hardened model repeats.
        hurts: Whether the hardened model is clearly worse on the source.
        trials: How each fix did while they were chosen among.
        before: For an exact invariance, the original's sweeps of the named shifts.
        after: The hardened model's.
    """

    decision: Decision
    verdict: list[str]
    fix: str
    against: list[str]
    fitted_on: int
    unshifted: Comparison
    shifted: Comparison | None
    target: Comparison | None
    kept: float
    hurts: bool
    trials: list[Trial]
    notes: list[str]
    drift: Drift | None = field(default=None, repr=False)
    examples: list[tuple[Illustration, Illustration]] = field(default_factory=list, repr=False)
    before: Any = None
    after: Any = None


def _compare(title: str, before: Marks, after: Marks) -> Comparison:
    """Where one class is much the commonest, a model can gain accuracy by ignoring the others. So all count alike."""
    counts = [result.pictures for result in before.class_results()]
    is_imbalanced = (
        before.task.labelled and len(counts) > 1 and max(counts) / sum(counts) > 1 / len(counts) + _IMBALANCED
    )
    if is_imbalanced and min(counts) >= 5:
        return Comparison.of(title, before.balanced() or before, after.balanced() or after)
    return Comparison.of(title, before, after)


def _hardened_marks(exam: Exam, choice: Choice, change: Change, original: Marks) -> Marks:
    return original if choice.is_unchanged else exam.run([change], model=choice.model, title="Checking the fix")[0]


def _on_target(exam: Exam, choice: Choice, target: Pictures | None) -> Comparison | None:
    real = None if target is None else exam.with_other_labels(target)
    if real is None:
        return None
    return _compare("on the target", real.unshifted, _hardened_marks(real, choice, unchanged, real.unshifted))


def _sentence(words: object) -> str:
    text = str(words)
    return f"{text[0].upper()}{text[1:]}."


def make_report(
    exam: Exam,
    choice: Choice,
    shift: tuple[str, Change] | None,
    *,
    against: list[str],
    fitted_on: int,
    keeps_source: bool,
    drift: Drift | None = None,
    target: Pictures | None = None,
) -> HardeningReport:
    """`shift` is a change to measure under, with the words for it. `keeps_source` says whether the source matters."""
    clean = _hardened_marks(exam, choice, unchanged, exam.unshifted)
    unshifted = _compare("on the source" if drift else "on unshifted pictures", exam.unshifted, clean)
    kept = float(clean["agreement"].mean())
    shifted = None
    examples = []
    if shift is not None:
        title, change = shift
        (before,) = exam.run([change], title="Checking the original")
        after = _hardened_marks(exam, choice, change, before)
        shifted = _compare(title, before, after)
        gains = after["belief"] - before["belief"]
        for position in np.argsort(-gains)[: min(_EXAMPLES, np.count_nonzero(gains > 0))].tolist():
            examples.append((exam.illustrate(position, change), exam.illustrate(position, change, choice.model)))
    on_target = _on_target(exam, choice, target)

    decision: Decision
    if choice.is_unchanged or shifted is None:
        decision = "cannot tell" if drift is not None and drift.evidence.cause == "subject" else "do not ship"
        reason = f"{choice.reason}, so the model is left as it is"
    else:
        decision, reason = decide(on_target or shifted, unshifted if keeps_source else None, kept)
    verdict = [f"{decision.capitalize()}: {reason}."]
    if drift is not None and drift.evidence.cause == "camera":
        verdict.append(f"The target has {drift.description}.")
    if not choice.is_unchanged:
        verdict.append(
            f"The fix is {choice.fix}. It was fitted on {fitted_on:,} pictures and measured on {len(exam):,} others."
        )
        verdict += [_sentence(each) for each in (on_target, shifted, unshifted) if each and str(each) not in reason]
    if not exam.task.labelled and not choice.is_unchanged:
        verdict.append(f"Without labels, scores are agreement with the original, {kept:.1%} of whose answers stay.")
    is_hurt = not choice.is_unchanged and hurts(unshifted, kept)
    if not keeps_source and (is_hurt or unshifted.is_clear_loss):
        verdict.append("This model is for the target only. If one model must serve both, add --keep-source.")
    elif is_hurt:
        verdict.append(_COLOUR_IS_THE_LABEL)
    return HardeningReport(
        decision=decision,
        verdict=verdict,
        fix=choice.fix,
        against=against,
        fitted_on=fitted_on,
        unshifted=unshifted,
        shifted=shifted,
        target=on_target,
        kept=kept,
        hurts=is_hurt,
        trials=choice.trials,
        notes=[*exam.model.assumptions, *exam.task.notes],
        drift=drift,
        examples=examples,
    )
