"""The equivariance study's experiments on hue."""

import dataclasses
import statistics
from typing import Any

from hueproof.data import Data
from hueproof.recipes.sweeps import Comparison, flowers, photos, protocol, trained, with_and_without
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Chart, Claim, Reproduction, Table

_OURS = "every angle (ours)"
_JITTER: dict[str, Any] = {"hue_jitter": 180}
_NETWORKS: dict[str, dict[str, Any]] = {
    "plain": {},
    "RGB": {"symmetry": "rgb-hue3"},
    "HSV image": {"symmetry": "hue3:hsv"},
    "HSV kernel": {"symmetry": "hue3:hsv:filters"},
    "Lab": {"symmetry": "lab-hue3"},
    _OURS: {"symmetry": "hue"},
}
_PUBLISHED_MEANS = {
    "plain": 0.147,
    "plain + jitter": 0.719,
    "RGB": 0.342,
    "RGB + jitter": 0.756,
    "HSV image": 0.248,
    "HSV image + jitter": 0.678,
    "HSV kernel": 0.103,
    "HSV kernel + jitter": 0.672,
    "Lab": 0.186,
    "Lab + jitter": 0.781,
}
_PUBLISHED_SELECTIVITY = {"Flowers-102": 0.70, "STL-10": 0.38}
_HYBRID_WIDTHS = {1: 63, 2: 63, 3: 61}  # by the number of equivariant stages, of four


def _compare(bench: Workbench, *names: str, probe: str = "hue") -> Comparison:
    networks = dict(with_and_without(_JITTER, {name: _NETWORKS[name] for name in names}))
    networks.pop(f"{_OURS} + jitter", None)  # it cannot see the jitter
    return Comparison(bench, networks, probe, published=_PUBLISHED_MEANS if probe == "hue" else None)


def hue_sweep(bench: Workbench) -> Reproduction:
    found = _compare(bench, "plain", "RGB")
    return found.result(
        found.claim("Three hues beat a plain network over the sweep", higher="RGB", lower="plain"),
        found.claim("With jitter, three hues beat a plain network", higher="RGB + jitter", lower="plain + jitter"),
    )


def rotations(bench: Workbench) -> Reproduction:
    turning = {f"{count} rotations": {"symmetry": f"rgb-hue{count}", "full_width": True} for count in (5, 10)}
    found = Comparison(bench, {"1 rotation": {}, **turning}, "hue", quick_steps=21)
    return found.result(
        found.claim("Five rotations beat one over the sweep", higher="5 rotations", lower="1 rotation"),
        found.claim("Ten rotations beat five", higher="10 rotations", lower="5 rotations"),
    )


def jitter_strength(bench: Workbench) -> Reproduction:
    networks = {
        **{f"plain, ±{degrees}°": {"hue_jitter": degrees} for degrees in (72, 144)},
        "RGB": _NETWORKS["RGB"],
        **{f"RGB, ±{degrees}°": _NETWORKS["RGB"] | {"hue_jitter": degrees} for degrees in (36, 72)},
    }
    found = Comparison(bench, networks, "hue")
    return found.result(
        found.claim(
            "At ±72°, three hues have the better worst case",
            higher=found.sweeps["RGB, ±72°"].worst,
            lower=found.sweeps["plain, ±72°"].worst,
        )
    )


def hsv_hue(bench: Workbench) -> Reproduction:
    found = _compare(bench, "plain", "HSV kernel", "HSV image")
    return found.result(
        found.claim("Shifting the image beats shifting the kernel", higher="HSV image", lower="HSV kernel"),
        found.claim("Shifting the image beats a plain network", higher="HSV image", lower="plain"),
        remark="The plain network reads RGB.",
    )


def lab(bench: Workbench) -> Reproduction:
    in_hsv = _compare(bench, "plain", "Lab", probe="hue")
    in_lab = _compare(bench, "plain", "Lab", probe="lab-hue")
    return in_hsv.result(
        in_lab.claim("The Lab network beats a plain one under Lab turns", higher="Lab", lower="plain"),
        in_lab.claim(
            "The Lab network does worse under HSV turns than under Lab turns", higher="Lab", lower=in_hsv.mean("Lab")
        ),
        beside=in_lab,
        remark="Lab turns are clipped to sRGB, as a real picture would be. The plain network reads RGB.",
    )


def color_spaces(bench: Workbench) -> Reproduction:
    found = _compare(bench, "plain", "RGB", "HSV image", "Lab", _OURS)
    best_other = max(found.mean("HSV image"), found.mean("Lab"))
    result = found.result(
        found.claim("Without jitter, RGB is the best space", higher="RGB", lower=best_other),
        found.claim("With jitter, Lab beats RGB", higher="Lab + jitter", lower="RGB + jitter"),
        found.claim("Ours: every angle beats plain + jitter", higher=_OURS, lower="plain + jitter"),
    )
    chart = result.charts.pop()  # nine lines are too many for one
    for title, has_jitter in (("Without jitter", False), ("With jitter", True)):
        names = [name for name in chart.lines if ("jitter" in name) == has_jitter and name != _OURS]
        lines = {name: chart.lines[name] for name in (*names, _OURS)}
        result.charts.append(dataclasses.replace(chart, title=title, lines=lines))
    return result


def _selectivity(bench: Workbench, data: Data) -> float:
    """The plain network's colour selectivity, as the mean over all its neurons."""
    layers = bench.audit(trained(bench, data), data, "selectivity").selectivity or []
    return statistics.fmean([layer.mean for layer in layers], weights=[layer.neurons for layer in layers])


def _with_equivariant_stages(count: int) -> dict[str, Any]:
    if count in _HYBRID_WIDTHS:
        return _NETWORKS["RGB"] | {"stages": count, "width": _HYBRID_WIDTHS[count]}
    return _NETWORKS["RGB" if count else "plain"]


def stages(bench: Workbench) -> Reproduction:
    sets = {"Flowers-102": flowers(bench), "STL-10": photos(bench, "stl10", bench.standard("stl10"))}
    counts = bench.pick(quick=[0, 2, 4], paper=[0, 1, 2, 3, 4])
    selectivity = {name: _selectivity(bench, data) for name, data in sets.items()}
    accuracy = {}
    for name, data in sets.items():
        for suffix, jitter in (("", {}), (" + jitter", _JITTER)):
            runs = [trained(bench, data, **_with_equivariant_stages(count), **jitter) for count in counts]
            accuracy[name + suffix] = [run.accuracy["test"] for run in runs]

    flowers_plain, *_, flowers_equivariant = accuracy["Flowers-102 + jitter"]
    stl_plain, *_, stl_equivariant = accuracy["STL-10 + jitter"]
    flowers_gain = flowers_equivariant - flowers_plain
    stl_gain = stl_equivariant - stl_plain
    selectivity_lead = selectivity["Flowers-102"] - selectivity["STL-10"]
    claims = [
        Claim("Flowers-102 is the more colour-selective set", selectivity_lead, style=".2f"),
        Claim("With jitter, equivariant stages help on Flowers-102", flowers_gain),
        Claim("Equivariant stages help more on Flowers-102 than on STL-10", flowers_gain - stl_gain),
    ]
    beside_published = {name: [selectivity[name], _PUBLISHED_SELECTIVITY[name]] for name in sets}
    gains = {name: (counts, [score - row[0] for score in row]) for name, row in accuracy.items()}
    return Reproduction(
        protocol=protocol(bench),
        tables=[
            Table("Colour selectivity of the plain network", ["ours", "published"], beside_published, style=".2f"),
            Table("Test accuracy by equivariant stages", [str(count) for count in counts], accuracy),
        ],
        claims=claims,
        charts=[Chart("Gain over the plain network", across="Equivariant stages", up="Accuracy gained", lines=gains)],
    )
