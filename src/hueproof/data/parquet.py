"""Parquet and Arrow files as Hugging Face writes them: a column of pictures, and one of classes, objects or masks."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hueproof.class_lists import plain_heading
from hueproof.data.boxes.checking import with_boxes
from hueproof.data.boxes.listing import BoxList, ListedPicture
from hueproof.data.boxes.table_rows import listed_objects
from hueproof.data.column_files import PictureColumn, open_columns
from hueproof.data.label_columns import label_headings, labelled
from hueproof.data.locating import locate
from hueproof.data.masks import find_class_list, with_masks
from hueproof.data.names import WHOLE, name_splits, split_word
from hueproof.data.pictures import Pictures
from hueproof.data.reading import Reader
from hueproof.data.sources import Files, Source, stored_size
from hueproof.data.tables import PATH_COLUMNS, SPLIT_COLUMNS, cell_text
from hueproof.errors import InputError, some

_SHARD = re.compile(r"(?P<name>.*?)[-_.]?(?P<number>\d{1,6})-of-(?P<total>\d{1,6})(-\w+)?")
_PART = re.compile(r"([-_.]|^)((part|shard|chunk)[-_.]?)?\d+([-_.].*)?$")
_MASK_COLUMNS = ("mask", "annotation", "label", "labels", "segmentation", "segmentationmask", "semanticmask")


def _holds_pictures(kind: pa.DataType) -> bool:
    holds_bytes = pa.types.is_struct(kind) and "bytes" in [part.name for part in kind]
    return bool(holds_bytes or pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _names_in(feature: Any) -> list[str]:
    """The names of the first ClassLabel in a Hugging Face feature, which may be a list or a record of others."""
    if isinstance(feature, dict) and isinstance(feature.get("names"), list):
        return list(map(str, feature["names"]))
    inner = feature.values() if isinstance(feature, dict) else feature if isinstance(feature, list) else ()
    return next(filter(None, map(_names_in, inner)), [])


def _class_names(path: Path, schema: pa.Schema, column: str) -> list[str]:
    try:
        features = json.loads((schema.metadata or {}).get(b"huggingface", b"{}")).get("info", {}).get("features", {})
        return _names_in(features.get(column))
    except ValueError, AttributeError, RecursionError:
        raise InputError(f"{path} has a damaged description of its columns") from None


class _Split:
    """The files of one split."""

    def __init__(self, paths: Sequence[Path], reader: Reader) -> None:
        self.paths = paths
        self.reader = reader
        self.schemas = []
        for path in paths:
            with open_columns(path) as file:
                self.schemas.append(file.schema)
            if set(self.schemas[-1].names) != set(self.schemas[0].names):
                raise InputError(f"{path} and {paths[0]} are parts of one split, but their columns differ")
        self.kinds = {column.name: column.type for column in self.schemas[0]}

    def values(self, column: str) -> list[Any]:
        values = []
        for path in self.paths:
            with open_columns(path) as file:
                values += file.values(column)
        return values

    def names(self, column: str) -> list[str]:
        lists = [_class_names(path, schema, column) for path, schema in zip(self.paths, self.schemas, strict=True)]
        for path, names in zip(self.paths, lists, strict=True):
            if names != lists[0]:
                raise InputError(f"{path} and {self.paths[0]} are parts of one split, but their labels differ in kind")
        return lists[0]

    def cells(self, column: str) -> list[str]:
        """As text, with a class's name in place of its number."""
        names = dict(enumerate(self.names(column)))
        return [names.get(x, str(x)) if type(x) is int else cell_text(x) for x in self.values(column)]

    def source(self) -> tuple[str, Source]:
        stored = [name for name, kind in self.kinds.items() if _holds_pictures(kind)]
        stored.sort(key=lambda name: plain_heading(name) in _MASK_COLUMNS)
        listed = [name for name in self.kinds if plain_heading(name) in PATH_COLUMNS]
        if stored:
            return stored[0], PictureColumn(self.paths, stored[0])
        if not listed:
            raise InputError(f"{self.paths[0]} has no column of pictures among {', '.join(self.kinds)}")
        names = self.cells(listed[0])
        found = locate(self.paths[0], names, self.reader, None) if names else []
        if None in found:
            raise InputError(f"{self.paths[0]}: there is no picture {names[found.index(None)]!r} near it")
        return listed[0], Files([path for path in found if path], self.paths[0].parent)

    def with_objects(self, source: Source) -> Pictures:
        self.reader.remark("The boxes in the column 'objects' are read as x, y, width and height, as in COCO.")
        names = self.names("objects")
        listed = [
            ListedPicture(source.name(index), source.name(index), listed_objects(source.name(index), objects, names))
            for index, objects in enumerate(self.values("objects"))
        ]
        stored = source.read(np.arange(len(source)))
        sizes = [stored_size(picture, source.name(index)) for index, picture in enumerate(stored)]
        return with_boxes(source, BoxList(listed, names), self.reader, sizes)

    def with_classes(self, source: Source, headings: Sequence[str]) -> Pictures:
        names = self.names(headings[0]) if len(headings) == 1 else []
        values = self.values(headings[0]) if names else []
        if not names or all(value in (None, -1) for value in values) or isinstance(values[0], str):
            return labelled(source, {heading: self.cells(heading) for heading in headings}, source.name, self.reader)
        if None in values:
            raise InputError(f"{source.name(values.index(None))} has no label")
        if isinstance(values[0], list):
            if wrong := [row for row, tags in enumerate(values) if not all(x in range(len(names)) for x in tags)]:
                raise InputError(f"{source.name(wrong[0])} has a label outside 0 to {len(names) - 1}")
            return Pictures.tagged(source, [[names[number] for number in tags] for tags in values], names)
        pictures = Pictures.numbered(source, values, names)
        if "texture_label" not in self.kinds:
            return pictures
        return replace(pictures, textures=Pictures.numbered(source, self.values("texture_label"), names).labels)

    def read(self) -> Pictures:
        column, source = self.source()
        if not len(source):
            raise InputError(f"{self.paths[0]} has no rows")
        others = {name: kind for name, kind in self.kinds.items() if name != column}
        masks = [name for name in others if _holds_pictures(others[name]) and plain_heading(name) in _MASK_COLUMNS]
        plain = [name for name, kind in others.items() if not _holds_pictures(kind) and not pa.types.is_struct(kind)]
        chosen = self.reader.label_column
        if not self.reader.use_labels:
            pictures = Pictures.of(source)
        elif "objects" in others and chosen is None:
            pictures = self.with_objects(source)
        elif masks and chosen is None:
            listed = self.reader.class_list(find_class_list(self.paths[0].parent))
            pictures = with_masks(source, PictureColumn(self.paths, masks[0]), listed, self.reader)
        else:
            pictures = self.with_classes(source, label_headings(plain, self.cells, self.paths[0], self.reader))
        columns = {name: np.array(self.cells(name), object) for name in plain if not pa.types.is_nested(others[name])}
        return replace(pictures, columns=columns)


def _split_name(path: Path, top: Path) -> str:
    """From a name such as `test-00000-of-00002.parquet`, or from the folder of one such as `test/0000.parquet`."""
    shard = _SHARD.fullmatch(path.stem)
    name = shard["name"] if shard else path.stem
    if not shard and split_word(shorter := _PART.sub("", name)):
        name = shorter
    folders = [part.rpartition("=")[2] for part in path.parent.relative_to(top).parts]
    if split_word(name):
        return name
    if in_folder := next((folder for folder in reversed(folders) if split_word(folder)), None):
        return in_folder
    if shard and name not in ("", "data", "part"):
        return name
    return folders[-1] if folders and folders != ["data"] and (shard or not _PART.sub("", name)) else ""


def _missing_shards(paths: Sequence[Path]) -> str:
    shards = [shard for path in paths if (shard := _SHARD.fullmatch(path.stem))]
    totals = {int(shard["total"]) for shard in shards}
    if len(totals) > 1 or len({shard["number"] for shard in shards}) < len(shards):
        raise InputError(f"{paths[0].parent} mixes the parts of two exports: {some(path.name for path in paths)}")
    total = max(totals, default=0)
    return f"{len(shards)} of the {total} parts of its split" if len(shards) < total else ""


def _by_split_column(pictures: Pictures) -> dict[str, Pictures]:
    heading = next((name for name in pictures.columns if plain_heading(name) in SPLIT_COLUMNS), None)
    if heading is None or not any(map(split_word, set(pictures.columns[heading]))):
        return {WHOLE: pictures}
    cells = pictures.groups(heading)
    names = name_splits(set(cells.tolist()))
    splits = np.array([names[cell] for cell in cells])
    return {str(split): pictures.take(np.flatnonzero(splits == split)) for split in dict.fromkeys(splits)}


def read_parquet_files(paths: Sequence[Path], folder: Path | None, reader: Reader) -> dict[str, Pictures]:
    """The splits in the files of a folder, or in one file that was given by itself."""
    named: dict[str, list[Path]] = {}
    for path in paths:
        named.setdefault(_split_name(path, folder or path.parent), []).append(path)
    if len(named) > 1:
        for path in named.pop("", []):
            named.setdefault(_PART.sub("", path.stem) or path.stem, []).append(path)
    splits = {}
    for name, split in name_splits(named).items():
        files = named[name]
        homes = sorted({str(path.parent) for path in files})
        if len(homes) > 1 or split in splits:
            raise InputError(
                f"{folder} holds the split {split or WHOLE} twice or in several folders ({some(homes)}); give one"
            )
        if missing := _missing_shards(files):
            if folder is not None:
                raise InputError(
                    f"{files[0].parent} holds {files[0].name}, but only {missing}. Get the others, or give one file"
                )
            reader.remark(f"{files[0].name} is only {missing}.")
        splits[split or WHOLE] = _Split(files, reader).read()
    return _by_split_column(splits[WHOLE]) if WHOLE in splits else splits
