"""Pictures in folders: flat, or one folder for each class."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from hueproof.data.image import SUFFIXES
from hueproof.data.pictures import LeftOut, Pictures
from hueproof.data.sources import Files
from hueproof.errors import InputError
from hueproof.files import PathLike


def visible(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith(".") and path.name != "__MACOSX")
    except OSError as error:
        raise InputError(f"cannot list {folder}: {error.strerror}") from None


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def leave_out(left_out: LeftOut, reason: str, paths: Iterable[object]) -> None:
    for path in paths:
        left_out.setdefault(reason, []).append(str(path))


def walk(folder: Path, left_out: LeftOut, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """The pictures in a folder and below it. Links are followed, except those that lead back up."""
    if (real := folder.resolve()) in above:
        leave_out(left_out, "links that form a loop", [folder])
        return
    for path in visible(folder):
        if path.is_dir():
            yield from walk(path, left_out, above | {real})
        elif path.suffix.lower() in SUFFIXES:
            yield path
        else:
            leave_out(left_out, "files that are not pictures", [path])


def read_folder(folder: Path, left_out: LeftOut) -> Pictures:
    """Subfolders that hold pictures are classes, unless most pictures lie loose: then those are read, unlabelled."""
    entries = visible(folder)
    found = {path: list(walk(path, left_out, frozenset([folder.resolve()]))) for path in entries if path.is_dir()}
    loose = [path for path in entries if is_picture(path)]
    leave_out(left_out, "files that are not pictures", sorted(set(entries) - set(found) - set(loose)))
    leave_out(left_out, "folders without pictures", (path for path, inside in found.items() if not inside))
    names = [path.name for path, inside in found.items() for _ in inside]
    paths = [picture for inside in found.values() for picture in inside]
    if len(loose) > len(paths):
        leave_out(left_out, "pictures in subfolders of a flat folder", paths)
        paths, names = loose, []
    else:
        leave_out(left_out, "pictures outside the class folders", loose)
    if not paths:
        raise InputError(f"{folder} holds no pictures")
    return Pictures.of(Files(paths), names or None)


def find_pictures(paths: Iterable[PathLike], left_out: LeftOut) -> Pictures:
    """The given files, and the pictures in the given folders."""
    found: list[Path] = []
    for path in (Path(path).expanduser() for path in paths):
        if not path.exists():
            raise InputError(f"{path} does not exist")
        inside = list(walk(path, left_out)) if path.is_dir() else [path]
        if not inside:
            raise InputError(f"{path} holds no pictures")
        found += inside
    if not found:
        raise InputError("give at least one picture, or a folder of pictures")
    return Pictures.of(Files(found))
