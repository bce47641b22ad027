"""The boundary course: pb-lite, and five networks on CIFAR-10."""

from typing import Any

import hueproof
from hueproof import boundaries
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Chart, Claim, Reproduction, Table

_PUBLISHED = {"Sobel": [0.539, 0.575, 0.498], "Canny": [0.611, 0.676, 0.520], "Pb": [0.672, 0.695, 0.652]}


def pb_lite(bench: Workbench) -> Reproduction:
    root, scores = bench.path("BSDS500") / "data", {}
    count, thresholds = {"smoke": (1, 3), "quick": (40, 25), "paper": (None, 99)}[bench.scale]
    pictures = sorted((root / "images" / "val").glob("*.jpg"))[:count]
    for method in reversed(boundaries.METHODS):
        boundaries.detect_files(pictures, maps := bench.folder / "maps" / method, method)
        scores[method] = boundaries.score(maps, root / "groundTruth" / "val", thresholds)
    rows = {name: [x.ods, x.ois, x.ap] for name, x in scores.items()} | {
        f"published, on test: {x}": y for x, y in _PUBLISHED.items()
    }
    curves = {name: [pair for pair in zip(x.recall, x.precision, strict=True) if pair[0]] for name, x in scores.items()}
    return Reproduction(
        f"{len(pictures)} validation pictures of BSDS500 at {thresholds} thresholds. The course compares by eye, "
        "so the published figures are the benchmark's.",
        [Table("The BSDS benchmark", ["ODS", "OIS", "AP"], {**rows}, ".3f")],
        [
            Claim(f"pb-lite beats {x.capitalize()}", scores["pb-lite"].ods - scores[x].ods, 0.01, ".3f")
            for x in ("sobel", "canny")
        ],
        [
            Chart(
                "Precision and recall",
                "Recall",
                "Precision",
                {x: ([p[0] for p in y], [p[1] for p in y]) for x, y in curves.items()},
            )
        ],
    )


def cifar_networks(bench: Workbench) -> Reproduction:
    data = bench.reduced("cifar10-sample", bench.standard("cifar10"), 5000, 2000, 32)
    improved = {"standardize": "data", "augment": "crop+flip", "learning_rate": 0.004}
    networks: dict[str, Any] = {"cnn2": {"augment": "none", "schedule": "constant", "learning_rate": 0.001}}
    for name, width in {"cnn4": 16, "resnet44": 8, "resnext29": 4, "densenet40": 8}.items():
        networks[name] = improved | bench.pick({"width": width}, {})
    schedule = bench.pick({"epochs": 4, "score_every": 2}, {"epochs": 100, "score_every": 1})
    runs = {name: bench.train(data, model=name, **schedule, **settings) for name, settings in networks.items()}
    found = dict(zip(runs, hueproof.compare(runs.values()), strict=True))
    tests = {name: run.accuracy["test"] for name, run in runs.items()}
    losses = {name: ([x["epoch"] for x in run.history], [x["loss"] for x in run.history]) for name, run in runs.items()}
    pictures, deep = len(data.splits["test"]), max(tests[x] for x in ("resnet44", "resnext29", "densenet40"))
    return Reproduction(
        bench.pick("Narrow networks, for 4 epochs on 5,000 pictures, tested on 2,000.", "100 epochs.")
        + " The course sets no schedule and gives no figures. Each run's own report has its curves and confusion "
        "matrices.",
        [
            Table("Accuracy", ["train", "test"], {x: [y.train_accuracy, y.test_accuracy] for x, y in found.items()}),
            Table(
                "Cost",
                ["parameters", "multiply-adds", "µs a picture"],
                {x: [y.parameters, y.multiply_adds, 1000 * y.inference_ms] for x, y in found.items()},
                ",.0f",
            ),
        ],
        [
            Claim.of_accuracies(
                "Norms, augmentation and a schedule improve the first network", tests["cnn4"], tests["cnn2"], pictures
            ),
            Claim.of_accuracies("A deep architecture improves on that", deep, tests["cnn4"], pictures),
        ],
        [Chart("Training loss", "Epoch", "Loss", {**losses})],
    )
