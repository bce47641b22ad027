"""The contrastive study: colour and shape in embeddings that were learned without labels."""

import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

import hueproof
from hueproof.color.statistics import hue_distance, hue_histogram
from hueproof.data import Data, Pictures, to_float
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Claim, Reproduction, Table
from hueproof.tasks.neighbours import nearest_neighbours
from hueproof.training import Run

_METHODS = {"MoCo": "moco", "SimCLR": "simclr", "SimSiam": "simsiam"}
_QUICK: dict[str, Any] = {
    "model": "cnn4",
    "width": 16,
    "size": 24,
    "batch_size": 128,
    "learning_rate": 0.004,
    "epochs": 6,
}
_PAPER = {
    "model": "resnet18",
    "stem": "small",
    "batch_size": 512,
    "optimizer": "sgd",
    "learning_rate": 0.06,
    "epochs": 800,
}
_SHAPES = {
    "airplane": "airplane",
    "bird": "bird",
    "boat": "ship",
    "car": "automobile",
    "cat": "cat",
    "dog": "dog",
    "truck": "truck",
}


def _cifar(bench: Workbench) -> Data:
    return bench.reduced("cifar10", bench.standard("cifar10"), None, None, 32)


def _pretrained(bench: Workbench, method: str, **changes: Any) -> Run:
    settings = bench.pick(_QUICK, _PAPER) | {"schedule": "cosine", "score_every": 10} | changes
    return bench.run(hueproof.pretrain, _cifar(bench), method=method, **settings)


def _runs(bench: Workbench) -> dict[str, Run]:
    runs = {name: _pretrained(bench, method) for name, method in _METHODS.items()}
    supervised = bench.pick(_QUICK, _PAPER | {"epochs": 200})
    return runs | {"supervised": bench.train(_cifar(bench), augment="crop+flip", schedule="cosine", **supervised)}


def _protocol(bench: Workbench) -> str:
    return (
        bench.pick(
            "A four-layer network at 24 px for 6 epochs; the study trains ResNet-18 for 800.",
            "ResNet-18 with the small stem, for 800 epochs, or 200 with labels.",
        )
        + " The probe is a logistic regression, and the study's has a hidden layer."
    )


def _beside(title: str, ours: dict[str, float], published: list[float], style: str = ".1%") -> Table:
    return Table(title, ["ours", "published"], {x: [ours[x], y] for x, y in zip(ours, published, strict=True)}, style)


def _best_contrastive(scores: dict[str, float]) -> float:
    return max(scores[name] for name in _METHODS)


def contrastive_linear(bench: Workbench) -> Reproduction:
    runs = _runs(bench)
    scores = {name: run.accuracy["test"] for name, run in runs.items()}
    # A vanishing rate keeps the first weights, and lets the norms learn their statistics.
    untrained = _pretrained(bench, "simclr", epochs=1, learning_rate=1e-30)
    neighbours = {
        name: [run.knn_accuracy["test"]] for name, run in (runs | {"untrained": untrained}).items() if run.knn_accuracy
    }
    return Reproduction(
        _protocol(bench),
        [
            _beside("Linear evaluation", scores, [0.8814, 0.8778, 0.8843, 0.9518]),
            Table("The vote of 20 nearest neighbours", ["ours"], {**neighbours}),
        ],
        [
            Claim.of_accuracies(
                "Labels beat every contrastive method",
                scores["supervised"],
                _best_contrastive(scores),
                untrained.pictures["test"],
            )
        ],
    )


def _batches(pictures: Pictures) -> Iterator[Tensor]:
    return map(to_float, pictures.batches(hueproof.Framing.square(32), 256))


@torch.no_grad()
def contrastive_gap(bench: Workbench) -> Reproduction:
    with torch.enable_grad():
        runs, test = _runs(bench), _cifar(bench).splits["test"]
    labels = torch.as_tensor(test.labels)
    embeddings = {name: torch.cat([run.model.embed(x) for x in _batches(test)]) for name, run in runs.items()}
    answers = {name: torch.cat([run.model(x).argmax(1) for x in _batches(test)]) for name, run in runs.items()}
    theirs = torch.stack([answers[name] for name in _METHODS])
    wrong = (theirs != labels).all(0)
    alike = wrong & (theirs == theirs[0]).all(0)
    gap = alike & (answers["supervised"] == labels)
    chosen = gap if gap.any() else torch.ones_like(gap)
    hues = torch.cat([hue_histogram(x, 180, by_chroma=False) for x in _batches(test)])
    nearest = {name: nearest_neighbours(x, x, 4, skip_own=True)[1][chosen] for name, x in embeddings.items()}
    agreeing = {name: float((labels[x] == labels[chosen, None]).float().mean()) for name, x in nearest.items()}
    # OpenCV, which the study uses, counts hue in steps of two degrees.
    apart = {name: hue_distance(hues[chosen, None], hues[x], circular=False).mean(1) / 2 for name, x in nearest.items()}
    leads = apart["supervised"] - torch.stack([apart[name] for name in _METHODS]).mean(0)
    sizes = {
        "all three wrong": [wrong, 581],
        "wrong alike": [alike, 384],
        "and right with labels: the gap set": [gap, 265],
    }
    return Reproduction(
        f"{_protocol(bench)} The score of the 4 neighbours is the share of them with the right label.",
        [
            Table(
                "Test pictures",
                ["ours", "published"],
                {x: [int(torch.as_tensor(y).sum()) for y in row] for x, row in sizes.items()},
                ",d",
            ),
            _beside("The gap set's 4 nearest neighbours", agreeing, [0.5651, 0.62, 0.6016, 0.7789]),
            _beside(
                "Their distance in hue, along a line",
                {x: float(y.mean()) for x, y in apart.items()},
                [26.97, 28.58, 28.85, 33.2],
                ".1f",
            ),
        ],
        [
            Claim.of_accuracies(
                "On the gap set, supervised neighbours are right more often",
                agreeing["supervised"],
                _best_contrastive(agreeing),
                len(leads),
            ),
            Claim(
                "Contrastive neighbours are nearer in hue",
                float(leads.mean()),
                1.96 * float(leads.std(correction=0)) / len(leads) ** 0.5,
                ".1f",
            ),
        ],
    )


def contrastive_silhouettes(bench: Workbench) -> Reproduction:
    shapes = hueproof.load_data(bench.path("geirhos_silhouettes"))
    class_map = {name: _SHAPES.get(name) for name in shapes.classes}
    audits = {
        name: hueproof.audit(run.model, shapes, probes="grey", class_map=class_map)
        for name, run in _runs(bench).items()
    }
    scores = {name: audit.unshifted.score for name, audit in audits.items()}
    count = audits["supervised"].pictures
    return Reproduction(
        f"{_protocol(bench)} The study's 261 silhouettes are not published, so these are the {count} of Geirhos et"
        " al. in CIFAR-10's classes.",
        [_beside("Accuracy on silhouettes", scores, [0.5517, 0.467, 0.567, 0.6091])],
        [
            Claim.of_accuracies(
                "The supervised network knows more of shape", scores["supervised"], _best_contrastive(scores), count
            )
        ],
    )


def contrastive_distortions(bench: Workbench) -> Reproduction:
    kinds, data = ["jitter", "mirror", "grey"], _cifar(bench)
    audits = {name: bench.audit(run, data, "jitter,flips,grey") for name, run in _runs(bench).items()}
    changes: Any = {name: [-audit.variants[kind].drop for kind in kinds] for name, audit in audits.items()}
    published = [[-1.22, 0.16, -3.35], [-1.15, -0.42, -4.4], [-0.43, 0.1, -3.63], [-2.2, 0.22, -5.39]]
    claims = [
        Claim(
            f"Contrastive networks lose less under {kinds[n]}",
            statistics.fmean(changes[x][n] for x in _METHODS) - changes["supervised"][n],
            0.02,
        )
        for n in (0, 2)
    ]
    changes |= {
        f"published: {name}": (np.array(row) / 100).tolist() for name, row in zip(audits, published, strict=True)
    }
    return Reproduction(_protocol(bench), [Table("Change in accuracy", kinds, changes, "+.1%")], claims)
