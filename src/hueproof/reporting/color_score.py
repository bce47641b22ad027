"""The score of a recogniser of colours, as a page and as JSON."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from hueproof.files import write_json
from hueproof.object_colors.evaluation import ColorScore
from hueproof.reporting.page import COLOURS, drawing, line_style, new_figure, write_page
from hueproof.reporting.run import confusion_figure

PAGE = "score.html"


def _roc_figure(score: ColorScore) -> Figure:
    figure = new_figure()
    axes = figure.subplots()
    axes.plot(*np.transpose(score.roc), **line_style(0))
    axes.plot([0, 1], [0, 1], color="#999999", linewidth=1, linestyle=":")
    axes.set(xlim=(-0.01, 1), ylim=(0, 1.01), xlabel="False positive rate", ylabel="True positive rate")
    return figure


def _error_figure(shares: Sequence[float]) -> Figure:
    figure = new_figure()
    axes = figure.subplots()
    axes.bar(5 * np.arange(len(shares)), shares, width=4.6, align="edge", color=COLOURS[0])
    axes.set(xlabel="Distance in Lab from the true colour", ylabel="Share of objects")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _confusion_of_those_seen(rows: list[list[int]], classes: list[str]) -> Figure:
    """A grid has hundreds of classes, of which most never occur."""
    table = np.array(rows)
    seen, numbers = np.unique(table[:, :2], return_inverse=True)
    table[:, :2] = numbers.reshape(-1, 2)
    return confusion_figure(table.tolist(), [classes[number] for number in seen])


def write_score(score: ColorScore, folder: Path) -> None:
    write_json(folder / "score.json", dataclasses.asdict(score))
    tables = {
        "First answers": score.confusions,
        "Every colour from a probability of 0.55": score.thresholded_confusions,
    }
    with drawing():
        figures = {title: _confusion_of_those_seen(rows, score.classes) for title, rows in tables.items() if rows}
        figures["ROC curve"] = _roc_figure(score)
        if score.lab_error:
            figures["Error of the first answer"] = _error_figure(score.lab_error.shares)
        write_page(folder / PAGE, "colors.html", title="Colour recognition", score=score, figures=figures)
