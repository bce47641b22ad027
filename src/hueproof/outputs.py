"""The one rule for where results go.

A command writes only into a folder that is new, empty or marked as its own. It holds a lock while it works, its files
arrive whole or not at all, and it never writes over an input or over a file that someone else made or changed.
"""

import contextlib
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from hueproof import processes
from hueproof.errors import InputError, some
from hueproof.files import PathLike, prepare_folder, read_json, write_json

MARK = ".hueproof.json"
_LOCK = ".hueproof.lock"
_STAGE = ".hueproof.partial"
_CHUNK = 1 << 20  # bytes


@dataclass
class _Mark:
    """Which command wrote a folder, and the checksums that each of its files may have."""

    kind: str
    finished: bool = False
    files: dict[str, list[int]] = field(default_factory=dict)


def is_output_folder(folder: Path) -> bool:
    """Whether hueproof wrote this folder. Readers pass over such a folder when it lies inside a data set."""
    return (folder / MARK).is_file()


def _read_mark(folder: Path) -> _Mark | None:
    if not is_output_folder(folder):
        return None
    try:
        mark = _Mark(**read_json(folder / MARK))
        is_contained = all((folder / name).resolve().is_relative_to(folder.resolve()) for name in mark.files)
    except TypeError:
        is_contained = False
    if not is_contained:
        raise InputError(f"{folder / MARK} is damaged, or a link leads out of {folder}; choose another folder")
    return mark


def mark_folder(folder: Path, kind: str, names: Iterable[str], *, finished: bool) -> None:
    """Mark a folder that a command fills in place, as training does. No other command may replace these files."""
    write_json(folder / MARK, asdict(_Mark(kind, finished, files={name: [] for name in names})))


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as stream:
        while chunk := stream.read(_CHUNK):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _refuse_inputs(place: Path, inputs: Iterable[object]) -> None:
    """Arguments that are no paths, such as a module or the name of a standard set, are passed over."""
    for given in inputs:
        if not isinstance(given, str | os.PathLike):
            continue
        path = Path(given).expanduser()
        if os.path.exists(path) and path.resolve().is_relative_to(place.resolve()):  # noqa: PTH110
            raise InputError(f"{given} is an input, so results cannot go into {place}; choose another place")


def check_folder(path: PathLike, kind: str, inputs: Iterable[object] = (), *, replace: bool = True) -> Path:
    """Refuse a folder that `output_folder` would refuse, so that a wrong path fails before the work."""
    folder = Path(path).expanduser()
    if not folder.exists():
        return folder
    if not folder.is_dir():
        raise InputError(f"cannot use {folder} as an output folder: it is a file")
    _refuse_inputs(folder, inputs)
    mark = _read_mark(folder)
    if mark is None:
        if entries := sorted(entry.name for entry in folder.iterdir() if not entry.name.startswith(".")):
            raise InputError(f"{folder} is not empty: it holds {some(entries, 3)}. Choose a new or empty folder")
        return folder
    kept = [name for name in mark.files if (folder / name).is_file()]
    if kept and mark.kind != kind:
        raise InputError(f"{folder} holds the results of `{mark.kind}`; choose another folder")
    if kept and mark.finished and not replace:
        raise InputError(f"{folder} is not empty, and a model is never written over; choose another folder")
    if edited := [name for name in kept if _checksum(folder / name) not in mark.files[name]]:
        raise InputError(f"{folder} holds files that were changed by hand ({some(edited, 3)}); choose another folder")
    return folder


@contextlib.contextmanager
def locked_folder(path: PathLike) -> Iterator[Path]:
    """Make a folder and keep other commands out of it. If it was new and stays empty, it is removed again."""
    existed = Path(path).expanduser().exists()
    folder = prepare_folder(path)
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another command is writing into {folder}") from None
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):  # Windows cannot remove a file that is open
            (folder / _LOCK).unlink()
        lock.release()
        if not existed and not any(folder.iterdir()):
            folder.rmdir()


def _move_in(stage: Path, folder: Path, kind: str, keep: bool) -> None:
    earlier = (_read_mark(folder) or _Mark(kind)).files
    files = {path.relative_to(stage).as_posix(): [_checksum(path)] for path in stage.rglob("*") if path.is_file()}
    if taken := [name for name in files if name not in earlier and os.path.lexists(folder / name)]:
        raise InputError(f"{folder} holds files that hueproof did not write ({some(taken, 3)}); choose another folder")
    # Until the last file has arrived, the mark admits both versions, so that a command that is killed can run again.
    either = {name: earlier.get(name, []) + files.get(name, []) for name in earlier | files}
    write_json(folder / MARK, asdict(_Mark(kind, finished=False, files=either)))
    kept = {name: checksums for name, checksums in earlier.items() if keep and (folder / name).is_file()}
    for name in earlier.keys() - files.keys() - kept.keys():
        (folder / name).unlink(missing_ok=True)
    for name in sorted(files, key=lambda name: name.endswith(".json")):  # a description follows what it describes
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).replace(folder / name)
    write_json(folder / MARK, asdict(_Mark(kind, finished=True, files=kept | files)))


@contextlib.contextmanager
def output_folder(
    path: PathLike, kind: str, inputs: Iterable[object] = (), *, replace: bool = True, keep: bool = False
) -> Iterator[Path]:
    """A hidden folder to write into. Its files move into `path` when the block ends without an error.

    Args:
        path: The folder that the user named.
        kind: The command's name. Results replace only those of the same command.
        inputs: The command's other arguments. None that is a path may lie in the folder.
        replace: Whether finished results may be replaced. For a model they may not.
        keep: Whether earlier results that are not written again stay. By default they are removed.

    With several processes, all enter the block, and the first one does the moving.
    """
    inputs = list(inputs)
    with contextlib.ExitStack() as held:

        def claim() -> Path:
            folder = held.enter_context(locked_folder(path))
            check_folder(folder, kind, inputs, replace=replace)
            shutil.rmtree(folder / _STAGE, ignore_errors=True)  # left by a command that was killed
            held.callback(shutil.rmtree, folder / _STAGE, ignore_errors=True)
            return prepare_folder(folder / _STAGE)

        def finish() -> None:
            check_folder(stage.parent, kind, inputs, replace=replace)  # the work may have taken hours
            _move_in(stage, stage.parent, kind, keep)

        stage = processes.on_main(claim)
        yield stage
        processes.on_main(finish)


@contextlib.contextmanager
def output_file(path: PathLike) -> Iterator[Path]:
    """A temporary path that becomes the new file `path` when the block ends without an error."""
    target = Path(path).expanduser()
    taken = InputError(f"{target} exists already, and is never written over; choose another name")
    if os.path.lexists(target):
        raise taken
    with tempfile.TemporaryDirectory(prefix=_STAGE, dir=prepare_folder(target.parent)) as stage:
        yield Path(stage, target.name)
        try:
            target.touch(exist_ok=False)  # of two commands that end together, only one gets the name
        except FileExistsError:
            raise taken from None
        Path(stage, target.name).replace(target)
