"""Boxes around objects, read from COCO, YOLO and CSV files, and checked against their pictures."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hueproof.data.folders import leave_out
from hueproof.data.pictures import LeftOut, clean_name
from hueproof.data.tables import LABEL_COLUMNS, PATH_COLUMNS, SPLIT_COLUMNS, read_table
from hueproof.errors import InputError
from hueproof.files import read_json, read_text

_OVERHANG = 0.05  # of the picture's side; a box that reaches no further past the edge is cut to it
_CORNERS = {"left": ("xmin", "x1", "left"), "top": ("ymin", "y1", "top")}
_CORNERS |= {"right": ("xmax", "x2", "right"), "bottom": ("ymax", "y2", "bottom")}
_EXTENTS = {"x": ("x", "left"), "y": ("y", "top"), "width": ("width", "w"), "height": ("height", "h")}


class Box(NamedTuple):
    """In px of the upright picture."""

    left: int
    top: int
    right: int
    bottom: int


@dataclass(frozen=True)
class Entry:
    """An object as a file lists it. Boxes are (left, top, right, bottom), unchecked; None is the whole picture."""

    where: str
    picture: str
    box: Sequence[float] | None
    names: tuple[str, ...] = ()
    color_boxes: tuple[Sequence[float], ...] = ()
    in_fractions: bool = False
    stated_size: tuple[int, int] | None = None
    split: str = ""


def color_names(text: str) -> tuple[str, ...]:
    """`red+white` is two colours."""
    return tuple(dict.fromkeys(filter(None, map(clean_name, text.split("+")))))


def _numbers(where: str, values: Any) -> list[float]:
    try:
        numbers = [float(value) for value in values] if isinstance(values, list) else []
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) != 4 or not all(map(math.isfinite, numbers)):
        raise InputError(f"{where}: a box needs four numbers, with a point for decimals, not {values!r}")
    return numbers


def _from_extent(where: str, values: Any) -> list[float]:
    x, y, width, height = _numbers(where, values)
    return [x, y, x + width, y + height]


def fit_box(corners: Sequence[float], size: tuple[int, int], in_fractions: bool = False) -> Box:
    """The box in whole pixels of a picture of this size. Raises `ValueError` with what is wrong with it."""
    if in_fractions and max(corners) > 2:
        raise ValueError("seems to be in pixels, but YOLO boxes are in fractions of the picture")
    if corners[2] <= corners[0] or corners[3] <= corners[1]:
        raise ValueError("is empty")
    if not in_fractions and max(corners) <= 1.01 and min(size) > 1:
        raise ValueError("seems to be in fractions of the picture, but must be in pixels")
    scaled = [x * (side if in_fractions else 1) for x, side in zip(corners, size * 2, strict=True)]
    inside = [min(max(x, 0), side) for x, side in zip(scaled, size * 2, strict=True)]
    overhangs = (
        abs(x - kept) > max(2, _OVERHANG * side) for x, kept, side in zip(scaled, inside, size * 2, strict=True)
    )
    if any(overhangs) or inside[0] == inside[2] or inside[1] == inside[3]:
        place = "from ({:.0f}, {:.0f}) to ({:.0f}, {:.0f})".format(*scaled)
        raise ValueError(f"{place} reaches outside the picture, which is {size[0]} by {size[1]} px")
    left, top = (min(round(x), side - 1) for x, side in zip(inside[:2], size, strict=True))
    return Box(left, top, max(left + 1, round(inside[2])), max(top + 1, round(inside[3])))


def read_csv_boxes(path: Path, needs_boxes: bool) -> Iterator[Entry]:
    shared = {"path": PATH_COLUMNS, "name": ("color", "colour", *LABEL_COLUMNS), "split": SPLIT_COLUMNS}
    places = _CORNERS | _EXTENTS
    inner = {f"color {key}": [x + name for x in ("color", "colour") for name in names] for key, names in places.items()}
    rows = read_table(path, shared | places | inner, ["path"], headerless=True)
    keys = next((keys for keys in (_CORNERS, _EXTENTS) if set(keys) <= set(rows[0][1])), None)
    # Width and height alone may be the picture's.
    if keys is None and (needs_boxes or set(rows[0][1]) & (set(places) - {"width", "height"})):
        raise InputError(f"{path} needs the columns xmin, ymin, xmax and ymax, or x, y, width and height")
    read = _from_extent if keys is _EXTENTS else _numbers
    for line, row in rows:
        where, marked = f"{path}, line {line}", any(cell for key, cell in row.items() if key in inner)
        box = None if keys is None else read(where, [row[key] for key in keys])
        color_boxes = (read(where, [row.get(f"color {key}", "") for key in keys or _CORNERS]),) if marked else ()
        yield Entry(where, row["path"], box, color_names(row.get("name", "")), color_boxes, split=row.get("split", ""))


def read_coco(path: Path, left_out: LeftOut) -> Iterator[Entry]:
    """The colour is the attribute `color`, where any object has that, or else the category."""
    document, text = read_json(path), read_text(path)
    lines, line, seen = [], 1, 0
    for match in re.finditer(r'"bbox"\s*:', text):
        lines.append(line := line + text.count("\n", seen, match.start()))
        seen = match.start()
    where = str(path)
    try:
        images = {image["id"]: image for image in document["images"]}
        categories = {category["id"]: category["name"] for category in document.get("categories", ())}
        attributes: list[Any] = [
            x.get("attributes") if isinstance(x.get("attributes"), dict) else {} for x in document["annotations"]
        ]
        painted = [each.get("color", each.get("colour")) for each in attributes]
        by_attribute = any(painted)
        if len(images) < len(document["images"]):
            raise InputError(f"{path} gives two pictures the same id")
        for number, (annotation, paint) in enumerate(zip(document["annotations"], painted, strict=True)):
            on_line = f", line {lines[number]}" if len(lines) == len(painted) else ""
            where = f"{path}{on_line} (annotation {annotation.get('id', number + 1)})"
            if annotation.get("iscrowd") in (1, "1"):
                leave_out(left_out, "crowds", [where])
                continue
            image = images[annotation["image_id"]]
            name = paint if by_attribute else categories[annotation["category_id"]] if categories else None
            yield Entry(
                where,
                image["file_name"].strip(),
                _from_extent(where, annotation["bbox"]),
                color_names("+".join(name) if isinstance(name, list) else name or ""),
                tuple(_from_extent(where, box) for box in annotation.get("color_boxes") or ()),
                stated_size=(int(image["width"]), int(image["height"])) if image.get("width") else None,
            )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{where} is not as COCO has it, with images and annotations: {cause}") from None


def read_yolo_names(path: Path) -> dict[int, str]:
    if path.suffix.lower() not in (".yaml", ".yml"):
        return dict(enumerate(read_text(path).strip().splitlines()))
    import yaml

    try:
        # Every value stays text, so that a colour called 007 or no keeps its name.
        names = yaml.load(read_text(path), yaml.BaseLoader)["names"]
        return {
            int(number): name.strip()
            for number, name in (names.items() if isinstance(names, dict) else enumerate(names))
        }
    except (AttributeError, KeyError, TypeError, ValueError, yaml.YAMLError):
        raise InputError(f"{path} must be UTF-8 YAML with a list called names") from None


def read_yolo(path: Path, picture: str, names: dict[int, str] | None) -> Iterator[Entry]:
    """Lines of `class cx cy w h`, in fractions of the picture. A detector's confidence may follow."""
    for line, text in enumerate(read_text(path).splitlines(), 1):
        if not (cells := text.split()):
            continue
        where = f"{path}, line {line}"
        if len(cells) not in (5, 6) or not re.fullmatch(r"\d{1,9}(\.0*)?", cells[0]):
            raise InputError(f"{where}: expected a class number and then cx cy w h, not {text.strip()[:60]!r}")
        number, (x, y, width, height) = int(float(cells[0])), _numbers(where, cells[1:5])
        if names is not None and not names.get(number, "").strip():
            raise InputError(f"{where}: class {number} has no name; there are {len(names)} names, counted from 0")
        box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        yield Entry(where, picture, box, color_names(names[number]) if names else (), in_fractions=True)
