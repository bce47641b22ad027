"""Boxes in tables, with a row for each box or with a list of objects in each row."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from hueproof.class_lists import plain_heading
from hueproof.data.annotations import Corners
from hueproof.data.boxes.listing import (
    BoxList,
    Entry,
    ListedPicture,
    expecting,
    from_centre,
    from_corners,
    from_extent,
    stated_size,
)
from hueproof.data.label_columns import COLOR_COLUMNS, label_headings
from hueproof.data.label_tables import split_of_rows
from hueproof.data.reading import Reader
from hueproof.data.tables import LABEL_COLUMNS, Table, parse_json, picture_column
from hueproof.errors import InputError

_LEFT = ("xmin", "x1", "left", "xtl", "minx")
_TOP = ("ymin", "y1", "top", "ytl", "miny")
_RIGHT = ("xmax", "x2", "right", "xbr", "maxx")
_BOTTOM = ("ymax", "y2", "bottom", "ybr", "maxy")
_CENTRE_X = ("cx", "xc", "xcenter", "xcentre", "centerx", "centrex")
_CENTRE_Y = ("cy", "yc", "ycenter", "ycentre", "centery", "centrey")
# Beside `w` and `h`, `width` and `height` are the picture's.
_WIDTH = ("w", "width")
_HEIGHT = ("h", "height")

_Read = Callable[[str, Any], Corners]
_FORMS: tuple[tuple[_Read, tuple[Sequence[str], ...]], ...] = (
    (from_corners, (_LEFT, _TOP, _RIGHT, _BOTTOM)),
    (from_extent, (("x", *_LEFT), ("y", *_TOP), _WIDTH, _HEIGHT)),
    (from_centre, (_CENTRE_X, _CENTRE_Y, _WIDTH, _HEIGHT)),
)
_PREFIXES = ("bbox", "box", "boundingbox", "")
_PACKED = ("bbox", "box", "boundingbox")  # all four numbers in one cell
_LISTED = ("objects",)  # Hugging Face's lists of boxes and categories
_NAME_COLUMNS = (*LABEL_COLUMNS, "labelname", "categoryname", "classid", "categoryid", "name")


def _box_columns(table: Table, prefixes: Sequence[str]) -> tuple[_Read, list[str]] | None:
    for read, parts in _FORMS:
        headings = [table.find([prefix + name for prefix in prefixes for name in names]) for names in parts]
        if all(headings):
            return read, [heading for heading in headings if heading]
    return None


def lists_boxes(table: Table) -> bool:
    if _box_columns(table, _PREFIXES) or table.find((*_PACKED, *_LISTED)):
        return True
    corners = [prefix + name for prefix in _PREFIXES for name in (*_LEFT, *_TOP, *_RIGHT, *_BOTTOM, *_CENTRE_X)]
    if len(set(corners) & set(map(plain_heading, table.headings))) > 1:
        raise InputError(f"{table.path} needs the columns xmin, ymin, xmax and ymax, or x, y, width and height")
    return False


def names_objects(table: Table) -> bool:
    """Whether a table without boxes can be read as one of objects that fill their pictures."""
    return bool(table.find((*COLOR_COLUMNS, *LABEL_COLUMNS)) or _box_columns(table, COLOR_COLUMNS))


def listed_objects(where: str, objects: Any, names: Sequence[str] = ()) -> list[Entry]:
    """Hugging Face's `objects`: lists `bbox` and `category`, or a list of records with those. Boxes are as in COCO."""
    with expecting("Hugging Face has objects, with bbox and category", where):
        if isinstance(objects, dict):
            lists = {key: values for key, values in objects.items() if isinstance(values, list)}
            objects = [{key: values[at] for key, values in lists.items()} for at in range(len(objects["bbox"]))]
        entries = []
        for record in objects or ():
            keys = ("category", "categories", "label", "labels", "category_id")
            category = next((record[key] for key in keys if key in record), "")
            if names and isinstance(category, int) and not 0 <= category < len(names):
                raise InputError(f"{where}: class {category} has no name; there are {len(names)} names, counted from 0")
            name = names[category] if names and isinstance(category, int) else str(category)
            is_crowd = record.get("iscrowd") in (1, "1")
            entries.append(Entry(where, from_extent(where, record["bbox"]), name, is_crowd=is_crowd))
        return entries


def _name_column(table: Table, path_heading: str, reader: Reader) -> str | None:
    if reader.label_column is not None and reader.use_labels:
        return label_headings(table.headings, table.cells, table.path, reader)[0]
    return table.find(name for name in (*_NAME_COLUMNS, *COLOR_COLUMNS) if name != plain_heading(path_heading))


def read_box_table(table: Table, reader: Reader) -> BoxList:
    """A row whose box is blank lists a picture without objects. Without columns of boxes, a row is a whole picture."""
    path_heading = picture_column(table)
    name_heading = _name_column(table, path_heading, reader)
    color_heading = table.find(COLOR_COLUMNS)
    for heading in filter(None, (path_heading, name_heading, color_heading)):
        table.one_line_cells(heading)
    read, box_headings = _box_columns(table, _PREFIXES) or (from_extent, [])
    read_patch, patch_headings = _box_columns(table, COLOR_COLUMNS) or (from_corners, [])
    packed = None if box_headings else table.find(_PACKED)
    listed = None if box_headings else table.find(_LISTED)
    if packed or listed:
        reader.remark(f"The boxes in the column {packed or listed!r} are read as x, y, width and height, as in COCO.")
    sides = [table.find([f"image{side}", f"img{side}", side]) for side in ("width", "height")]
    size_headings = [heading for heading in sides if heading and heading not in box_headings]
    per_box = {path_heading, name_heading, color_heading, packed, listed, *box_headings, *patch_headings, ""}

    def entries_in(row: dict[str, str], where: str) -> list[Entry]:
        if listed:
            return listed_objects(where, parse_json(row[listed] or "[]", where))
        box = re.findall(r"[^\s,;()\[\]]+", row[packed]) if packed else [row[heading] for heading in box_headings]
        if (packed or box_headings) and not any(box):
            return []
        patch = [row[heading] for heading in patch_headings]
        entry = Entry(
            where=where,
            corners=read(where, box) if box else None,
            name=row[name_heading] if name_heading else "",
            color=row[color_heading] if color_heading else "",
            color_boxes=(read_patch(where, patch),) if any(patch) else (),
        )
        return [entry]

    pictures: dict[tuple[str, str], ListedPicture] = {}
    for number, split in enumerate(split_of_rows(table, reader)):
        row = dict(zip(table.headings, table.rows[number][1], strict=False))
        where = table.where(number)
        key = (row[path_heading], split)
        if key not in pictures:
            with expecting("a picture's size must be", where):
                size = stated_size(*(row[heading] for heading in size_headings)) if len(size_headings) == 2 else None
            cells = {heading: cell for heading, cell in row.items() if heading not in per_box}
            pictures[key] = ListedPicture(row[path_heading], where, size=size, split=split, cells=cells)
        pictures[key].entries += entries_in(row, where)
    return BoxList(list(pictures.values()))
