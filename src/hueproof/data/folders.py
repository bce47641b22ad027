"""What lies in a folder and below it."""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hueproof.class_lists import plain_heading
from hueproof.data.image import SUFFIXES
from hueproof.data.pictures import LeftOut, Pictures
from hueproof.data.reading import leave_out
from hueproof.data.sources import Files
from hueproof.errors import InputError
from hueproof.files import PathLike
from hueproof.outputs import is_output_folder

# Folders whose names say only that they hold pictures.
PICTURE_FOLDERS = (
    "images",
    "jpegimages",
    "image",
    "imgs",
    "img",
    "imgdir",
    "pictures",
    "photos",
    "frames",
    "data",
    "leftimg8bit",
)

_DEEPEST = 100  # levels of folders


def has_picture_suffix(name: str) -> bool:
    return name[name.rfind(".") :].lower() in SUFFIXES


def is_picture(path: Path) -> bool:
    return has_picture_suffix(path.name) and not path.is_dir()


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            shown = [entry for entry in entries if not entry.name.startswith(".") and entry.name != "__MACOSX"]
    except OSError as error:
        raise InputError(f"cannot list {folder}: {error.strerror}") from None
    return sorted(shown, key=lambda entry: entry.name)


def visible(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in _entries(folder)]


@dataclass(eq=False)
class Folder:
    """A folder's visible contents, in the order of their names."""

    path: Path
    pictures: list[Path] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)  # that are not pictures
    folders: list[Folder] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.path.name

    def child(self, names: Iterable[str]) -> Folder | None:
        """The subfolder with the first of these names that there is, however it is spelled."""
        children = {plain_heading(folder.name): folder for folder in self.folders}
        return next((children[name] for name in names if name in children), None)

    def descend(self, without: Collection[Folder] = ()) -> Iterator[Folder]:
        """This folder and all below it."""
        yield self
        for folder in self.folders:
            if folder not in without:
                yield from folder.descend(without)

    def all_pictures(self, without: Collection[Folder] = ()) -> list[Path]:
        found = [path for folder in self.descend(without) for path in folder.pictures]
        is_mixed = any(folder.pictures and folder.folders for folder in self.descend(without))
        return sorted(found, key=lambda path: path.parts) if is_mixed else found

    def all_files(self) -> list[Path]:
        return [path for folder in self.descend() for path in folder.files]

    def has_pictures(self) -> bool:
        return any(folder.pictures for folder in self.descend())


def scan(path: Path, left_out: LeftOut, depth: int = _DEEPEST, above: frozenset[Path] = frozenset()) -> Folder:
    """List a folder and `depth` levels below it. Links are followed, except those that lead back up."""
    folder = Folder(path)
    above = above | {path.resolve()}
    for entry in _entries(path):
        inside = path / entry.name
        if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):  # noqa: PTH112
            (folder.pictures if has_picture_suffix(entry.name) else folder.files).append(inside)
        elif entry.is_symlink() and inside.resolve() in above:
            leave_out(left_out, "links that form a loop", [inside])
        elif depth == 0:
            leave_out(left_out, "folders that lie too deep", [inside])
        elif not os.access(inside, os.X_OK) or not is_output_folder(inside):
            folder.folders.append(scan(inside, left_out, depth - 1, above))
        else:
            leave_out(left_out, "folders of hueproof's own results", [inside])
    return folder


def walk(folder: Path, left_out: LeftOut) -> Iterator[Path]:
    """The pictures in a folder and below it."""
    scanned = scan(folder, left_out)
    leave_out(left_out, "files that are not pictures", scanned.all_files())
    return iter(scanned.all_pictures())


def find_pictures(paths: Iterable[PathLike], left_out: LeftOut) -> Pictures:
    """The given files, and the pictures in the given folders."""
    found: list[Path] = []
    for path in (Path(path).expanduser() for path in paths):
        if not os.path.exists(path):  # noqa: PTH110
            raise InputError(f"{path} does not exist")
        inside = list(walk(path, left_out)) if path.is_dir() else [path]
        if not inside:
            raise InputError(f"{path} holds no pictures")
        found += inside
    if not found:
        raise InputError("give at least one picture, or a folder of pictures")
    return Pictures.of(Files(found))
