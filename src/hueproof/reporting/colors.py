"""Objects' colours as tables, and drawn on their pictures."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path

import matplotlib as mpl
from PIL import Image, ImageDraw, ImageFont

from hueproof.file_names import distinct_stems
from hueproof.files import replacing, write_csv, write_json
from hueproof.object_colors.answers import ObjectColors
from hueproof.object_colors.objects import Objects
from hueproof.progress import task
from hueproof.reporting.page import label

_ANNOTATED = "annotated"
_COLUMNS = "picture xmin ymin xmax ymax answer color hex L a b confidence label score"

# The longer side of an annotated picture, in px.
_LEAST_SIDE = 256
_LEAST_SIDE_WITH_BOXES = 1024
_MOST_SIDE = 2048


def write_tables(results: Sequence[ObjectColors], folder: Path) -> None:
    """`colors.json`, and `colors.csv` with a row for each colour of each object."""
    write_json(folder / "colors.json", [dataclasses.asdict(each) for each in results])
    rows = []
    for each in results:
        for color in each.colors:
            shade = (color.name, color.hex, *color.lab, round(color.confidence, 4))
            rows.append([each.picture, *(each.box or [None] * 4), each.answer, *shade, each.label, each.score])
    write_csv(folder / "colors.csv", _COLUMNS.split(), rows)


@functools.cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(mpl.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)


def _tag_text(found: ObjectColors) -> str:
    names = "+".join(color.name for color in found.colors)
    doubt = "" if found.answer == names else "?"
    kind = f"{label(found.label, 20)}: " if found.label and found.score is not None else ""
    return f"{kind}{label(names)}{doubt} {found.colors[0].confidence:.0%}"


def _draw_tag(canvas: Image.Image, found: ObjectColors, zoom: float) -> None:
    """A white strip above the box, with a swatch for each colour and then the answer."""
    draw = ImageDraw.Draw(canvas)
    font = _font(max(12, max(canvas.size) // 85))
    text = _tag_text(found)
    height = font.size + 4
    swatches = height * len(found.colors)
    width = swatches + draw.textlength(text, font) + 6
    left = max(0, min(found.box.left * zoom, canvas.width - width)) if found.box else 0
    top = max(0, found.box.top * zoom - height) if found.box else 0
    draw.rectangle([left, top, left + width, top + height], fill="white")
    for number, color in enumerate(found.colors):
        start = left + number * height
        draw.rectangle([start, top, start + height, top + height], fill=color.hex, outline="black")
    draw.text((left + swatches + 3, top + 1), text, fill="black", font=font)


def annotate(image: Image.Image, objects: Sequence[ObjectColors]) -> Image.Image:
    """Each object's box in its first colour, under a tag with its swatches and its answer."""
    least = _LEAST_SIDE_WITH_BOXES if objects[0].box else _LEAST_SIDE
    zoom = min(max(*image.size, least), _MOST_SIDE) / max(image.size)
    width, height = (max(1, round(side * zoom)) for side in image.size)
    canvas = image.resize((width, height), Image.Resampling.BILINEAR)
    draw = ImageDraw.Draw(canvas)
    for each in objects:
        if each.box:
            corners = [corner * zoom for corner in each.box]
            draw.rectangle(corners, outline="white", width=4)
            draw.rectangle(corners, outline=each.colors[0].hex, width=3)
    for each in objects:  # after all the boxes, so that none crosses a tag
        _draw_tag(canvas, each, zoom)
    return canvas


def write_annotated(results: Sequence[ObjectColors], parts: Sequence[Objects], folder: Path) -> None:
    """Draw the results on the pictures of the objects that they are for, as `annotated/STEM.jpg`."""
    remaining = iter(results)
    by_picture = [list(itertools.islice(remaining, len(inside))) for part in parts for inside in part.inside]
    stems = distinct_stems(found[0].picture for found in by_picture)

    def write(first: int, position: int, image: Image.Image) -> None:
        with replacing(folder / _ANNOTATED / f"{stems[first + position]}.jpg") as temporary:
            annotate(image, by_picture[first + position]).save(temporary, quality=90, subsampling=0)

    first = 0
    with task("Drawing", len(by_picture)) as advance:
        for part in parts:
            for _ in part.pictures.map(functools.partial(write, first)):
                advance()
            first += len(part.pictures)
