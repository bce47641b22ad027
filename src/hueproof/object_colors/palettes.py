"""Palettes: the colours that an answer is chosen from."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from hueproof.color.differences import ciede2000, colors_to_lab, colors_to_rgb
from hueproof.data import clean_name
from hueproof.data.tables import read_table
from hueproof.errors import InputError, unknown
from hueproof.files import PathLike, read_json
from hueproof.object_colors import basic_names

PaletteLike = PathLike | Mapping[str, str | Sequence[str]]
Kind = Literal["basic", "named", "rgb8", "lab810", "ab81"]

BIN_SIDE = 255 / 9  # along a and b

_DOUBT = 4.0  # a name that is this much further away is e times less likely
_CUBES = ("black", "blue", "green", "cyan", "red", "pink", "yellow", "white")


@dataclass(frozen=True, eq=False)
class Palette:
    """The colours that an answer is chosen from. `load_palette` makes one.

    Attributes:
        names: The possible answers.
        shades: Lab colours (S, 3), one or more for each name.
        owners: The number of each shade's name (S,), in rising order.
        kind: `named` for a user's own names, or else the name of a palette that comes with hueproof.
    """

    names: tuple[str, ...]
    shades: Tensor
    owners: Tensor
    kind: Kind = "named"

    @classmethod
    def of_centres(cls, names: Sequence[str], centres: Tensor, kind: Kind = "named") -> Palette:
        """A palette with one shade for each name."""
        return cls(tuple(names), centres, torch.arange(len(names)), kind)

    @property
    def has_words(self) -> bool:
        """Whether its names are ones that people label objects with, and not bins of a colour space."""
        return self.kind in ("basic", "named")

    @property
    def is_grid(self) -> bool:
        return self.kind in ("lab810", "ab81")

    @functools.cached_property
    def centres(self) -> Tensor:
        """Each name's first shade."""
        return self.shades[torch.searchsorted(self.owners, torch.arange(len(self.names)))]

    def distances(self, lab: Tensor) -> Tensor:
        """From colours (N, 3) to each name (N, names): by CIEDE2000 to its nearest shade, or straight to a bin."""
        if self.kind == "rgb8":
            return 100 * torch.cdist(colors_to_rgb(lab), colors_to_rgb(self.shades))
        if self.is_grid:
            offsets = lab[:, None] - self.shades
            return (offsets[..., 1:] if self.kind == "ab81" else offsets).norm(dim=2)
        to_shades = ciede2000(lab[:, None], self.shades)
        nearest = to_shades.new_full((len(lab), len(self.names)), torch.inf)
        return nearest.scatter_reduce(1, self.owners.expand_as(to_shades), to_shades, "amin")

    def shares(self, lab: Tensor) -> Tensor:
        """How well each name suits each of the colours (N, 3), in rows (N, names) that add up to 1."""
        return basic_names.vote(lab) if self.kind == "basic" else (-self.distances(lab) / _DOUBT).softmax(1)

    def index(self, lab: Tensor) -> Tensor:
        """The number of the best name for each of the colours (N, 3)."""
        return torch.cat([self.shares(part).argmax(1) for part in lab.split(4096)])


def to_hex(lab: Tensor) -> list[str]:
    """Lab colours (N, 3) in the form `#1e5abe`."""
    return ["#{:02x}{:02x}{:02x}".format(*rgb) for rgb in (colors_to_rgb(lab) * 255).round().int().tolist()]


class _Entry(NamedTuple):
    """One shade, as a user wrote it."""

    where: str
    name: str
    value: Any

    def rgb(self) -> list[int]:
        # Three digits need their sign, since a spreadsheet turns 000080 into 80 and 000800 into 800.
        text = self.value.strip().lower() if isinstance(self.value, str) else ""
        match = re.fullmatch(r"#?([0-9a-f]{6})|#([0-9a-f]{3})", text)
        if not match or not self.name.strip():
            raise InputError(
                f"{self.where}: a colour needs a name and a value such as #1e5abe, not {self.name!r} and {self.value!r}"
            )
        return list(bytes.fromhex(match[1] or "".join(2 * digit for digit in match[2])))


def _from_entries(entries: Sequence[_Entry]) -> Palette:
    """A name may be given several times, in any case."""
    spellings: dict[str, str] = {}
    shades: dict[str, list[list[int]]] = {}
    for entry in entries:
        name = spellings.setdefault(clean_name(entry.name).casefold(), clean_name(entry.name))
        shades.setdefault(name, []).append(entry.rgb())
    if len(shades) < 2:
        raise InputError("a palette needs at least two names")
    owners = [number for number, listed in enumerate(shades.values()) for _ in listed]
    lab = colors_to_lab(torch.tensor([rgb for listed in shades.values() for rgb in listed]) / 255)
    return Palette(tuple(shades), lab, torch.tensor(owners))


def _from_mapping(mapping: Mapping[str, Any], where: str) -> Palette:
    entries = []
    for name, given in mapping.items():
        values = given if isinstance(given, list | tuple) and given else [given]
        entries += [_Entry(where, str(name), value) for value in values]
    return _from_entries(entries)


def _from_file(path: Path) -> Palette:
    if path.suffix.lower() != ".json":
        rows = read_table(path, {"name": ("name", "label"), "hex": ("hex", "value", "rgb")}, ["name", "hex"])
        return _from_entries([_Entry(f"{path}, line {line}", row["name"], row["hex"]) for line, row in rows])
    if not isinstance(document := read_json(path), dict):
        raise InputError(f'{path} must map names to colours, as in {{"navy": "#142d6e"}}')
    return _from_mapping(document, str(path))


def _basic() -> Palette:
    named = _from_mapping({name: shades.split() for name, shades in basic_names.SHADES.items()}, "basic")
    return dataclasses.replace(named, kind="basic")


def _cubes() -> Palette:
    centres = torch.tensor(list(itertools.product((0.25, 0.75), repeat=3)))
    return Palette.of_centres(_CUBES, colors_to_lab(centres), "rgb8")


def _grid(kind: Kind, lightnesses: Sequence[float]) -> Palette:
    steps = [BIN_SIDE * step for step in range(-4, 5)]
    centres = list(itertools.product(lightnesses, steps, steps))
    form = "L{0:.0f} a{1:.0f} b{2:.0f}" if len(lightnesses) > 1 else "a{1:.0f} b{2:.0f}"
    return Palette.of_centres([form.format(*centre) for centre in centres], torch.tensor(centres), kind)


_BUILT_IN = {
    "basic": _basic,
    "rgb8": _cubes,
    "lab810": lambda: _grid("lab810", lightnesses=range(5, 100, 10)),
    "ab81": lambda: _grid("ab81", lightnesses=[50]),
}


def load_palette(palette: Palette | PaletteLike) -> Palette:
    """Open `basic`, `rgb8`, `lab810` or `ab81`, or your own names with hex values: a mapping, or a JSON or CSV file.

    >>> load_palette({"navy": "#142d6e", "sand": ["#c8b496", "#a59682"]}).names
    ('navy', 'sand')
    """
    if isinstance(palette, Palette):
        return palette
    if isinstance(palette, Mapping):
        return _from_mapping(palette, "the palette")
    if isinstance(palette, str) and palette in _BUILT_IN:
        return _BUILT_IN[palette]()
    if not (path := Path(palette).expanduser()).is_file():
        raise unknown("palette", str(palette), [*_BUILT_IN, "FILE.csv", "FILE.json"])
    return _from_file(path)
