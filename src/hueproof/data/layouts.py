"""Telling how a folder is laid out, and reading it with the readers that it needs.

The rule: a label file in the folder is used, or the reading stops and names it.
"""

import functools
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hueproof.data import dividing
from hueproof.data.camelyon import is_camelyon, read_camelyon
from hueproof.data.cifar import is_cifar, read_cifar
from hueproof.data.class_folders import read_class_folders
from hueproof.data.dividing import files_of
from hueproof.data.folders import PICTURE_FOLDERS, Folder, scan
from hueproof.data.idx import is_idx, read_idx
from hueproof.data.label_files import (
    SIDECARS,
    TABLES,
    is_label_file,
    is_sidecar,
    pair_sidecars,
    read_label_file,
    read_sidecars,
    says_labels,
)
from hueproof.data.locating import LABEL_FOLDERS
from hueproof.data.masks import CLASS_LISTS, MASK_ENDING, read_masks
from hueproof.data.names import WHOLE, is_split_name, name_splits, plain_heading, split_word
from hueproof.data.pictures import Pictures
from hueproof.data.reading import Reader
from hueproof.data.sources import Files
from hueproof.data.yolo_projects import is_project, read_project
from hueproof.errors import InputError, some

SplitPictures = dict[str, Pictures]

_MASK_FOLDERS = ("masks", "mask", "segmentationclass", "segmentations", "segmentation", "anndir", "gt", "groundtruth")
_NOT_PICTURES = (*_MASK_FOLDERS, "segmentationobject", "segmentationclassvisualization", *LABEL_FOLDERS)
_NOT_LABELS = re.compile(r"submission|^(captions|person_keypoints|stuff|panoptic)_", re.I)
_SNIFFED = 20  # files of a kind in a folder


@dataclass(frozen=True)
class _Labels:
    """A file or folder of labels that was found, and how to read it."""

    path: Path
    read: Callable[[], SplitPictures]


def _mask_folders(folder: Folder) -> list[Folder]:
    """Folders of masks count as such only beside a folder of pictures, since `mask` can be a class."""
    has_images = any(plain_heading(x.name) in PICTURE_FOLDERS or is_split_name(x.name) for x in folder.folders)
    return [x for x in folder.folders if has_images and plain_heading(x.name) in _NOT_PICTURES and x.has_pictures()]


def _masks_beside(pictures: Sequence[Path]) -> set[Path]:
    """Roboflow puts `1_mask.png` beside `1.jpg`."""
    ending = re.compile(r"[_.-]mask\.png$", re.I)
    candidates = [path for path in pictures if ending.search(path.name)]
    stems = {path.stem for path in pictures} if candidates else set()
    return {path for path in candidates if MASK_ENDING.sub("", path.stem) in stems}


def pictures_in(folder: Folder) -> list[Path]:
    """All pictures below a folder that are not masks."""
    masks = {path for inner in folder.descend() for path in _masks_beside(inner.pictures)}
    pictures = folder.all_pictures(without={x for inner in folder.descend() for x in _mask_folders(inner)})
    return [path for path in pictures if path not in masks] if masks else pictures


def _stems_in(folder: Folder) -> Callable[[], Collection[str]]:
    return functools.cache(lambda: {path.stem for path in folder.all_pictures()})


def _has_sidecars(files: Sequence[Path]) -> bool:
    for suffix in SIDECARS:
        alike = [path for path in files if path.name.lower().endswith(suffix)]
        filled = (path for path in alike if path.is_file() and path.stat().st_size)  # a picture may have no objects
        if any(is_sidecar(path) for path, _ in zip(filled, range(_SNIFFED), strict=False)):
            return True
    return False


def _label_files(folder: Folder, stems: Callable[[], Collection[str]]) -> list[Path]:
    """The files directly in a folder that say something about several pictures."""
    own = {path.stem for path in folder.pictures} if folder.files else set()
    files = [path for path in folder.files if path.stem not in own or says_labels(path)]
    likely = [path for path in files if says_labels(path) or path.suffix.lower() in TABLES]
    others = [path for path in files if path.suffix.lower() in SIDECARS and not says_labels(path)][:_SNIFFED]
    return [path for path in sorted({*likely, *others}) if not is_sidecar(path) and is_label_file(path, stems)]


def _divided(pictures: Pictures, folder: Folder, reader: Reader) -> SplitPictures:
    if lists := dividing.split_lists(folder, for_masks=pictures.masks is not None):
        return dividing.by_lists(pictures, lists, reader)
    return dividing.by_folders(pictures, folder.path)


def read_label_folder(labels: Folder, pictures: Sequence[Path], reader: Reader) -> Pictures:
    """A folder with a mask, or a file of boxes, for each picture."""
    reader.paths.append(labels.path)
    given = set(pictures)
    masks = [path for path in labels.all_pictures() if path not in given]
    if masks and not _has_sidecars(labels.all_files()):
        return read_masks(labels.path, masks, pictures, reader)
    paired = pair_sidecars(labels.path, labels.all_files(), pictures, reader)
    return read_sidecars(labels.path, paired, pictures, reader)


def _merge(splits: SplitPictures, more: SplitPictures, sources: dict[str, Path], source: Path) -> None:
    for split, pictures in more.items():
        if split in splits:
            part = "all pictures" if split == WHOLE else f"the {split} split"
            raise InputError(f"{sources[split]} and {source} are both for {part}; give one in place of the folder")
        splits[split] = pictures
        sources[split] = source


def _read_files(files: Sequence[Path], folder: Folder, reader: Reader) -> SplitPictures:
    """Label files that are each for a split, or one that is for all."""
    chosen = [path for path in files if says_labels(path) or split_word(path.stem)] or files
    if len(chosen) > 1 and any(split_word(path.stem) for path in chosen):
        chosen = [path for path in chosen if split_word(path.stem)]
    for path in files:
        if path not in chosen:
            reader.remark(f"{path} lists pictures too, and is not used. To use it, give it in place of the folder.")
    # Files of one split, such as train.csv and train.json, must collide and not become two splits.
    split_of = {path: name_splits([path.stem])[path.stem] if split_word(path.stem) else WHOLE for path in chosen}
    present = {split_word(inner.name) for inner in folder.descend() if inner.pictures} - {None}
    splits: SplitPictures = {}
    sources: dict[str, Path] = {}
    for path in chosen:
        is_coco = path.suffix.lower() == ".json" and len(chosen) > 1
        if is_coco and present and split_word(path.stem) not in present and _none_found(path, folder):
            reader.leave_out("label files whose pictures are not here", [path])  # COCO's come in one archive
            continue
        found = read_label_file(path, reader)
        _merge(splits, {split_of[path]: found[WHOLE]} if WHOLE in found else found, sources, path)
    if not splits:
        raise InputError(f"none of the pictures that {chosen[0]} lists is in {folder.path}")
    return splits


def _none_found(path: Path, folder: Folder) -> bool:
    """Judged by the first pictures that a JSON file names, so that a large one need not be parsed."""
    with path.open("rb") as stream:
        listed = re.findall(rb'"file_name"\s*:\s*"(?:[^"]*/)?([^"/]+)"', stream.read(1 << 20))
    return bool(listed) and not {x.decode(errors="replace") for x in listed} & {x.name for x in folder.all_pictures()}


def _find_labels(folder: Folder, reader: Reader) -> list[_Labels]:
    """The sets of labels that belong to this folder itself, with the usual one first."""

    def from_folder(labels: Folder) -> _Labels:
        return _Labels(labels.path, lambda: _divided(read_label_folder(labels, pictures(), reader), folder, reader))

    def from_files(files: Sequence[Path]) -> list[_Labels]:
        return [_Labels(files[0], lambda: _read_files(files, folder, reader))] if files else []

    pictures = functools.cache(lambda: pictures_in(folder))
    stems = _stems_in(folder)
    apart = [inner for inner in folder.folders if plain_heading(inner.name) in LABEL_FOLDERS]
    projects = [
        _Labels(path, functools.partial(read_project, path, reader)) for path in folder.files if is_project(path)
    ]
    if len(projects) > 1:
        projects.sort(key=lambda project: project.path.stem not in ("data", "dataset", "obj"))
    sidecars = [from_folder(inner) for inner in apart if _has_sidecars(inner.all_files())]
    if _has_sidecars(folder.files):
        sidecars.append(from_folder(folder))
    masks = [from_folder(x) for x in _mask_folders(folder) if not re.search("object|visual", x.name, re.I)]
    if _masks_beside(folder.pictures):
        masks.append(from_folder(folder))
    files = [
        path
        for inner in (folder, *apart)
        for path in _label_files(inner, stems)
        if not dividing.is_split_list(path) and not (masks and path.name in CLASS_LISTS)
    ]
    if skipped := [path for path in files if _NOT_LABELS.search(path.stem)]:
        reader.leave_out("files that hold no classes or boxes of objects", skipped)
    documents = [path for path in files if path.suffix.lower() in (".json", ".xml") and path not in skipped]
    tables = [path for path in files if path not in documents and path not in skipped]
    boxes = (projects or sidecars) + from_files(documents)
    prefers_masks = not reader.objects and any(each.path.name.lower() == "masks" for each in masks)
    return (masks + boxes if prefers_masks else boxes + masks) + from_files(tables)


def _with_columns(splits: SplitPictures, table: SplitPictures) -> SplitPictures:
    """Give pictures that have their labels from elsewhere the columns of a table, and its splits if they have none."""
    rows = {path: (split, row) for split, part in table.items() for row, path in enumerate(files_of(part))}
    headings = dict.fromkeys(heading for part in table.values() for heading in part.columns)
    joined = {}
    for name, pictures in splits.items():
        paths = pictures.source.paths if isinstance(pictures.source, Files) else []
        found = [rows.get(path) for path in paths]
        columns = {
            heading: np.array(
                [table[x[0]].columns[heading][x[1]] if x and heading in table[x[0]].columns else "" for x in found],
                object,
            )
            for heading in headings
        }
        joined[name] = replace(pictures, columns={**columns, **pictures.columns}) if paths else pictures
    if set(joined) == {WHOLE} and WHOLE not in table and files_of(joined[WHOLE]):
        homes = np.array([rows.get(path, ("",))[0] for path in files_of(joined[WHOLE])])
        return {split: joined[WHOLE].take(np.flatnonzero(homes == split)) for split in table if split in homes}
    return joined


def _read_labelled(folder: Folder, found: Sequence[_Labels], reader: Reader) -> SplitPictures:
    splits = found[0].read()
    is_table = [each.path.suffix.lower() in TABLES for each in found]
    if is_table[0] and set(splits) == {WHOLE} and not splits[WHOLE].is_labelled:
        # A table of sites or captions describes the pictures, and leaves their labels to the folders.
        return _with_columns(_read_by_subfolders(folder, reader), splits)
    for other, is_a_table in zip(found[1:], is_table[1:], strict=True):
        if is_a_table:
            given = [path for part in splits.values() for path in files_of(part)]
            reader.paths.append(other.path)
            splits = _with_columns(splits, read_label_file(other.path, Reader(use_labels=False), given))
        reader.remark(f"The labels are those of {found[0].path}. For those of {other.path}, give it as --labels.")
    if set(splits) == {WHOLE} and found[0].path.is_file():
        splits = _divided(splits[WHOLE], folder, reader)
    used = {path for part in splits.values() for path in files_of(part)}
    images = folder.child(PICTURE_FOLDERS)
    for inner in [*folder.folders, *(images.folders if images else ())]:
        split = split_word(inner.name) if is_split_name(inner.name) else None
        if split is None or not (inside := pictures_in(inner)) or not used.isdisjoint(inside):
            continue
        if split not in splits or not splits[split].is_labelled:
            splits[split] = _only_split(inner, reader)  # such as test/ beside train.csv
            used.update(inside)
    reader.leave_out("pictures that the labels do not list", (x for x in pictures_in(folder) if x not in used))
    return splits


def _only_split(folder: Folder, reader: Reader) -> Pictures:
    splits = read_folder(folder, reader)
    if len(splits) > 1:
        raise InputError(f"{folder.path} holds several splits ({some(splits)}); give it by itself")
    return next(iter(splits.values()))


def _has_own_labels(folder: Folder, reader: Reader) -> bool:
    return reader.use_label_files and bool(_find_labels(folder, Reader()))


def _split_folders(folder: Folder, filled: Sequence[Folder], reader: Reader) -> list[Folder]:
    """The subfolders that are splits. One called `train` beside `bus` and `car` is a class."""
    named = [inner for inner in filled if is_split_name(inner.name)]
    others = [inner for inner in filled if inner not in named]
    if len({split_word(inner.name) for inner in filled} - {None}) > 1 and all(split_word(x.name) for x in filled):
        return list(filled)
    if not named:
        # Splits of any names show by each having its own labels. Boxes beside the pictures may be in class folders.
        are_sets = all(_has_own_labels(inner, reader) and not _has_sidecars(inner.files) for inner in filled)
        return list(filled) if are_sets and len(filled) > 1 else []
    classes = {each.name for inner in named for each in inner.folders}
    alike = [
        inner
        for inner in others
        if classes & {each.name for each in inner.folders}
        or _has_own_labels(inner, reader)
        or (len(named) > 1 and (split_word(inner.name) or inner.name.lower().startswith("unlabel")))
    ]
    if len(named) > 1 or len(alike) == len(others):
        return [inner for inner in filled if inner in named or inner in alike]
    if named[0].pictures:
        return []
    raise InputError(
        f"{folder.path}: cannot tell whether {named[0].name} is a split or a class beside {others[0].name}"
    )


def _refuse_stray_labels(folder: Folder, reader: Reader) -> None:
    """Folder names must not stand in for labels that lie further down."""
    stems = _stems_in(folder)
    for inner in folder.descend():
        if inner is folder:
            continue
        if _has_sidecars(inner.files):
            stray, what = folder.path if inner.pictures else inner.path, f"{inner.path} holds files of boxes"
        elif files := [path for path in _label_files(inner, stems) if path not in reader.paths]:
            stray, what = files[0], f"{files[0]} lists pictures"
        elif masks := _mask_folders(inner):
            stray, what = masks[0].path, f"{masks[0].path} holds masks"
        else:
            continue
        raise InputError(
            f"{what}, but the folders of {folder.path} could be the classes too. "
            f"Give --labels {stray} for the first, --labels folders for the second, or --labels none"
        )


def _holds_data(folder: Folder) -> bool:
    return folder.has_pictures() or any(is_idx(x) or x.suffix == ".parquet" or is_cifar(x) for x in folder.all_files())


def _read_by_subfolders(folder: Folder, reader: Reader) -> SplitPictures:
    masks = _mask_folders(folder)
    filled = [inner for inner in folder.folders if _holds_data(inner) and inner not in masks]
    if parts := _split_folders(folder, filled, reader):
        split_of = name_splits(inner.name for inner in parts)
        splits: SplitPictures = {}
        sources: dict[str, Path] = {}
        for inner in parts:
            _merge(splits, {split_of[inner.name]: _only_split(inner, reader)}, sources, inner.path)
        beside = [*folder.pictures, *folder.files, *(inner.path for inner in folder.folders if inner not in parts)]
        reader.leave_out("entries beside the splits", (path for path in beside if path not in reader.paths))
        return splits
    if len(filled) == 1 and not folder.pictures:
        (only,) = filled
        is_wrapper = sum(is_split_name(inner.name) for inner in only.folders) > 1 or not only.has_pictures()
        if (
            is_wrapper
            or (plain_heading(only.name) in PICTURE_FOLDERS and only.folders)
            or _has_own_labels(only, reader)
        ):
            return read_folder(only, reader)
    if not reader.use_labels and (pictures := pictures_in(folder)):
        return {WHOLE: Pictures.of(Files(pictures, folder.path))}
    if reader.use_label_files:
        _refuse_stray_labels(folder, reader)
    pictures_by_class = read_class_folders(folder, reader)
    if reader.use_label_files and (lists := dividing.split_lists(folder, for_masks=False)):
        return dividing.by_lists(pictures_by_class, lists, reader)
    return {WHOLE: pictures_by_class}


def read_folder(folder: Folder, reader: Reader) -> SplitPictures:
    """The pictures and labels in a folder of any layout, by split."""
    if is_camelyon(folder.path):
        return read_camelyon(folder.path, reader.left_out)
    if idx := [path for path in folder.files if is_idx(path)]:
        return read_idx(idx)
    if any(map(is_cifar, folder.files)):
        return read_cifar(folder.path)
    tables = [path for path in folder.files if path.suffix.lower() == ".parquet"]
    if tables or not folder.has_pictures() or folder.child(["data"]):
        inside = folder if not folder.has_pictures() else folder.child(["data"])
        tables = tables or [
            path for path in (inside.all_files() if inside else ()) if path.suffix.lower() == ".parquet"
        ]
    if tables and (reader.use_label_files or not folder.has_pictures()):
        from hueproof.data.parquet import read_parquet_files

        beside = [*folder.all_pictures(), *folder.all_files()]
        splits = read_parquet_files(tables, folder.path, reader)
        if not any(isinstance(part.source, Files) for part in splits.values()):
            reader.leave_out("entries beside the Parquet files", (path for path in beside if path not in set(tables)))
        return splits
    if reader.use_label_files and (found := _find_labels(folder, reader)):
        return _read_labelled(folder, found, reader)
    return _read_by_subfolders(folder, reader)


def read_with_labels(places: Sequence[Path], labels: Path, reader: Reader) -> SplitPictures:
    """Pictures, or folders of them, with the labels in a file or folder that was given apart."""
    if not labels.exists():
        raise InputError(f"{labels} does not exist")
    label_folder = scan(labels, {}) if labels.is_dir() else None
    folders = {place: scan(place, reader.left_out) for place in places if place.is_dir()}
    pictures = [path for place in places for path in (pictures_in(folders[place]) if place in folders else [place])]
    if label_folder and not any(place.resolve().is_relative_to(labels.resolve()) for place in places):
        masks = {path.resolve() for path in label_folder.all_pictures()}
        pictures = [path for path in pictures if path.resolve() not in masks] if masks else pictures
    elif label_folder:
        # The labels lie among the pictures, of which only those that are named as masks are masks.
        for inner in label_folder.descend():
            inner.pictures = sorted(_masks_beside(inner.pictures))
    pictures = list(dict.fromkeys(pictures))
    if not pictures:
        raise InputError(f"{places[0]} holds no pictures")
    if label_folder is None:
        splits = read_label_file(labels, reader, pictures)
    elif not _has_sidecars(label_folder.all_files()) and (files := _label_files(label_folder, frozenset)):
        raise InputError(f"{labels} holds no file for each picture; give one such as {files[0]} in place of the folder")
    else:
        splits = {WHOLE: read_label_folder(label_folder, pictures, reader)}
    if set(splits) == {WHOLE} and len(places) == 1 and folders:
        splits = _divided(splits[WHOLE], folders[places[0]], reader)
    used = {path for part in splits.values() for path in files_of(part)}
    reader.leave_out("pictures that the labels do not list", (path for path in pictures if path not in used))
    return splits
