"""Boxes in JSON: COCO, CreateML, Label Studio and LabelMe."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from hueproof.class_lists import clean_name
from hueproof.data.annotations import Corners
from hueproof.data.boxes.listing import (
    BoxList,
    Entry,
    ListedPicture,
    around_outline,
    around_turned,
    color_among,
    expecting,
    from_centre,
    from_extent,
    scaled,
    stated_size,
)
from hueproof.data.folders import has_picture_suffix
from hueproof.data.reading import Reader
from hueproof.errors import InputError
from hueproof.files import read_text


def _name(value: Any) -> str:
    if not isinstance(value, str | int):
        raise TypeError(f"a class needs a name, not {value!r:.40}")
    return clean_name(str(value))


def _lines_of_boxes(path: Path) -> list[int]:
    text = read_text(path)
    lines = []
    line = 1
    seen = 0
    for match in re.finditer(r'"bbox"\s*:', text):
        line += text.count("\n", seen, match.start())
        seen = match.start()
        lines.append(line)
    return lines


def _run_lengths(packed: str) -> list[int]:
    """COCO packs run lengths into characters of five bits, most of them as the difference from the last but one."""
    runs: list[int] = []
    value = 0
    shift = 0
    for code in (ord(character) - 48 for character in packed):
        if shift > 60:
            raise ValueError("the run lengths of its mask are damaged")
        value |= (code & 0x1F) << shift
        shift += 5
        if not code & 0x20:
            value -= (1 << shift) if code & 0x10 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = 0
            shift = 0
    return runs


def _around_runs(mask: dict[str, Any]) -> Corners:
    """The box around a mask that is stored as runs down its columns, starting with the ground."""
    height = int(mask["size"][0])
    if height < 1:
        raise ValueError("its mask has no height")
    edges = np.cumsum(_run_lengths(mask["counts"]) if isinstance(mask["counts"], str) else mask["counts"], dtype=int)
    ends = edges[1::2]
    starts = edges[::2][: len(ends)]
    first = starts[ends > starts]
    last = ends[ends > starts] - 1
    if not len(first):
        return 0, 0, 0, 0
    wraps = (first // height != last // height).any()
    top = 0 if wraps else (first % height).min()
    bottom = height if wraps else (last % height).max() + 1
    return float(first[0] // height), float(top), float(last[-1] // height + 1), float(bottom)


def _coco_box(where: str, annotation: dict[str, Any], attributes: Any) -> Corners:
    box = annotation.get("bbox")
    outline = annotation.get("segmentation")
    if not box and outline:
        if isinstance(outline, dict):
            return _around_runs(outline)
        return around_outline(where, [x for part in outline for x in part] if isinstance(outline[0], list) else outline)
    corners = from_extent(where, annotation["bbox"])
    return around_turned(where, corners, attributes.get("rotation")) if isinstance(attributes, dict) else corners


def read_coco(path: Path, document: Any) -> BoxList:
    """Every category is a class, whether or not it has a box."""
    with expecting("COCO has it, with images and annotations", str(path)) as place:
        pictures = {
            str(image["id"]): ListedPicture(
                name=(image.get("file_name") or image["coco_url"]).strip(),
                where=str(path),
                size=stated_size(image.get("width"), image.get("height")),
            )
            for image in document["images"]
        }
        if len(pictures) < len(document["images"]):
            raise InputError(f"{path} gives two pictures the same id")
        listed = document.get("categories") or ()
        categories = {str(category["id"]): _name(category["name"]) for category in listed}
        if len(categories) < len({(str(category["id"]), category["name"]) for category in listed}):
            raise InputError(f"{path} gives two categories the same id")
        annotations = document.get("annotations") or ()
        lines = _lines_of_boxes(path)
        file = str(path)
        for number, annotation in enumerate(annotations):
            on_line = f", line {lines[number]}" if len(lines) == len(annotations) else ""
            place.where = where = f"{file}{on_line} (annotation {annotation.get('id', number + 1)})"
            picture = pictures.get(str(annotation["image_id"]))
            category = str(annotation.get("category_id", ""))
            if picture is None:
                raise InputError(f"{where}: no picture has the id {annotation['image_id']!r}")
            if categories and category not in categories:
                raise InputError(f"{where}: no category has the id {category!r}")
            attributes = annotation.get("attributes")
            patches = annotation.get("color_boxes")
            entry = Entry(
                where=where,
                corners=_coco_box(where, annotation, attributes),
                name=categories.get(category, category),
                color=color_among(attributes),
                color_boxes=tuple(from_extent(where, patch) for patch in patches) if patches else (),
                is_crowd=annotation.get("iscrowd") in (1, "1"),
            )
            picture.entries.append(entry)
        ids = sorted((int(key), name) for key, name in categories.items() if key.isdecimal())
    return BoxList(
        pictures=list(pictures.values()),
        classes=[name for _, name in ids] if len(ids) == len(categories) else list(categories.values()),
        class_ids={name: number for number, name in ids},
        is_numbered=not categories,
    )


def read_createml(path: Path, document: Any) -> BoxList:
    """Its x and y are the centre of the box."""
    pictures = []
    with expecting("CreateML has it", str(path)) as place:
        for record in document:
            name = (record.get("image") or record["imagefilename"]).strip()
            picture = ListedPicture(name, f"{path} ({name})")
            for number, annotation in enumerate(record.get("annotations", record.get("annotation")) or (), 1):
                place.where = where = f"{path} ({name}, box {number})"
                box = [annotation["coordinates"][key] for key in ("x", "y", "width", "height")]
                picture.entries.append(Entry(where, from_centre(where, box), _name(annotation["label"])))
            pictures.append(picture)
    return BoxList(pictures)


def _label_studio_entry(where: str, result: dict[str, Any]) -> Entry | None:
    """Its numbers are percentages of the picture's sides, and a box turns about its first corner."""
    value = result["value"]
    names = next((value[key] for key in ("rectanglelabels", "polygonlabels", "labels") if value.get(key)), None)
    if names is None:
        return None
    if "points" in value:
        percent = around_outline(where, [x for point in value["points"] for x in point])
    else:
        percent = from_extent(where, [value[key] for key in ("x", "y", "width", "height")])
    if value.get("rotation"):
        aspect = float(result["original_width"]) / float(result["original_height"])
        square = scaled(percent, aspect, 1)
        percent = scaled(around_turned(where, square, value["rotation"], square[:2]), 1 / aspect, 1)
    return Entry(where, scaled(percent, 0.01, 0.01), "+".join(names))


def is_label_studio_mark(value: Any) -> bool:
    return isinstance(value, dict) and ("rectanglelabels" in value or "polygonlabels" in value)


def as_label_studio_task(record: Any) -> dict[str, Any]:
    """A task from a record of the short export, JSON-MIN, whose marks are listed under any key."""
    record = record if isinstance(record, dict) else {}
    marks = [x for value in record.values() if isinstance(value, list) for x in value if is_label_studio_mark(x)]
    return {"data": record, "annotations": [{"result": [mark | {"value": mark} for mark in marks]}]}


def label_studio_picture(task: dict[str, Any]) -> str:
    texts = [value for value in task["data"].values() if isinstance(value, str)]
    return next((text for text in texts if has_picture_suffix(text)), None) or task["data"]["image"].strip()


def label_studio_results(task: dict[str, Any]) -> list[dict[str, Any]] | None:
    """What the last person to label a task marked, or None if nobody has."""
    done = [annotation for annotation in task.get("annotations") or () if not annotation.get("was_cancelled")]
    return done[-1]["result"] if done else None


def read_label_studio(path: Path, document: Any, reader: Reader) -> BoxList:
    pictures = []
    with expecting("Label Studio has it", str(path)) as place:
        for number, task in enumerate(document, 1):
            place.where = where = f"{path} (task {task.get('id', number)})"
            results = label_studio_results(task)
            if results is None:
                reader.leave_out("tasks that nobody has labelled", [where])
                continue
            entries = [_label_studio_entry(where, result) for result in results if "value" in result]
            reader.leave_out("marks that are not boxes or outlines", (where for entry in entries if entry is None))
            boxes = [entry for entry in entries if entry]
            pictures.append(ListedPicture(label_studio_picture(task), where, boxes, in_fractions=True))
    return BoxList(pictures)


def read_labelme(path: Path, document: Any, reader: Reader) -> ListedPicture:
    with expecting("LabelMe has it", str(path)) as place:
        size = stated_size(document.get("imageWidth"), document.get("imageHeight"))
        picture = ListedPicture(str(document.get("imagePath") or path.stem), str(path), size=size)
        for number, shape in enumerate(document["shapes"], 1):
            place.where = where = f"{path} (shape {number})"
            points = shape["points"]
            if shape.get("shape_type") in ("point", "points", "line", "linestrip"):
                reader.leave_out("marks that are not boxes or outlines", [where])
                continue
            if shape.get("shape_type") == "circle":
                diameter = 2 * math.dist(*points)
                corners = from_centre(where, [*points[0], diameter, diameter])
            else:
                corners = around_outline(where, [x for point in points for x in point])
            picture.entries.append(Entry(where, corners, _name(shape["label"]), color_among(shape.get("attributes"))))
    return picture
