"""Ultralytics' `data.yaml` and Darknet's `obj.data`, which say where each split's pictures are."""

import os
import re
from pathlib import Path
from typing import Any

from hueproof.class_lists import read_yaml
from hueproof.data.folders import scan
from hueproof.data.label_files import read_sidecars
from hueproof.data.locating import spellings
from hueproof.data.names import SPLIT_NAMES
from hueproof.data.pictures import Pictures
from hueproof.data.reading import Reader
from hueproof.data.sources import Files
from hueproof.data.tables import read_lines
from hueproof.errors import InputError

PROJECTS = (".yaml", ".yml", ".data")


def _settings(path: Path) -> dict[str, Any]:
    if path.suffix.lower() == ".data":
        pairs = (line.partition("=") for _, line in read_lines(path))
        return {key.strip(): value.strip() for key, _, value in pairs}
    settings = read_yaml(path)
    return settings if isinstance(settings, dict) else {}


def _places(settings: dict[str, Any]) -> dict[str, list[Any]]:
    """The folders or lists of each split."""
    return {
        SPLIT_NAMES[key.lower()]: value if isinstance(value, list) else [value]
        for key, value in settings.items()
        if key.lower() in SPLIT_NAMES and value and value not in ("null", "~")
    }


def is_project(path: Path) -> bool:
    if path.suffix.lower() not in PROJECTS or not path.is_file():
        return False
    with path.open("rb") as stream:
        if not re.search(rb"names|\bnc\s*:", stream.read(1 << 16)):
            return False
    settings = _settings(path)
    return ("names" in settings or "nc" in settings) and bool(_places(settings))


def _resolve(listed: str, roots: list[Path]) -> Path | None:
    """Such files are moved with their paths as they were, so the longest ending that exists below a root is taken."""
    for spelling in spellings(listed):
        parts = Path(spelling).parts
        inside = [Path(*parts[start:]) for start in range(len(parts)) if parts[start] not in ("/", "..")]
        for ending in (*inside[:1], Path(spelling), *inside[1:]):
            if found := next((root / ending for root in roots if os.path.exists(root / ending)), None):  # noqa: PTH110
                return found
    return None


def _pictures_at(place: Path, roots: list[Path], reader: Reader) -> list[Path]:
    reader.paths.append(place)
    if place.is_dir():
        return scan(place, reader.left_out).all_pictures()
    pictures = []
    for line, text in read_lines(place):
        picture = _resolve(text, [place.parent, *roots])
        if picture is None:
            raise InputError(f"{place}, line {line}: there is no picture {text!r} near the list")
        pictures.append(picture)
    return pictures


def _label_file(picture: Path) -> Path | None:
    """It lies where the picture does, but under `labels` in place of `images`; or else beside the picture."""
    whole = os.path.splitext(picture)[0] + ".txt"  # noqa: PTH122
    places = [whole]
    for folder, labels in (("JPEGImages", "labels"), ("images", "labelTxt"), ("images", "labels")):
        above, found, below = f"{os.sep}{whole}".rpartition(f"{os.sep}{folder}{os.sep}")
        if found:
            places.insert(0, f"{above}{os.sep}{labels}{os.sep}{below}"[1:])
    return next((Path(place) for place in places if os.path.isfile(place)), None)  # noqa: PTH113


def read_project(path: Path, reader: Reader) -> dict[str, Pictures]:
    reader.paths.append(path)
    settings = _settings(path)
    places = _places(settings)
    if not places or not all(isinstance(place, str) for listed in places.values() for place in listed):
        raise InputError(f"{path} must give the folder or the list of pictures of train, val or test")
    stated_root = _resolve(settings["path"], [path.parent]) if isinstance(settings.get("path"), str) else None
    roots = [path.parent] if stated_root is None else [path.parent, stated_root]
    names = settings.get("names")
    class_list = _resolve(names, roots) if isinstance(names, str) else path if names else None
    splits = {}
    for split, listed in places.items():
        found = {place: _resolve(place, roots) for place in listed}
        reader.leave_out(f"places in {path.name} that do not exist", (x for x in found if found[x] is None))
        pictures = [x for place in found.values() if place for x in _pictures_at(place, roots, reader)]
        pictures = list(dict.fromkeys(pictures))
        paired = {picture: file for picture in pictures if (file := _label_file(picture))}
        if paired and reader.use_labels:
            folder = next(iter(paired.values())).parent
            splits[split] = read_sidecars(folder, paired, pictures, reader, class_list)
        elif pictures:
            splits[split] = Pictures.of(Files(pictures))
    if not splits:
        raise InputError(f"{path} names no pictures that exist; it lists {next(iter(places.values()))[0]}")
    if reader.use_labels and not any(pictures.is_labelled for pictures in splits.values()):
        raise InputError(f"{path} names pictures that have no boxes, neither under labels nor beside them")
    return splits
