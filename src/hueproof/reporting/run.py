"""A training run as a page."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from torch import Tensor, nn

from hueproof.models import Model, Network
from hueproof.nn.check import evaluating
from hueproof.reporting.page import drawing, label, line_style, new_figure, write_page
from hueproof.training import Run

PAGE = "report.html"

_MOST_CELLS = 200  # along a side of a confusion matrix
_MOST_NAMED = 30
_MOST_LISTED = 40  # classes; the weakest are shown


def _history_figure(run: Run, curves: dict[str, str], title: str) -> Figure:
    figure = new_figure()
    axes = figure.subplots()
    for index, (key, name) in enumerate(curves.items()):
        if points := [(record["epoch"], record[key]) for record in run.history if key in record]:
            axes.plot(
                *zip(*points, strict=True), label=name, marker="o" if len(points) < 15 else None, **line_style(index)
            )
    axes.set(xlim=(0, 1.03 * max(1, len(run.history))), xlabel="Epoch", ylabel=title)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if "loss" not in curves:
        axes.set_ylim(0, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend()
    return figure


def confusion_figure(rows: list[list[int]], classes: list[str]) -> Figure:
    """Each row holds the shares of one true class. With very many classes, neighbours share a cell."""
    side = min(len(classes), _MOST_CELLS)
    matrix = np.zeros((side, side))
    true, predicted, counts = np.transpose(rows)
    np.add.at(matrix, (true * side // len(classes), predicted * side // len(classes)), counts)
    figure = new_figure(4.4, 3.9)
    axes = figure.subplots()
    shares = matrix / matrix.sum(1, keepdims=True).clip(1)
    figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), format=PercentFormatter(1), shrink=0.7)
    if side <= _MOST_NAMED:
        names = [label(name, 14) for name in classes]
        size = 9 if side <= 15 else 6
        axes.set_xticks(range(side), names, rotation=90, fontsize=size)
        axes.set_yticks(range(side), names, fontsize=size)
    for (row, column), count in np.ndenumerate(matrix if side <= 10 else np.empty((0, 0))):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, f"{count:.0f}" if count else "", ha="center", va="center", fontsize=6, color=colour)
    axes.set(xlabel="Predicted", ylabel="True")
    axes.grid(False)
    return figure


def _shape(sides: Sequence[int]) -> str:
    return " × ".join(map(str, sides))


def _blocks(model: Model) -> list[tuple[str, str, int]]:
    """The network's parts in the order that they run: name, shape of the output, and parameters."""
    network = model.network
    found = []
    assert model.framing is not None
    parts: dict[str, nn.Module] = dict(network.named_children())
    if isinstance(network, Network):
        inner = network.body[-1] if network.architecture.name.startswith("timm:") else network.body
        parts = {"canonical form": network.canonical} if len(network.canonical) else {}
        parts |= dict(getattr(inner, "model", inner).named_children())
        parts |= {"head": network.head} if network.pyramid is None else {"pyramid": network.pyramid}

    def record(name: str, part: nn.Module, output: Tensor) -> None:
        if isinstance(output, Tensor) and not isinstance(part, nn.Identity | nn.Dropout | nn.ReLU):
            found.append((name, _shape(output.shape[1:]), sum(x.numel() for x in part.parameters())))

    hooks = [
        part.register_forward_hook(lambda x, _, out, name=name: record(name, x, out)) for name, part in parts.items()
    ]
    with evaluating(model):
        outputs = model(torch.full((1, 3, *model.framing.size), 0.5))
    for hook in hooks:
        hook.remove()
    return [("picture", _shape((3, *model.framing.size)), 0), *found, ("output", _shape(outputs.shape[1:]), 0)]


def write_run(run: Run) -> Path:
    """Write the page into the run's folder."""
    curves = {f"{split}_{run.metric}": split for split in ("train", "validation")}
    curves["knn_accuracy"] = "nearest neighbours"
    scored = any(key in record for record in run.history for key in curves)
    judged = next((split for split in ("test", "validation", "train") if split in run.scores), None)
    class_scores = run.class_scores.get(judged or "", {})
    with drawing():
        return write_page(
            run.folder / PAGE,
            "run.html",
            title=f"Training run {run.folder.resolve().name}",
            run=run,
            settings={name: value for name, value in dataclasses.asdict(run.settings).items() if value is not None},
            loss=_history_figure(run, {"loss": "loss"}, "Mean training loss"),
            scores=_history_figure(run, curves, f"{run.metric} on the whole set") if scored else None,
            judged=judged,
            figure_names=list(dict.fromkeys(name for figures in run.figures.values() for name in figures)),
            weakest=sorted(class_scores.items(), key=lambda named: named[1])[:_MOST_LISTED],
            confusions={split: confusion_figure(rows, run.classes) for split, rows in run.confusions.items()},
            blocks=_blocks(run.model),
        )
