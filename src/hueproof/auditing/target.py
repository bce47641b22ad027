"""The score to expect on a target, found without its labels."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from hueproof.auditing.thresholds import Verdict, judge
from hueproof.data import Pictures, to_bytes
from hueproof.data.sources import InMemory
from hueproof.drifting import Drift, measure_drift
from hueproof.errors import InputError
from hueproof.tasks import Exam, Illustration, Interval
from hueproof.tasks.feeding import feed

_MULTIPLY_ADDS = 6e12  # for each of the forecast and its check
_FEWEST_PICTURES = 30
_EXAMPLES = 3
# A simulation lacks what no colour map or noise explains, such as other subjects. These widen the interval for that.
_UNSEEN_SHARE = 0.5  # of the loss
_UNSEEN_POINTS = 0.01
_MOST_COMPARED = 100
_CALM = 0.01  # so that two tiny figures have a ratio near one
_USUAL_MISS = 0.5  # of a simulation, as the logarithm of a ratio
_SEVERITIES = (0.5, 3.0)


@dataclass
class Forecast:
    """The model's score on source pictures that were made to look like the target.

    Attributes:
        predicted: The score to expect. Without labels for the source, it is the agreement to expect.
        loss: From the source's score.
        measured: The real score on the target, if that has labels.
        within: Whether the real score bears the forecast out, as far as the target's pictures can tell.
        changes: The drift, as `Drift.to_json` gives it.
    """

    pictures: int
    predicted: float
    interval: Interval
    loss: float
    loss_interval: Interval
    verdict: Verdict
    changes: dict[str, Any]
    drift: Drift = field(repr=False)
    examples: list[Illustration] = field(repr=False)
    measured: float | None = None
    measured_interval: Interval | None = None
    within: bool | None = None
    findings: list[str] = field(default_factory=list)


def _widened(centre: float, interval: Interval, margin: float, lowest: float) -> Interval:
    low = centre - float(np.hypot(centre - interval[0], margin))
    high = centre + float(np.hypot(interval[1] - centre, margin))
    return max(lowest, low), min(1.0, high)


def _unrest(exam: Exam, drift: Drift) -> np.ndarray:
    """How much each of an unlabelled exam's answers moves when the drift is undone."""
    (undone,) = exam.run([lambda images, _: drift.inverse(images)], title="Comparing with the target")
    return np.abs(undone["belief"] - exam.unshifted["belief"]) + 1 - undone["quality"]


def _severity(exam: Exam, target: Pictures, drift: Drift, count: int) -> float:
    """How many times harder the real target is on the model than its simulation, which lacks clouds and glare, say.

    Undoing the drift moves more answers where it did more harm. That needs no labels, so it can be seen in both.
    """
    unlabelled = exam.without_labels()
    batches = feed(exam.pictures.sample(count, proportional=True), exam.framing, torch.device("cpu"))
    simulated = Pictures.of(InMemory([pixels for images in batches for pixels in to_bytes(drift(images))]))
    try:
        real = _unrest(unlabelled.on(target.without_labels().sample(count)), drift)
        expected = _unrest(Exam(exam.model, simulated, None, unlabelled.setup), drift)
    except InputError:  # a detector that finds nothing has no answers to move
        return 1.0
    means = np.array([real.mean(), expected.mean()]) + _CALM
    variance = np.sum([real.var() / len(real), expected.var() / len(expected)] / means**2)
    trust = _USUAL_MISS**2 / (_USUAL_MISS**2 + variance)
    return float(np.clip((means[0] / means[1]) ** trust, *_SEVERITIES))


def forecast(exam: Exam, target: Pictures) -> Forecast:
    drift = measure_drift(exam.pictures, target, exam.framing)
    affordable = exam.affordable(_MULTIPLY_ADDS, _FEWEST_PICTURES)
    before = exam.unshifted
    after = before
    severity = 1.0
    examples = []
    if drift.evidence.cause == "camera":
        positions = np.random.default_rng(0).permutation(len(exam))[:affordable]
        (after,) = exam.run([lambda images, _: drift(images)], positions, title="Simulating the target")
        changed_most = after.positions[np.argsort(after["belief"] - before.at(after.positions)["belief"])[:_EXAMPLES]]
        examples = [exam.illustrate(int(position), lambda images, _: drift(images)) for position in changed_most]
        severity = _severity(exam, target, drift, min(_MOST_COMPARED, affordable // 4))
    simulated_loss = after.drop_from(before)
    loss = min(before.score, simulated_loss * severity) if simulated_loss > 0 else simulated_loss
    low, high = (end + loss - simulated_loss for end in after.drop_interval(before))
    margin = 0.0 if drift.evidence.cause == "chance" else _UNSEEN_POINTS + _UNSEEN_SHARE * abs(loss)
    loss_interval = _widened(loss, (low, high), margin, lowest=-1.0)
    predicted = float(np.clip(before.score - loss, 0, 1))
    sampling = tuple(end + predicted - after.score for end in after.interval())
    result = Forecast(
        pictures=len(target),
        predicted=predicted,
        interval=_widened(predicted, (sampling[0], sampling[1]), margin, lowest=0.0),
        loss=loss,
        loss_interval=loss_interval,
        verdict=judge(loss, loss_interval, before.score, exam.task.metric),
        changes=drift.to_json(),
        drift=drift,
        examples=examples,
        findings=[_what_changed(drift)],
    )
    if drift.evidence.cause == "subject":
        result.verdict = "cannot tell"
    if exam.task.labelled and target.is_labelled:
        _check(result, exam, target.sample(affordable, proportional=True))
    return result


def _what_changed(drift: Drift) -> str:
    if drift.evidence.cause == "chance":
        return "The target's colours differ from the source's no more than chance explains."
    if drift.evidence.cause == "subject":
        return (
            "The target's colours differ as other subjects or mixed cameras would make them, and not as one new camera "
            "would. Colour cannot tell how the model does on those, so the source's score stands in."
        )
    return f"The target has {drift.description}. The forecast rests on source pictures that were changed so."


def _check(result: Forecast, exam: Exam, target: Pictures) -> None:
    """Add the real score. It does not change the forecast, but it overrules a verdict that it contradicts."""
    real = exam.with_other_labels(target)
    if real is None:
        result.findings.append("The target's labels do not match the model's classes, so they could not check this.")
        return
    marks = real.unshifted
    low, high = marks.interval()
    result.measured = marks.score
    result.measured_interval = low, high
    result.within = low <= result.interval[1] and high >= result.interval[0]
    outcome = "That bears the forecast out." if result.within else "The forecast missed it, so trust this figure."
    result.findings.append(
        f"By its labels, the real {exam.task.metric} on {len(marks):,} target pictures is {marks.score:.1%} "
        f"({low:.1%} to {high:.1%}). {outcome}"
    )
    source_low, source_high = exam.unshifted.interval()
    if high < source_low:
        result.verdict = "harm"
    elif result.verdict == "harm" and low > source_high - result.loss / 2:
        result.verdict = "cannot tell"
