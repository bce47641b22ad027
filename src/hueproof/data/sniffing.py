"""Telling from a file's name and its start whether it holds labels."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from hueproof.class_lists import plain_heading
from hueproof.data.names import is_split_name, split_word
from hueproof.data.tables import ID_COLUMNS, LISTED_PICTURE, PATH_COLUMNS
from hueproof.errors import InputError

COLUMN_FILES = (".parquet", ".arrow")
TABLES = (".csv", ".tsv", ".jsonl", ".ndjson")
LABEL_FILES = (*TABLES, ".txt", ".json", ".xml")
SIDECARS = (".txt", ".xml", ".json")  # files with the boxes of one picture

_UNREADABLE = (".xlsx", ".xls", ".ods", ".mat", ".npy", ".npz", ".pkl", ".tfrecord", ".h5")
_SAYS_LABELS = re.compile(r"label|annot|instances|boxes|coco|metadata|truth|^_classes|^gt$", re.I)
_PROSE = re.compile(r"licen[cs]e|readme|credits|changelog", re.I)
_CLASS_LIST = re.compile(r"map|dict|names|colou?rs|id2label|label2id|^classes$|wnids|words|synset", re.I)
_MENTIONS_PICTURE = re.compile(r"\w\.(jpe?g|png|tiff?|bmp|webp|gif|avif|heic|jp2|ppm|pgm)\b", re.I)
_BOXES_IN_ONE_LINE = re.compile(r"\.\w+ (-?[\d.]+,){4}\d+(\s|$)")
_SIDECAR_STARTS = {
    ".txt": re.compile(r"\s*(#.*\n\s*)*(\d+(\.0*)?([ \t,;]+-?[\d.,]+(e-?\d+)?){4}|imagesource:|gsd:|(-?[\d.]+\s+){8})"),
    ".xml": re.compile(r".*<annotation[\s>]|.*<!ENTITY", re.S),
    ".json": re.compile(r'.*"shapes"\s*:', re.S),
}
_HEAD = 1 << 16  # bytes that tell what a file is


def _head(path: Path, size: int = _HEAD) -> str:
    """The start of a file, only to tell what it is. In UTF-16 it is told too, so that its reader can refuse it."""
    if not path.is_file():
        return ""
    try:
        with path.open("rb") as stream:
            return stream.read(size).replace(b"\0", b"").decode("utf-8-sig", "ignore")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def says_labels(path: Path) -> bool:
    """Whether a file's name says that it holds labels."""
    return bool(_SAYS_LABELS.search(path.stem)) or is_split_name(path.stem)


def is_sidecar(path: Path) -> bool:
    """Whether a file holds the boxes of one picture."""
    start = _SIDECAR_STARTS.get(path.suffix.lower())
    return start is not None and start.match(_head(path, 1024)) is not None


def is_yolo_file(path: Path) -> bool:
    """An empty one is that of a picture without objects."""
    return path.suffix.lower() == ".txt" and (is_sidecar(path) or not (says_labels(path) or _head(path).strip()))


def is_keras_yolo_file(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and _BOXES_IN_ONE_LINE.search(_head(path)) is not None


def _is_list_of_pictures(lines: Sequence[str], stems: Callable[[], Collection[str]]) -> bool:
    listed = [LISTED_PICTURE.fullmatch(line) for line in lines]
    if 2 * sum(map(bool, listed)) > len(lines):
        # Tiny ImageNet has a box for each picture in each class folder, and the class is the folder's.
        return not all(match and re.fullmatch(r"(\d+\s+){3}\d+", match[2] or "") for match in listed[:-1] or listed)
    names = [re.split(r"[\s,;]", line)[0].rpartition("/")[2] for line in lines]
    return 2 * sum(not name.isdecimal() and name in stems() for name in names) > len(lines)


def is_label_file(path: Path, stems: Callable[[], Collection[str]]) -> bool:
    """Whether a file says something about several pictures. `stems` gives the names of the pictures around it."""
    suffix = path.suffix.lower()
    if suffix in _UNREADABLE:
        return says_labels(path)
    if suffix not in LABEL_FILES or _PROSE.search(path.stem):
        return False
    head = _head(path)
    lines = [line.strip() for line in head.splitlines()[:50] if line.strip()]
    if suffix == ".txt":
        is_class_list = _CLASS_LIST.search(path.stem) or not (says_labels(path) or _MENTIONS_PICTURE.search(head))
        is_for_a_split = _SAYS_LABELS.search(path.stem) and split_word(path.stem)
        return not is_class_list and (not lines or bool(is_for_a_split) or _is_list_of_pictures(lines, stems))
    if suffix == ".xml":
        return "<annotations" in head or says_labels(path)
    if _MENTIONS_PICTURE.search(head):
        return True
    if suffix == ".json":
        is_named = re.search("annot|instances|boxes|coco", path.stem, re.I) or is_split_name(path.stem)
        return bool(is_named or re.search(r'"(bbox|annotations|image_id)"\s*:', head))
    if _CLASS_LIST.search(path.stem):
        return False
    cells = [{cell.strip("\"' ") for cell in re.split(r"[,;\t|:{}]", line)} for line in lines[:20]]
    has_ids = any(plain_heading(cell) in (*PATH_COLUMNS, *ID_COLUMNS) for row in cells for cell in row)
    lists_stems = has_ids and any(cell.rpartition("/")[2] in stems() for row in cells for cell in row)
    return says_labels(path) or lists_stems
