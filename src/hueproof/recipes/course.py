"""The boundary course: pb-lite, and five networks on CIFAR-10."""

from typing import Any

import numpy as np

from hueproof import boundaries
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Chart, Claim, Line, Reproduction, Table, line_through
from hueproof.workflows.training import compare

_PUBLISHED = {"Sobel": [0.539, 0.575, 0.498], "Canny": [0.611, 0.676, 0.520], "Pb": [0.672, 0.695, 0.652]}
_PICTURES = {"smoke": 1, "quick": 20, "thorough": 50, "paper": None}
_THRESHOLDS = {"smoke": 3, "quick": 25, "thorough": 99, "paper": 99}

_FIRST_NETWORK = {"augment": "none", "schedule": "constant", "learning_rate": 0.001}
_IMPROVED = {"standardize": "data", "augment": "crop+flip", "learning_rate": 0.004}
_QUICK_WIDTHS = {"cnn4": 16, "resnet44": 8, "resnext29": 4, "densenet40": 8}
_DEEP = ("resnet44", "resnext29", "densenet40")


def _curve(score: boundaries.BoundaryScore) -> Line:
    points = zip(score.recall, score.precision, strict=True)
    return line_through((recall, precision) for recall, precision in points if recall > 0)


def pb_lite(bench: Workbench) -> Reproduction:
    root = bench.path("BSDS500") / "data"
    files = sorted((root / "images" / "val").glob("*.jpg"))
    drawn = np.random.default_rng(bench.seed).permutation(len(files))[: _PICTURES[bench.scale]]
    pictures = [files[position] for position in drawn]
    thresholds = _THRESHOLDS[bench.scale]
    scores = {}
    for method in reversed(boundaries.METHODS):
        maps = bench.folder / "maps" / f"{method}-seed{bench.seed}"
        boundaries.detect_files(pictures, maps, method)
        scores[method] = boundaries.score(maps, root / "groundTruth" / "val", thresholds)

    rows = {method: [score.ods, score.ois, score.ap] for method, score in scores.items()}
    rows |= {f"published, on test: {name}": row for name, row in _PUBLISHED.items()}
    leads = {baseline: scores["pb-lite"].ods - scores[baseline.lower()].ods for baseline in ("Sobel", "Canny")}
    curves = {method: _curve(score) for method, score in scores.items()}
    return Reproduction(
        protocol=f"{len(pictures)} validation pictures of BSDS500 at {thresholds} thresholds. The course compares by "
        "eye, so the published figures are the benchmark's.",
        tables=[Table("The BSDS benchmark", ["ODS", "OIS", "AP"], rows, style=".3f")],
        claims=[Claim(f"pb-lite beats {baseline}", lead, style=".3f") for baseline, lead in leads.items()],
        charts=[Chart("Precision and recall", across="Recall", up="Precision", lines=curves)],
    )


def cifar_networks(bench: Workbench) -> Reproduction:
    data = bench.reduced("cifar10-sample", bench.standard("cifar10"), train=6000, test=2000, side=16)
    networks: dict[str, dict[str, Any]] = {"cnn2": _FIRST_NETWORK}
    for name, width in _QUICK_WIDTHS.items():
        networks[name] = _IMPROVED | bench.pick(quick={"width": width}, paper={})
    epochs = bench.pick(quick=4, thorough=25, paper=100)
    short = {"score_every": epochs // 2, "precision": bench.fastest_precision}
    schedule: dict[str, Any] = bench.pick(quick=short, paper={"score_every": 1})
    runs = {
        name: bench.train(data, model=name, epochs=epochs, **schedule, **settings)
        for name, settings in networks.items()
    }

    summaries = dict(zip(runs, compare(runs.values()), strict=True))
    accuracy = {name: [each.train_accuracy, each.test_accuracy] for name, each in summaries.items()}
    costs = {name: [each.parameters, each.multiply_adds, 1000 * each.inference_ms] for name, each in summaries.items()}
    losses = {name: line_through((step["epoch"], step["loss"]) for step in run.history) for name, run in runs.items()}
    first = runs["cnn2"].accuracy["test"]
    improved = runs["cnn4"].accuracy["test"]
    deep = max(runs[name].accuracy["test"] for name in _DEEP)
    length = bench.pick(
        quick=f"Narrow networks, for {epochs} epochs on 6,000 pictures at 16 px, tested on 2,000.", paper="100 epochs."
    )
    return Reproduction(
        protocol=f"{length} The course sets no schedule and gives no figures. Each run's own report has its curves and "
        "confusion matrices.",
        tables=[
            Table("Accuracy", ["train", "test"], accuracy),
            Table("Cost", ["parameters", "multiply-adds", "µs a picture"], costs, style=",.0f"),
        ],
        claims=[
            Claim("Norms, augmentation and a schedule improve the first network", lead=improved - first),
            Claim("A deep architecture beats the improved network", lead=deep - improved),
        ],
        charts=[Chart("Training loss", across="Epoch", up="Loss", lines=losses)],
    )
