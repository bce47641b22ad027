"""Choosing the columns that hold labels, and turning their cells into classes."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from hueproof.class_lists import clean_name, plain_heading
from hueproof.data.names import two_spellings, whole_number, words_in
from hueproof.data.pictures import Pictures
from hueproof.data.reading import Reader
from hueproof.data.sources import Source
from hueproof.data.tables import (
    ID_COLUMNS,
    LABEL_COLUMNS,
    PATH_COLUMNS,
    SPLIT_COLUMNS,
    parse_json,
)
from hueproof.errors import InputError, some, unknown

COLOR_COLUMNS = ("color", "colour")

_MORE_LABEL_COLUMNS = ("finelabel", "labelname", "categoryname", "classes", "classid", "labelid", "categoryid")
_SUBJECT_COLUMNS = ("species", "breed", "diagnosis", "dx", "tags", "choice", *COLOR_COLUMNS)
# Words in the headings of columns that describe a picture without being its label.
_DESCRIBING = re.compile(
    "site|scanner|camera|device|slide|patient|hospital|cent(er|re)|domain|source|location|group|fold|video|frame|date|"
    "time|text|captions?|prompt|description|notes?|remarks?|comments?|url|licen[cs]e|author|width|height|size|index|idx|id|unnamed"
)
_MISSING = re.compile(r"NaN|-?inf|[nN]/[aA]|NULL|#N/A|#[A-Z/0]+[!?]")  # as programs and spreadsheets write a gap
_NO_LABEL = {"", "-1"}  # how a test split with secret labels is published
_ALWAYS_CLASSES = 20  # so few different cells can be classes, even if none repeats
_SEPARATORS = (" ", "|", ";", ",")


def _flag(cell: str) -> bool | None:
    """Yes or no, or None if the cell is something else."""
    number = whole_number(cell)
    return bool(number) if number in (0, 1) else {"true": True, "false": False}.get(cell.lower())


def _are_exclusive(headings: Sequence[str], cells: Callable[[str], Sequence[str]]) -> bool:
    return all(sum(bool(_flag(cell)) for cell in row) == 1 for row in zip(*map(cells, headings), strict=True))


def label_headings(
    headings: Sequence[str], cells: Callable[[str], Sequence[str]], name: object, reader: Reader
) -> list[str]:
    """The column of labels, or one column of ones and zeros for each class, or nothing."""
    if not reader.use_labels:
        return []
    plain = {plain_heading(heading): heading for heading in reversed(headings)}
    if (chosen := reader.honour("label_column")) is not None:
        wanted = [chosen] if plain_heading(chosen) in plain else chosen.split(",")
        if missing := [each for each in wanted if plain_heading(each) not in plain]:
            raise unknown(f"column of {name}", missing[0], headings)
        return [plain[plain_heading(each)] for each in wanted]
    if known := [plain[each] for each in (*LABEL_COLUMNS, *_MORE_LABEL_COLUMNS) if each in plain]:
        return known[:1]
    others = [
        heading
        for heading in headings
        if heading
        and plain_heading(heading) not in (*PATH_COLUMNS, *ID_COLUMNS, *SPLIT_COLUMNS)
        and not any(map(_DESCRIBING.fullmatch, words_in(heading)))
    ]
    flags = [
        heading
        for heading in headings
        if plain_heading(heading) not in (*ID_COLUMNS, *SPLIT_COLUMNS, "fold", "index")
        and all(_flag(cell) is not None for cell in set(cells(heading)))
    ]
    if len(flags) > 1 and others and set(others) <= set(flags) and (len(others) > 1 or _are_exclusive(flags, cells)):
        return flags
    likely = [plain[each] for each in _SUBJECT_COLUMNS if each in plain] or others
    if len(likely) > 1:
        raise InputError(
            f"{name} has no column called label. Choose one of {some(likely, 8)} with --label-column, "
            "or give --labels none"
        )
    if likely and len(set(values := cells(likely[0]))) > max(_ALWAYS_CLASSES, 0.9 * len(values)):
        raise InputError(
            f"{name} has no column called label, and {likely[0]!r} differs in nearly every row. "
            "Name the column with --label-column, or give --labels none"
        )
    if likely:
        reader.remark(f"The column {likely[0]!r} is taken as the label; --label-column chooses another.")
    return likely


def _checked(labels: Sequence[str], where: Callable[[int], str]) -> Sequence[str]:
    """Labels without a gap or a slip. Whole numbers that are all written as decimals lose their zeros."""
    distinct = dict.fromkeys(labels)
    for label in distinct:
        if not label or _MISSING.fullmatch(label):
            raise InputError(f"{where(labels.index(label))}: the label is {repr(label) if label else 'empty'}")
        if label.startswith('{"'):
            raise InputError(f"{where(labels.index(label))}: expected a class as the label, not {label[:60]!r}")
    if pair := two_spellings(distinct):
        row = next(row for row, label in enumerate(labels) if clean_name(label) == pair[1])
        raise InputError(f"{where(row)}: the label {pair[1]!r} is spelled {pair[0]!r} above; spell them alike")
    numbers = {label: whole_number(label) for label in distinct}
    if None in numbers.values() or any(
        label.startswith("0") and label.isdecimal() and label != "0" for label in distinct
    ):
        return labels
    return [str(numbers[label]) for label in labels]


def _offer_separator(labels: Sequence[str], reader: Reader) -> None:
    names = set(labels)
    for separator in _SEPARATORS:
        joined = [name for name in names if separator in name and {x.strip() for x in name.split(separator)} <= names]
        if joined:
            reader.remark(
                f"{min(joined)!r} is taken as one class. If it is several, give --label-separator {separator!r}."
            )
            return


def name_numbers(pictures: Pictures, reader: Reader) -> Pictures:
    """Give numbered classes the names of `--class-names`."""
    if not pictures.is_labelled or not all(re.fullmatch(r"\d{1,9}", name) for name in pictures.classes):
        return pictures
    if (listed := reader.class_list()) is None:
        return pictures
    places = [int(name) - listed.first_number for name in pictures.classes]
    if wrong := [name for name, at in zip(pictures.classes, places, strict=True) if not 0 <= at < len(listed.names)]:
        raise InputError(
            f"class {wrong[0]} has no name; there are {len(listed.names)} names, counted from {listed.first_number}"
        )
    named = replace(pictures, classes=tuple(listed.names[place] for place in places))
    return named.with_classes(tuple(dict.fromkeys(listed.names)))


def _tagged(source: Source, tags: Sequence[Sequence[str]], classes: Sequence[str], reader: Reader) -> Pictures:
    if not any(tags):
        return Pictures.of(source)
    pictures = Pictures.tagged(source, tags, classes)
    if pictures.labels is not None and pictures.labels.ndim == 2:
        reader.remark("Some pictures have several labels or none, so each class is a question of its own.")
    return pictures


def _listed_labels(cell: str, where: str) -> list[str]:
    labels = parse_json(cell.replace("'", '"') if cell.startswith("['") else cell, where) if cell else []
    if not isinstance(labels, list) or not all(isinstance(label, str | int) for label in labels):
        raise InputError(f"{where}: expected a list of labels, not {cell[:60]!r}")
    return list(map(str, labels))


def labelled(
    source: Source, columns: Mapping[str, Sequence[str]], where: Callable[[int], str], reader: Reader
) -> Pictures:
    """A source with the labels in these columns, as `label_headings` chose them."""
    if not columns:
        return Pictures.of(source)
    if len(columns) > 1:
        flags = {cell: _flag(cell) for cells in columns.values() for cell in set(cells)}
        for heading, cells in columns.items():
            if wrong := [row for row, cell in enumerate(cells) if flags[cell] is None]:
                raise InputError(f"{where(wrong[0])}: the column {heading!r} must hold 0 or 1")
        rows = zip(*columns.values(), strict=True)
        tags = [[name for name, cell in zip(columns, row, strict=True) if flags[cell]] for row in rows]
        return _tagged(source, tags, list(columns), reader)
    (labels,) = columns.values()
    if set(labels) <= _NO_LABEL:
        return Pictures.of(source)
    if (separator := reader.honour("label_separator")) is not None:
        return _tagged(source, [[x for x in cell.split(separator) if x.strip()] for cell in labels], (), reader)
    if all(cell.startswith("[") and cell.endswith("]") for cell in labels if cell):
        return _tagged(source, [_listed_labels(cell, where(row)) for row, cell in enumerate(labels)], (), reader)
    labels = _checked(labels, where)
    _offer_separator(labels, reader)
    return Pictures.of(source, labels)
