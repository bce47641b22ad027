"""Telling how a folder is laid out, and reading it with the readers that it needs.

The rule: a label file in the folder is used, or the reading stops and names it.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from hueproof.class_lists import plain_heading
from hueproof.data import dividing
from hueproof.data.camelyon import is_camelyon, read_camelyon
from hueproof.data.cifar import is_cifar, read_cifar
from hueproof.data.class_folders import read_class_folders
from hueproof.data.dividing import SplitPictures, files_of
from hueproof.data.folders import PICTURE_FOLDERS, Folder, scan
from hueproof.data.idx import is_idx, read_idx
from hueproof.data.label_files import read_label_file
from hueproof.data.label_search import Labels, find_labels, has_sidecars, label_files_in, read_label_folder, stems_in
from hueproof.data.mask_folders import mask_folders, masks_beside, pictures_in
from hueproof.data.names import SPLIT_NAMES, WHOLE, is_split_name, name_splits, split_word, words_in
from hueproof.data.pictures import Pictures
from hueproof.data.reading import Reader
from hueproof.data.sniffing import COLUMN_FILES, TABLES
from hueproof.data.sources import Files
from hueproof.errors import InputError, some

_UNLISTED = "pictures that the labels do not list"


def _files_in(splits: SplitPictures) -> list[Path]:
    return [path for pictures in splits.values() for path in files_of(pictures)]


def _with_columns(splits: SplitPictures, table: SplitPictures) -> SplitPictures:
    """Give pictures that have their labels from elsewhere the columns of a table, and its splits if they have none."""
    split_of = {path: split for split, rows in table.items() for path in files_of(rows)}
    cells: dict[str, dict[Path, str]] = {}
    for rows in table.values():
        for heading, column in rows.columns.items():
            cells.setdefault(heading, {}).update(zip(files_of(rows), column[rows.indices], strict=True))

    def described(pictures: Pictures) -> Pictures:
        if not isinstance(pictures.source, Files):
            return pictures
        paths = pictures.source.paths
        columns = {name: np.array([known.get(x, "") for x in paths], object) for name, known in cells.items()}
        return replace(pictures, columns={**columns, **pictures.columns})

    splits = {split: described(pictures) for split, pictures in splits.items()}
    if set(splits) != {WHOLE} or WHOLE in table:
        return splits
    homes = np.array([split_of.get(path, "") for path in files_of(splits[WHOLE])])
    return {split: splits[WHOLE].take(np.flatnonzero(homes == split)) for split in table if split in homes} or splits


def _add_unlisted_splits(splits: SplitPictures, folder: Folder, reader: Reader) -> None:
    """Read the folders of splits that the labels say nothing about, such as `test/` beside `train.csv`."""
    used = set(_files_in(splits))
    images = folder.child(PICTURE_FOLDERS)
    for inner in [*folder.folders, *(images.folders if images else ())]:
        split = split_word(inner.name) if is_split_name(inner.name) else None
        if split is None or not (inside := pictures_in(inner)) or not used.isdisjoint(inside):
            continue
        if split not in splits or not splits[split].is_labelled:
            splits[split] = _only_split(inner, reader)
            used.update(inside)
    reader.leave_out_unread(_UNLISTED, (path for path in pictures_in(folder) if path not in used))


def _has_class_folders(folder: Folder) -> bool:
    return any(
        sum(bool(x.pictures) and not split_word(x.name) for x in inner.folders) > 1 for inner in folder.descend()
    )


def _read_labelled(folder: Folder, found: Sequence[Labels], reader: Reader) -> SplitPictures:
    usual, *others = found
    try:
        splits = usual.read()
    except InputError as error:
        if usual.path.is_dir() or not _has_class_folders(folder):
            raise
        raise InputError(f"{error}\nTo take the class folders and pass over that file, give --labels folders") from None
    if usual.path.suffix.lower() in (*TABLES, ".txt") and set(splits) == {WHOLE} and not splits[WHOLE].is_labelled:
        # A table of sites or captions describes the pictures, and leaves their labels to the folders.
        return _with_columns(_read_by_subfolders(folder, reader), splits)
    for other in others:
        reader.remark(f"The labels are those of {usual.path}. For those of {other.path}, give it as --labels.")
        if other.path.suffix.lower() in TABLES:
            reader.paths.append(other.path)
            try:
                table = read_label_file(other.path, Reader(use_labels=False), _files_in(splits))
            except InputError as error:
                reader.remark(f"The columns of a table are not used either: {error}")
            else:
                splits = _with_columns(splits, table)
    if set(splits) == {WHOLE} and usual.path.is_file():
        splits = dividing.divided(splits[WHOLE], folder, reader)
    _add_unlisted_splits(splits, folder, reader)
    return splits


def _only_split(folder: Folder, reader: Reader) -> Pictures:
    splits = read_folder(folder, reader)
    if len(splits) > 1:
        raise InputError(f"{folder.path} holds several splits ({some(splits)}); give it by itself")
    return next(iter(splits.values()))


def _has_own_labels(folder: Folder, reader: Reader) -> bool:
    return reader.use_label_files and bool(find_labels(folder, Reader()))


def _splits_of_any_names(filled: Sequence[Folder], reader: Reader) -> list[Folder]:
    """These show by each having its own labels. Boxes and masks beside the pictures may lie in class folders."""
    worded = [inner for inner in filled if split_word(inner.name)]
    rests = {tuple(word for word in words_in(inner.name) if word not in SPLIT_NAMES) for inner in worded}
    are_alike = len(rests) == 1 or (len(worded) == len(filled) and all(inner.folders for inner in worded))
    if len({split_word(inner.name) for inner in worded}) > 1 and are_alike:  # such as seg_train and seg_test
        return list(filled)
    for inner in filled:
        if has_sidecars(inner.files) or masks_beside(inner.pictures) or not _has_own_labels(inner, reader):
            return []
    if len(filled) < 2:
        return []
    reader.remark(
        f"The folders {some((inner.name for inner in filled), 3)} each have labels, so they are taken as splits. "
        "If they are the classes, give --labels folders."
    )
    return list(filled)


def _split_folders(folder: Folder, filled: Sequence[Folder], reader: Reader) -> list[Folder]:
    """The subfolders that are splits. One called `train` beside `bus` and `car` is a class."""
    named = [inner for inner in filled if is_split_name(inner.name)]
    if not named:
        return _splits_of_any_names(filled, reader)
    classes = {each.name for inner in named for each in inner.folders}

    def is_split(inner: Folder) -> bool:
        if inner in named or not classes.isdisjoint(each.name for each in inner.folders):
            return True
        sounds_like_one = split_word(inner.name) or inner.name.lower().startswith("unlabel")
        return bool(sounds_like_one and (len(named) > 1 or len(filled) <= 3)) or _has_own_labels(inner, reader)

    splits = list(filter(is_split, filled))
    if len(named) > 1 or len(splits) == len(filled):
        return splits
    if named[0].pictures:
        return []
    other = next(inner for inner in filled if inner not in splits)
    raise InputError(f"{folder.path}: cannot tell whether {named[0].name} is a split or a class beside {other.name}")


def _refuse_stray_labels(folder: Folder, reader: Reader) -> None:
    """Folder names must not stand in for labels that lie further down."""
    stems = stems_in(folder)
    for inner in list(folder.descend())[1:]:
        if has_sidecars(inner.files, stems):
            labels = folder.path if inner.pictures else inner.path
            finding = f"{inner.path} holds files of boxes"
        elif masks_beside(inner.pictures):
            labels = folder.path
            finding = f"{inner.path} holds masks"
        elif masks := mask_folders(inner):
            labels = masks[0].path
            finding = f"{labels} holds masks"
        elif files := [path for path in label_files_in(inner, stems) if path not in reader.paths]:
            labels = files[0]
            finding = f"{labels} lists pictures"
        else:
            continue
        raise InputError(
            f"{finding}, but the folders of {folder.path} could be the classes too. "
            f"Give --labels {labels} for the first, --labels folders for the second, or --labels none"
        )


def _is_parquet(path: Path) -> bool:
    """Hugging Face saves Arrow files too, beside the caches of its own calculations."""
    return path.name.lower().endswith(COLUMN_FILES) and not path.name.startswith("cache-")


def _holds_data(folder: Folder) -> bool:
    return folder.has_pictures() or any(is_idx(x) or _is_parquet(x) or is_cifar(x) for x in folder.all_files())


def _is_wrapper(only: Folder, above: Folder, reader: Reader) -> bool:
    """Whether the only subfolder is the data set itself, as an archive unpacks, and not its only class."""
    if not only.has_pictures() or only.name == above.name or _has_own_labels(only, reader):
        return True
    inner = [each for each in only.folders if _holds_data(each)]
    if only.pictures or not inner:
        return False
    if plain_heading(only.name) in PICTURE_FOLDERS or sum(is_split_name(each.name) for each in inner) > 1:
        return True
    if is_split_name(above.name):  # a split may have one class, with folders of its own
        return False
    return len(inner) > 1 or _is_wrapper(inner[0], only, reader)


def _refuse_unknown_labels(folder: Folder) -> None:
    """A folder that is named for labels, and has a file for each picture in a form that no reader knows."""
    stems = stems_in(folder)
    for inner in folder.folders:
        is_named = re.search("label|mask|annot", inner.name, re.I) and not inner.has_pictures()
        if is_named and (path := next((path for path in inner.all_files() if path.stem in stems()), None)):
            raise InputError(
                f"{path} is not in a form of labels that can be read. Convert {inner.path} to COCO, YOLO or "
                "masks in PNG files; or give --labels folders or --labels none"
            )


def _read_by_subfolders(folder: Folder, reader: Reader) -> SplitPictures:
    if reader.use_label_files:
        _refuse_unknown_labels(folder)
    masks = mask_folders(folder)
    filled = [inner for inner in folder.folders if _holds_data(inner) and inner not in masks]
    if parts := _split_folders(folder, filled, reader):
        split_of = name_splits(inner.name for inner in parts)
        splits = dividing.gathered((split_of[inner.name], _only_split(inner, reader), inner.path) for inner in parts)
        beside = [*folder.pictures, *folder.files, *(inner.path for inner in folder.folders if inner not in parts)]
        reader.leave_out_unread("entries beside the splits", beside)
        return splits
    if len(filled) == 1 and not folder.pictures and _is_wrapper(filled[0], folder, reader):
        return read_folder(filled[0], reader)
    if not reader.use_labels and (pictures := pictures_in(folder)):
        return {WHOLE: Pictures.of(Files(pictures, folder.path))}
    if not reader.use_label_files:
        return {WHOLE: read_class_folders(folder, reader)}
    _refuse_stray_labels(folder, reader)
    lists = dividing.split_lists(folder, for_masks=False)
    reader.paths += lists
    by_class = read_class_folders(folder, reader)
    return dividing.by_lists(by_class, lists, reader) if lists else {WHOLE: by_class}


def _parquet_files(folder: Folder) -> list[Path]:
    """Those in the folder itself; or those further down, in `data` or where there are no pictures."""
    below = folder.child(["data"]) if folder.has_pictures() else folder
    return list(filter(_is_parquet, folder.files)) or list(filter(_is_parquet, below.all_files() if below else ()))


def read_folder(folder: Folder, reader: Reader) -> SplitPictures:
    """The pictures and labels in a folder of any layout, by split."""
    if is_camelyon(folder.path):
        return read_camelyon(folder.path, reader.left_out)
    if idx := list(filter(is_idx, folder.files)):
        return read_idx(idx)
    if any(map(is_cifar, folder.files)):
        return read_cifar(folder.path)
    if tables := _parquet_files(folder):
        from hueproof.data.parquet import read_parquet_files

        reader.paths += tables
        splits = read_parquet_files(tables, folder.path, reader)
        used = set(_files_in(splits))
        beside = [path for path in (*folder.all_pictures(), *folder.all_files()) if path not in used]
        reader.leave_out_unread("entries beside the Parquet files", beside)
        return splits
    if reader.use_label_files and (found := find_labels(folder, reader)):
        return _read_labelled(folder, found, reader)
    return _read_by_subfolders(folder, reader)


def _without_masks(pictures: list[Path], labels: Folder, places: Sequence[Path]) -> list[Path]:
    """The pictures that are not the masks in `labels`, which keeps only its masks."""
    if any(place.resolve().is_relative_to(labels.path.resolve()) for place in places):
        for inner in labels.descend():
            inner.pictures = sorted(masks_beside(inner.pictures))
    masks = {path.resolve() for path in labels.all_pictures()}
    return [path for path in pictures if path.resolve() not in masks] if masks else pictures


def read_with_labels(places: Sequence[Path], labels: Path, reader: Reader) -> SplitPictures:
    """Pictures, or folders of them, with the labels in a file or folder that was given apart."""
    if not labels.exists():
        raise InputError(f"{labels} does not exist")
    folders = {place: scan(place, reader.left_out) for place in places if place.is_dir()}
    pictures = [path for place in places for path in (pictures_in(folders[place]) if place in folders else [place])]
    pictures = list(dict.fromkeys(pictures))
    label_folder = scan(labels, {}) if labels.is_dir() else None
    if label_folder:
        pictures = _without_masks(pictures, label_folder, places)
    if not pictures:
        raise InputError(f"{places[0]} holds no pictures")
    if label_folder is None:
        splits = read_label_file(labels, reader, pictures)
    else:
        is_for_each = label_folder.has_pictures() or has_sidecars(label_folder.all_files())
        if not is_for_each and (files := label_files_in(label_folder, frozenset)):
            raise InputError(f"{labels} holds no file for each picture; give one such as {files[0]} in its place")
        splits = {WHOLE: read_label_folder(label_folder, pictures, reader)}
    if set(splits) == {WHOLE} and len(places) == 1 and folders:
        splits = dividing.divided(splits[WHOLE], folders[places[0]], reader)
    used = set(_files_in(splits))
    reader.leave_out(_UNLISTED, (path for path in pictures if path not in used))
    return splits
