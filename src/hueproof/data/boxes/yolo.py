"""Boxes in YOLO's and Darknet's text files."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hueproof.class_lists import ClassList, read_yaml
from hueproof.data.annotations import Corners
from hueproof.data.boxes.listing import (
    BoxList,
    Entry,
    ListedPicture,
    around_outline,
    around_turned,
    from_centre,
    from_corners,
    numbers_in,
    scaled,
)
from hueproof.data.image import upright_size
from hueproof.data.locating import folder_above
from hueproof.data.reading import Reader
from hueproof.data.tables import LISTED_PICTURE, read_lines
from hueproof.errors import InputError

CLASS_LISTS = ("classes.txt", "obj.names", "_darknet.labels", "_classes.txt", "data.yaml", "dataset.yaml", "data.yml")

_CLASS_NUMBER = re.compile(r"\d{1,9}(\.0*)?")
_LEVELS_SEARCHED = 3  # above the labels
_SIXTH_NUMBER = (
    "YOLO lines of six columns are read as class cx cy w h confidence. If the confidence comes second, "
    "give --yolo-columns confidence-second; if the last number is an angle, degrees or radians."
)


def _has_names(path: Path) -> bool:
    if not os.path.isfile(path):  # noqa: PTH113
        return False
    return path.suffix not in (".yaml", ".yml") or re.search(rb"""names["']?\s*:""", path.read_bytes()) is not None


def _class_list_in(folder: Path, is_near: bool) -> Path | None:
    if found := next(filter(_has_names, (folder / name for name in CLASS_LISTS)), None):
        return found
    others = [path for pattern in ("*.names", "*.yaml", "*.yml") for path in folder.glob(pattern)] if is_near else []
    lists = list(filter(_has_names, others))
    return lists[0] if len(lists) == 1 else None


def find_class_list(labels: Path) -> Path | None:
    """The class list in a folder of labels, or in one of the nearest folders above it."""
    folder = labels
    for level in range(_LEVELS_SEARCHED):
        if found := _class_list_in(folder, is_near=level < 2 or labels.parent.name == "labels"):
            return found
        folder = folder_above(folder)
    return None


@dataclass(frozen=True)
class YoloReader:
    reader: Reader
    names: ClassList | None
    has_keypoints: bool = False

    @classmethod
    def with_names_from(cls, class_list: Path | None, reader: Reader) -> YoloReader:
        is_yaml = class_list is not None and class_list.suffix.lower() in (".yaml", ".yml")
        settings = read_yaml(class_list) if class_list and is_yaml else {}
        return cls(reader, reader.class_list(class_list), isinstance(settings, dict) and "kpt_shape" in settings)

    def box_list(self, pictures: list[ListedPicture]) -> BoxList:
        return BoxList(
            pictures=pictures,
            classes=self.names.names if self.names else (),
            is_numbered=self.names is None and all(x.name.isdecimal() for each in pictures for x in each.entries),
            hint=_SIXTH_NUMBER if _SIXTH_NUMBER in self.reader.remarks else "",
        )

    def class_name(self, where: str, cell: str) -> str:
        number = int(float(cell))
        if self.names is None:
            return str(number)
        place = number - self.names.first_number
        if not 0 <= place < len(self.names.names) or place in self.names.skipped:
            raise InputError(
                f"{where}: class {number} has no name; "
                f"there are {len(self.names.names)} names, counted from {self.names.first_number}"
            )
        return self.names.names[place]

    def _six_numbers(self, where: str, numbers: list[float], picture: Path) -> Corners:
        columns = self.reader.yolo_columns
        if columns in ("degrees", "radians"):
            width, height = upright_size(picture, str(picture))
            upright = scaled(from_centre(where, numbers[:4]), width, height)
            degrees = numbers[4] if columns == "degrees" else math.degrees(numbers[4])
            return scaled(around_turned(where, upright, degrees), 1 / width, 1 / height)
        confidence = numbers.pop(0 if columns == "confidence-second" else -1)
        if not 0 <= confidence <= 1:
            raise InputError(f"{where}: {confidence:g} is no confidence. {_SIXTH_NUMBER}")
        if columns is None:
            self.reader.remark(_SIXTH_NUMBER)
        return from_centre(where, numbers)

    def _corners(self, where: str, cells: Sequence[str], picture: Path) -> Corners:
        if len(cells) == 4:
            return from_centre(where, cells)
        numbers = numbers_in(where, cells, None)
        if len(numbers) == 5:
            return self._six_numbers(where, numbers, picture)
        visibilities = set(numbers[6::3]) if len(numbers) % 3 == 1 else set()
        if self.has_keypoints or (visibilities <= {0, 1, 2} and (2 in visibilities or not any(numbers[4:]))):
            return from_centre(where, numbers[:4])
        if len(numbers) % 2:
            numbers.pop(0 if self.reader.yolo_columns == "confidence-second" else -1)
            if self.reader.yolo_columns is None:
                self.reader.remark("The odd number after a YOLO outline is taken as a confidence; see --yolo-columns.")
        if len(numbers) == 6:
            self.reader.remark("YOLO lines with a class and six numbers are read as the outlines of triangles.")
        return around_outline(where, numbers)

    def read(self, path: Path, picture: Path) -> ListedPicture:
        """Lines of a class and a box or an outline, in fractions; or DOTA's lines of four corners in px and a name."""
        self.reader.honour("yolo_columns")
        listed = ListedPicture(picture.name, str(path), in_fractions=True)
        for line, text in read_lines(path):
            if text.startswith(("#", "imagesource:", "gsd:")):
                continue
            where = f"{listed.where}, line {line}"
            cells = text.split()
            is_dota = len(cells) in (9, 10) and cells[8][0].isalpha() and not (listed.entries and listed.in_fractions)
            if is_dota:
                listed.in_fractions = False
                listed.entries.append(Entry(where, around_outline(where, cells[:8]), cells[8]))
            elif len(cells) >= 5 and _CLASS_NUMBER.fullmatch(cells[0]) and listed.in_fractions:
                corners = self._corners(where, cells[1:], picture)
                listed.entries.append(Entry(where, corners, self.class_name(where, cells[0])))
            else:
                raise InputError(f"{where}: expected a class number and then cx cy w h, not {text[:60]!r}")
        return listed

    def read_one_file(self, path: Path) -> BoxList:
        """Keras-YOLO's one file for all pictures, with lines of `picture left,top,right,bottom,class ...` in px."""
        pictures = []
        for line, text in read_lines(path):
            where = f"{path}, line {line}"
            match = LISTED_PICTURE.fullmatch(text)
            boxes = [box.split(",") for box in (match[2] or "").split()] if match else []
            if not match or not all(len(box) == 5 and _CLASS_NUMBER.fullmatch(box[4]) for box in boxes):
                raise InputError(f"{where}: expected a picture and then left,top,right,bottom,class for each box")
            entries = [Entry(where, from_corners(where, box[:4]), self.class_name(where, box[4])) for box in boxes]
            pictures.append(ListedPicture(match[1], where, entries))
        return self.box_list(pictures)
