"""An audit in a few plain sentences. The first gives the verdict, and says what to do."""

import math

from hueproof.auditing.doubts import Doubt
from hueproof.auditing.results import AuditResult, Worst
from hueproof.auditing.target import Forecast
from hueproof.auditing.thresholds import is_harm
from hueproof.auditing.verdicts import deciding_case, differs_in_subject
from hueproof.tasks import AGREEMENT, Interval

_OVERCONFIDENT = 0.7
_MOST_NAMED = 3
_SURE_SHARE = 0.4  # of a loss


def _points(fraction: float) -> str:
    return str(round(100 * fraction)).replace("-", "−")


def _between(interval: Interval) -> str:
    return f"{_points(interval[0])} to {_points(interval[1])}"


def _listed(phrases: list[str]) -> str:
    return phrases[0] if len(phrases) == 1 else f"{', '.join(phrases[:-1])} and {phrases[-1]}"


def findings(result: AuditResult, doubt: Doubt | None, advice: str) -> list[str]:
    sentences = [f"{result.verdict.capitalize()}: {_reason(result, doubt)}. {advice}"]
    if result.target is not None:
        sentences += _target(result.target)
    return sentences + _unshifted(result) + _shifts(result) + _groups(result) + _studies(result)


def _target(target: Forecast) -> list[str]:
    what_changed, *check = target.findings
    if target.measured is None:
        return target.findings
    forecast = f"Without the target's labels, the forecast is {target.predicted:.1%} ({_between(target.interval)})."
    return [what_changed, forecast, *check]


def _on_target(result: AuditResult, target: Forecast) -> str:
    change = f"from {result.score:.1%} to"
    if target.measured is not None and target.measured_interval is not None:
        return (
            f"on the target, {result.metric} goes {change} {target.measured:.1%} ({_between(target.measured_interval)})"
        )
    if differs_in_subject(target):
        return "the target differs in more than a camera's colours, so its score cannot be foreseen"
    return f"on the target, expect {result.metric} to go {change} {target.predicted:.1%} ({_between(target.interval)})"


def _reason(result: AuditResult, doubt: Doubt | None) -> str:
    if doubt is not None and result.verdict != "harm":
        return doubt.reason
    if result.target is not None:
        return _on_target(result, result.target)
    worst = deciding_case(result)
    if worst is None:
        return "none of the probes shifts the pictures"
    most = max(1, math.ceil(100 * worst.drop_interval[1]))
    if result.verdict == "harm":
        return _loss(worst)
    if result.verdict == "no harm":
        return f"the worst shift that was tried costs at most {most} point{'s' * (most > 1)} of {worst.metric}"
    return f"on {worst.pictures:,} pictures, {worst.title} may cost up to {most} points of {worst.metric}"


def _loss(worst: Worst) -> str:
    return (
        f"it suffers most under {worst.title}, where {worst.metric} falls from {worst.unshifted:.1%} to "
        f"{worst.score:.1%}, a loss of {_points(worst.drop)} points ({_between(worst.drop_interval)})"
    )


def _unshifted(result: AuditResult) -> list[str]:
    sample = f"{result.pictures:,} pictures"
    if result.pictures < result.available:
        sample += f" drawn from {result.available:,}"
    if result.metric == AGREEMENT:
        return [f"On {sample}, {result.model} is scored by agreement with its own unshifted answers."]
    sentences = [
        f"On {sample}, the unshifted {result.metric} of {result.model} is {result.score:.1%} "
        f"({_between(result.unshifted.interval)})."
    ]
    if result.balanced_accuracy is not None and result.majority_baseline is not None:
        comparison = "no better than" if result.score <= result.majority_baseline else "against"
        sentences[0] = (
            f"{sentences[0].removesuffix('.')}, {comparison} {result.majority_baseline:.1%} for always naming the "
            f"commonest class. Its balanced accuracy is {result.balanced_accuracy:.1%}."
        )
    return sentences


def _shifts(result: AuditResult) -> list[str]:
    sentences = []
    outcomes = result.worst_of_each_probe()
    # Each of these is the worst of several points, so only a loss that luck cannot explain is mentioned.
    harms = {
        name: each
        for name, each in outcomes.items()
        if is_harm(each.drop, each.drop_interval, result.metric) and each.drop_interval[0] > _SURE_SHARE * each.drop
    }
    worst = deciding_case(result)
    if worst is not None and is_harm(worst.drop, worst.drop_interval, worst.metric):
        if result.verdict != "harm" or result.target is not None:  # the first sentence is about something else
            sentences.append(f"Of the shifts that were tried, {_loss(worst)}.")
        others = [
            f"{each.title} ({_points(each.drop)})"
            for name, each in harms.items()
            if name != worst.probe and name not in result.stress_tests
        ]
        if others:
            sentences.append(f"It also loses points under {_listed(others[:_MOST_NAMED])}.")
        if (worst.confidence_wrong or 0) > _OVERCONFIDENT:
            sentences.append(
                f"Its confidence gives no warning: those wrong answers average {worst.confidence_wrong:.0%}."
            )
    stressed = [each for name, each in harms.items() if name in result.stress_tests]
    if stressed:
        sentences.append(
            f"In a stress test, which does not count for the verdict, {stressed[0].title} takes {result.metric} "
            f"to {stressed[0].score:.0%}."
        )
    judged = [each for name, each in outcomes.items() if name not in result.stress_tests]
    mildest = min(judged, key=lambda each: each.pictures, default=None)
    if worst is not None and mildest is not None and mildest.pictures < worst.pictures:
        unseen = max(each.drop_interval[1] - each.drop for each in judged if each.pictures == mildest.pictures)
        sentences.append(
            f"The worst shift was measured on {worst.pictures:,} pictures that took no part in finding it. Milder ones "
            f"saw as few as {mildest.pictures:,}, so each may cost up to {_points(unseen)} points more than is shown."
        )
    return sentences


def _groups(result: AuditResult) -> list[str]:
    if len(result.groups) < 2 or result.metric == AGREEMENT:
        return []
    lowest = result.groups[0]
    highest = result.groups[-1]
    return [
        f"Among the groups, unshifted {result.metric} runs from {lowest.score:.1%} ({_between(lowest.interval)}) for "
        f"{lowest.name} to {highest.score:.1%} ({_between(highest.interval)}) for {highest.name}."
    ]


def _studies(result: AuditResult) -> list[str]:
    sentences = []
    if (cue := result.shortcuts) and cue.interval[0] > cue.chance + 0.25 * (1 - cue.chance):
        sentences.append(
            f"Colour alone predicts {cue.accuracy:.0%} of the labels, against {cue.chance:.0%} by chance. "
            "If that is an accident of the data, it is a shortcut; if colour is the label, do not make the model "
            "blind to it."
        )
    if (bias := result.embeddings) and bias.hue_distance < 0.75 * bias.random_hue_distance:
        sentences.append(
            f"Its embeddings group pictures by colour: neighbours are {bias.hue_distance:.0f}° apart in hue, "
            f"and random pairs {bias.random_hue_distance:.0f}°."
        )
    if result.shape and result.shape.shape_bias is not None:
        sentences.append(
            f"Where shape and texture disagree, it follows shape {result.shape.shape_bias:.0%} of the time."
        )
    return sentences
