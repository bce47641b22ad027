"""The verdict and the gate. Each rests on an interval, so that neither is given without evidence."""

from hueproof.auditing.doubts import Doubt
from hueproof.auditing.results import AuditResult, Gate, Verdict, Worst
from hueproof.tasks import AGREEMENT, Interval

_MATTERS = 0.02  # a smaller loss is no harm, however certain
_TOLERATED = 0.05  # "no harm" needs a loss that is surely smaller than this,
_TOLERATED_SHARE = 0.1  # and than this share of the score


def is_harm(drop: float, drop_interval: Interval, metric: str) -> bool:
    """Agreement can only fall, and some answers that change were wrong before. So more of it must be lost."""
    return drop >= _MATTERS and drop_interval[0] > (_TOLERATED if metric == AGREEMENT else 0)


def judge(drop: float, drop_interval: Interval, unshifted: float, metric: str) -> Verdict:
    """The verdict on a loss from the `unshifted` score.

    >>> judge(0.01, (-0.02, 0.04), unshifted=0.8, metric="accuracy")
    'no harm'
    >>> judge(0.03, (-0.02, 0.08), unshifted=0.8, metric="accuracy")
    'cannot tell'
    """
    if is_harm(drop, drop_interval, metric):
        return "harm"
    tolerated = max(_MATTERS, min(_TOLERATED, _TOLERATED_SHARE * unshifted))
    return "no harm" if drop_interval[1] < tolerated else "cannot tell"


def _judge(worst: Worst) -> Verdict:
    return judge(worst.drop, worst.drop_interval, worst.unshifted, worst.metric)


def deciding_case(result: AuditResult) -> Worst | None:
    """The worst case that the verdict rests on. It is that of balanced accuracy where only this shows trouble."""
    plain = result.worst_case
    balanced = result.worst_balanced
    if plain is None or balanced is None or _judge(plain) == "harm":
        return plain
    is_suspect = _judge(plain) == "no harm" and balanced.drop >= _TOLERATED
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
        return f"the {metric} to expect on the target", target.predicted, target.interval
    worst = result.worst_case
    if worst is None or result.unshifted.interval[0] < worst.interval[0]:
        return f"the unshifted {metric}", result.score, result.unshifted.interval
    return f"the lowest {metric}", result.worst, worst.interval
