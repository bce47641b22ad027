"""The car colour study, on `vcor`."""

from typing import Any

import numpy as np
import torch
from PIL import Image

from hueproof import colors
from hueproof.data import Splits
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Chart, Claim, Reproduction, Table

_DERIVED = (
    "The study's cars are not published, and vcor has no colour boxes: each car's is derived, as a patch of its "
    "commonest colour."
)
_SIGMOID = {"palette": "lab810", "activation": "sigmoid"}
_AUC_NOISE = 0.005


def _cars(bench: Workbench) -> Splits[colors.Objects]:
    def make() -> Splits[colors.Objects]:
        splits, counts = colors.load_objects(bench.path("vcor")).splits, {"train": 3000, "test": None}
        chosen = {
            name: splits[name].of_pictures(splits[name].pictures.sample(bench.count(n))) for name, n in counts.items()
        }
        return Splits("vcor", {name: colors.with_color_boxes(part)[0] for name, part in chosen.items()})

    return bench.once("vcor", make)


def _score(bench: Workbench, **settings: Any) -> colors.ColorScore:
    schedule = bench.pick({"size": 32, "epochs": 3}, {"size": 128, "epochs": 50})
    run = bench.run(colors.train, _cars(bench), model="resnet10", **schedule, **settings)
    return bench.once((run.folder, "score"), lambda: colors.score(run.folder, _cars(bench)))


def _without_network(bench: Workbench, method: Any) -> colors.ColorScore:
    return bench.once(method, lambda: colors.score(None, _cars(bench), palette="lab810", method=method))


def _error(score: colors.ColorScore) -> float:
    return score.lab_error.median if score.lab_error else np.nan


def _result(
    bench: Workbench, scores: dict[str, colors.ColorScore], published: list[float | None], *claims: Claim
) -> Reproduction:
    aucs = {
        x: [score.auc, score.coarse_auc, theirs] for (x, score), theirs in zip(scores.items(), published, strict=True)
    }
    errors = {x: each.lab_error for x, each in scores.items() if each.lab_error}
    return Reproduction(
        f"{_DERIVED} ResNet-10 "
        + bench.pick(
            "at 32 px for 3 epochs on 3,000 cars.", "at 128 px for 50 epochs; the study gives neither number."
        ),
        [
            Table(
                "Area under the ROC curve",
                ["exact", "at 200 thresholds, as in the study", "published"],
                {**aucs},
                ".3f",
            ),
            Table(
                "Distance in Lab from the colour box",
                ["median", "mean"],
                {x: [y.median, y.mean] for x, y in errors.items()},
                ".1f",
            ),
        ],
        list(claims),
        [
            Chart(
                "ROC curves",
                "False positive rate",
                "True positive rate",
                {x: ([p[0] for p in y.roc], [p[1] for p in y.roc]) for x, y in scores.items()},
            ),
            Chart(
                "Error",
                "Distance in Lab",
                "Share of cars",
                {x: ([5 * n + 2.5 for n in range(len(y.shares))], y.shares) for x, y in errors.items()},
            ),
        ],
    )


def _better(text: str, first: colors.ColorScore, second: colors.ColorScore) -> Claim:
    """By the study's own measure."""
    return Claim(text, first.coarse_auc - second.coarse_auc, _AUC_NOISE, ".3f")


def car_averages(bench: Workbench) -> Reproduction:
    cubes, test = colors.load_palette("rgb8"), _cars(bench).splits["test"]

    def agreement(car: colors.Object, image: Image.Image) -> list[float]:
        patch = image.crop(car.color_boxes[0])
        pixels = torch.from_numpy((np.asarray(patch) > 127) @ [4, 2, 1])
        return [
            float((pixels == cubes.index(colors.average_color(patch, x)[None])).float().mean())
            for x in ("mean", "median")
        ]

    mean, median = np.mean(list(test.map(agreement)), 0).tolist()
    scores = {f"{method} of the whole car": _without_network(bench, method) for method in ("mean", "median")}
    result = _result(
        bench,
        scores,
        [None, None],
        Claim("Mean and median of a colour box differ by under 3 points", 0.03 - abs(median - mean), 0.01),
    )
    shares = Table(
        "A colour box's pixels that lie in the cube of its average",
        ["ours", "published"],
        {"mean": [mean, 0.75], "median": [median, 0.76]},
    )
    return Reproduction(_DERIVED, [shares, *result.tables], result.claims, result.charts)


def car_palettes(bench: Workbench) -> Reproduction:
    pairs = [(palette, x) for palette in ("rgb8", "lab810") for x in ("softmax", "sigmoid")] + [("ab81", "sigmoid")]
    scores = {f"{palette}, {x}": _score(bench, palette=palette, activation=x) for palette, x in pairs}
    result = _result(
        bench,
        scores,
        [0.97, 0.88, 0.915, 0.846, None],
        _better("On 810 bins, softmax beats sigmoid", scores["lab810, softmax"], scores["lab810, sigmoid"]),
        Claim(
            "Leaving lightness out makes the colour worse",
            _error(scores["ab81, sigmoid"]) - _error(scores["lab810, sigmoid"]),
            1,
            ".1f",
        ),
    )
    result.protocol += (
        " The swatch of rgb8, and the lightness of ab81, are read from the pixels as the derived boxes are, which"
        " flatters their distances."
    )
    return result


def car_weights(bench: Workbench) -> Reproduction:
    scores = {"none": _score(bench, **_SIGMOID)} | {
        x: _score(bench, **_SIGMOID, weighting=x) for x in (*"abcde", "triple")
    }
    return _result(
        bench,
        scores,
        [0.846, 0.844, 0.848, 0.888, 0.879, 0.848, 0.909],
        _better("No weight on the truth (a) is worse than no weighting", scores["none"], scores["a"]),
        _better("The triple Gaussian beats no weighting", scores["triple"], scores["none"]),
    )


def car_soft_labels(bench: Workbench) -> Reproduction:
    scores = {"median of the whole car": _without_network(bench, "median"), "plain": _score(bench, **_SIGMOID)}
    scores["weighted"] = _score(bench, **_SIGMOID, weighting="triple")
    scores |= {f"soft labels, {x}": _score(bench, **_SIGMOID, weighting="triple", soft_labels=x) for x in (41.9, 20.9)}
    soft, baseline = scores["soft labels, 20.9"], scores["median of the whole car"]
    return _result(
        bench,
        scores,
        [None, 0.846, 0.909, 0.955, 0.946],
        _better("Weights beat plain labels", scores["weighted"], scores["plain"]),
        _better("Soft labels beat weights alone", scores["soft labels, 41.9"], scores["weighted"]),
        Claim("A network comes nearer in Lab than the median does", _error(baseline) - _error(soft), 1, ".1f"),
    )
