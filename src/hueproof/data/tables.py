"""CSV files: their rows by column name, and lists of paths and labels."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hueproof.data.folders import leave_out
from hueproof.data.image import SUFFIXES
from hueproof.data.pictures import SPLIT_NAMES, WHOLE, LeftOut, Pictures, clean_name
from hueproof.data.sources import Files
from hueproof.errors import InputError
from hueproof.files import read_text

PATH_COLUMNS = ("path", "filepath", "imagepath", "file", "filename", "image", "img", "picture")
LABEL_COLUMNS = ("label", "labels", "classname", "class", "category", "target")
SPLIT_COLUMNS = ("split", "subset", "set")

_HEADER_WITHIN = 20  # rows; a title may stand above it


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from None


def read_table(
    path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str], headerless: bool = False
) -> list[tuple[int, dict[str, str]]]:
    """Each row's line number and cells, under the keys of `columns`, whose values are the headings that each may have.

    With `headerless`, a file whose first cell is a picture's name has the first three columns in that order.
    """
    text = read_text(path)
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8")
    best: tuple[dict[str, int], list[str], list[tuple[int, list[str]]]] = {}, [], []
    for delimiter in ",;\t|":
        if delimiter != "," and delimiter not in text:
            continue
        rows = list(_rows(path, text, delimiter))
        for number, (_, cells) in enumerate(rows[:_HEADER_WITHIN]):
            headings = [re.sub(r"[\s_-]", "", cell).casefold() for cell in cells]
            places = {
                key: [headings.index(name) for name in names if name in headings] for key, names in columns.items()
            }
            found = {key: options[0] for key, options in places.items() if options}
            candidate = found, headings, rows[number + 1 :]
            if headerless and number == 0 and Path(cells[0]).suffix.lower() in SUFFIXES:
                candidate = dict(zip(columns, range(min(len(cells), 3)), strict=False)), [], rows
            if set(required) <= set(candidate[0]) and len(candidate[0]) > len(best[0]):
                best = candidate
    places_of, headings, body = best
    if not places_of:
        raise InputError(f"{path} needs a header row with the columns {', '.join(required)}")
    if twice := [headings[place] for place in places_of.values() if headings and headings.count(headings[place]) > 1]:
        raise InputError(f"{path} has two columns named {twice[0]!r}")
    table = []
    for line, cells in body:
        if any(cells[len(headings) or len(places_of) :]):
            raise InputError(f"{path}, line {line}: there are more cells than columns; put text with commas in quotes")
        table.append((line, {key: cells[place] if place < len(cells) else "" for key, place in places_of.items()}))
        if any("\n" in cell for cell in table[-1][1].values()):
            raise InputError(f"{path}, line {line}: a quote that opens on an earlier line is not closed there")
    if not table:
        raise InputError(f"{path} has no rows")
    return table


def spellings(listed: str) -> list[Path]:
    """A listed path, with its accents and its separators as any system spells them."""
    forms = listed, unicodedata.normalize("NFC", listed), unicodedata.normalize("NFD", listed)
    return [Path(os.path.expanduser(form.replace("\\", "/"))) for form in dict.fromkeys(forms)]  # noqa: PTH111


def locate_picture(table: Path, line: int, cell: str) -> Path:
    """A listed picture, relative to the table's own folder."""
    paths = [table.parent / path for path in spellings(cell)]
    if found := next((path for path in paths if path.is_file()), None):
        return found
    raise InputError(f"{table}, line {line}: " + (f"there is no picture {paths[0]}" if cell else "the path is empty"))


def _check_spellings(path: Path, rows: Sequence[tuple[int, dict[str, str]]]) -> None:
    """`Cat` beside `cat`, or `1.0` beside `1`, is more likely a slip than two classes."""
    first: dict[str, str] = {}
    for line, row in rows:
        label = clean_name(row["label"])
        plain = re.sub(r"(?<=\d)\.0+$", "", label.casefold()) if len(label) > 1 else label  # A and a may be two letters
        if (other := first.setdefault(plain, label)) != label:
            raise InputError(f"{path}, line {line}: the label {label!r} is spelled {other!r} above; spell them alike")


def read_csv(path: Path, left_out: LeftOut) -> dict[str, Pictures]:
    columns = {"path": PATH_COLUMNS, "label": LABEL_COLUMNS, "split": SPLIT_COLUMNS}
    rows = read_table(path, columns, ["path"], headerless=True)
    if "label" in rows[0][1]:
        _check_spellings(path, rows)
    else:
        leave_out(left_out, "labels, since no column is called label, class, category or target", [path])
    splits: dict[str, dict[Path, tuple[int, str]]] = {}
    for line, row in rows:
        split = SPLIT_NAMES.get(row["split"].casefold()) if "split" in row else WHOLE
        if split is None:
            raise InputError(f"{path}, line {line}: the split {row['split']!r} is not train, validation or test")
        picture, label = locate_picture(path, line, row["path"]), row.get("label", "")
        earlier, earlier_label = splits.setdefault(split, {}).setdefault(picture, (line, label))
        if earlier_label != label:
            raise InputError(f"{path}, line {line}: {row['path']} has another label on line {earlier}")
        if earlier != line:
            leave_out(left_out, "repeated rows", [f"{path.name} line {line}"])
    result = {}
    for split, listed in splits.items():
        missing = [line for line, label in listed.values() if not label]
        if 0 < len(missing) < len(listed):
            raise InputError(f"{path}, line {missing[0]}: the label is empty")
        result[split] = Pictures.of(Files(list(listed)), None if missing else [label for _, label in listed.values()])
    return result
