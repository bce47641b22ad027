"""The equivariance study's experiments on coloured digits."""

from typing import Any, NamedTuple

import numpy as np

from hueproof.data import Data, Pictures, biased_color_mnist, long_tailed_color_mnist
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Chart, Claim, Line, Reproduction, Table
from hueproof.training import Run

_SHARED = {"model": "cnn7", "optimizer": "adam", "augment": "none"}
_PAPER = {"epochs": 1000, "batch_size": 256, "learning_rate": 0.001}
_PLAIN: dict[str, Any] = {"width": 20}
_EQUIVARIANT: dict[str, Any] = {"symmetry": "hue3", "width": 17, "head": "flatten"}


class _Network(NamedTuple):
    settings: dict[str, Any]
    published: float | None = None


def _schedule(bench: Workbench, *, quick_epochs: int, thorough_epochs: int, batch_size: int) -> dict[str, Any]:
    short = {"epochs": quick_epochs, "batch_size": batch_size, "learning_rate": 0.01}
    return bench.pick(quick=short, thorough=short | {"epochs": thorough_epochs}, paper=_PAPER)


def _protocol(bench: Workbench, schedule: dict[str, Any], data: Data) -> str:
    rate = bench.pick(quick=" in place of 1,000, at ten times the rate", paper="")
    return (
        f"The seven-layer network with Adam and one cycle, for {schedule['epochs']:,} epochs{rate}. It is scored with "
        f"its last weights on {len(data.splits['test']):,} digits. The study picks the best epoch on test data."
    )


def _by_rarity(run: Run, train: Pictures) -> Line:
    """Each class's recall, from the commonest in training to the rarest."""
    assert train.labels is not None
    classes = len(train.classes)
    true, predicted, counts = np.transpose(run.confusions["test"])
    recall = np.bincount(true, counts * (true == predicted), classes) / np.bincount(true, counts, classes).clip(1)
    commonest_first = np.argsort(-np.bincount(train.labels, minlength=classes), kind="stable")
    return list(range(1, classes + 1)), recall[commonest_first].tolist()


def _long_tail(bench: Workbench, networks: dict[str, _Network], claim: str) -> Reproduction:
    """The claim is that the second network beats the first."""
    whole = bench.once("long tail", lambda: long_tailed_color_mnist(bench.standard("mnist")))
    data = bench.reduced("long-tail", whole, test=3000)
    schedule = _schedule(bench, quick_epochs=20, thorough_epochs=100, batch_size=64)
    runs = {name: bench.train(data, **_SHARED, **schedule, **each.settings) for name, each in networks.items()}
    first, second, *_ = (run.accuracy["test"] for run in runs.values())
    rows = {name: [run.accuracy["test"], networks[name].published] for name, run in runs.items()}
    lines = {name: _by_rarity(run, data.splits["train"]) for name, run in runs.items()}
    across = "Class, from the commonest to the rarest"
    return Reproduction(
        protocol=_protocol(bench, schedule, data),
        tables=[Table("Test accuracy", ["ours", "published"], rows)],
        claims=[Claim(claim, lead=second - first)],
        charts=[Chart("Accuracy by class", across=across, up="Accuracy", lines=lines)],
    )


def long_tail(bench: Workbench) -> Reproduction:
    networks = {"plain": _Network(_PLAIN, published=0.668), "equivariant": _Network(_EQUIVARIANT, published=0.852)}
    return _long_tail(bench, networks, "The equivariant network beats the plain one")


def long_tail_controls(bench: Workbench) -> Reproduction:
    networks = {
        "plain, width 70": _Network({"width": 70}, published=0.669),
        "equivariant": _Network(_EQUIVARIANT, published=0.852),
        "equivariant, permuting head (ours)": _Network(_EQUIVARIANT | {"head": "permute"}),
    }
    return _long_tail(bench, networks, "The equivariant network beats a plain one of width 70")


def biased(bench: Workbench) -> Reproduction:
    uniform = None
    spreads = bench.pick(quick=[0, 48, uniform], thorough=[0, uniform], paper=[0, 24, 48, 72, 96, 120, uniform])
    schedule = _schedule(bench, quick_epochs=8, thorough_epochs=40, batch_size=32)
    networks = {"plain": _PLAIN, "equivariant": _EQUIVARIANT, "invariant": _EQUIVARIANT | {"head": "max"}}
    accuracy: dict[str, list[float]] = {name: [] for name in networks}
    mnist = bench.standard("mnist")
    if bench.scale == "smoke":  # painting every test digit would take longer than all the rest
        mnist = Data.of("mnist", {split: part.take(slice(1000)) for split, part in mnist.splits.items()})
    for spread in spreads:
        data = bench.reduced(f"biased-{spread}", biased_color_mnist(mnist, spread), test=2000)
        for name, settings in networks.items():
            accuracy[name].append(bench.train(data, **_SHARED, **schedule, **settings).accuracy["test"])

    plain, equivariant, invariant = accuracy.values()
    columns = ["uniform" if spread is None else f"{spread}°" for spread in spreads]
    degrees = [180 if spread is None else spread for spread in spreads]
    lines = {name: (degrees, scores) for name, scores in accuracy.items()}
    return Reproduction(
        protocol=f"{_protocol(bench, schedule, data)} The equivariance study does not repeat this experiment of "
        "Lengyel et al., so no figure stands beside ours.",
        tables=[Table("Test accuracy by the spread of hue", columns, accuracy)],
        claims=[
            Claim("Invariance hurts where hue is the label", lead=equivariant[0] - invariant[0]),
            Claim("Equivariance helps where hue is noise", lead=equivariant[-1] - plain[-1]),
        ],
        charts=[Chart("Test accuracy", across="Spread of hue (°; 180 stands for uniform)", up="Accuracy", lines=lines)],
    )
