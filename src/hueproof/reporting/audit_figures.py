"""The figures of an audit."""

from collections.abc import Sequence

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from hueproof.auditing.results import AuditResult, Grid, LayerSelectivity
from hueproof.color import ACTIONS
from hueproof.data import to_bytes
from hueproof.reporting.page import COLOURS, label, line_style, new_figure

_SWATCH = (0.75, 0.35, 0.3)


def sweep_figure(results: Sequence[AuditResult], name: str, width: float = 4.4) -> Figure:
    """Each model's curve with its interval, over a strip that shows what the shift does to one colour."""
    several, first = len(results) > 1, results[0].sweeps[name]
    figure = new_figure(width, 3.0 + 0.22 * len(results) * several)
    axes, strip = figure.subplots(2, sharex=True, height_ratios=(14, 1))
    lines = []
    for index, result in enumerate(results):
        sweep, style = result.sweeps[name], line_style(index)
        lines += axes.plot(
            sweep.amounts, sweep.scores, marker="o" if len(sweep.amounts) < 15 else None, markersize=4, **style
        )
        low, high = np.transpose([outcome.interval for outcome in sweep.outcomes])
        axes.fill_between(sweep.amounts, low, high, color=style["color"], alpha=0.15, linewidth=0)
    metrics = " or ".join(dict.fromkeys(result.metric for result in results))
    axes.set(ylim=(0, 1.02), ylabel=metrics.capitalize())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(bottom=False)
    amounts = torch.linspace(first.amounts[0], first.amounts[-1], 96)
    swatches = ACTIONS[name].shift(torch.tensor(_SWATCH).view(1, 3, 1, 1).repeat(96, 1, 1, 1), amounts)
    strip.imshow(
        to_bytes(swatches).reshape(1, -1, 3), aspect="auto", extent=(first.amounts[0], first.amounts[-1], 0, 1)
    )
    strip.set(yticks=[], xlabel=first.title[0].upper() + first.title[1:] + (f" ({first.unit})" if first.unit else ""))
    strip.grid(False)
    if first.unit == "°":
        strip.set_xticks(range(-180, 181, 60))
    if several:
        names = [f"{label(result.model, 32)}: mean {result.sweeps[name].mean:.0%}" for result in results]
        figure.legend(lines, [f" {name}" for name in names], loc="outside lower center", handlelength=3)
    return figure


def grid_figure(grid: Grid) -> Figure:
    figure = new_figure()
    axes = figure.subplots()
    axes.imshow(grid.scores, cmap="cividis", vmin=0, vmax=1, origin="lower", aspect="auto")
    for (row, column), score in np.ndenumerate(grid.scores):
        axes.text(column, row, f"{score:.0%}", ha="center", va="center", color="black" if score > 0.55 else "white")
    axes.set_xticks(range(len(grid.degrees)), [f"{x:g}" for x in grid.degrees])
    axes.set_yticks(range(len(grid.saturations)), [f"{x:g}" for x in grid.saturations])
    axes.set(xlabel="HSV hue turn (°)", ylabel="Added saturation")
    axes.grid(False)
    return figure


def selectivity_figure(layers: Sequence[LayerSelectivity]) -> Figure:
    figure = new_figure(height=2.4)
    axes = figure.subplots()
    axes.bar(range(1, len(layers) + 1), [layer.mean for layer in layers], color=COLOURS[0])
    axes.set(ylim=(0, 1), xlabel="Layer, from input to output", ylabel="Mean colour selectivity")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure
