"""The car colour study, on `vcor`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from hueproof import colors
from hueproof.colors import ColorScore
from hueproof.data import Splits
from hueproof.object_colors.pixel_colors import Average
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Chart, Claim, Reproduction, Table, line_through

_DERIVED = (
    "The study's cars are not published, and vcor has no colour boxes: each car's is derived, as a patch of its "
    "commonest colour."
)
_SIGMOID = {"palette": "lab810", "activation": "sigmoid"}
_AVERAGES: tuple[Average, ...] = ("mean", "median")


def _cars(bench: Workbench) -> Splits[colors.Objects]:
    def prepared(objects: colors.Objects, count: int | None) -> colors.Objects:
        completed, _ = colors.with_color_boxes(objects.of_pictures(bench.sample(objects.pictures, count)))
        return completed

    def make() -> Splits[colors.Objects]:
        splits = colors.load_objects(bench.path("vcor")).splits
        return Splits("vcor", {"train": prepared(splits["train"], 3000), "test": prepared(splits["test"], 600)})

    return bench.once("vcor", make)


def _schedule(bench: Workbench) -> dict[str, int]:
    return {"size": bench.pick(quick=32, paper=128), "epochs": bench.pick(quick=3, thorough=10, paper=50)}


def _with_network(bench: Workbench, **settings: Any) -> ColorScore:
    run = bench.run(colors.train, _cars(bench), model="resnet10", **_schedule(bench), **settings)
    return bench.once((run.folder, "score"), lambda: colors.score(run.folder, _cars(bench)))


def _without_network(bench: Workbench, average: Average) -> ColorScore:
    return bench.once(average, lambda: colors.score(None, _cars(bench), palette="lab810", method=average))


def _higher_auc(text: str, better: ColorScore, worse: ColorScore) -> Claim:
    """By the study's own measure."""
    return Claim(text, lead=better.coarse_auc - worse.coarse_auc, style=".3f")


def _nearer_in_lab(text: str, better: ColorScore, worse: ColorScore) -> Claim:
    assert better.lab_error and worse.lab_error
    return Claim(text, lead=worse.lab_error.median - better.lab_error.median, style=".1f")


def _result(
    bench: Workbench, scores: Mapping[str, ColorScore], published_aucs: Mapping[str, float], claims: list[Claim]
) -> Reproduction:
    aucs = {name: [score.auc, score.coarse_auc, published_aucs.get(name)] for name, score in scores.items()}
    curves = {name: line_through(score.roc) for name, score in scores.items()}
    errors = {name: score.lab_error for name, score in scores.items() if score.lab_error}
    distances = {name: [error.median, error.mean] for name, error in errors.items()}
    histograms = {
        name: line_through((5 * step + 2.5, share) for step, share in enumerate(error.shares))
        for name, error in errors.items()
    }
    length = "at {size} px for {epochs} epochs".format(**_schedule(bench))
    extent = bench.pick(quick=" on 3,000 cars, tested on 600.", paper="; the study gives neither number.")
    auc_columns = ["exact", "at 200 thresholds, as in the study", "published"]
    return Reproduction(
        protocol=f"{_DERIVED} ResNet-10 {length}{extent}",
        tables=[
            Table("Area under the ROC curve", auc_columns, aucs, style=".3f"),
            Table("Distance in Lab from the colour box", ["median", "mean"], distances, style=".1f"),
        ],
        claims=claims,
        charts=[
            Chart("ROC curves", across="False positive rate", up="True positive rate", lines=curves),
            Chart("Error", across="Distance in Lab", up="Share of cars", lines=histograms),
        ],
    )


def car_averages(bench: Workbench) -> Reproduction:
    cubes = colors.load_palette("rgb8")

    def shares_in_cube(car: colors.Object, image: Image.Image) -> list[float]:
        """Of the colour box's pixels, those in the same cube as its mean, and as its median."""
        patch = image.crop(car.color_boxes[0])
        of_pixels = (np.asarray(patch) > 127) @ [4, 2, 1]
        of_averages = cubes.index(torch.stack([colors.average_color(patch, average) for average in _AVERAGES]))
        return [float(np.mean(of_pixels == cube)) for cube in of_averages.tolist()]

    mean, median = np.mean(list(_cars(bench).splits["test"].map(shares_in_cube)), 0).tolist()
    rows = {"mean": [mean, 0.75], "median": [median, 0.76]}
    shares = Table("A colour box's pixels that lie in the cube of its average", ["ours", "published"], rows)
    claim = Claim("Mean and median of a colour box differ by under 3 points", 0.03 - abs(median - mean))
    scores = {f"{average} of the whole car": _without_network(bench, average) for average in _AVERAGES}
    result = _result(bench, scores, published_aucs={}, claims=[claim])
    return dataclasses.replace(result, protocol=_DERIVED, tables=[shares, *result.tables])


def car_palettes(bench: Workbench) -> Reproduction:
    published = {"rgb8, softmax": 0.97, "rgb8, sigmoid": 0.88, "lab810, softmax": 0.915, "lab810, sigmoid": 0.846}
    scores = {}
    for name in (*published, "ab81, sigmoid"):
        palette, activation = name.split(", ")
        scores[name] = _with_network(bench, palette=palette, activation=activation)
    claims = [
        _higher_auc("On 810 bins, softmax beats sigmoid", scores["lab810, softmax"], scores["lab810, sigmoid"]),
        _nearer_in_lab(
            "Leaving lightness out makes the colour worse", scores["lab810, sigmoid"], scores["ab81, sigmoid"]
        ),
    ]
    result = _result(bench, scores, published, claims)
    result.protocol += (
        " The swatch of rgb8, and the lightness of ab81, are read from the pixels as the derived boxes are, which"
        " flatters their distances."
    )
    return result


def car_weights(bench: Workbench) -> Reproduction:
    published = {"none": 0.846, "a": 0.844, "b": 0.848, "c": 0.888, "d": 0.879, "e": 0.848, "triple": 0.909}
    scores = {"none": _with_network(bench, **_SIGMOID)}
    scores |= {name: _with_network(bench, **_SIGMOID, weighting=name) for name in published if name != "none"}
    claims = [
        _higher_auc("No weight on the truth (a) is worse than no weighting", scores["none"], scores["a"]),
        _higher_auc("The triple Gaussian beats no weighting", scores["triple"], scores["none"]),
    ]
    return _result(bench, scores, published, claims)


def car_soft_labels(bench: Workbench) -> Reproduction:
    scores = {
        "median of the whole car": _without_network(bench, "median"),
        "plain": _with_network(bench, **_SIGMOID),
        "weighted": _with_network(bench, **_SIGMOID, weighting="triple"),
        "soft labels, 41.9": _with_network(bench, **_SIGMOID, weighting="triple", soft_labels=41.9),
        "soft labels, 20.9": _with_network(bench, **_SIGMOID, weighting="triple", soft_labels=20.9),
    }
    median, plain, weighted, wide, narrow = scores.values()
    published = {"plain": 0.846, "weighted": 0.909, "soft labels, 41.9": 0.955, "soft labels, 20.9": 0.946}
    claims = [
        _higher_auc("Weights beat plain labels", weighted, plain),
        _higher_auc("Soft labels beat weights alone", wide, weighted),
        _nearer_in_lab("A network comes nearer in Lab than the median does", narrow, median),
    ]
    return _result(bench, scores, published, claims)
