"""An audit in a few plain sentences, and what to run next."""

import shlex

from hueproof.auditing.results import AuditResult, Outcome

_MATTERS = 0.02  # a smaller drop is not worth a sentence, however certain
_HARDENED_BY = {
    "hue": "hue", "iso-hue": "hue", "lab-hue": "hue", "rgb-hue": "hue", "sat": "sat", "sat-gain": "sat",
    "sat-power": "sat", "val": "exposure", "temperature": "wb", "tint": "wb",
}  # fmt: skip


def points(fraction: float) -> str:
    return f"{fraction * 100:.0f}"


def _harms(result: AuditResult) -> list[tuple[str, Outcome]]:
    """The worst outcome of each probe whose drop is beyond doubt, from the largest drop down."""
    worst = {name: min(sweep.outcomes, key=lambda outcome: outcome.score) for name, sweep in result.sweeps.items()}
    clear = [
        (name, x) for name, x in (worst | result.variants).items() if x.drop >= _MATTERS and x.drop_interval[0] > 0
    ]
    return sorted(clear, key=lambda harm: -harm[1].drop)


def findings(result: AuditResult) -> list[str]:
    sample = f"{result.pictures:,} pictures" + (
        f" drawn from {result.available:,}" if result.pictures < result.available else ""
    )
    if result.accuracy is None:
        sentences = [f"On {sample}, {result.model} is scored by agreement with its own unshifted answers."]
    else:
        sentences = [f"On {sample}, {result.model} gets {result.accuracy:.1%} right."]
    if harms := _harms(result):
        (_, worst), others = harms[0], [f"{x.title} ({points(x.drop)})" for _, x in harms[1:4]]
        low, high = map(points, worst.drop_interval)
        sentences.append(
            f"It suffers most under {worst.title}: {result.metric} falls to {worst.score:.1%}, "
            f"a loss of {points(worst.drop)} points ({low} to {high})."
        )
        if others:
            sentences.append(
                f"It also loses points under {', '.join(others[:-1])}{' and ' * (len(others) > 1)}{others[-1]}."
            )
        if (worst.confidence_wrong or 0) > 0.7:
            sentences.append(
                f"Its confidence gives no warning: those wrong answers average {worst.confidence_wrong:.0%}."
            )
    elif result.sweeps or result.variants:
        sentences.append(f"No shift that was tried does clear harm; the lowest {result.metric} is {result.worst:.1%}.")
    if (cue := result.shortcuts) and cue.interval[0] > cue.chance + 0.25 * (1 - cue.chance):
        sentences.append(
            f"Colour alone predicts {cue.accuracy:.0%} of the labels, against {cue.chance:.0%} by chance. "
            "If that is an accident of the data, it is a shortcut; if colour is the label, do not harden."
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


def next_steps(result: AuditResult, model: str, data: str) -> list[str]:
    """Shell commands. `model` and `data` are the arguments as the user would type them."""
    model, data = (shlex.quote(f"./{text}" if text.startswith("-") else text) for text in (model, data))
    harmful = [_HARDENED_BY.get(name, name) for name, _ in _harms(result) if name in result.sweeps]
    if not harmful:
        return [] if len(result.sweeps) > 8 else [f"hueproof audit {model} {data} --probes all"]
    return [f"hueproof harden {model} {data} --against {harmful[0]} --out hardened"]
