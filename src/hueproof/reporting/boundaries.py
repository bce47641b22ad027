"""The stages of boundary detection, and a precision-recall curve, as pages."""

from collections.abc import Iterable
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from hueproof.boundaries import BoundaryScore, stages
from hueproof.boundaries.detectors import PB_LITE_RADII
from hueproof.boundaries.filter_banks import BANKS
from hueproof.data import to_bytes, to_float
from hueproof.files import PathLike
from hueproof.ops.boundaries import half_discs
from hueproof.reporting.page import drawing, line_style, new_figure, write_page

MOST_PICTURES = 12

_LARGEST_SIDE = 1024
_COLUMNS = 8  # of a sheet of filters


def _sheet(tiles: np.ndarray) -> np.ndarray:
    """Tiles (N, side, side) in [0, 1] as one grey picture, with white between them."""
    framed = np.pad(tiles, ((0, -len(tiles) % _COLUMNS), (1, 1), (1, 1)), constant_values=1)
    rows = framed.reshape(-1, _COLUMNS, *framed.shape[1:])
    return (np.block([list(row) for row in rows]) * 255).astype(np.uint8)


def _filter_sheets() -> dict[str, np.ndarray]:
    sheets = {}
    for name, make_bank in BANKS.items():
        filters = make_bank()
        sheets[name] = _sheet(0.5 + filters / (2 * np.abs(filters).max((1, 2), keepdims=True)))
    discs = []
    for radius in PB_LITE_RADII:
        margin = max(PB_LITE_RADII) - radius
        discs += [np.pad(half, margin) for pair in half_discs(radius) for half in pair]
    sheets["Half discs"] = _sheet(np.stack(discs) * 0.85)
    return sheets


def _coloured(values: np.ndarray, colour_map: str) -> np.ndarray:
    return mpl.colormaps[colour_map](values / max(values.max(), 1e-9), bytes=True)[..., :3]


def _panels(image: Image.Image, space: str, model: PathLike | None) -> dict[str, np.ndarray]:
    image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    found = stages(to_float(np.array(image)), space=space, model=model)
    panels = {"Picture": to_bytes(found.picture)}
    for name, labels in found.maps.items():
        panels[f"{name} map"] = _coloured(labels, "gray" if name == "Brightness" else "turbo")
    panels |= {f"{name} gradient": _coloured(gradient, "cividis") for name, gradient in found.gradients.items()}
    return panels | {method: _coloured(strength, "gray_r") for method, strength in found.results.items()}


def write_stages_page(
    pictures: Iterable[tuple[str, Image.Image]], folder: Path, *, space: str, model: PathLike | None
) -> Path:
    """Write `stages.html`: the filters, the masks, and every stage for each named picture."""
    panels = {name: _panels(image, space, model) for name, image in pictures}
    with drawing():
        return write_page(
            folder / "stages.html",
            "stages.html",
            title="From picture to boundaries",
            sheets=_filter_sheets(),
            pictures=panels,
        )


def _curve_figure(score: BoundaryScore) -> Figure:
    """Precision against recall, over lines of equal F-measure."""
    figure = new_figure(4.4, 4.4)
    axes = figure.subplots()
    steps = np.linspace(0.01, 1, 100)
    f_measures = 2 / (1 / steps + 1 / steps[:, None])
    lines = axes.contour(steps, steps, f_measures, np.arange(2, 10) / 10, colors="#aaaaaa", linewidths=0.6)
    axes.clabel(lines, fontsize=8)
    recall, precision = np.array([score.recall, score.precision])
    found = recall > 0  # where nothing is found, precision means nothing
    axes.plot(recall[found], precision[found], marker="o" if len(set(recall[found])) < 15 else None, **line_style(0))
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Recall", ylabel="Precision", aspect=1)
    axes.grid(False)
    return figure


def write_score_page(score: BoundaryScore, folder: Path) -> Path:
    """Write `score.html`, with the precision-recall curve."""
    with drawing():
        curve = _curve_figure(score)
        return write_page(folder / "score.html", "score.html", title="Boundary benchmark", score=score, curve=curve)
