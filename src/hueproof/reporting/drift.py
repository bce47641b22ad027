"""A drift as a page and as JSON."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from hueproof.data import to_bytes
from hueproof.drifting import Drift
from hueproof.drifting.color_fit import mapped, pooled
from hueproof.files import write_json, write_text
from hueproof.reporting.page import DASHES, drawing, new_figure, render_page

PAGE = "report.html"
DOCUMENT = "drift.json"
_CHANNELS = {"red": "#D55E00", "green": "#009E73", "blue": "#0072B2"}


def curves_figure(drift: Drift) -> Figure:
    """What becomes of each grey of the source."""
    figure = new_figure()
    axes = figure.subplots()
    levels = torch.linspace(0, 1, 256)
    greys = drift.color_map(levels.expand(3, 1, -1).contiguous())[:, 0]
    axes.plot((0, 255), (0, 255), color="#999999", linewidth=1, label="no change")
    for (name, colour), curve, dashes in zip(_CHANNELS.items(), greys, DASHES, strict=False):
        axes.plot(255 * levels, 255 * curve, color=colour, linestyle=dashes, linewidth=2, label=name)
    axes.set(xlim=(0, 255), ylim=(0, 255), xlabel="A grey in the source", ylabel="Its level in the target")
    axes.legend()
    return figure


def levels_figure(drift: Drift) -> Figure:
    """Each channel's histogram in both sets, and in the target once the drift is undone."""
    figure = new_figure()
    sets: dict[str, tuple[Tensor, dict[str, Any]]] = {
        "source": (drift.source.colours, {"fill": True, "color": "#cccccc"}),
        "target": (drift.target.colours, {"color": "#D55E00", "linewidth": 1.5}),
        "target, undone": (mapped(drift.inverse_map, drift.target.colours), {"color": "#0072B2", "linestyle": "--"}),
    }
    rows = figure.subplots(3, sharex=True)
    for title, (colours, style) in sets.items():
        for axes, name, values in zip(rows, _CHANNELS, pooled(colours).numpy(), strict=True):
            axes.stairs(*np.histogram(255 * values, bins=32, range=(0, 256), density=True), label=title, **style)
            axes.set(yticks=[], ylabel=name, xlim=(0, 256))
    rows[-1].set_xlabel("Level")
    figure.legend(*rows[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, columnspacing=1)
    return figure


def drift_values(drift: Drift) -> dict[str, object]:
    """What the template `drift_section.html` shows. Call it inside `drawing()`."""
    return {
        "curves": curves_figure(drift),
        "levels": levels_figure(drift),
        "shifted": [(to_bytes(image), to_bytes(drift(image))) for image in drift.source.examples],
        "undone": [(to_bytes(image), to_bytes(drift.inverse(image))) for image in drift.target.examples],
    }


def drift_page(drift: Drift) -> str:
    with drawing():
        return render_page("drift.html", title="What changed", drift=drift, shown=drift_values(drift))


def write_drift(drift: Drift, folder: Path) -> None:
    write_text(folder / PAGE, drift_page(drift))
    write_json(folder / DOCUMENT, drift.to_json())
