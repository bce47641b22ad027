"""Finding the labels that belong to a folder, and reading each set of them."""

import functools
import itertools
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from hueproof.class_lists import plain_heading
from hueproof.data import dividing
from hueproof.data.dividing import SplitPictures
from hueproof.data.folders import Folder
from hueproof.data.label_files import pair_sidecars, read_label_file, read_sidecars
from hueproof.data.locating import LABEL_FOLDERS
from hueproof.data.mask_folders import (
    folder_of_split,
    holds_classes,
    mask_folders,
    masks_beside,
    pictures_in,
    split_of_masks,
)
from hueproof.data.masks import CLASS_LISTS, read_masks
from hueproof.data.names import WHOLE, name_splits, split_word
from hueproof.data.pictures import Pictures
from hueproof.data.reading import Reader
from hueproof.data.sniffing import SIDECARS, TABLES, is_label_file, is_sidecar, says_labels
from hueproof.data.yolo_projects import is_project, read_project
from hueproof.errors import InputError

Stems = Callable[[], Collection[str]]  # gives the names of a set's pictures, without their suffixes

_NOT_LABELS = re.compile(r"submission|^(captions|person_keypoints|stuff|panoptic)_", re.I)
_ANSWERS = re.compile(r"pred(s|ict|$)|results?|outputs?", re.I)  # a model's, in a table
_SNIFFED = 20  # files of a kind in a folder


@dataclass(frozen=True)
class Labels:
    """A file or folder of labels that was found, and how to read it."""

    path: Path
    read: Callable[[], SplitPictures]


def stems_in(folder: Folder) -> Stems:
    return functools.cache(lambda: {path.stem for inner in folder.descend() for path in inner.pictures})


def _of_one_picture(path: Path, stems: Stems) -> bool:
    return path.suffix.lower() in SIDECARS and (path.stem in stems() or Path(path.stem).stem in stems())


def has_sidecars(files: Sequence[Path], stems: Stems | None = None) -> bool:
    """Whether some of the files each hold the boxes of a picture, which with `stems` must be one of those."""
    for suffix in SIDECARS:
        alike = (path for path in files if path.name.lower().endswith(suffix))
        named = (path for path in alike if stems is None or _of_one_picture(path, stems))
        filled = (path for path in named if path.is_file() and path.stat().st_size)  # a picture may have no objects
        if any(map(is_sidecar, itertools.islice(filled, _SNIFFED))):
            return True
    return False


def label_files_in(folder: Folder, stems: Stems) -> list[Path]:
    """The files directly in a folder that say something about several pictures."""
    files = [path for path in folder.files if not _of_one_picture(path, stems)]
    likely = [path for path in files if says_labels(path) or path.suffix.lower() in TABLES]
    others = [path for path in files if path.suffix.lower() in SIDECARS and not says_labels(path)][:_SNIFFED]
    return [path for path in sorted({*likely, *others}) if not is_sidecar(path) and is_label_file(path, stems)]


def read_label_folder(labels: Folder, pictures: Sequence[Path], reader: Reader) -> Pictures:
    """A folder with a mask, or a file of boxes, for each picture."""
    reader.paths.append(labels.path)
    files = labels.all_files()
    masks = labels.all_pictures()
    if masks and not has_sidecars(files):
        given = set(pictures)
        if masks := [path for path in masks if path not in given]:
            return read_masks(labels.path, masks, pictures, reader)
    return read_sidecars(labels.path, pair_sidecars(labels.path, files, pictures, reader), pictures, reader)


def _none_found(path: Path, folder: Folder) -> bool:
    """Judged by the first pictures that a JSON file names, so that a large one need not be parsed."""
    with path.open("rb") as stream:
        listed = re.findall(rb'"file_name"\s*:\s*"(?:[^"]*/)?([^"/]+)"', stream.read(1 << 20))
    present = {picture.name for picture in folder.all_pictures()}
    return bool(listed) and present.isdisjoint(name.decode(errors="replace") for name in listed)


def _read_files(files: Sequence[Path], folder: Folder, reader: Reader) -> SplitPictures:
    """Label files that are each for a split, or one that is for all."""
    chosen = [path for path in files if split_word(path.stem)] or list(filter(says_labels, files)) or files
    for path in files:
        if path not in chosen:
            reader.remark(f"{path} lists pictures too, and is not used. To use it, give it in place of the folder.")
    present = {split_word(inner.name) for inner in folder.descend() if inner.pictures} - {None}
    parts = []
    for path in chosen:
        may_be_spare = path.suffix.lower() == ".json" and len(chosen) > 1 and split_word(path.stem) not in present
        if may_be_spare and _none_found(path, folder):
            reader.leave_out("label files whose pictures are not here", [path])  # COCO's come in one archive
            continue
        # Each file is named by itself, so that train.csv and train_v2.csv collide and do not become two splits.
        own_split = name_splits([path.stem])[path.stem] if split_word(path.stem) else WHOLE
        for split, pictures in read_label_file(path, reader).items():
            parts.append((own_split if split == WHOLE else split, pictures, path))
    if not parts:
        raise InputError(f"none of the pictures that {chosen[0]} lists is in {folder.path}")
    return dividing.gathered(parts)


def _read_masks_by_split(masks: Sequence[Folder], folder: Folder, reader: Reader) -> SplitPictures:
    parts = []
    for inner in masks:
        split = split_of_masks(inner)
        pictures = folder_of_split(folder, split)
        assert split is not None and pictures is not None
        parts.append((split, read_label_folder(inner, pictures.all_pictures(), reader), inner.path))
    return dividing.gathered(parts)


def _holds_something_else(path: Path) -> bool:
    is_answers = path.suffix.lower() in TABLES and _ANSWERS.search(path.stem) and not says_labels(path)
    return bool(is_answers or _NOT_LABELS.search(path.stem))


def _holds_sidecars(inner: Folder, stems: Stems) -> bool:
    """A folder that is named for labels counts even if they look wrong, so that its reader can say what is wrong."""
    if plain_heading(inner.name) in LABEL_FOLDERS:
        files = inner.all_files()
        return has_sidecars(files) or any(_of_one_picture(path, stems) for path in files)
    return not inner.has_pictures() and has_sidecars(inner.all_files(), stems)


def find_labels(folder: Folder, reader: Reader) -> list[Labels]:
    """The sets of labels that belong to this folder itself, with the usual one first."""
    stems = stems_in(folder)

    def in_folder(labels: Folder) -> Labels:
        def read() -> SplitPictures:
            return dividing.divided(read_label_folder(labels, pictures_in(folder), reader), folder, reader)

        return Labels(labels.path, read)

    def in_files(files: Sequence[Path]) -> list[Labels]:
        return [Labels(files[0], lambda: _read_files(files, folder, reader))] if files else []

    project_files = sorted(filter(is_project, folder.files), key=lambda path: path.stem not in ("data", "dataset"))
    if project_files and folder.has_pictures() and not any(x.suffix.lower() == ".txt" for x in folder.all_files()):
        project_files = []  # a project that classifies has only class folders
    projects = [Labels(path, functools.partial(read_project, path, reader)) for path in project_files]

    apart = [inner for inner in folder.folders if plain_heading(inner.name) in LABEL_FOLDERS]
    with_sidecars = [inner for inner in folder.folders if _holds_sidecars(inner, stems)]
    sidecars = [in_folder(inner) for inner in sorted(with_sidecars, key=lambda inner: inner not in apart)]
    if has_sidecars(folder.files, stems) or has_sidecars([x for x in folder.files if x.suffix.lower() == ".xml"]):
        sidecars.append(in_folder(folder))

    with_masks = list(filter(holds_classes, mask_folders(folder)))
    masks = [in_folder(inner) for inner in with_masks if not split_of_masks(inner) and inner not in with_sidecars]
    if by_split := list(filter(split_of_masks, with_masks)):
        masks.append(Labels(by_split[0].path, lambda: _read_masks_by_split(by_split, folder, reader)))
    if masks_beside(folder.pictures):
        masks.append(in_folder(folder))

    files = [
        path
        for inner in (folder, *apart)
        for path in label_files_in(inner, stems)
        if not dividing.is_split_list(path) and not (masks and path.name in CLASS_LISTS)
    ]
    spare = list(filter(_holds_something_else, files))
    reader.leave_out("files that are named as answers or as other labels", spare)
    reader.paths += spare
    files = [path for path in files if path not in spare]
    documents = [path for path in files if path.suffix.lower() in (".json", ".xml")]
    tables = [path for path in files if path not in documents]

    boxes = (projects or sidecars) + in_files(documents)
    prefers_masks = not reader.objects and any(each.path.name.lower() == "masks" for each in masks)
    return (masks + boxes if prefers_masks else boxes + masks) + in_files(tables)
