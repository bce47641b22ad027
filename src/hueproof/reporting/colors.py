"""Objects' colours as files and annotated pictures, and their score as a page."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from PIL import Image, ImageDraw, ImageFont

from hueproof.data import Pictures
from hueproof.data.sources import Files
from hueproof.errors import InputError
from hueproof.files import PathLike, prepare_folder, replacing, write_csv, write_json
from hueproof.object_colors.prediction import ObjectColors
from hueproof.object_colors.scoring import ColorScore
from hueproof.progress import task
from hueproof.reporting.page import COLOURS, drawing, label, line_style, new_figure, write_page
from hueproof.reporting.run import confusion_figure
from hueproof.training.run import holds_run

ANNOTATED = "annotated"

_SIDES = 256, 1024, 2048  # of an annotated picture's longer side: the least, the least with boxes, and the most


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(mpl.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)


def annotate(image: Image.Image, objects: Sequence[ObjectColors]) -> Image.Image:
    """Each object's box in its first colour, under a tag with its swatches and its answer."""
    longer = max(image.size)
    zoom = min(max(longer, _SIDES[objects[0].box is not None]), _SIDES[2]) / longer
    canvas = image.resize(
        (max(1, round(image.width * zoom)), max(1, round(image.height * zoom))), Image.Resampling.BILINEAR
    )
    draw, size = ImageDraw.Draw(canvas), max(12, max(canvas.size) // 85)
    for box, colour in ((each.box, each.colors[0].hex) for each in objects if each.box):
        draw.rectangle([x * zoom for x in box], outline="white", width=4)
        draw.rectangle([x * zoom for x in box], outline=colour, width=3)
    for each in objects:
        names = "+".join(color.name for color in each.colors)
        text, height = f"{label(names)}{'?' * (each.answer != names)} {each.colors[0].confidence:.0%}", size + 4
        width = height * len(each.colors) + draw.textlength(text, _font(size)) + 6
        left, top = (each.box.left * zoom, each.box.top * zoom - height) if each.box else (0, 0)
        left, top = max(0, min(left, canvas.width - width)), max(0, top)
        draw.rectangle([left, top, left + width, top + height], "white")
        for number, color in enumerate(each.colors):
            draw.rectangle(
                [left + number * height, top, left + (number + 1) * height, top + height], color.hex, "black"
            )
        draw.text((left + height * len(each.colors) + 3, top + 1), text, "black", _font(size))
    return canvas


def colors_folder(out: PathLike, parts: Sequence[Pictures]) -> Path:
    """The output folder, checked before the work."""
    folder = Path(out).expanduser()
    if holds_run(folder):
        raise InputError(f"{folder} is a run; choose another folder")
    inside = (folder / ANNOTATED).resolve()
    for part in (part for part in parts if isinstance(part.source, Files) and inside.exists()):
        if any(Path(part.name(n)).resolve().is_relative_to(inside) for n in range(len(part))):
            raise InputError(f"{inside} holds some of the pictures, and they would be replaced; choose another folder")
    return prepare_folder(folder)


def write_colors(results: Sequence[ObjectColors], folder: Path) -> None:
    """`colors.json`, and `colors.csv` with a row for each colour of each object."""
    write_json(folder / "colors.json", [dataclasses.asdict(each) for each in results])
    header = "picture", "xmin", "ymin", "xmax", "ymax", "answer", "color", "hex", "L", "a", "b", "confidence"
    rows = (
        [
            each.picture,
            *(each.box or [""] * 4),
            each.answer,
            color.name,
            color.hex,
            *color.lab,
            round(color.confidence, 4),
        ]
        for each in results
        for color in each.colors
    )
    write_csv(folder / "colors.csv", header, rows)


def write_annotated(
    results: Sequence[ObjectColors], parts: Sequence[Pictures], counts: Sequence[int], folder: Path
) -> None:
    """`counts` says how many of the results belong to each picture. Pictures that share a name are numbered."""
    rest, taken, jobs = iter(results), set[str](), list[tuple[list[ObjectColors], Path]]()
    for objects in (list(itertools.islice(rest, count)) for count in counts):
        stem = Path(objects[0].picture).stem if Path(objects[0].picture).is_file() else f"picture {len(jobs)}"
        name = stem if stem.casefold() not in taken else f"{stem} ({len(jobs)})"
        taken.add(name.casefold())
        jobs.append((objects, folder / ANNOTATED / f"{name}.jpg"))

    def write(first: int, position: int, image: Image.Image) -> None:
        objects, path = jobs[first + position]
        with replacing(path) as temporary:
            annotate(image, objects).save(temporary, quality=90, subsampling=0)

    with task("Drawing", len(jobs)) as advance:
        for first, part in zip(itertools.accumulate(map(len, parts), initial=0), parts, strict=False):
            for _ in part.map(functools.partial(write, first)):
                advance()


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
    axes.bar(5 * np.arange(len(shares)), shares, 4.6, align="edge", color=COLOURS[0])
    axes.set(xlabel="Distance in Lab from the true colour", ylabel="Share of objects")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _confusion_of_those_seen(rows: list[list[int]], classes: list[str]) -> Figure:
    seen, numbers = np.unique(np.array(rows)[:, :2], return_inverse=True)
    renumbered = np.column_stack([numbers.reshape(-1, 2), np.array(rows)[:, 2]])
    return confusion_figure(renumbered.tolist(), [classes[number] for number in seen])


def write_score(score: ColorScore, out: PathLike) -> Path:
    """Write `score.html` and `score.json`, and return the page's path."""
    folder = prepare_folder(out)
    write_json(folder / "score.json", dataclasses.asdict(score))
    tables = {
        "First answers": score.confusions,
        "Every colour from a probability of 0.55": score.thresholded_confusions,
    }
    with drawing():
        figures = {"ROC curve": _roc_figure(score)}
        if score.lab_error:
            figures["Error of the first answer"] = _error_figure(score.lab_error.shares)
        figures |= {title: _confusion_of_those_seen(rows, score.classes) for title, rows in tables.items() if rows}
        return write_page(
            folder / "score.html", "colors.html", title="Colour recognition", score=score, figures=figures
        )
