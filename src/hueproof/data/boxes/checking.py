"""Checking listed boxes against their pictures."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hueproof.class_lists import clean_name
from hueproof.data.annotations import BoxDetails, Boxes, Corners
from hueproof.data.boxes.listing import BoxList, Enclosure, Entry, ListedPicture, scaled
from hueproof.data.names import WHOLE, sort_classes, two_spellings
from hueproof.data.pictures import Pictures
from hueproof.data.reading import Reader
from hueproof.data.sources import Files, Source, stored_size
from hueproof.errors import InputError

UNNAMED = "object"  # the class of boxes that have none

_OVERHANG = 0.05  # of the picture's side; a box that reaches no further past the edge is cut to it
_ENCLOSURE_OVERHANG = 0.5
_SLACK = 2  # px
_MOST_REPORTED = 20
_MOST_SIZES_CHECKED = 500  # when a set is opened; the others are checked when their boxes are read

Size = tuple[int, int]


def _real_size(source: Source, index: int, listed: ListedPicture) -> Size:
    size = stored_size(next(source.read(np.array([index]))), source.name(index))
    if listed.size not in (None, size):
        is_turned = listed.size == size[::-1]
        raise InputError(
            "{}: {} is listed as {} by {} px, but is {} by {}".format(listed.where, listed.name, *listed.size, *size)
            + (" as it is shown. Boxes must count from the picture after its orientation tag" if is_turned else "")
        )
    return size


@dataclass(frozen=True)
class ListedBoxes(Sequence[Boxes]):
    """Checked boxes, which become arrays when they are asked for, so that a large set opens quickly."""

    source: Source
    pictures: Sequence[ListedPicture]
    numbers: Mapping[str, int]  # of the classes
    color_is_class: bool
    measured: dict[int, Size]  # the real sizes that are known so far

    def __len__(self) -> int:
        return len(self.pictures)

    def __getitem__(self, index: Any) -> Any:
        listed = self.pictures[index]
        entries = listed.entries
        corners = np.zeros((0, 4))
        if entries:
            if index not in self.measured:
                self.measured[index] = _real_size(self.source, index, listed)
            size = self.measured[index]
            corners = np.array([entry.corners or (0, 0, *size) for entry in entries], np.float64)
            corners *= size * 2 if listed.in_fractions else 1
        colors = [entry.name if self.color_is_class else entry.color for entry in entries]
        return Boxes(
            corners=corners,
            labels=np.array([self.numbers[entry.name] for entry in entries], np.int64),
            crowds=np.array([entry.is_crowd for entry in entries], bool),
            details=tuple(
                BoxDetails(entry.where, color, entry.color_boxes, is_whole=entry.corners is None)
                for entry, color in zip(entries, colors, strict=True)
            ),
        )


def _cut(corners: Corners, size: Size, in_fractions: bool) -> Corners | None:
    """The part inside the picture, or None if that is empty. Raises `ValueError` with what is wrong with the box."""
    left, top, right, bottom = corners
    width, height = (1, 1) if in_fractions else size
    if in_fractions and max(corners) > 2:
        raise ValueError("seems to be in pixels, but YOLO boxes are in fractions of the picture")
    if right < left or bottom < top:
        raise ValueError("is empty: its width or its height is negative")
    if right == left or bottom == top:
        return None
    if not in_fractions and max(corners) <= 1.01 and min(size) > 1:
        raise ValueError("seems to be in fractions of the picture, but must be in pixels")
    overhangs = (max(-left, right - width) / width, max(-top, bottom - height) / height)
    allowed = _ENCLOSURE_OVERHANG if isinstance(corners, Enclosure) else _OVERHANG
    if any(overhang > max(allowed, _SLACK / side) for overhang, side in zip(overhangs, size, strict=True)):
        in_px = scaled(corners, *size) if in_fractions else corners
        place = "from ({:.6g}, {:.6g}) to ({:.6g}, {:.6g})".format(*in_px)
        raise ValueError(f"{place} reaches outside the picture, which is {size[0]} by {size[1]} px")
    inside = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
    return inside if inside[0] < inside[2] and inside[1] < inside[3] else None


def _fitted(entry: Entry, size: Size, in_fractions: bool) -> Entry | None:
    try:
        box = _cut(entry.corners, size, in_fractions) if entry.corners else (0, 0, *size)
    except ValueError as error:
        raise ValueError(f"the box {error}") from None
    if box is None:
        return None
    patches = []
    for corners in entry.color_boxes:
        try:
            patch = _cut(corners, size, in_fractions)
        except ValueError as error:
            raise ValueError(f"the colour box {error}") from None
        if patch is None:
            raise ValueError("the colour box is empty")
        if min(patch[0] - box[0], patch[1] - box[1], box[2] - patch[2], box[3] - patch[3]) < -_SLACK:
            raise ValueError("the colour box is not inside its object's box; both count from the picture's corner")
        patches.append(patch)
    return entry._replace(corners=entry.corners and box, color_boxes=tuple(patches))


def _plainly_fits(entry: Entry, listed: ListedPicture) -> bool:
    """Whether a box is right as it stands, which can be told without opening the picture."""
    if entry.corners is None or entry.color_boxes:
        return not entry.color_boxes
    left, top, right, bottom = entry.corners
    if listed.in_fractions:
        return 0 <= left < right <= 1 and 0 <= top < bottom <= 1
    width, height = listed.size or (0, 0)
    return 0 <= left < right <= width and 0 <= top < bottom <= height and max(right, bottom) > 1.01


def _check(source: Source, boxes: BoxList, measured: dict[int, Size], reader: Reader) -> None:
    """Cut the boxes to their pictures, leave out the empty and the repeated, and name all that are wrong."""
    problems = []
    step = 1 + len(source) // _MOST_SIZES_CHECKED
    for index, listed in enumerate(boxes.pictures):
        doubtful = {entry for entry in listed.entries if not _plainly_fits(entry, listed)}
        needs_size = index % step == 0 if listed.size else bool(doubtful)
        try:
            if needs_size and listed.entries and index not in measured:
                measured[index] = _real_size(source, index, listed)
        except InputError as error:
            problems.append(str(error))
            continue
        kept: dict[tuple[Any, ...], Entry] = {}
        for entry in listed.entries:
            try:
                fitted = (
                    _fitted(entry, listed.size or measured[index], listed.in_fractions) if entry in doubtful else entry
                )
            except ValueError as error:
                problems.append(f"{entry.where}: {error}")
                continue
            if fitted is None:
                reader.leave_out("empty boxes", [entry.where])
            elif kept.setdefault(fitted[1:], fitted) is not fitted:
                reader.leave_out("repeated boxes", [entry.where])
        listed.entries = list(kept.values())
    if problems:
        _refuse(problems, boxes.hint)


def _refuse(problems: Sequence[str], hint: str = "") -> None:
    heading = [f"{len(problems)} boxes cannot be used:"] if len(problems) > 1 else []
    raise InputError("\n  ".join([*heading, *problems[:_MOST_REPORTED], *([hint] if hint else [])]))


def with_boxes(source: Source, boxes: BoxList, reader: Reader, sizes: Sequence[Size] = ()) -> Pictures:
    """A source with the boxes that are listed for each of its pictures. Without any box, it is unlabelled."""
    headings = dict.fromkeys(heading for listed in boxes.pictures for heading in listed.cells)
    columns = {name: np.array([listed.cells.get(name, "") for listed in boxes.pictures], object) for name in headings}
    pictures = replace(Pictures.of(source), columns=columns)
    if not reader.use_labels or not any(listed.entries for listed in boxes.pictures):
        return pictures
    first = next(listed.entries[0] for listed in boxes.pictures if listed.entries)
    measured = dict(enumerate(sizes))
    _check(source, boxes, measured, reader)
    entries = list(itertools.chain.from_iterable(listed.entries for listed in boxes.pictures))
    if not entries:
        raise InputError(f"{first.where}: the box is empty, and so are all the others")
    names = {name: clean_name(name) or UNNAMED for name in {entry.name for entry in entries}}
    if pair := two_spellings(sorted(names)):
        reader.remark(f"{pair[0]!r} and {pair[1]!r} are taken as two classes. If they are one, spell them alike.")
    if "" in names and len(names) > 1:
        where = next(entry.where for entry in entries if not entry.name)
        reader.remark(f"Some boxes have no class, and are called {UNNAMED!r}: {where} is one.")
    declared = tuple(dict.fromkeys(map(clean_name, boxes.classes)))
    classes = declared + sort_classes(set(names.values()) - set(declared))
    places = {name: number for number, name in enumerate(classes)}
    listed_boxes = ListedBoxes(
        source=source,
        pictures=boxes.pictures,
        numbers={name: places[cleaned] for name, cleaned in names.items()},
        color_is_class=not boxes.is_numbered and not any(entry.color for entry in entries),
        measured=measured,
    )
    return replace(pictures, classes=classes, boxes=listed_boxes, class_ids=boxes.class_ids)


def boxes_by_split(
    listing: Path, boxes: BoxList, found: Sequence[Path | None], reader: Reader, all_needed: bool
) -> dict[str, Pictures]:
    """The listed pictures, which were `found` in these files, by the splits that the list names."""
    merged: dict[Path, ListedPicture] = {}
    problems = []
    for listed, path in zip(boxes.pictures, found, strict=True):
        if path is None and all_needed:
            where = listed.entries[0].where if listed.entries else listed.where
            problems.append(f"{where}: there is no picture {listed.name!r} near {listing}")
        elif path is None:
            reader.leave_out("boxes of other pictures", (entry.where for entry in listed.entries))
        elif (first := merged.setdefault(path, listed)) is not listed:
            if first.split != listed.split:
                problems.append(f"{listed.where}: {listed.name} is in the split {first.split} too")
            elif first.in_fractions != listed.in_fractions:
                problems.append(f"{listed.where}: {listed.name} is listed in {first.where} too")
            first.entries += listed.entries
    if problems:
        _refuse(problems)
    if not merged:
        raise InputError(f"{listing} has no boxes for these pictures")
    splits: dict[str, dict[Path, ListedPicture]] = {}
    for path, listed in merged.items():
        splits.setdefault(listed.split or WHOLE, {})[path] = listed
    return {
        split: with_boxes(Files(list(part)), replace(boxes, pictures=list(part.values())), reader)
        for split, part in splits.items()
    }
