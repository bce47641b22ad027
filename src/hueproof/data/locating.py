"""Finding the pictures that a label file lists."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from hueproof.class_lists import plain_heading
from hueproof.data.folders import PICTURE_FOLDERS, has_picture_suffix, scan
from hueproof.data.names import split_word
from hueproof.data.reading import Reader
from hueproof.errors import InputError

# Folders that hold label files, whose pictures lie one folder up.
LABEL_FOLDERS = ("annotations", "annotation", "labels", "label", "labeltxt", "ann", "anns", "meta", "splits", "lists")

_PROBED = 20  # listed pictures that choose the folder
_SEARCH_DEPTH = 4
_MOST_COMPARED = 20  # pictures of one name, none of which lies where the list says
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # which Label Studio gives the files that it is sent
_ELSEWHERE = re.compile(r"/|\.\./|~|[A-Za-z]+:")  # a path that was made on another machine, or an address

Parts = tuple[str, ...]


def spellings(listed: str) -> list[str]:
    """A listed path, with its accents and its separators as any system spells them."""
    forms = (listed, unicodedata.normalize("NFC", listed), unicodedata.normalize("NFD", listed))
    return [os.path.expanduser(form.replace("\\", "/")) for form in dict.fromkeys(forms)]  # noqa: PTH111


def _parts(path: str) -> Parts:
    text = unicodedata.normalize("NFC", path).replace("\\", "/")
    return tuple(part for part in text.split("/") if part not in ("", ".", "..")) or ("",)


def _name_key(name: str) -> str:
    """A suffix may be spelled in either case."""
    stem, _, suffix = name.rpartition(".")
    return f"{stem}.{suffix.lower()}" if has_picture_suffix(name) else name


def _shared_ending(first: Parts, second: Parts) -> int:
    count = 0
    while count < min(len(first), len(second)) and first[-1 - count] == second[-1 - count]:
        count += 1
    return count


class PictureIndex:
    """Pictures by their names, with and without suffix."""

    def __init__(self, pictures: Iterable[Path]) -> None:
        self._named: dict[str, list[Path]] = defaultdict(list)
        self._by_folder: dict[str, dict[str, list[Path]]] = {}
        self._folders: dict[str, Parts] = {}
        for path in dict.fromkeys(pictures):
            name = _name_key(unicodedata.normalize("NFC", path.name))
            self._named[name].append(path)
            self._named[name.rpartition(".")[0]].append(path)
        self.moved: list[str] = []  # the listed paths that were matched by the file's name alone

    def _folder_of(self, path: Path) -> Parts:
        folder = os.path.dirname(path)  # noqa: PTH120
        if folder not in self._folders:
            self._folders[folder] = _parts(os.path.abspath(folder))  # noqa: PTH100
        return self._folders[folder]

    def find_all(self, listed: Sequence[str], splits: Sequence[str | None] = ()) -> list[Path | None]:
        """The picture whose path ends like each listed one. Of several, one in a folder of the row's split is taken."""
        parts = {text: _parts(text) for text in listed}
        folders_of_name = Counter(each[-1] for each in set(parts.values()))
        return [
            self._find(text, parts[text], split, is_only=folders_of_name[parts[text][-1]] == 1)
            for text, split in zip(listed, splits or [None] * len(listed), strict=True)
        ]

    def _candidates(self, parts: Parts) -> list[Path]:
        """The pictures of this name. Of many, such as first frames of videos, those in a folder of the same name."""
        name = _name_key(parts[-1])
        if name not in self._named:
            name = _name_key(unquote(name).rpartition("?d=")[2])
        if name not in self._named:
            name = _UPLOAD_PREFIX.sub("", name)
        candidates = self._named.get(name, [])
        if len(candidates) < 2 or len(parts) < 2:
            return candidates
        if name not in self._by_folder:
            self._by_folder[name] = defaultdict(list)
            for path in candidates:
                self._by_folder[name][self._folder_of(path)[-1]].append(path)
        return self._by_folder[name].get(parts[-2]) or candidates[:_MOST_COMPARED]

    def _find(self, text: str, parts: Parts, split: str | None, is_only: bool) -> Path | None:
        candidates = self._candidates(parts)
        if not candidates:
            return None
        folders = parts[:-1]
        endings = [_shared_ending(folders, self._folder_of(path)) for path in candidates]
        longest = max(endings)
        found = [path for path, ending in zip(candidates, endings, strict=True) if ending == longest]
        if longest < len(folders):
            if not is_only or not (longest or self._may_have_moved(text, folders, found[0])):
                return None
            self.moved.append(text)
        if len(found) > 1 and split:
            found = [path for path in found if self._split_of(path) == split] or found
        if len(found) > 1:
            found = self._above_the_others(found)
        if len(found) > 1:
            raise InputError(f"the listed picture {text} could be {found[0]} or {found[1]}")
        return found[0]

    def _split_of(self, path: Path) -> str | None:
        return next(filter(None, map(split_word, reversed(self._folder_of(path)[-3:]))), None)

    def _may_have_moved(self, text: str, folders: Parts, path: Path) -> bool:
        """`day/1.jpg` is not `night/1.jpg`, but `/upload/4/1.jpg` may be `images/1.jpg`."""
        names = map(plain_heading, (folders[-1], *self._folder_of(path)[-1:]))
        return bool(_ELSEWHERE.match(text.replace("\\", "/"))) or any(name in PICTURE_FOLDERS for name in names)

    def _above_the_others(self, found: list[Path]) -> list[Path]:
        """`1.jpg` names the picture at the top, and not `thumbnails/1.jpg`."""
        top = min(map(self._folder_of, found), key=len)
        if all(self._folder_of(path)[: len(top)] == top for path in found):
            return [path for path in found if self._folder_of(path) == top]
        return found


def _in_folder(folder: Path, listed: str) -> Path | None:
    for spelling in (listed,) if listed.isascii() and "\\" not in listed and "~" not in listed else spellings(listed):
        if os.path.isfile(os.path.join(folder, spelling)):  # noqa: PTH113, PTH118
            return folder / spelling
    return None


def folder_above(folder: Path) -> Path:
    return folder.parent if folder.name not in ("", "..") else folder / ".."


def _usual_folders(listing: Path) -> list[Path]:
    """Where tools put the pictures: beside the file, in a folder named after it, or in `images`; or one folder up."""
    tags = (listing.stem, listing.stem.rpartition("_")[2])
    parts = ["", *(form.format(tag) for tag in tags for form in ("{}", "images/{}")), "images"]
    folders = (root / part for root in (listing.parent, folder_above(listing.parent)) for part in parts)
    return [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder)]  # noqa: PTH112


def locate(
    listing: Path, listed: Sequence[str], reader: Reader, given: Sequence[Path] | None, splits: Sequence[str] = ()
) -> list[Path | None]:
    """The file of each listed picture, or None. They are sought among `given`, or else near the listing."""
    if given is None:
        probes = listed[:: max(1, len(listed) // _PROBED)]
        hits = {folder: sum(bool(_in_folder(folder, x)) for x in probes) for folder in _usual_folders(listing)}
        best = max(hits, key=hits.__getitem__)
        if hits[best]:
            return [_in_folder(best, text) for text in listed]
        is_apart = plain_heading(listing.absolute().parent.name) in LABEL_FOLDERS
        given = scan(folder_above(listing.parent) if is_apart else listing.parent, {}, _SEARCH_DEPTH).all_pictures()
    index = PictureIndex(given)
    words = {split: split_word(split or listing.stem) for split in {*splits, ""}}
    found = index.find_all(listed, [words[split] for split in splits or [""] * len(listed)])
    if index.moved:
        reader.remark(f"{listing} lists paths such as {index.moved[0]}; the pictures were found by their names.")
    return found
