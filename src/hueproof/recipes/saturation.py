"""The equivariance study's experiments on saturation and value."""

import dataclasses
import math
from typing import Any

import numpy as np

from hueproof.data import Data, Pictures, load_data
from hueproof.data.sources import InMemory
from hueproof.framing import Framing
from hueproof.recipes.sweeps import Comparison, flowers, photos, with_and_without
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Claim, Reproduction

_CELL = Framing((48, 48), 96)  # the central half of a patch
_TEST_SCANNERS = ("hamamatsu_s360", "leica_scn400")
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


def _both_lifts(bench: Workbench, data: Data, *, group: str, probe: str, jitter: dict[str, Any]) -> Comparison:
    """A plain network, one that shifts its first kernels, and one that shifts the image."""
    networks = {"plain": {}, "kernel": {"symmetry": f"{group}:hsv:filters"}, "image": {"symmetry": f"{group}:hsv"}}
    return Comparison(bench, with_and_without(jitter, networks), probe, data=data)


def _judge_lifts(found: Comparison, remark: str, *more_claims: Claim) -> Reproduction:
    return found.result(
        _not_equivariant(found, "kernel"),
        _not_equivariant(found, "image"),
        found.claim("Jitter makes the network by image more robust", higher="image + jitter", lower="image"),
        *more_claims,
        remark=f"The plain network reads RGB. {remark}",
    )


def _saturation_lifts(bench: Workbench, data: Data) -> Comparison:
    return _both_lifts(bench, data, group="sat5", probe="sat", jitter=_gain_up_to(20))


def hsv_saturation(bench: Workbench) -> Reproduction:
    return _judge_lifts(_saturation_lifts(bench, flowers(bench)), _GAINS)


def hsv_value(bench: Workbench) -> Reproduction:
    found = _both_lifts(bench, flowers(bench), group="val5:-0.5..1", probe="val", jitter={"jitter": "val=0.5"})
    return _judge_lifts(found, "The study shifts only the image.")


def _on_tissue(bench: Workbench, name: str, patches: Data, remark: str) -> Reproduction:
    found = _saturation_lifts(bench, photos(bench, name, patches))
    gains = [
        found.claim(f"The network by {lift} beats a plain one over the sweep", higher=lift, lower="plain")
        for lift in ("kernel", "image")
    ]
    return _judge_lifts(found, f"{remark} {_GAINS}", *gains)


def camelyon17(bench: Workbench) -> Reproduction:
    patches = load_data(bench.path("camelyon17_v1.0"))
    return _on_tissue(bench, "camelyon17", patches, "The test hospital is not trained on.")


def mitoses(bench: Workbench) -> Reproduction:
    patches = load_data(bench.path("mitoses")).whole()

    def balanced_cells(chosen: np.ndarray) -> Pictures:
        part = patches.take(np.flatnonzero(chosen))
        assert part.labels is not None
        both_classes = part.sample(bench.count(None) or 2 * int(np.bincount(part.labels).min()), bench.seed)
        centres = np.concatenate(list(both_classes.batches(_CELL, 256)))
        return dataclasses.replace(both_classes, source=InMemory(centres), indices=np.arange(len(centres)), columns={})

    is_tested = np.isin(patches.groups("scanner"), _TEST_SCANNERS)
    cells = Data.of("mitoses", {"train": balanced_cells(~is_tested), "test": balanced_cells(is_tested)})
    remark = "The cell in each patch is cut out, and the classes are equally many. Two scanners are kept for the test."
    return _on_tissue(bench, "mitoses", cells, remark)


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
