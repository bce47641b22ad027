"""Dividing pictures that were read together into the splits that folders or lists name."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from hueproof.data.folders import Folder
from hueproof.data.locating import PictureIndex
from hueproof.data.names import WHOLE, is_split_name, name_splits, split_word
from hueproof.data.pictures import Pictures
from hueproof.data.reading import Reader
from hueproof.data.sources import Files
from hueproof.data.tables import LISTED_PICTURE, read_lines
from hueproof.errors import InputError

SplitPictures = dict[str, Pictures]


def files_of(pictures: Pictures) -> list[Path]:
    """The pictures' files, or nothing if they are not files."""
    source = pictures.source
    return [source.paths[index] for index in pictures.indices] if isinstance(source, Files) else []


def _part(pictures: Pictures, positions: Sequence[int] | np.ndarray) -> Pictures:
    """A split in which no picture has a box was published without its labels."""
    part = pictures.take(np.asarray(positions))
    has_no_box = part.boxes is not None and not any(len(part.boxes_in(position)) for position in range(len(part)))
    return part.without_labels() if has_no_box else part


def _by_folders(pictures: Pictures, top: Path) -> SplitPictures:
    """By the first or second level of folders below `top`, if all the folders there are splits."""
    source = Files(files_of(pictures), top)
    trails = [source.folders(position) for position in range(len(source))]
    for level in (0, 1):
        folders = [trail[level] if len(trail) > level else "" for trail in trails]
        names = set(folders)
        if names and all(map(split_word, names)) and (len(names) > 1 or all(map(is_split_name, names))):
            split_of = name_splits(names)
            splits = np.array([split_of[folder] for folder in folders])
            return {str(x): _part(pictures, np.flatnonzero(splits == x)) for x in dict.fromkeys(splits)}
    return {WHOLE: pictures}


def is_split_list(path: Path) -> bool:
    """Whether a file such as `train.txt` names pictures and says nothing else about them."""
    if path.suffix.lower() != ".txt" or not is_split_name(path.stem):
        return False
    first = next(read_lines(path), (0, ""))[1]
    match = LISTED_PICTURE.fullmatch(first)
    return not match[2] if match else len(first.split()) == 1


def split_lists(folder: Folder, for_masks: bool) -> list[Path]:
    """Lists in the folder itself, or where Pascal VOC keeps them."""
    sets = folder.child(["imagesets"])
    inner = sets and sets.child(["segmentation", "main"] if for_masks else ["main"])
    files = (inner or sets or folder).files
    lists = list(filter(is_split_list, files))
    if lists and "train" not in {split_word(path.stem) for path in lists}:
        lists += [path for path in files if path.name == "trainval.txt"]
    return lists


def by_lists(pictures: Pictures, lists: Sequence[Path], reader: Reader) -> SplitPictures:
    paths = files_of(pictures)
    index = PictureIndex(paths)
    position_of = {path: position for position, path in enumerate(paths)}
    split_of = name_splits(path.stem for path in lists) | {"trainval": "train"}
    splits = {}
    for path in lists:
        reader.paths.append(path)
        names = [line for _, line in read_lines(path)]
        found = index.find_all(names, [split_word(path.stem)] * len(names))
        missing = (name for name, picture in zip(names, found, strict=True) if picture is None)
        reader.leave_out(f"names in {path.name} that have no labelled picture", missing)
        if positions := sorted({position_of[picture] for picture in found if picture}):
            splits[split_of[path.stem]] = _part(pictures, positions)
    return splits or {WHOLE: pictures}


def divided(pictures: Pictures, folder: Folder, reader: Reader) -> SplitPictures:
    """The splits of pictures that lie in this folder, if its lists or its subfolders name any."""
    if lists := split_lists(folder, for_masks=pictures.masks is not None):
        return by_lists(pictures, lists, reader)
    return _by_folders(pictures, folder.path)


def gathered(parts: Iterable[tuple[str, Pictures, Path]]) -> SplitPictures:
    """Splits from their names, their pictures and where those were read from. Two are never merged."""
    splits: SplitPictures = {}
    origins: dict[str, Path] = {}
    for split, pictures, origin in parts:
        if split in splits:
            part = "all pictures" if split == WHOLE else f"the {split} split"
            raise InputError(f"{origins[split]} and {origin} are both for {part}; give one in place of the folder")
        splits[split] = pictures
        origins[split] = origin
    return splits
