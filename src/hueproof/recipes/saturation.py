"""The equivariance study's experiments on saturation and value."""

import math
from typing import Any

import hueproof
from hueproof.data import Data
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
    sweep, unshifted = found.sweeps[name], found.audits[name].unshifted.score
    halfway = sweep.scores[len(sweep.scores) // 4]
    return found.claim(
        f"The network by {name} is not equivariant: it loses accuracy halfway down the sweep", unshifted, halfway
    )


def _both_lifts(
    bench: Workbench, group: str, probe: str, jitter: dict[str, Any], data: Data, remark: str
) -> Reproduction:
    networks = {"plain": {}, "kernel": {"symmetry": f"{group}:hsv:filters"}, "image": {"symmetry": f"{group}:hsv"}}
    found = Comparison(bench, with_and_without(jitter, networks), probe, data=data)
    return found.result(
        _not_equivariant(found, "kernel"),
        _not_equivariant(found, "image"),
        found.claim("Jitter makes the network by image more robust", "image + jitter", "image"),
        remark=f"The plain network reads RGB. {remark}",
    )


def hsv_saturation(bench: Workbench) -> Reproduction:
    return _both_lifts(bench, "sat5", "sat", _gain_up_to(20), flowers(bench), _GAINS)


def hsv_value(bench: Workbench) -> Reproduction:
    return _both_lifts(
        bench, "val5:-0.5..1", "val", {"jitter": "val=0.5"}, flowers(bench), "The study shifts only the image."
    )


def camelyon17(bench: Workbench) -> Reproduction:
    data = photos(bench, "camelyon17", hueproof.load_data(bench.path("camelyon17_v1.0")))
    return _both_lifts(bench, "sat5", "sat", _gain_up_to(20), data, f"The test hospital is not trained on. {_GAINS}")


def hsv_hue_saturation(bench: Workbench) -> Reproduction:
    networks = {"plain": {}, "hue alone, image": {"symmetry": "hue3:hsv"}}
    networks |= {"both, kernel": {"symmetry": "hue3+sat3:hsv:filters"}, "both, image": {"symmetry": "hue3+sat3:hsv"}}
    by_hue, by_saturation = (Comparison(bench, networks, probe) for probe in ("hue", "sat"))
    return by_hue.result(
        by_hue.claim("Over hue, adding saturation gains nothing over hue alone", "hue alone, image", "both, image"),
        by_saturation.claim(
            "Over saturation, shifting the kernel in both beats a plain network", "both, kernel", "plain"
        ),
        beside=by_saturation,
        remark="The two sweeps stand in for the study's grid.",
    )


def saturation_settings(bench: Workbench) -> Reproduction:
    shifts = {f"{n} shifts": {"symmetry": f"sat{n}:hsv:filters"} for n in (3, 5, 10)}
    counts = Comparison(bench, {"plain": {}, **shifts}, "sat")
    jittered = {f"jitter to {factor}×": shifts["5 shifts"] | _gain_up_to(factor) for factor in (2, 20, 100)}
    bounds = Comparison(bench, {"no jitter": shifts["5 shifts"], **jittered}, "sat")
    means = [counts.mean(name) for name in shifts]
    return counts.result(
        counts.claim("The number of shifts changes the mean by under 5 points", min(means) + 0.05, max(means)),
        bounds.claim("Jitter of every strength helps", min(map(bounds.mean, jittered)), "no jitter"),
        beside=bounds,
        remark=_GAINS,
    )
