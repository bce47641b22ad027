"""The stages of boundary detection, and a precision-recall curve, as pages."""

from collections.abc import Iterable
from pathlib import Path

import matplotlib as mpl
import numpy as np

from hueproof.boundaries import BoundaryScore, stages
from hueproof.boundaries.banks import BANKS
from hueproof.boundaries.detect import RADII
from hueproof.boundaries.gradients import half_discs
from hueproof.data import to_bytes, to_float
from hueproof.data.image import decode
from hueproof.files import PathLike, prepare_folder
from hueproof.reporting.page import drawing, line_style, new_figure, write_page

MOST_PICTURES = 12
_LARGEST_SIDE = 1024


def _mosaic(tiles: np.ndarray, columns: int) -> np.ndarray:
    """Tiles (N, side, side) in [0, 1] as one grey picture, with white between them."""
    framed = np.pad(tiles, ((0, -len(tiles) % columns), (1, 1), (1, 1)), constant_values=1)
    return (np.block([list(row) for row in framed.reshape(-1, columns, *framed.shape[1:])]) * 255).astype(np.uint8)


def _coloured(values: np.ndarray, colours: str) -> np.ndarray:
    return mpl.colormaps[colours](values / max(values.max(), 1e-9), bytes=True)[..., :3]


def _panels(path: Path, space: str, model: PathLike | None) -> dict[str, np.ndarray]:
    image = decode(path, str(path))
    image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    found = stages(to_float(np.array(image)), space=space, model=model)
    return {
        "Picture": to_bytes(found.picture),
        **{f"{name} map": _coloured(x, "gray" if name == "Brightness" else "turbo") for name, x in found.maps.items()},
        **{f"{name} gradient": _coloured(x, "cividis") for name, x in found.gradients.items()},
        **{name: _coloured(x, "gray_r") for name, x in found.results.items()},
    }


def write_stages(
    images: Iterable[PathLike], out: PathLike, *, space: str = "lab", model: PathLike | None = None
) -> Path:
    """Write `stages.html`: the filters, the masks, and every stage for each of the first twelve pictures."""
    banks = {name: make() for name, make in BANKS.items()}
    sheets = {name: _mosaic(0.5 + x / (2 * np.abs(x).max((1, 2), keepdims=True)), 8) for name, x in banks.items()}
    discs = [np.pad(half_discs(r), [(0, 0), (0, 0), *[(max(RADII) - r,) * 2] * 2]) for r in RADII]
    sheets["Half discs"] = _mosaic(np.concatenate(discs).reshape(-1, *discs[0].shape[2:]) * 0.85, 8)
    pictures = {Path(path).name: _panels(Path(path), space, model) for path in list(images)[:MOST_PICTURES]}
    with drawing():
        return write_page(
            prepare_folder(out) / "stages.html",
            "stages.html",
            title="From picture to boundaries",
            sheets=sheets,
            pictures=pictures,
        )


def write_score(score: BoundaryScore, out: PathLike) -> Path:
    """Write `score.html`, with the precision-recall curve over lines of equal F-measure."""
    with drawing():
        figure = new_figure(4.4, 4.4)
        axes, steps = figure.subplots(), np.linspace(0.01, 1, 100)
        lines = axes.contour(
            steps, steps, 2 / (1 / steps + 1 / steps[:, None]), np.arange(2, 10) / 10, colors="#aaaaaa", linewidths=0.6
        )
        axes.clabel(lines, fontsize=8)
        axes.plot(
            *np.transpose([x for x in zip(score.recall, score.precision, strict=True) if x[0]] or [(0, 0)]),
            **line_style(0),
        )
        axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Recall", ylabel="Precision", aspect=1)
        axes.grid(False)
        return write_page(
            prepare_folder(out) / "score.html", "score.html", title="Boundary benchmark", score=score, curve=figure
        )
