"""The contrastive study: colour and shape in embeddings that were learned without labels."""

import functools
import math
import statistics
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from hueproof.auditing import audit
from hueproof.color.statistics import hue_distance, hue_histogram
from hueproof.data import Data, Pictures, load_data
from hueproof.framing import Framing
from hueproof.models.running import running
from hueproof.recipes.workbench import Workbench
from hueproof.reporting.reproduction import Claim, Reproduction, Table
from hueproof.tasks.feeding import feed
from hueproof.tasks.neighbours import nearest_neighbours
from hueproof.training import Run
from hueproof.workflows.training import pretrain

_METHODS = {"MoCo": "moco", "SimCLR": "simclr", "SimSiam": "simsiam"}
_SIDE = 32
_SMALL: dict[str, Any] = {
    "model": "resnet10",
    "stem": "small",
    "width": 16,
    "size": 16,
    "batch_size": 128,
    "optimizer": "sgd",
    "learning_rate": 0.12,
}
_PAPER: dict[str, Any] = {
    "model": "resnet18",
    "stem": "small",
    "batch_size": 512,
    "optimizer": "sgd",
    "learning_rate": 0.06,
}
_SILHOUETTES_IN_CIFAR = {
    "airplane": "airplane",
    "bird": "bird",
    "boat": "ship",
    "car": "automobile",
    "cat": "cat",
    "dog": "dog",
    "truck": "truck",
}
_DISTORTIONS = ("jitter", "mirror", "grey")
_PUBLISHED_CHANGES = {  # in points of accuracy, under each distortion
    "MoCo": (-1.22, 0.16, -3.35),
    "SimCLR": (-1.15, -0.42, -4.4),
    "SimSiam": (-0.43, 0.1, -3.63),
    "supervised": (-2.2, 0.22, -5.39),
}


def _cifar(bench: Workbench) -> Data:
    return bench.reduced("cifar10", bench.standard("cifar10"), side=_SIDE)


def _settings(bench: Workbench, paper_epochs: int = 800) -> dict[str, Any]:
    network = bench.pick(quick=_SMALL | {"precision": bench.fastest_precision}, paper=_PAPER)
    return network | {"epochs": bench.pick(quick=2, thorough=10, paper=paper_epochs), "schedule": "cosine"}


def _pretrained(bench: Workbench, method: str, **changes: Any) -> Run:
    return bench.run(pretrain, _cifar(bench), method=method, score_every=10, **_settings(bench) | changes)


def _runs(bench: Workbench) -> dict[str, Run]:
    """The three contrastive networks, and last the supervised one."""
    runs = {name: _pretrained(bench, method) for name, method in _METHODS.items()}
    return runs | {"supervised": bench.train(_cifar(bench), augment="crop+flip", **_settings(bench, paper_epochs=200))}


def _protocol(bench: Workbench) -> str:
    epochs = _settings(bench)["epochs"]
    network = bench.pick(
        quick=f"A narrow ResNet-10 at 16 px for {epochs} epochs, in place of ResNet-18 for 800.",
        paper="ResNet-18 with the small stem, for 800 epochs, or 200 with labels.",
    )
    return f"{network} The probe is a logistic regression, and the study's has a hidden layer."


def _beside(title: str, ours: Mapping[str, float], published: list[float], style: str = ".1%") -> Table:
    rows = {name: [value, theirs] for (name, value), theirs in zip(ours.items(), published, strict=True)}
    return Table(title, ["ours", "published"], rows, style)


def _labels_win(text: str, scores: Mapping[str, float], noise: float | None = None) -> Claim:
    return Claim(text, scores["supervised"] - max(scores[name] for name in _METHODS), noise)


def contrastive_linear(bench: Workbench) -> Reproduction:
    runs = _runs(bench)
    scores = {name: run.accuracy["test"] for name, run in runs.items()}
    # A vanishing rate keeps the first weights, and lets the norms learn their statistics.
    untrained = _pretrained(bench, "simclr", epochs=1, learning_rate=1e-30)
    votes = {name: [runs[name].knn_accuracy["test"]] for name in _METHODS}
    votes["untrained"] = [untrained.knn_accuracy["test"]]
    return Reproduction(
        protocol=_protocol(bench),
        tables=[
            _beside("Linear evaluation", scores, published=[0.8814, 0.8778, 0.8843, 0.9518]),
            Table("The vote of 20 nearest neighbours", ["ours"], votes),
        ],
        claims=[_labels_win("Labels beat every contrastive method", scores)],
    )


def _of_each(
    function: Callable[[Tensor], Tensor], pictures: Pictures, framing: Framing, device: torch.device
) -> Tensor:
    return torch.cat([function(images).cpu() for images in feed(pictures, framing, device)])


def _four_nearest(run: Run, pictures: Pictures) -> Tensor:
    """The positions (N, 4) of each picture's nearest others, by the run's embeddings."""
    assert run.model.framing is not None
    with running(run.model) as device:
        embeddings = _of_each(run.model.embed, pictures, run.model.framing, device)
    _, positions = nearest_neighbours(embeddings, embeddings, 4, skip_own=True)
    return positions


def contrastive_gap(bench: Workbench) -> Reproduction:
    runs = _runs(bench)
    test = _cifar(bench).splits["test"]
    first, *others, supervised = (run.model for run in runs.values())
    gap = audit(first, test, beside=others, reference=supervised, probes="grey", limit=len(test)).gap
    assert gap is not None
    chosen = torch.tensor(gap.positions or range(len(test)))
    remark = "" if gap.positions else " The gap set is empty, so all test pictures stand in for it."

    labels = torch.as_tensor(test.labels)
    histograms = functools.partial(hue_histogram, bins=180, by_chroma=False)
    hues = _of_each(histograms, test, Framing.square(_SIDE), torch.device("cpu"))
    agreement = {}
    hue_distances = {}
    for name, run in runs.items():
        nearest = _four_nearest(run, test)[chosen]
        agreement[name] = float((labels[nearest] == labels[chosen, None]).float().mean())
        # OpenCV, which the study uses, counts hue in steps of two degrees.
        hue_distances[name] = hue_distance(hues[chosen, None], hues[nearest], circular=False).mean(1) / 2

    sizes = {
        "all three wrong": gap.all_wrong,
        "wrong alike": gap.same_wrong,
        "and right with labels: the gap set": len(gap.positions),
    }
    mean_distances = {name: float(distances.mean()) for name, distances in hue_distances.items()}
    nearer_by = mean_distances["supervised"] - statistics.fmean(mean_distances[name] for name in _METHODS)
    return Reproduction(
        protocol=f"{_protocol(bench)} The score of the 4 neighbours is the share of them with the right label.{remark}",
        tables=[
            _beside("Test pictures", sizes, published=[581, 384, 265], style=",.0f"),
            _beside("The gap set's 4 nearest neighbours", agreement, published=[0.5651, 0.62, 0.6016, 0.7789]),
            _beside("Their distance in hue, along a line", mean_distances, [26.97, 28.58, 28.85, 33.2], style=".1f"),
        ],
        claims=[
            _labels_win("On the gap set, supervised neighbours are right more often", agreement),
            Claim("Contrastive neighbours are nearer in hue", lead=nearer_by, style=".1f"),
        ],
    )


def contrastive_silhouettes(bench: Workbench) -> Reproduction:
    shapes = load_data(bench.path("geirhos_silhouettes"))
    class_map = {name: _SILHOUETTES_IN_CIFAR.get(name) for name in shapes.classes}
    audits = {name: audit(run.model, shapes, probes="grey", class_map=class_map) for name, run in _runs(bench).items()}
    scores = {name: result.score for name, result in audits.items()}
    count = audits["supervised"].pictures
    accuracy = statistics.fmean(scores.values())
    luck_of_the_pictures = 1.96 * math.sqrt(2 * accuracy * (1 - accuracy) / count)  # for a difference of two scores
    return Reproduction(
        protocol=f"{_protocol(bench)} The study's 261 silhouettes are not published, so these are the {count} of "
        "Geirhos et al. in CIFAR-10's classes.",
        tables=[_beside("Accuracy on silhouettes", scores, published=[0.5517, 0.467, 0.567, 0.6091])],
        claims=[_labels_win("The supervised network knows more of shape", scores, luck_of_the_pictures)],
    )


def contrastive_distortions(bench: Workbench) -> Reproduction:
    audits = {name: bench.audit(run, _cifar(bench), "jitter,flips,grey") for name, run in _runs(bench).items()}
    claims = []
    for kind in ("jitter", "grey"):
        contrastive_drop = statistics.fmean(audits[name].variants[kind].drop for name in _METHODS)
        lead = audits["supervised"].variants[kind].drop - contrastive_drop
        claims.append(Claim(f"Contrastive networks lose less under {kind}", lead))
    changes = {name: [-result.variants[kind].drop for kind in _DISTORTIONS] for name, result in audits.items()}
    changes |= {f"published: {name}": [points / 100 for points in row] for name, row in _PUBLISHED_CHANGES.items()}
    return Reproduction(_protocol(bench), [Table("Change in accuracy", _DISTORTIONS, changes, style="+.1%")], claims)
