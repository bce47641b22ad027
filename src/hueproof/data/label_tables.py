"""Tables that give each picture its class, its classes or its mask."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hueproof.class_lists import plain_heading
from hueproof.data.folders import has_picture_suffix
from hueproof.data.label_columns import label_headings, labelled
from hueproof.data.locating import locate
from hueproof.data.masks import find_class_list, with_masks
from hueproof.data.names import WHOLE, name_splits
from hueproof.data.pictures import Pictures
from hueproof.data.reading import Reader
from hueproof.data.sources import Files
from hueproof.data.tables import (
    LABEL_COLUMNS,
    SPLIT_COLUMNS,
    Table,
    picture_column,
)
from hueproof.errors import InputError, some


def split_of_rows(table: Table, reader: Reader) -> list[str]:
    """Each row's split, or "" if the table has no column for that."""
    heading = table.find(SPLIT_COLUMNS)
    if heading is None:
        return [""] * len(table.rows)
    cells = [cell.casefold() for cell in table.one_line_cells(heading)]
    if "" in cells:
        raise InputError(f"{table.where(cells.index(''))}: the split is empty")
    names = name_splits(set(cells))
    if unusual := sorted(set(names.values()) - {"train", "validation", "test"}):
        reader.remark(f"{table.path} has splits that are not train, validation or test: {some(unusual)}.")
    return [names[cell] for cell in cells]


def _mask_column(table: Table, headings: Sequence[str], reader: Reader) -> str | None:
    first = dict(zip(table.headings, table.rows[0][1], strict=False))
    named = [x for x in headings if has_picture_suffix(first[x]) and re.search("mask|label|annot|seg", x, re.I)]
    has_classes = table.find(LABEL_COLUMNS) not in (None, *named)
    if reader.label_column is not None:
        return next((x for x in named if plain_heading(x) == plain_heading(reader.honour("label_column"))), None)
    return named[0] if named and reader.use_labels and not has_classes else None


def _mask_files(table: Table, heading: str, reader: Reader) -> list[Path]:
    listed = table.one_line_cells(heading)
    found = locate(table.path, listed, reader, None)
    if None in found:
        row = found.index(None)
        raise InputError(f"{table.where(row)}: there is no mask {listed[row]!r} near the table")
    masks = [path for path in found if path]
    reader.paths += masks
    return masks


def _rows_by_split(
    table: Table, path_heading: str, reader: Reader, given: Sequence[Path] | None
) -> dict[str, dict[Path, list[int]]]:
    """For each split and each picture in it, the rows that list it."""
    listed = table.one_line_cells(path_heading)
    splits = split_of_rows(table, reader)
    rows: dict[str, dict[Path, list[int]]] = {}
    for row, path in enumerate(locate(table.path, listed, reader, given, splits)):
        if path is not None:
            rows.setdefault(splits[row] or WHOLE, {}).setdefault(path, []).append(row)
        elif given is not None:
            reader.leave_out("rows about other pictures", [table.where(row)])
        else:
            cause = f"there is no picture {listed[row]!r} near the table" if listed[row] else "the path is empty"
            raise InputError(f"{table.where(row)}: {cause}")
    if not rows:
        raise InputError(f"{table.path} lists none of these pictures")
    return rows


def _one_cell(table: Table, cells: Sequence[str], rows: Sequence[int], separator: str | None) -> str:
    """The label of a picture that may be listed in several rows."""
    if separator is not None:
        return separator.join(cells[row] for row in rows)
    for row in rows[1:]:
        if cells[row] != cells[rows[0]]:
            raise InputError(
                f"{table.where(row)}: the picture has another label on {table.unit} {table.rows[rows[0]][0]}. "
                "If pictures can have several labels, give --label-separator"
            )
    return cells[rows[0]]


def _compare_with_folders(pictures: Pictures, paths: Sequence[Path], table: Table, reader: Reader) -> None:
    if (
        pictures.labels is None
        or pictures.labels.ndim > 1
        or not any(x.parent.name in pictures.classes for x in (paths[0], paths[-1]))
    ):
        return
    names = {path.parent.name for path in paths}
    count = sum(x.parent.name != pictures.classes[label] for x, label in zip(paths, pictures.labels, strict=True))
    if count and len(names) > 1:
        reader.remark(
            f"{table.path} gives {count} of the pictures another class than their folders do, and is followed. "
            "For the folders, give --labels folders."
        )


def read_labels(table: Table, reader: Reader, given: Sequence[Path] | None = None) -> dict[str, Pictures]:
    """The table's pictures by split. With `given`, rows about other pictures are left out."""
    path_heading = picture_column(table)
    others = [heading for heading in dict.fromkeys(table.headings) if heading and heading != path_heading]
    mask_heading = _mask_column(table, others, reader)
    masks = _mask_files(table, mask_heading, reader) if mask_heading else []
    headings = [] if masks else label_headings(others, table.cells, table.path, reader)
    for heading in headings:
        table.find([plain_heading(heading)])  # refuses two of that name
    labels = {heading: table.one_line_cells(heading) for heading in headings}
    separator = reader.label_separator if len(labels) == 1 else None
    columns = {heading: np.array(table.cells(heading), object) for heading in others}

    def pictures_in(rows_of: dict[Path, list[int]]) -> Pictures:
        firsts = [rows[0] for rows in rows_of.values()]
        source = Files(list(rows_of), table.path.parent if given is None else None)
        if separator is None:
            reader.leave_out("repeated rows", (table.where(row) for rows in rows_of.values() for row in rows[1:]))
        if masks:
            listed = reader.class_list(find_class_list(masks[0].parent))
            pictures = with_masks(source, Files([masks[row] for row in firsts]), listed, reader)
        else:
            cells = {x: [_one_cell(table, labels[x], rows, separator) for rows in rows_of.values()] for x in labels}
            pictures = labelled(source, cells, lambda index: table.where(firsts[index]), reader)
            _compare_with_folders(pictures, source.paths, table, reader)
        return replace(pictures, columns={heading: column[firsts] for heading, column in columns.items()})

    return {split: pictures_in(rows) for split, rows in _rows_by_split(table, path_heading, reader, given).items()}
