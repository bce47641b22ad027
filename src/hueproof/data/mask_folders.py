"""Telling masks from pictures, by where they lie and what they are called."""

import re
from collections.abc import Sequence
from pathlib import Path

from hueproof.class_lists import plain_heading
from hueproof.data.folders import PICTURE_FOLDERS, Folder
from hueproof.data.names import SPLIT_NAMES, is_split_name, split_word

MASK_ENDING = re.compile(r"[_.-](masks?|seg|segmentation|gt|labels?|L|labelTrainIds)$", re.I)

_CLASS_MASKS = re.compile(r"masks?|labels?|ann(s|dir|otations?)?|segmentation(s|class)?|gt(fine)?|groundtruths?")
_OTHER_MASKS = ("segmentationobject", "segmentationclassvisualization")
_FOR_A_SPLIT = re.compile(rf"({'|'.join(SPLIT_NAMES)})(masks?|labels?|annot|annotations?|gt)")
_ROLE = re.compile(r"(?<![a-z])(ima?ge?|rgb|leftImg8bit|mask|seg|gt|label|(gtFine_)?label(Train)?Ids)(?![a-z])", re.I)
_BESIDE = re.compile(r"[_.-]mask\.png$", re.I)


def without_role(stem: str) -> str:
    """What a picture's name and its mask's share, such as the 7 of `img_7` and `mask_7`."""
    return _ROLE.sub("", stem).strip("_.- ")


def split_of_masks(folder: Folder) -> str | None:
    """The split that a folder such as `train_masks` or `valannot` is for."""
    match = _FOR_A_SPLIT.fullmatch(plain_heading(folder.name))
    return SPLIT_NAMES[match[1]] if match else None


def folder_of_split(folder: Folder, split: str | None) -> Folder | None:
    return next((x for x in folder.folders if is_split_name(x.name) and split_word(x.name) == split), None)


def _mirrors_a_sibling(masks: Folder, folder: Folder) -> bool:
    siblings = [inner for inner in folder.folders if inner is not masks]
    if any("mask" in inner.name.lower() for inner in siblings):  # the classes of pictures of faces
        return False
    stems = {MASK_ENDING.sub("", path.stem) for path in masks.all_pictures() if path.suffix.lower() != ".jpg"}
    return bool(stems) and any(stems <= {path.stem for path in inner.all_pictures()} for inner in siblings)


def mask_folders(folder: Folder) -> list[Folder]:
    """The subfolders that hold masks. A name is not enough, since `mask` can be a class."""
    names = {inner: plain_heading(inner.name) for inner in folder.folders}
    named = [inner for inner, name in names.items() if _CLASS_MASKS.fullmatch(name) or name in _OTHER_MASKS]
    if any(name in PICTURE_FOLDERS for name in names.values()):
        found = [inner for inner, name in names.items() if inner in named or name.endswith(("mask", "masks"))]
    else:
        found = [x for x in named if any(map(is_split_name, names.values())) or _mirrors_a_sibling(x, folder)]
    found += [inner for inner in names if (split := split_of_masks(inner)) and folder_of_split(folder, split)]
    return [inner for inner in dict.fromkeys(found) if inner.has_pictures()]


def holds_classes(masks: Folder) -> bool:
    """Pascal VOC and its imitators also have masks of single objects, and drawings."""
    return plain_heading(masks.name) not in _OTHER_MASKS


def masks_beside(pictures: Sequence[Path]) -> set[Path]:
    """Roboflow puts `1_mask.png` beside `1.jpg`."""
    candidates = [path for path in pictures if _BESIDE.search(path.name)]
    stems = {path.stem for path in pictures} if candidates else set()
    return {path for path in candidates if MASK_ENDING.sub("", path.stem) in stems}


def pictures_in(folder: Folder) -> list[Path]:
    """All pictures below a folder that are not masks."""
    beside = {path for inner in folder.descend() for path in masks_beside(inner.pictures)}
    pictures = folder.all_pictures(without={masks for inner in folder.descend() for masks in mask_folders(inner)})
    return [path for path in pictures if path not in beside] if beside else pictures
