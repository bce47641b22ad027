"""Lists of class names, as the usual tools write them."""

import csv
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hueproof.errors import InputError
from hueproof.files import PathLike, read_json, read_text

Color = tuple[int, int, int]

_MOST_CLASSES = 100_000
_NAME_KEYS = ("names", "id2label", "classes", "class_names", "label_names", "labels", "categories")
_NUMBER_KEYS = ("label2id", "class_to_idx", "class_indices")
_NAME_HEADINGS = ("name", "classname", "classnames", "labelname", "displayname", "class", "label", "category")
_NUMBER_HEADINGS = ("id", "index", "idx", "classid", "classindex", "labelid", "pixelvalue", "value", "number", "label")

_WORDNET = re.compile(r"(n\d{8})(?:[\s,:;]+(.+))?")
_NUMBER_FIRST = re.compile(r"\{?(?P<number>\d{1,9})(?:\s*[:,;=]\s*|[.)]?\s+)(?P<name>\S.*)")
_NUMBER_LAST = re.compile(r"(?P<name>.*?\S)\s*[:,;=\t]\s*(?P<number>\d{1,9})")
_RGB = r"(?P<r>\d{1,3})[\s,]+(?P<g>\d{1,3})[\s,]+(?P<b>\d{1,3})"
_COLORED_LINES = (
    re.compile(rf"(?P<name>[^:]+):{_RGB}:.*"),  # CVAT's labelmap.txt
    re.compile(rf"{_RGB}[\s,]+(?P<name>\D.*)"),  # CamVid's label_colors.txt
    re.compile(rf"(?P<name>.*?[^\s,:])[\s,:]+{_RGB}"),
)


@dataclass(frozen=True)
class ClassList:
    """Class names in the order of their numbers. A number that the list skips has itself as its name."""

    names: tuple[str, ...]
    ids: tuple[str, ...] = ()  # WordNet ids such as n01440764, if the list has them; "" for a background among them
    colors: tuple[Color, ...] = ()  # each class's colour in masks, if the list has them
    first_number: int = 0  # 1 if the list counts from 1
    skipped: frozenset[int] = frozenset()  # the places in `names` that the list has no name for


def read_yaml(path: Path) -> Any:
    """Every value stays text, so that a class called 007 or no keeps its name."""
    import yaml

    try:
        return yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())[:200]}") from None


def clean_name(name: str) -> str:
    """The same class name, whichever system spelled its accents and its spaces."""
    return unicodedata.normalize("NFC", name.strip()).replace("\N{NO-BREAK SPACE}", " ")


def plain_heading(heading: str) -> str:
    """`File Name`, `file_name` and `filename` are one heading."""
    return re.sub(r"[\s_-]", "", clean_name(heading)).casefold()


def _of_names(names: Sequence[str]) -> ClassList:
    """Names such as `n01440764 tench` are parted into an id and a name."""
    tidy = tuple(map(clean_name, names))
    matches = [_WORDNET.fullmatch(name) for name in tidy]
    if not matches[-1] or not all(matches[1:]):
        return ClassList(tidy)
    return ClassList(
        names=tuple((match[2] or match[1]) if match else name for match, name in zip(matches, tidy, strict=True)),
        ids=tuple(match[1] if match else "" for match in matches),
    )


def _of_numbered(path: Path, pairs: Sequence[tuple[Any, str]], colors: Sequence[Color] = ()) -> ClassList:
    names: dict[int, str] = {}
    for number, name in pairs:
        is_number = isinstance(number, int | str) and re.fullmatch(r"\d{1,9}", str(number))
        if not is_number or int(number) >= _MOST_CLASSES:
            raise InputError(f"{path}: the class {name!r} needs a number from 0 to {_MOST_CLASSES - 1}")
        if int(number) in names:
            raise InputError(f"{path} gives the number {number} to {names[int(number)]!r} and to {name!r}")
        names[int(number)] = name
    first = 1 if min(names) == 1 else 0
    numbers = range(first, max(names) + 1)
    listed = _of_names([names.get(number, str(number)) for number in numbers])
    color_of = dict(zip(names, colors, strict=False))
    return ClassList(
        names=listed.names,
        ids=listed.ids,
        colors=tuple(color_of.get(number, (-1, -1, -1)) for number in numbers) if colors else (),
        first_number=first,
        skipped=frozenset(number - first for number in numbers if number not in names),
    )


def _name_in(path: Path, entry: Any) -> str:
    if isinstance(entry, dict):
        entry = entry.get("name", entry.get("label"))
    if isinstance(entry, list) and entry and all(isinstance(part, str) for part in entry):
        entry = (" " if _WORDNET.fullmatch(entry[0]) else ", ").join(entry)  # as in imagenet_class_index.json
    if not isinstance(entry, str | int) or not str(entry).strip():
        raise InputError(f"{path} must list class names as text, but one entry is empty or something else")
    return str(entry)


def _of_document(path: Path, document: Any) -> ClassList:
    if isinstance(document, Mapping):
        nested = (document[key] for key in (*_NAME_KEYS, *_NUMBER_KEYS) if isinstance(document.get(key), list | dict))
        document = next(nested, document)
    if not isinstance(document, list | dict) or not document:
        raise InputError(f"{path} holds no list of class names")
    if isinstance(document, list):
        names = [_name_in(path, entry) for entry in document]
        if all(isinstance(entry, dict) and "id" in entry for entry in document):
            return _of_numbered(path, [(entry["id"], name) for entry, name in zip(document, names, strict=True)])
        return _of_names(names)
    if all(key.isdecimal() for key in document) and not all(isinstance(value, int) for value in document.values()):
        return _of_numbered(path, [(key, _name_in(path, value)) for key, value in document.items()])
    if all(isinstance(value, int | str) and str(value).isdecimal() for value in document.values()):
        return _of_numbered(path, [(value, key) for key, value in document.items()])
    if all(_WORDNET.fullmatch(key) for key in document):
        return _of_names([f"{key} {_name_in(path, value)}" for key, value in document.items()])
    raise InputError(f"{path} holds no list of class names, such as one called names or id2label")


def _color(path: Path, levels: Sequence[str]) -> Color:
    if not all(re.fullmatch(r"\d{1,3}", level) and int(level) < 256 for level in levels):
        raise InputError(f"{path}: a colour needs three levels from 0 to 255, not {', '.join(levels)}")
    red, green, blue = map(int, levels)
    return red, green, blue


def _of_table(path: Path, lines: Sequence[str]) -> ClassList | None:
    """A table with a header row, such as `name,r,g,b` or `Pixel Value, Class`. None if the lines have no header."""
    delimiter = max(",;\t", key=lines[0].count)
    try:
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
    except csv.Error as error:
        raise InputError(f"{path}: {error}") from None
    headings = [plain_heading(cell) for cell in rows[0]]
    name = next((heading for heading in _NAME_HEADINGS if heading in headings), None)
    if name is None or (len(headings) == 1 and path.suffix.lower() not in (".csv", ".tsv")):
        return None
    records = [dict(zip(headings, row, strict=False)) for row in rows[1:] if any(row)]
    if not records or not all(record.get(name) for record in records):
        raise InputError(f"{path} needs a name in each row")
    channels = next((keys for keys in (("r", "g", "b"), ("red", "green", "blue")) if set(keys) <= set(headings)), ())
    colors = [_color(path, [record.get(key, "") for key in channels]) for record in records] if channels else []
    number = next((heading for heading in _NUMBER_HEADINGS if heading in headings and heading != name), None)
    if number and all(_WORDNET.fullmatch(record.get(number, "")) for record in records):
        return _of_names([f"{record[number]} {record[name]}" for record in records])
    pairs = [(record.get(number, "") if number else place, record[name]) for place, record in enumerate(records)]
    return _of_numbered(path, pairs, colors)


def _matching(pattern: re.Pattern[str], lines: Sequence[str]) -> list[re.Match[str]]:
    """A match for each line, or none at all."""
    matches = [match for line in lines if len(line) < 500 and (match := pattern.fullmatch(line))]
    return matches if len(matches) == len(lines) else []


def _unquoted(name: str) -> str:
    """The name in a line of a Python dictionary or of a CSV file."""
    match = re.fullmatch(r"""(['"])(.*)\1[,}]?""", name)
    return match[2] if match else name


def _of_lines(path: Path, text: str) -> ClassList:
    stripped = (line.strip() for line in text.split("\n"))
    lines = [line for line in stripped if line.strip(",;") and not line.startswith("# ")]
    if not lines:
        raise InputError(f"{path} holds no class names")
    if table := _of_table(path, lines):
        return table
    for pattern in _COLORED_LINES:
        if matches := _matching(pattern, lines):
            colors = tuple(_color(path, match.group("r", "g", "b")) for match in matches)
            return ClassList(tuple(clean_name(match["name"]) for match in matches), colors=colors)
    for pattern in (_NUMBER_FIRST, _NUMBER_LAST):
        matches = _matching(pattern, lines)
        numbers = sorted(int(match["number"]) for match in matches)
        # Names such as `10 cent` and `20 cent` start with numbers too, but those do not count the lines.
        if numbers and (numbers[0] == 0 or numbers == list(range(1, len(lines) + 1)) or ":" in lines[0]):
            return _of_numbered(path, [(match["number"], _unquoted(match["name"])) for match in matches])
    return _of_names([_unquoted(line) for line in lines])


def read_class_list(path: PathLike) -> ClassList:
    """Read class names from a text, CSV, JSON or YAML file.

    Text has a name on each line, which may carry a number, a WordNet id or a colour. JSON and YAML hold a list, or a
    mapping between numbers and names, by itself or under a key such as `names` or `id2label`.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "synset.txt").write_text("n01440764 tench\\nn01443537 goldfish")
    ...     read_class_list(Path(folder, "synset.txt")).names
    ('tench', 'goldfish')
    """
    file = Path(path).expanduser()
    if file.suffix.lower() == ".json":
        return _of_document(file, read_json(file))
    if file.suffix.lower() in (".yaml", ".yml"):
        return _of_document(file, read_yaml(file))
    text = read_text(file)
    if "\0" in text:
        raise InputError(f"{file} is not UTF-8 text; save it as UTF-8")
    return _of_lines(file, text)
