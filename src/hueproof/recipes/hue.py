"""The equivariance study's experiments on hue."""

import statistics
from typing import Any

from hueproof.recipes.sweeps import Comparison, flowers, photos, protocol, trained, with_and_without
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Chart, Claim, Reproduction, Table

_JITTER: dict[str, Any] = {"hue_jitter": 180}
_NETWORKS: dict[str, dict[str, Any]] = {
    "plain": {},
    "RGB": {"symmetry": "rgb-hue3"},
    "HSV image": {"symmetry": "hue3:hsv"},
    "HSV kernel": {"symmetry": "hue3:hsv:filters"},
    "Lab": {"symmetry": "lab-hue3"},
    "every angle (ours)": {"symmetry": "hue"},
}
_PUBLISHED = {
    "plain": 0.147, "plain + jitter": 0.719, "RGB": 0.342, "RGB + jitter": 0.756, "HSV image": 0.248,
    "HSV image + jitter": 0.678, "HSV kernel": 0.103, "HSV kernel + jitter": 0.672, "Lab": 0.186, "Lab + jitter": 0.781,
}  # fmt: skip
_HYBRID_WIDTHS = {1: 63, 2: 63, 3: 61}


def _compare(bench: Workbench, *names: str, probe: str = "hue") -> Comparison:
    networks = with_and_without(_JITTER, {name: _NETWORKS[name] for name in names})
    chosen = {name: settings for name, settings in networks.items() if name != "every angle (ours) + jitter"}
    return Comparison(bench, chosen, probe, _PUBLISHED if probe == "hue" else None)


def hue_sweep(bench: Workbench) -> Reproduction:
    found = _compare(bench, "plain", "RGB")
    return found.result(
        found.claim("Three hues beat a plain network over the sweep", "RGB", "plain"),
        found.claim("With jitter too", "RGB + jitter", "plain + jitter"),
    )


def rotations(bench: Workbench) -> Reproduction:
    networks: dict[str, Any] = {"1 rotation": {}} | {
        f"{n} rotations": {"symmetry": f"rgb-hue{n}", "full_width": True} for n in (5, 10)
    }
    found = Comparison(bench, networks, "hue", steps=21)
    return found.result(
        found.claim("Five rotations beat one over the sweep", "5 rotations", "1 rotation"),
        found.claim("Ten beat five", "10 rotations", "5 rotations"),
    )


def jitter_strength(bench: Workbench) -> Reproduction:
    networks = {f"plain, ±{degrees}°": {"hue_jitter": degrees} for degrees in (72, 144)}
    networks |= {"RGB": _NETWORKS["RGB"], **{f"RGB, ±{x}°": _NETWORKS["RGB"] | {"hue_jitter": x} for x in (36, 72)}}
    found = Comparison(bench, networks, "hue")
    worst = {name: sweep.worst for name, sweep in found.sweeps.items()}
    return found.result(
        found.claim("At ±72°, three hues have the better worst case", worst["RGB, ±72°"], worst["plain, ±72°"])
    )


def hsv_hue(bench: Workbench) -> Reproduction:
    found = _compare(bench, "plain", "HSV kernel", "HSV image")
    return found.result(
        found.claim("Shifting the image beats shifting the kernel", "HSV image", "HSV kernel"),
        found.claim("It beats a plain network too", "HSV image", "plain"),
        remark="The plain network reads RGB.",
    )


def lab(bench: Workbench) -> Reproduction:
    in_hsv, in_lab = (_compare(bench, "plain", "Lab", probe=probe) for probe in ("hue", "lab-hue"))
    return in_hsv.result(
        in_lab.claim("The Lab network beats a plain one under Lab turns", "Lab", "plain"),
        in_lab.claim("It does worse under HSV turns than under Lab turns", in_lab.mean("Lab"), in_hsv.mean("Lab")),
        beside=in_lab,
        remark="Lab turns are clipped to sRGB, as a real picture would be. The plain network reads RGB.",
    )


def color_spaces(bench: Workbench) -> Reproduction:
    found = _compare(bench, "plain", "RGB", "HSV image", "Lab", "every angle (ours)")
    result = found.result(
        found.claim("Without jitter, RGB is the best space", "RGB", max(map(found.mean, ("HSV image", "Lab")))),
        found.claim("With jitter, Lab beats RGB", "Lab + jitter", "RGB + jitter"),
        found.claim("Ours: every angle beats plain + jitter", "every angle (ours)", "plain + jitter"),
    )
    chart, ours = result.charts.pop(), "every angle (ours)"
    for title, jittered in (("Without jitter", False), ("With jitter", True)):
        lines = {x: line for x, line in chart.lines.items() if ("jitter" in x) == jittered and x != ours}
        lines[ours] = chart.lines[ours]
        result.charts.append(Chart(title, chart.across, chart.up, lines))
    return result


def stages(bench: Workbench) -> Reproduction:
    sets = {"Flowers-102": flowers(bench), "STL-10": photos(bench, "stl10", bench.standard("stl10"))}
    counts, rows, selectivity = bench.pick([2, 4], [1, 2, 3, 4]), dict[str, Any](), {}
    for name, data in sets.items():
        layers = bench.audit(trained(bench, data), data, "selectivity").selectivity or []
        selectivity[name] = statistics.fmean([layer.mean for layer in layers], [layer.neurons for layer in layers])
        hybrids = [{"stages": n, "width": _HYBRID_WIDTHS[n]} if n < 4 else {} for n in counts]
        for suffix, jitter in (("", {}), (" + jitter", _JITTER)):
            networks: list[dict[str, Any]] = [{}, *(_NETWORKS["RGB"] | hybrid for hybrid in hybrids)]
            rows[name + suffix] = [trained(bench, data, **x, **jitter).accuracy["test"] for x in networks]
    gains = {name: ([0, *counts], [score - row[0] for score in row]) for name, row in rows.items()}
    first, second, pictures = rows["Flowers-102 + jitter"], rows["STL-10 + jitter"], len(sets["STL-10"].splits["test"])
    published = {"Flowers-102": 0.70, "STL-10": 0.38}
    return Reproduction(
        protocol(bench),
        [
            Table(
                "Colour selectivity of the plain network",
                ["ours", "published"],
                {x: [selectivity[x], published[x]] for x in sets},
                ".2f",
            ),
            Table("Test accuracy by equivariant stages", [str(n) for n in (0, *counts)], rows),
        ],
        [
            Claim(
                "Flowers-102 is the more colour-selective set",
                selectivity["Flowers-102"] - selectivity["STL-10"],
                0.05,
                ".2f",
            ),
            Claim.of_accuracies("With jitter, equivariant stages help on Flowers-102", first[-1], first[0], pictures),
            Claim.of_accuracies(
                "They help more there than on STL-10", first[-1] - first[0] + second[0], second[-1], pictures // 2
            ),
        ],
        [Chart("Gain over the plain network", "Equivariant stages", "Accuracy gained", {**gains})],
    )
