"""The equivariance study's experiments on coloured digits."""

from typing import Any

import numpy as np

from hueproof.data import biased_color_mnist, long_tailed_color_mnist
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Chart, Claim, Reproduction, Table
from hueproof.training import Run

_SHARED = {"model": "cnn7", "optimizer": "adam", "augment": "none"}
_PAPER = {"epochs": 1000, "batch_size": 256, "learning_rate": 0.001}
_PLAIN: dict[str, Any] = {"width": 20}
_EQUIVARIANT: dict[str, Any] = {"symmetry": "hue3", "width": 17, "head": "flatten"}
_PROTOCOL = (
    "The seven-layer network with Adam and one cycle, scored with its last weights. The study picks the best "
    "epoch on test data."
)


def _by_rarity(run: Run, training_labels: Any) -> tuple[list[float], list[float]]:
    true, predicted, counts = np.transpose(run.confusions["test"])
    recall = np.bincount(true, counts * (true == predicted), 30) / np.bincount(true, counts, 30).clip(1)
    return list(range(1, 31)), recall[np.argsort(-np.bincount(training_labels, minlength=30), kind="stable")].tolist()


def _long_tail(bench: Workbench, networks: dict[str, tuple[dict[str, Any], float | None]], claim: str) -> Reproduction:
    whole = bench.once("long tail", lambda: long_tailed_color_mnist(bench.standard("mnist")))
    data = bench.reduced("long-tail", whole, None, 3000)
    schedule = bench.pick({"epochs": 20, "batch_size": 64, "learning_rate": 0.01}, _PAPER)
    runs = {name: bench.train(data, **_SHARED, **schedule, **settings) for name, (settings, _) in networks.items()}
    scores = [run.accuracy["test"] for run in runs.values()]
    rows = {name: [score, networks[name][1]] for name, score in zip(runs, scores, strict=True)}
    lines = {name: _by_rarity(run, data.splits["train"].labels) for name, run in runs.items()}
    return Reproduction(
        f"{_PROTOCOL} "
        + bench.pick("20 epochs in place of 1,000, at ten times the rate; 3,000 test digits.", "1,000 epochs."),
        [Table("Test accuracy", ["ours", "published"], {**rows})],
        [Claim.of_accuracies(claim, scores[1], scores[0], len(data.splits["test"]))],
        [Chart("Accuracy by class", "Class, from the commonest to the rarest", "Accuracy", {**lines})],
    )


def long_tail(bench: Workbench) -> Reproduction:
    networks = {"plain": (_PLAIN, 0.668), "equivariant": (_EQUIVARIANT, 0.852)}
    return _long_tail(bench, {**networks}, "The equivariant network beats the plain one")


def long_tail_controls(bench: Workbench) -> Reproduction:
    networks: dict[str, Any] = {"plain, width 70": ({"width": 70}, 0.669), "equivariant": (_EQUIVARIANT, 0.852)}
    networks["equivariant, permuting head (ours)"] = _EQUIVARIANT | {"head": "permute"}, None
    return _long_tail(bench, networks, "It also beats a plain network of width 70")


def biased(bench: Workbench) -> Reproduction:
    spreads = bench.pick([0, 48, None], [0, 24, 48, 72, 96, 120, None])
    networks = {"plain": _PLAIN, "equivariant": _EQUIVARIANT, "invariant": _EQUIVARIANT | {"head": "max"}}
    schedule = bench.pick({"epochs": 8, "batch_size": 32, "learning_rate": 0.01}, _PAPER)
    scores: dict[str, list[float]] = {name: [] for name in networks}
    for spread in spreads:
        data = bench.reduced(f"biased-{spread}", biased_color_mnist(bench.standard("mnist"), spread), None, 2000)
        for name, settings in networks.items():
            scores[name].append(bench.train(data, **_SHARED, **schedule, **settings).accuracy["test"])
    count, degrees = len(data.splits["test"]), [180 if spread is None else spread for spread in spreads]
    return Reproduction(
        f"{_PROTOCOL} The equivariance study does not repeat this experiment of Lengyel et al., so no figure "
        "stands beside ours. "
        + bench.pick("8 epochs, three of the seven spreads, and 2,000 test digits.", "1,000 epochs."),
        [
            Table(
                "Test accuracy by the spread of hue", ["uniform" if x is None else f"{x}°" for x in spreads], {**scores}
            )
        ],
        [
            Claim.of_accuracies(
                "Invariance hurts where hue is the label", scores["equivariant"][0], scores["invariant"][0], count
            ),
            Claim.of_accuracies(
                "Equivariance helps where hue is noise", scores["equivariant"][-1], scores["plain"][-1], count
            ),
        ],
        [
            Chart(
                "Test accuracy",
                "Spread of hue (°; 180 stands for uniform)",
                "Accuracy",
                {name: (degrees, x) for name, x in scores.items()},
            )
        ],
    )
