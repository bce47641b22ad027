"""The figures of an audit."""

from collections.abc import Sequence

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from hueproof.auditing.results import AuditResult, Grid, LayerSelectivity, Sweep
from hueproof.color import ACTIONS, ColorAction
from hueproof.data import to_bytes
from hueproof.reporting.page import COLOURS, label, line_style, new_figure

# A cast or a change of light is seen on grey, as on a photographer's card. Other shifts leave grey as it is.
_GREY_CARD = (0.62, 0.62, 0.62)
_SWATCHES = {
    **dict.fromkeys(["white-balance", "temperature", "tint", "exposure", "tone", "low-light", "noise"], _GREY_CARD),
    **dict.fromkeys(["haematoxylin", "haematoxylin-hue"], (0.45, 0.38, 0.7)),
    **dict.fromkeys(["eosin", "eosin-hue"], (0.93, 0.55, 0.78)),
}
_BRICK = (0.75, 0.35, 0.3)
_STRIP_CELLS = 96
_MOST_MARKERS = 14
_RANGE_COLOUR = "#F0E442"
_SPELLED_OUT = ("mireds", "quality lost")  # units whose ticks are given as a photographer knows them


def colour_strip(action: ColorAction, low: float, high: float) -> np.ndarray:
    """Bytes (cells, 3) of one colour under amounts from `low` to `high`."""
    swatch = torch.tensor(_SWATCHES.get(action.name, _BRICK)).view(1, 3, 1, 1).repeat(_STRIP_CELLS, 1, 1, 1)
    return to_bytes(action.shift(swatch, torch.linspace(low, high, _STRIP_CELLS))).reshape(-1, 3)


def sweep_figure(results: Sequence[AuditResult], name: str, width: float = 4.4) -> Figure:
    """Each model's curve with its interval, over a strip that shows what the shift does to one colour."""
    several = len(results) > 1
    first = results[0].sweeps[name]
    figure = new_figure(width, 2.7 + 0.22 * len(results) * several)
    axes, strip = figure.subplots(2, sharex=True, height_ratios=(14, 1))
    lines = []
    for index, result in enumerate(results):
        sweep = result.sweeps[name]
        style = line_style(index)
        marker = "o" if len(sweep.amounts) <= _MOST_MARKERS else None
        lines += axes.plot(sweep.amounts, sweep.scores, marker=marker, markersize=4, clip_on=False, **style)
        low, high = np.transpose([outcome.interval for outcome in sweep.outcomes])
        axes.fill_between(sweep.amounts, low, high, color=style["color"], alpha=0.15, linewidth=0)
    if first.range is not None:
        axes.axvspan(*first.range, color=_RANGE_COLOUR, alpha=0.13, linewidth=0, zorder=0)
    metrics = " or ".join(dict.fromkeys(result.metric for result in results))
    axes.set(ylim=(0, 1.02), ylabel=heading(metrics))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(bottom=False)
    _draw_strip(strip, ACTIONS[name], first)
    if several:
        names = [f" {label(result.model, 32)}: mean {result.sweeps[name].mean:.0%}" for result in results]
        figure.legend(lines, names, loc="outside lower center", handlelength=3)
    return figure


def _draw_strip(strip: Axes, action: ColorAction, sweep: Sweep) -> None:
    low = sweep.amounts[0]
    high = sweep.amounts[-1]
    if low < high:
        strip.imshow(colour_strip(action, low, high)[None], aspect="auto", extent=(low, high, 0, 1))
        margin = 0.04 * (high - low)
        strip.set_xlim(low - margin, high + margin)
    title = heading(sweep.title)
    strip.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    if sweep.unit in _SPELLED_OUT:
        ticks = sorted({low, high, 0.0 if low < 0 < high else (low + high) / 2})
        strip.set_xticks(ticks, [action.format_amount(tick) for tick in ticks])
    elif sweep.unit:
        title += f" ({sweep.unit})"
    if high - low == 360:
        strip.set_xticks(range(-180, 181, 60))
    strip.set(yticks=[], xlabel=title)
    strip.spines[["left", "bottom"]].set_visible(False)
    strip.grid(False)


def heading(text: str) -> str:
    """With a capital, unless the word has a case of its own, as mAP has."""
    return text if text[1:2].isupper() else text[:1].upper() + text[1:]


def grid_figure(grid: Grid) -> Figure:
    figure = new_figure()
    axes = figure.subplots()
    axes.imshow(grid.scores, cmap="cividis", vmin=0, vmax=1, origin="lower", aspect="auto")
    for (row, column), score in np.ndenumerate(grid.scores):
        axes.text(column, row, f"{score:.0%}", ha="center", va="center", color="black" if score > 0.55 else "white")
    axes.set_xticks(range(len(grid.degrees)), [f"{degrees:g}" for degrees in grid.degrees])
    axes.set_yticks(range(len(grid.saturations)), [f"{added:g}" for added in grid.saturations])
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
