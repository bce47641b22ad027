"""From any `DATA` argument to objects."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from hueproof.data import WHOLE, Data, DataLike, Pictures, Splits, load_data
from hueproof.data.boxes.checking import UNNAMED
from hueproof.data.folders import scan, walk
from hueproof.data.layouts import pictures_in
from hueproof.data.pictures import LeftOut
from hueproof.data.reading import leave_out
from hueproof.errors import InputError
from hueproof.files import PathLike
from hueproof.object_colors.objects import Box, Object, Objects, color_names, whole_pixels

_PIXEL_OPTIONS = ("as_stored", "bits")


def _merged(first: Object, second: Object) -> Object:
    names = dict.fromkeys(first.names + second.names)
    color_boxes = dict.fromkeys(first.color_boxes + second.color_boxes)
    return dataclasses.replace(first, names=tuple(names), color_boxes=tuple(color_boxes))


def _objects_in(pictures: Pictures, position: int) -> list[Object]:
    """Entries with the same box are one object of several colours."""
    boxes = pictures.boxes_in(position)
    if not len(boxes):
        return []
    size = pictures.size_of(position)
    found: dict[Box | None, Object] = {}
    for number in np.flatnonzero(~boxes.crowds):
        label = pictures.classes[boxes.labels[number]]
        each = Object(whole_pixels(boxes.corners[number].tolist(), size), color_names(label), label=label)
        if boxes.details:
            details = boxes.details[number]
            each = Object(
                box=None if details.is_whole else each.box,
                names=color_names(details.color),
                color_boxes=tuple(whole_pixels(corners, size) for corners in details.color_boxes),
                where=details.where,
                label=None if details.is_whole or label == UNNAMED else label,
            )
        found[each.box] = _merged(found[each.box], each) if each.box in found else each
    return list(found.values())


def _from_boxes(data: Data) -> Splits[Objects]:
    left_out = {reason: list(names) for reason, names in data.left_out.items()}
    splits = {}
    for split, pictures in data.splits.items():
        inside: list[list[Object]] = [[] for _ in range(len(pictures))]
        for position in range(len(pictures) if pictures.boxes is not None else 0):
            inside[position] = _objects_in(pictures, position)
            leave_out(left_out, "crowds", [pictures.name(position)] * int(pictures.boxes_in(position).crowds.sum()))
        empty = (pictures.name(position) for position, objects in enumerate(inside) if not objects)
        leave_out(left_out, "pictures without boxes", empty)
        if any(inside):
            splits[split] = Objects.where_found(pictures, inside)
    if not splits:
        raise InputError(f"{data.name} has no boxes for these pictures")
    return Splits(data.name, splits, left_out, data.remarks, data.paths)


def _as_objects(data: Data, joins_splits: bool) -> Splits[Objects]:
    has_boxes = [part.boxes is not None for part in data.splits.values()]
    if joins_splits and all(has_boxes):  # which lists a picture once, where two splits are the same files
        return _from_boxes(Data(data.name, {WHOLE: data.whole()}, data.left_out, data.remarks, data.paths))
    if any(has_boxes):
        return _from_boxes(data)
    splits = {split: Objects.whole(part) for split, part in data.splits.items()}
    return Splits(data.name, splits, data.left_out, data.remarks, data.paths)


def _folder_of_pictures(data: DataLike) -> Path | None:
    """The folder, if the data is one that holds picture files."""
    given = data[0] if isinstance(data, list | tuple) and len(data) == 1 else data
    if not isinstance(given, str | os.PathLike) or not (path := Path(given).expanduser()).is_dir():
        return None
    return path if next(walk(path, {}), None) else None


def _is_about_subfolders(error: InputError, folder: Path) -> bool:
    """Whether the error remains when label files are passed over."""
    try:
        load_data(folder, labels="folders")
    except InputError as again:
        return str(again) == str(error)
    return False


def _open_unlabelled(data: DataLike, reading: dict[str, Any]) -> Data:
    """Boxes are used if there are any. Otherwise all of a folder's pictures are, whatever its subfolders are called."""
    folder = _folder_of_pictures(data)
    try:
        opened = load_data(data, objects=True, **reading)
    except InputError as error:
        if folder is None or not _is_about_subfolders(error, folder):
            raise
    else:
        if folder is None or any(part.boxes is not None for part in opened.splits.values()):
            return opened
    pixel_options = {name: reading[name] for name in _PIXEL_OPTIONS if name in reading}
    left_out: LeftOut = {}
    listed = load_data(pictures_in(scan(folder, left_out)), labels="none", **pixel_options)
    return dataclasses.replace(listed, name=str(folder), left_out=left_out)


def load_objects(
    data: DataLike, boxes: PathLike | None = None, *, labelled: bool = True, **reading: Any
) -> Splits[Objects]:
    """Open a data set as objects: one for each box, or for each whole picture if it has no boxes.

    Args:
        data: Anything that `load_data` opens, such as folders named after colours, or COCO, YOLO, VOC or CSV boxes.
        boxes: The file or folder of boxes, if it lies apart from the pictures.
        labelled: If false, subfolders are neither classes nor splits, and every picture in them is read.
        **reading: The options of `load_data`, such as `bits`.

    >>> import torch
    >>> _, objects = load_objects((torch.rand(2, 3, 8, 8), ["red", "red+white"])).pick(None)
    >>> objects.names()
    [('red',), ('red', 'white')]
    """
    if isinstance(data, Splits) and all(isinstance(part, Objects) for part in data.splits.values()):
        if boxes is not None or reading:
            raise InputError("these objects are open already, so they take no boxes and no options for reading")
        return data
    if boxes is not None:
        if "labels" in reading:
            raise InputError("--boxes and --labels both say where the labels are; give one of them")
        reading["labels"] = Path(boxes) if isinstance(boxes, str) else boxes
    opened = load_data(data, objects=True, **reading) if labelled else _open_unlabelled(data, reading)
    objects = _as_objects(opened, joins_splits=not labelled)
    if boxes is not None and not any(each.box for part in objects.splits.values() for each in part):
        raise InputError(
            f"{boxes} holds no boxes; a table needs the columns xmin, ymin, xmax and ymax, or x, y, w and h"
        )
    return objects
