"""Boxes as a file lists them, before they are checked against their pictures."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hueproof.data.annotations import Corners
from hueproof.errors import InputError


class Enclosure(tuple[float, float, float, float]):
    """The corners of the box around an outline or a turned box, which may well reach outside the picture."""

    __slots__ = ()


class Entry(NamedTuple):
    """One object."""

    where: str  # the file and line
    corners: Corners | None  # None is the whole picture
    name: str = ""  # of its class
    color: str = ""
    color_boxes: tuple[Corners, ...] = ()
    is_crowd: bool = False


@dataclass(slots=True)
class ListedPicture:
    name: str
    where: str
    entries: list[Entry] = field(default_factory=list)
    size: tuple[int, int] | None = None  # the width and height, if the file states them
    in_fractions: bool = False  # of the picture's sides; otherwise boxes are in px
    split: str = ""
    cells: Mapping[str, str] = field(default_factory=dict)  # of a table's other columns


@dataclass
class BoxList:
    pictures: list[ListedPicture]
    classes: Sequence[str] = ()  # all that the file declares, in its order
    class_ids: Mapping[str, int] = field(default_factory=dict)
    is_numbered: bool = False  # its classes have numbers but no names
    hint: str = ""  # what to try if boxes do not fit


def numbers_in(where: str, values: Any, count: int | None = 4) -> list[float]:
    try:
        numbers = [float(value) for value in values] if isinstance(values, list | tuple) else []
    except TypeError, ValueError, OverflowError:
        numbers = []
    if not numbers or len(numbers) != (count or len(numbers)) or not math.isfinite(sum(numbers)):
        amount = "four numbers" if count == 4 else "numbers"
        raise InputError(f"{where}: a box needs {amount}, with a point for decimals, not {values!r:.100}")
    return numbers


def from_corners(where: str, values: Any) -> Corners:
    left, top, right, bottom = numbers_in(where, values)
    return left, top, right, bottom


def from_extent(where: str, values: Any) -> Corners:
    left, top, width, height = numbers_in(where, values)
    return left, top, left + width, top + height


def from_centre(where: str, values: Any) -> Corners:
    x, y, width, height = numbers_in(where, values)
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def around_outline(where: str, values: Any) -> Corners:
    """The upright box around the points x, y, x, y and so on."""
    numbers = numbers_in(where, values, None)
    if len(numbers) % 2:
        raise InputError(f"{where}: an outline needs an x and a y for each point")
    return Enclosure((min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])))


def around_turned(where: str, box: Corners, degrees: Any, pivot: tuple[float, float] | None = None) -> Corners:
    """The upright box around one that is turned clockwise, by default about its centre."""
    angle = math.radians(numbers_in(where, [degrees or 0], 1)[0])
    if not angle:
        return box
    left, top, right, bottom = box
    across, down = pivot or ((left + right) / 2, (top + bottom) / 2)
    points = []
    for x in (left - across, right - across):
        for y in (top - down, bottom - down):
            points.append(across + x * math.cos(angle) - y * math.sin(angle))
            points.append(down + x * math.sin(angle) + y * math.cos(angle))
    return around_outline(where, points)


def scaled(corners: Corners, across: float, down: float) -> Corners:
    left, top, right, bottom = corners
    moved = (left * across, top * down, right * across, bottom * down)
    return Enclosure(moved) if isinstance(corners, Enclosure) else moved


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    """Some tools write 0 or nothing where they do not know the size."""
    size = int(float(width or 0)), int(float(height or 0))
    return size if min(size) > 0 else None


def color_among(attributes: Any) -> str:
    """The attribute `color`. Several colours are joined by a plus sign."""
    if not attributes or not isinstance(attributes, dict):
        return ""
    color = next((value for key, value in attributes.items() if str(key).lower() in ("color", "colour")), None)
    return "+".join(color) if isinstance(color, list) else str(color or "")


@dataclass
class Place:
    where: str


@contextlib.contextmanager
def expecting(form: str, where: str) -> Iterator[Place]:
    """Report a document that lacks a part, or has one of another type, at the place that was last noted."""
    place = Place(where)
    try:
        yield place
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, ArithmeticError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{place.where} is not as {form}: {cause[:200]}") from None
