"""From any `DATA` argument, or files of boxes, to objects."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from hueproof.data import DataLike, Pictures, load_data
from hueproof.data.folders import find_pictures, is_picture, leave_out, visible, walk
from hueproof.data.image import upright_size
from hueproof.data.load import split_in_name
from hueproof.data.locating import spellings
from hueproof.data.pictures import SPLIT_NAMES, WHOLE, LeftOut, Splits, clean_name
from hueproof.data.sources import Files
from hueproof.errors import InputError
from hueproof.files import PathLike
from hueproof.object_colors.boxes import Entry, fit_box, read_coco, read_csv_boxes, read_yolo, read_yolo_names
from hueproof.object_colors.objects import Object, Objects

_YOLO_NAMES = "classes.txt", "obj.names", "data.yaml", "dataset.yaml", "data.yml"
_MOST_REPORTED = 20

_Locate = Callable[[Entry], Path | None]


def _checked(entry: Entry, size: tuple[int, int]) -> Object:
    if entry.stated_size not in (None, size):
        raise ValueError(
            "{} is listed as {} by {} px, but is {} by {}".format(entry.picture, *entry.stated_size or (), *size)
        )
    boxes = []
    for corners in (entry.box or (0, 0, *size), *entry.color_boxes):
        try:
            boxes.append(fit_box(corners, size, entry.in_fractions))
        except ValueError as error:
            raise ValueError(f"the {'colour ' * bool(boxes)}box {error}") from None
    box, *inner = boxes
    if any(min(x.left - box.left, x.top - box.top, box.right - x.right, box.bottom - x.bottom) < -2 for x in inner):
        raise ValueError("the colour box is not inside its object's box; both count from the picture's corner")
    return Object(box if entry.box else None, entry.names, tuple(inner), entry.where)


def _gather(name: str, entries: Iterable[Entry], locate: _Locate, split: str, left_out: LeftOut) -> dict[str, Objects]:
    """Entries with the same box in the same picture are one object of several colours."""
    found: dict[str, dict[Path, dict[object, Object]]] = defaultdict(lambda: defaultdict(dict))
    sizes, homes, problems = dict[Path, tuple[int, int]](), dict[Path, str](), []
    for entry in entries:
        try:
            if (picture := locate(entry)) is None:
                leave_out(left_out, "boxes of other pictures", [entry.where])
                continue
            if picture not in sizes:
                sizes[picture] = upright_size(picture, str(picture))
            if (part := SPLIT_NAMES.get(entry.split.casefold()) if entry.split else split) is None:
                raise ValueError(f"the split {entry.split!r} is not train, validation or test")
            if homes.setdefault(picture, part) != part:
                raise ValueError(f"{entry.picture} is in the split {homes[picture]} too")
            new = _checked(entry, sizes[picture])
        except ValueError as error:
            problems.append(f"{entry.where}: {error}")
            continue
        old = found[part][picture].setdefault(new.box, new)
        names, color_boxes = (
            tuple(dict.fromkeys(x)) for x in (old.names + new.names, old.color_boxes + new.color_boxes)
        )
        found[part][picture][new.box] = Object(new.box, names, color_boxes, old.where)  # type: ignore[arg-type]
    if problems:
        heading = f"{len(problems)} boxes cannot be used:\n  " * (len(problems) > 1)
        raise InputError(heading + "\n  ".join(problems[:_MOST_REPORTED]))
    if not found:
        raise InputError(f"{name} has no boxes for these pictures")
    return {
        part: Objects(Pictures.of(Files(list(pictures))), [list(inside.values()) for inside in pictures.values()])
        for part, pictures in found.items()
    }


def _near(listing: Path) -> _Locate:
    """Finds pictures where COCO's tools put them: beside the file, in `images`, or in a folder named after it."""
    parts = "", "images", listing.stem.rpartition("_")[2], f"images/{listing.stem.rpartition('_')[2]}"
    folders = [root / part for root in (listing.parent, listing.absolute().parent.parent) for part in parts]

    def locate(entry: Entry) -> Path:
        paths = (folder / name for name in spellings(entry.picture) for folder in folders)
        if (found := next((path for path in paths if path.is_file()), None)) is None:
            raise ValueError(f"there is no picture {entry.picture!r} near {listing}")
        return found

    return locate


def _among(paths: Sequence[Path]) -> _Locate:
    """Finds the given picture whose path ends most like the listed one."""
    by_name = defaultdict(list)
    for path in dict.fromkeys(paths):
        by_name[clean_name(path.name)].append(path)

    def locate(entry: Entry) -> Path | None:
        listed = PurePosixPath(clean_name(entry.picture).replace("\\", "/")).parts or ("",)
        found = by_name.get(listed[-1], [])
        for depth in range(2, len(listed) + 1):
            if len(found) > 1:
                found = [
                    x for x in found if clean_name("/".join(x.absolute().parts[-depth:])) == "/".join(listed[-depth:])
                ]
        if len(found) > 1:
            raise ValueError(f"{entry.picture} could be {found[0]} or {found[1]}")
        return found[0] if found else None

    return locate


def _yolo_entries(labels: Path, pictures: Sequence[Path], root: Path, left_out: LeftOut) -> Iterator[Entry]:
    """`labels` mirrors the pictures' folders below `root`, or is flat."""
    listings = (folder / name for folder in (labels, *labels.absolute().parents[:2]) for name in _YOLO_NAMES)
    listing = next((path for path in listings if path.is_file()), None)
    names, taken = None if listing is None else read_yolo_names(listing), dict[Path, Path]()
    for picture in pictures:
        below = [picture.relative_to(root)] if picture.is_relative_to(root) else []
        files = (labels / name.with_suffix(".txt") for name in (*below, Path(picture.name)))
        if file := next((path for path in files if path.is_file()), None):
            if taken.setdefault(file, picture) != picture:
                raise InputError(f"{file} could belong to {taken[file]} or to {picture}")
            yield from read_yolo(file, str(picture), names)
    unused = (path for path in sorted(labels.rglob("[!.]*.txt")) if path not in taken and path.name not in _YOLO_NAMES)
    leave_out(left_out, "label files without a picture", unused)


def _read_boxes(listing: Path, given: Sequence[Path] | None, split: str, left_out: LeftOut) -> dict[str, Objects]:
    """The objects that a file, or a folder of YOLO labels, lists."""
    locate = _near(listing) if given is None else _among(given)
    if listing.is_dir() or listing.suffix.lower() == ".txt":
        assert given is not None
        locate, root = lambda entry: Path(entry.picture), Path(os.path.commonpath([x.parent for x in given]))
        if listing.is_file() and len(given) > 1:
            raise InputError(f"{listing} holds the boxes of one picture; for several, give the folder of labels")
        entries = (
            _yolo_entries(listing, given, root, left_out)
            if listing.is_dir()
            else read_yolo(listing, str(given[0]), None)
        )
    elif listing.suffix.lower() == ".json":
        entries = read_coco(listing, left_out)
    else:
        entries = read_csv_boxes(listing, needs_boxes=given is not None)
    splits = _gather(str(listing), entries, locate, split, left_out)
    used = {part.pictures.name(n) for part in splits.values() for n in range(len(part.pictures))}
    leave_out(left_out, "pictures without boxes", (path for path in given or () if str(path) not in used))
    return splits


def _listings(folder: Path) -> list[tuple[str, Path, Path | None]]:
    """The boxes that a folder holds, as their split, their file or folder, and for YOLO the pictures' folder."""
    entries = visible(folder)
    if (folder / "labels").is_dir() and (folder / "images").is_dir():
        parts = [x.name for x in visible(folder / "labels") if x.is_dir() and x.name.lower() in SPLIT_NAMES]
        return [
            (SPLIT_NAMES.get(x.lower(), WHOLE), folder / "labels" / x, folder / "images" / x) for x in parts or [""]
        ]
    if (folder / "classes.txt").is_file() and any(is_picture(x) and x.with_suffix(".txt").is_file() for x in entries):
        return [(WHOLE, folder, folder)]
    inside = visible(folder / "annotations") if (folder / "annotations").is_dir() else []
    files = [x for x in (*entries, *inside) if x.suffix.lower() in (".json", ".csv")]
    named = [
        x
        for x in files
        if x.stem.lower() in SPLIT_NAMES or re.search("annotation|instances|boxes|coco", x.name.lower())
    ]
    found: list[tuple[str, Path, Path | None]] = [(split_in_name(x) or WHOLE, x, None) for x in named]
    nested = (x for x in entries if x.is_dir() and x.name.lower() in SPLIT_NAMES)
    return found or [(SPLIT_NAMES[x.name.lower()], *listing[1:]) for x in nested for listing in _listings(x)]


def _paths(places: Iterable[PathLike]) -> list[Path]:
    pictures = find_pictures(places, {})
    return [Path(pictures.name(position)) for position in range(len(pictures))]


def _boxes_at(path: Path, left_out: LeftOut) -> dict[str, Objects]:
    listings = (
        _listings(path) if path.is_dir() else [(WHOLE, path, None)] * (path.suffix.lower() in (".json", ".csv", ".tsv"))
    )
    splits: dict[str, Objects] = {}
    for split, listing, images in listings:
        found = _read_boxes(listing, None if images is None else _paths([images]), split, left_out)
        if twice := set(found) & set(splits):
            raise InputError(f"{path} has two lists of boxes for the split {min(twice)}; give {listing} or the other")
        splits |= found
    return splits


def load_objects(data: DataLike, boxes: PathLike | None = None, *, labelled: bool = True) -> Splits[Objects]:
    """Open a COCO or CSV file of boxes, a folder with those or with YOLO labels, or any data set of whole pictures.

    With `boxes`, which is such a file or a folder of YOLO labels, `data` is the pictures: a path or a list of paths.
    Unless `labelled`, a folder of pictures is read whole, whatever its subfolders are called.
    """
    left_out: LeftOut = {}
    if isinstance(data, Splits) and all(isinstance(part, Objects) for part in data.splits.values()):
        return data
    if boxes is not None:
        paths = data if isinstance(data, list | tuple) else [data]
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            raise InputError("boxes need pictures that are files")
        if not (listing := Path(boxes).expanduser()).exists():
            raise InputError(f"{listing} does not exist")
        return Splits(str(listing), _read_boxes(listing, _paths(paths), WHOLE, left_out), left_out)
    data = data[0] if isinstance(data, list) and len(data) == 1 and isinstance(data[0], str | os.PathLike) else data
    if isinstance(data, str | os.PathLike) and (path := Path(data).expanduser()).exists():
        if splits := _boxes_at(path, left_out):
            return Splits(str(path), splits, left_out)
        if not labelled and path.is_dir() and next(walk(path, {}), None):
            data = [path]
    dataset = load_data(data)
    return Splits(dataset.name, {name: Objects.whole(part) for name, part in dataset.splits.items()}, dataset.left_out)
