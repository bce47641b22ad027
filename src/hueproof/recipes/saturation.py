"""The equivariance study's experiments on saturation and value."""

import math
from typing import Any

from hueproof.data import Data, load_data
from hueproof.recipes.sweeps import Comparison, flowers, photos, with_and_without
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Claim, Reproduction

_GAINS = (
    "Saturation jitter multiplies HSV saturation by a factor from 1/8 up, drawn evenly in stops; the study blends"
    " with grey by a factor drawn evenly from 0 up."
)


def _gain_up_to(factor: float) -> dict[str, Any]:
    return {"jitter": f"sat-gain=-3..{math.log2(factor):.2f}"}


def _not_equivariant(found: Comparison, name: str) -> Claim:
    scores = found.sweeps[name].scores
    return found.claim(
        f"The network by {name} is not equivariant: it loses accuracy halfway down the sweep",
        higher=found.unshifted[name],
        lower=scores[len(scores) // 4],
    )


def _both_lifts(
    bench: Workbench, data: Data, *, group: str, probe: str, jitter: dict[str, Any], remark: str
) -> Reproduction:
    """A plain network, one that shifts its first kernels, and one that shifts the image."""
    networks = {"plain": {}, "kernel": {"symmetry": f"{group}:hsv:filters"}, "image": {"symmetry": f"{group}:hsv"}}
    found = Comparison(bench, with_and_without(jitter, networks), probe, data=data)
    return found.result(
        _not_equivariant(found, "kernel"),
        _not_equivariant(found, "image"),
        found.claim("Jitter makes the network by image more robust", higher="image + jitter", lower="image"),
        remark=f"The plain network reads RGB. {remark}",
    )


def hsv_saturation(bench: Workbench) -> Reproduction:
    return _both_lifts(bench, flowers(bench), group="sat5", probe="sat", jitter=_gain_up_to(20), remark=_GAINS)


def hsv_value(bench: Workbench) -> Reproduction:
    jitter = {"jitter": "val=0.5"}
    remark = "The study shifts only the image."
    return _both_lifts(bench, flowers(bench), group="val5:-0.5..1", probe="val", jitter=jitter, remark=remark)


def camelyon17(bench: Workbench) -> Reproduction:
    data = photos(bench, "camelyon17", load_data(bench.path("camelyon17_v1.0")))
    remark = f"The test hospital is not trained on. {_GAINS}"
    return _both_lifts(bench, data, group="sat5", probe="sat", jitter=_gain_up_to(20), remark=remark)


def hsv_hue_saturation(bench: Workbench) -> Reproduction:
    networks = {
        "plain": {},
        "hue alone, image": {"symmetry": "hue3:hsv"},
        "both, kernel": {"symmetry": "hue3+sat3:hsv:filters"},
        "both, image": {"symmetry": "hue3+sat3:hsv"},
    }
    by_hue = Comparison(bench, networks, "hue")
    by_saturation = Comparison(bench, networks, "sat")
    return by_hue.result(
        by_hue.claim(
            "Over hue, adding saturation gains nothing over hue alone", higher="hue alone, image", lower="both, image"
        ),
        by_saturation.claim(
            "Over saturation, shifting the kernel in both beats a plain network", higher="both, kernel", lower="plain"
        ),
        beside=by_saturation,
        remark="The two sweeps stand in for the study's grid.",
    )


def saturation_settings(bench: Workbench) -> Reproduction:
    shifting = {f"{count} shifts": {"symmetry": f"sat{count}:hsv:filters"} for count in (3, 5, 10)}
    jittered = {f"jitter to {factor}×": shifting["5 shifts"] | _gain_up_to(factor) for factor in (2, 20, 100)}
    by_count = Comparison(bench, {"plain": {}, **shifting}, "sat")
    by_jitter = Comparison(bench, {"no jitter": shifting["5 shifts"], **jittered}, "sat")
    means = [by_count.mean(name) for name in shifting]
    least_with_jitter = min(by_jitter.mean(name) for name in jittered)
    return by_count.result(
        by_count.claim(
            "The number of shifts changes the mean by under 5 points", higher=min(means) + 0.05, lower=max(means)
        ),
        by_jitter.claim("Jitter of every strength helps", higher=least_with_jitter, lower="no jitter"),
        beside=by_jitter,
        remark=_GAINS,
    )
