"""An audit's verdict and its gate."""

from hueproof.auditing.doubts import Doubt
from hueproof.auditing.results import AuditResult, Gate, Worst
from hueproof.auditing.target import Forecast
from hueproof.auditing.thresholds import TOLERATED, Verdict, judge
from hueproof.tasks import Interval


def differs_in_subject(target: Forecast) -> bool:
    """Then colour foresees nothing, and the forecast is merely the source's score."""
    return target.drift.evidence.cause == "subject"


def _judge(worst: Worst) -> Verdict:
    return judge(worst.drop, worst.drop_interval, worst.unshifted, worst.metric)


def deciding_case(result: AuditResult) -> Worst | None:
    """The worst case that the verdict rests on. It is that of balanced accuracy where only this shows trouble."""
    plain = result.worst_case
    balanced = result.worst_balanced
    if plain is None or balanced is None or _judge(plain) == "harm":
        return plain
    is_suspect = _judge(plain) == "no harm" and balanced.drop >= TOLERATED
    return balanced if _judge(balanced) == "harm" or is_suspect else plain


def verdict(result: AuditResult, doubt: Doubt | None) -> Verdict:
    found: Verdict = "cannot tell"
    if result.target is not None:
        found = result.target.verdict
    elif (worst := deciding_case(result)) is not None:
        found = _judge(worst)
    if doubt is not None and (doubt.voids_harm or found == "no harm"):
        return "cannot tell"
    return found


def gate(result: AuditResult, doubt: Doubt | None, fail_under: float) -> Gate:
    def failed(reason: str) -> Gate:
        return Gate(fail_under, passed=False, reason=f"The gate fails: {reason}.")

    if doubt is not None:
        return failed(doubt.reason)
    if (target := result.target) is not None and target.measured is None and differs_in_subject(target):
        return failed("without labels, the score on this target cannot be foreseen")
    what, score, (least, _) = _gated_score(result)
    bar = f"{fail_under:.1%}"
    if score < fail_under:
        return failed(f"{what}, {score:.1%}, is under {bar}")
    if least < fail_under:
        return failed(f"{what} is {score:.1%}, but these pictures cannot show that it is not under {bar}")
    balanced = result.worst_balanced
    if result.target is None and balanced and _judge(balanced) == "harm" and balanced.score < fail_under:
        return failed(f"under {balanced.title}, balanced accuracy falls to {balanced.score:.1%}, which is under {bar}")
    return Gate(fail_under, passed=True, reason=f"The gate passes: {what}, {score:.1%}, is surely above {bar}.")


def _gated_score(result: AuditResult) -> tuple[str, float, Interval]:
    """What is gated in words, its score and its interval."""
    metric = result.metric
    if (target := result.target) is not None:
        if target.measured is not None and target.measured_interval is not None:
            return f"the {metric} on the target", target.measured, target.measured_interval
        return f"the {metric} to expect on the target", target.predicted, target.interval
    worst = result.worst_case
    if worst is None or result.unshifted.interval[0] < worst.interval[0]:
        return f"the unshifted {metric}", result.score, result.unshifted.interval
    return f"the lowest {metric}", result.worst, worst.interval
