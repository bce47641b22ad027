"""Palettes: the colours that an answer is chosen from."""

import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from hueproof.color.differences import ciede2000, colors_to_lab, colors_to_rgb
from hueproof.data.pictures import clean_name
from hueproof.data.tables import read_table
from hueproof.errors import InputError, unknown
from hueproof.files import PathLike, read_json

PaletteLike = PathLike | Mapping[str, str | Sequence[str]]

BIN_SIDE = 255 / 9  # along a and b

# Shades as they come out in photographs, which is darker and duller than on a colour chart. The first is typical.
_BASIC = {
    "black": "141414 000000 262626 171c24 24282e 383838",
    "grey": "707070 505050 848484 4e545c 6a727c",
    "silver": "b4b4b4 9a9a9a c0c0c0 9aa2ac b0b8c0",
    "white": "f0f0f0 ffffff d4d4d4 d0d6de e6e2da",
    "red": "c81e1e ff0000 961418 641014 d23c3c 8c1e2d e13728",
    "orange": "e66e1e ff8000 d25019 ff9a3c f05a28 b45014 be4b1e",
    "yellow": "f0d220 ffff00 d2aa14 f0e678 f5be14 aa8c1e",
    "green": "32963c 00ff00 82be32 1e5032 506432 8cc896 1e785a 6e8c6e 1e3228",
    "blue": "1e5abe 0000ff 142d6e 3ca0dc 8cbee6 1e2846 3c6496 28b4be 14647d 00ffff",
    "purple": "6e32a0 800080 3c1e5a a082d2 5a2850 32203c 5a3cbe a028c8",
    "pink": "f078aa ffc0cb e6288c d2a0b4 c8467d ff00ff f0a0dc",
    "brown": "6e4628 8b4513 46322a 785a46 96643c 5a463c 3c2820 504640 6e6056",
    "beige": "c8b496 f5f5dc a59682 dccdb4 b4aa9b 8c826e d2b48c beb9af 968e84",
}
_CUBES = "black", "blue", "green", "cyan", "red", "pink", "yellow", "white"


@dataclass(frozen=True, eq=False)
class Palette:
    """Named colours, each with one or more Lab `shades` (S, 3). `owners` gives the name that each shade belongs to."""

    names: tuple[str, ...]
    shades: Tensor
    owners: Tensor
    kind: Literal["named", "rgb8", "lab810", "ab81"] = "named"

    @classmethod
    def of_centres(cls, names: Sequence[str], centres: Tensor, kind: Any = "named") -> "Palette":
        return cls(tuple(names), centres, torch.arange(len(names)), kind)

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
            return (lab[:, None] - self.shades)[..., self.kind == "ab81" :].norm(dim=2)
        each = ciede2000(lab[:, None], self.shades)
        nearest = each.new_full((len(lab), len(self.names)), torch.inf)
        return nearest.scatter_reduce(1, self.owners.expand_as(each), each, "amin")

    def index(self, lab: Tensor) -> Tensor:
        return torch.cat([self.distances(part).argmin(1) for part in lab.split(4096)])


def to_hex(lab: Tensor) -> list[str]:
    return ["#{:02x}{:02x}{:02x}".format(*rgb) for rgb in (colors_to_rgb(lab) * 255).round().int().tolist()]


def _named(entries: Sequence[tuple[str, str, Any]]) -> Palette:
    """Entries are (where it is written, name, hex). A name may be given several times."""
    shades: dict[str, list[list[int]]] = {}
    for where, name, text in entries:
        # Three digits need their sign, since a spreadsheet turns 000080 into 80 and 000800 into 800.
        match = re.fullmatch(r"#?([0-9a-f]{6})|#([0-9a-f]{3})", text.strip().lower()) if isinstance(text, str) else None
        if not match or not name.strip():
            raise InputError(f"{where}: a colour needs a name and a value such as #1e5abe, not {name!r} and {text!r}")
        digits = match[1] or "".join(2 * digit for digit in match[2])
        name = next((known for known in shades if known.casefold() == clean_name(name).casefold()), clean_name(name))
        shades.setdefault(name, []).append(list(bytes.fromhex(digits)))
    if len(shades) < 2:
        raise InputError("a palette needs at least two names")
    owners = [number for number, listed in enumerate(shades.values()) for _ in listed]
    lab = colors_to_lab(torch.tensor([rgb for listed in shades.values() for rgb in listed]) / 255)
    return Palette(tuple(shades), lab, torch.tensor(owners))


def _grid(kind: str, lightnesses: Sequence[float]) -> Palette:
    steps = [BIN_SIDE * step for step in range(-4, 5)]
    centres = list(itertools.product(lightnesses, steps, steps))
    names = [f"L{x:.0f} " * (len(lightnesses) > 1) + f"a{a:.0f} b{b:.0f}" for x, a, b in centres]
    return Palette.of_centres(names, torch.tensor(centres), kind)


def load_palette(palette: Palette | PaletteLike) -> Palette:
    """`basic`, `rgb8`, `lab810` or `ab81`; or names with hex values, as a mapping, a JSON file or a CSV file."""
    if isinstance(palette, Palette):
        return palette
    if palette == "basic":
        return load_palette({name: shades.split() for name, shades in _BASIC.items()})
    if palette == "rgb8":
        centres = torch.tensor(list(itertools.product((0.25, 0.75), repeat=3)))
        return Palette.of_centres(_CUBES, colors_to_lab(centres), "rgb8")
    if palette in ("lab810", "ab81"):
        return _grid(str(palette), range(5, 100, 10) if palette == "lab810" else [50])
    entries: Any = palette
    if not isinstance(palette, Mapping):
        if not (path := Path(palette).expanduser()).is_file():
            raise unknown("palette", str(palette), ["basic", "rgb8", "lab810", "ab81", "FILE.csv", "FILE.json"])
        if path.suffix.lower() != ".json":
            rows = read_table(path, {"name": ("name", "label"), "hex": ("hex", "value", "rgb")}, ["name", "hex"])
            return _named([(f"{path}, line {line}", row["name"], row["hex"]) for line, row in rows])
        if not isinstance(entries := read_json(path), dict):
            raise InputError(f'{path} must map names to colours, as in {{"navy": "#142d6e"}}')
    where = "the palette" if entries is palette else str(palette)
    listed = {str(name): x if isinstance(x, list | tuple) and x else [x] for name, x in entries.items()}
    return _named([(where, name, shade) for name, shades in listed.items() for shade in shades])
