"""Tables as rows of text, from CSV files, JSON records and plain lists."""

import csv
import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hueproof.class_lists import plain_heading
from hueproof.data.folders import has_picture_suffix
from hueproof.data.image import SUFFIXES
from hueproof.errors import InputError
from hueproof.files import read_text

PATH_COLUMNS = ("path", "filepath", "imagepath", "imgpath", "file", "filename", "image", "img", "picture")
ID_COLUMNS = ("imagename", "imagefile", "imageid", "imgname", "imgid", "fname", "idcode", "id", "name")
LABEL_COLUMNS = ("label", "labels", "classname", "class", "category", "target")
SPLIT_COLUMNS = ("split", "subset", "set")

_HEADER_WITHIN = 20  # rows; a title may stand above it
_DELIMITERS = ",;\t|"
# A picture's name, which may hold spaces, and then whatever else is on its line.
LISTED_PICTURE = re.compile(rf"(.{{1,1000}}?\.(?:{'|'.join(x[1:] for x in sorted(SUFFIXES))}))(?:[\s,;]+(.*))?", re.I)

Row = tuple[int, list[str]]  # a line's number, and its cells


@dataclass(frozen=True)
class Table:
    """Every row has a cell for each heading."""

    path: Path
    headings: Sequence[str]
    rows: Sequence[Row]
    unit: str = "line"  # what the rows' numbers count

    def find(self, names: Iterable[str]) -> str | None:
        """The heading that is the first of these plain names."""
        plain = [plain_heading(heading) for heading in self.headings]
        for name in names:
            if plain.count(name) > 1:
                raise InputError(f"{self.path} has two columns named {name!r}")
            if name in plain:
                return self.headings[plain.index(name)]
        return None

    def cells(self, heading: str) -> list[str]:
        place = self.headings.index(heading)
        return [cells[place] for _, cells in self.rows]

    def where(self, row: int) -> str:
        return f"{self.path}, {self.unit} {self.rows[row][0]}"

    def one_line_cells(self, heading: str) -> list[str]:
        """The cells of a column that holds names. One with a line break has swallowed the rows after it."""
        cells = self.cells(heading)
        for row, cell in enumerate(cells):
            if "\n" in cell:
                raise InputError(f"{self.where(row)}: a quote that opens on an earlier line is not closed there")
        return cells


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    lines = enumerate(_read_plain_text(path).split("\n"), 1)
    return ((number, line.strip()) for number, line in lines if line.strip())


def _read_plain_text(path: Path) -> str:
    text = read_text(path)
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8")
    return text


def _rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from None


def _table(path: Path, headings: list[str], rows: list[Row]) -> Table:
    if not rows:
        raise InputError(f"{path} has no rows")
    while not headings[-1] and len(headings) > 1:
        headings.pop()
    for line, cells in rows:
        if any(cells[len(headings) :]):
            raise InputError(f"{path}, line {line}: there are more cells than columns; put text with commas in quotes")
        cells += [""] * (len(headings) - len(cells))
    return Table(path, headings, rows)


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"-?\d+(\.\d*)?([eE][-+]?\d+)?", cell) is not None


def _usual_headings(first: Sequence[str]) -> list[str]:
    """The columns of a list that has no header, going by its first row."""
    cells = list(first)
    while not cells[-1]:
        cells.pop()
    if len(cells) == 6 and all(map(_is_number, cells[1:5])):
        return ["path", "xmin", "ymin", "xmax", "ymax", "label"]  # RetinaNet's
    usual = ["path", "label", "split"] if len(cells) == 3 and not _is_number(cells[2]) else ["path", "label"]
    return [*usual, *(f"column {number}" for number in range(len(usual) + 1, len(cells) + 1))][: len(cells)]


def _read_delimited(path: Path, known_in: Callable[[list[str]], int], headerless: bool) -> Table | None:
    """The header is the row in which `known_in` counts the most known headings, under any delimiter."""
    text = _read_plain_text(path)
    options = []
    for preference, delimiter in enumerate(_DELIMITERS):
        if delimiter != "," and delimiter not in text:
            continue
        start = [cells for _, cells in itertools.islice(_rows(path, text, delimiter), _HEADER_WITHIN)]
        for number, cells in enumerate(start):
            if headerless and any(map(has_picture_suffix, cells)):
                # The pictures begin here, so the row above is a header even if none of its names is known.
                has_header = number > 0 and sum(map(bool, start[number - 1])) >= min(2, sum(map(bool, cells)))
                if has_header or has_picture_suffix(cells[0]):
                    options.append((0.5, len(cells), -preference, -number, number - has_header, has_header))
                break
            if known := known_in([plain_heading(cell) for cell in cells]):
                options.append((known, len(cells), -preference, -number, number, True))
    if not options:
        return None
    _, _, preference, _, first, has_header = max(options)
    rows = list(_rows(path, text, _DELIMITERS[-preference]))[first:]
    if has_header:
        return _table(path, rows[0][1], rows[1:])
    fullest = max((cells for _, cells in rows[:_HEADER_WITHIN]), key=lambda cells: sum(map(bool, cells)))
    return _table(path, _usual_headings(fullest if len(fullest) == 6 else rows[0][1]), rows)


def read_table(
    path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str], headerless: bool = False
) -> list[tuple[int, dict[str, str]]]:
    """Each row's line number and cells, under the keys of `columns`, whose values are the headings that each may have.

    With `headerless`, a file whose first cell is a picture's name has the first three columns in that order.
    """

    def known_in(headings: list[str]) -> int:
        keys = {key for key, names in columns.items() if set(names) & set(headings)}
        return len(keys) if keys >= set(required) else 0

    table = _read_delimited(path, known_in, headerless)
    found = {key: heading for key, names in columns.items() if table and (heading := table.find(names))}
    if table is None or not set(required) <= set(found):
        raise InputError(f"{path} needs a header row with the columns {', '.join(required)}")
    cells = {key: table.one_line_cells(heading) for key, heading in found.items()}
    return [(line, {key: cells[key][row] for key in cells}) for row, (line, _) in enumerate(table.rows)]


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None or value != value else str(value)  # pandas writes a gap as NaN


def table_of_records(path: Path, records: Sequence[tuple[int, Any]], unit: str) -> Table:
    """Lists and mappings in a record become JSON text."""
    if not records:
        raise InputError(f"{path} has no rows")
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(f"{path}, {unit} {number}: expected a record with a picture's name and its label")
    headings = list(dict.fromkeys(key for _, record in records[:1000] for key in record))[:1000]
    rows = [(number, [cell_text(record.get(key)) for key in headings]) for number, record in records]
    return Table(path, headings, rows, unit)


def parse_json(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not valid JSON: {getattr(error, 'msg', error)}") from None


def _read_list(path: Path) -> Table:
    """Lines such as `cat/1.jpg 3`. The label may be missing, and the name may lack its suffix."""
    rows = []
    for number, line in read_lines(path):
        if line.startswith("#"):
            continue
        listed = LISTED_PICTURE.fullmatch(line)
        name, rest = (listed[1], listed[2] or "") if listed else [*line.split(None, 1), ""][:2]
        is_numbers = all(map(_is_number, rest.split()))
        rows.append((number, [name, *(rest.split() if is_numbers else [cell.strip() for cell in rest.split("\t")])]))
    return _table(path, _usual_headings(rows[0][1]) if rows else [], rows)


def read_picture_table(path: Path) -> Table:
    """A table with a row for each picture or box: CSV, JSON lines or a plain list."""
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        records = [(number, parse_json(line, f"{path}, line {number}")) for number, line in read_lines(path)]
        return table_of_records(path, records, "line")
    if path.suffix.lower() == ".txt":
        first = next(read_lines(path), (0, ""))[1]
        if LISTED_PICTURE.fullmatch(first) or not re.search("[,;\t]", first):
            return _read_list(path)

    def known_in(headings: list[str]) -> int:
        if not {*PATH_COLUMNS, *ID_COLUMNS} & set(headings):
            return 0
        return len({*PATH_COLUMNS, *ID_COLUMNS, *LABEL_COLUMNS, *SPLIT_COLUMNS} & set(headings))

    table = _read_delimited(path, known_in, headerless=True)
    if table is None:
        raise InputError(f"{path} needs a header row with a column of pictures, called path, file, image or id")
    return table


def picture_column(table: Table) -> str:
    """The column that names the pictures. One whose cells end like pictures comes before one of ids."""
    plain = {plain_heading(heading): heading for heading in table.headings}
    known = [plain[name] for name in (*PATH_COLUMNS, *ID_COLUMNS) if name in plain]
    first = dict(zip(table.headings, table.rows[0][1], strict=False))
    with_suffix = [heading for heading in (*known, *table.headings) if has_picture_suffix(first[heading])]
    if not known and not with_suffix:
        raise InputError(f"{table.path} needs a column of pictures, called path, file, image or id")
    return table.find([plain_heading((with_suffix or known)[0])]) or ""
