"""Masks in picture files: as class numbers, as a palette's indices or as colours."""

import os
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from hueproof.class_lists import ClassList
from hueproof.data.annotations import UNLABELLED, Masks
from hueproof.data.image import opened, upright
from hueproof.data.locating import PictureIndex, folder_above
from hueproof.data.mask_folders import MASK_ENDING, without_role
from hueproof.data.pictures import Pictures
from hueproof.data.reading import Reader
from hueproof.data.sources import Files, Source, stored_size
from hueproof.errors import InputError, some
from hueproof.files import PathLike
from hueproof.progress import task

CLASS_LISTS = (
    "classes.txt",
    "labelmap.txt",
    "class_names.txt",
    "label_colors.txt",
    "labels.txt",
    "class_dict.csv",
    "_classes.csv",
    "classes.csv",
    "classes.json",
    "id2label.json",
)

_SURVEYED = 32  # masks that show how a set with a class list is stored
_LEVELS_SEARCHED = 3  # above the masks
_MOST_COLORS = 64  # more than these, with no list of them, are the blends of a mask that was resized or compressed
_GREY = 0x010101  # a level times this is its colour
_VOC_VOID = 0xE0E0C0
_BINARY = ("background", "object")


def _packed(colors: np.ndarray) -> np.ndarray:
    """Colours (..., 3) as single numbers, which read as their hex codes."""
    wide = colors.astype(np.int32)
    return wide[..., 0] << 16 | wide[..., 1] << 8 | wide[..., 2]


def _voc_color(number: int) -> int:
    """Pascal VOC's palette deals the bits of a class number to the top bits of red, green and blue."""
    return sum((number >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8))


def _pixels(image: Image.Image, in_colors: bool) -> np.ndarray:
    """The stored numbers (H, W), or packed colours. Colour profiles mean nothing in a mask."""
    image = upright(image)
    if len(image.getbands()) == 1 and not in_colors:
        return np.asarray(image).astype(np.int32)
    pixels = np.asarray(image.convert("RGBA"))
    colors = _packed(pixels)
    opaque = pixels[..., 3] > 127
    if not opaque.all():  # what is transparent is the ground, whatever colour lies under it
        colors = np.where(opaque, colors if colors[opaque].any() else 255 * _GREY, 0)
    # A colour among greys keeps a number that no class has.
    return colors if in_colors else np.where(colors == (colors & 255) * _GREY, colors & 255, -1 - colors)


def read_object_mask(path: PathLike) -> np.ndarray:
    """Booleans (H, W) for the object in a mask: the opaque part if there is a transparent one, or else the brighter."""
    with opened(Path(path).expanduser(), str(path)) as stored:
        image = upright(stored)
        if image.has_transparency_data:
            opaque = np.asarray(image.convert("RGBA"))[..., 3] > 127
            if not opaque.all():
                return opaque
        is_deep = image.mode.startswith(("I", "F"))
        values = np.asarray(image) if is_deep else np.asarray(image.convert("RGB")).max(2)
    return values > values.max() / 3


@dataclass(frozen=True)
class Legend:
    """What the numbers or colours in a set's masks stand for."""

    classes: tuple[str, ...]
    numbers: Mapping[int, int]  # the class of each stored value
    in_colors: bool = False

    def classify(self, values: np.ndarray, name: str) -> np.ndarray:
        known = np.array(sorted(self.numbers))
        if not self.in_colors and values.min() >= 0 and values.max() <= UNLABELLED:
            classes = np.array([self.numbers.get(value, -1) for value in range(UNLABELLED + 1)], np.int16)[values]
        else:
            places = np.searchsorted(known, values).clip(max=len(known) - 1)
            classes = np.where(known[places] == values, np.array([self.numbers[x] for x in known])[places], -1)
        if classes.min() < 0:
            raise self._stranger(int(values[classes < 0][0]), name)
        return classes.astype(np.uint8)

    def _stranger(self, value: int, name: str) -> InputError:
        count = len(self.classes)
        if self.in_colors or value < 0:
            color = value if self.in_colors else -1 - value
            return InputError(
                f"{name} holds the colour #{color:06x}, which no class has. "
                "A mask must be saved without loss, and resized without blending"
            )
        if value == count:
            return InputError(
                f"{name} holds the number {value}, but the {count} classes count from 0. If 0 is the background, "
                f"put that first in the class list; if {value} is a class, put it last; unlabelled pixels are 255"
            )
        return InputError(f"{name} holds the number {value}, but there are {count} classes, and 255 is unlabelled")


@dataclass(frozen=True)
class StoredMasks(Masks):
    masks: Source
    pictures: Source
    legend: Legend

    def read(self, index: int) -> np.ndarray:
        name = self.masks.name(index)
        values = _read(self.masks, index, lambda image: _pixels(image, self.legend.in_colors))
        size = stored_size(next(self.pictures.read(np.array([index]))), self.pictures.name(index))
        if values.shape[::-1] != size:
            raise InputError("{} is {} by {} px, but its picture is {} by {}".format(name, *values.shape[::-1], *size))
        return self.legend.classify(values, name)


def _read(masks: Source, index: int, function: Callable[[Image.Image], np.ndarray]) -> np.ndarray:
    stored = next(masks.read(np.array([index])))
    assert isinstance(stored, Path | bytes)
    with opened(stored, masks.name(index)) as image:
        return function(image)


def _survey(masks: Source, indices: Sequence[int], in_colors: bool) -> Counter[int]:
    """How many pixels have each value."""
    counts: Counter[int] = Counter()
    with task("Reading masks", len(indices)) as advance:
        for index in indices:
            values, amounts = np.unique(_read(masks, index, lambda x: _pixels(x, in_colors)), return_counts=True)
            counts.update(dict(zip(values[:1000].tolist(), amounts.tolist(), strict=False)))
            advance()
    return counts


def _palettes_disagree(masks: Source, indices: Sequence[int]) -> bool:
    """A program that shrinks files gives each its own palette, and then only the colours mean something."""

    def used_entries(image: Image.Image) -> np.ndarray:
        if image.mode != "P":
            return np.zeros((0, 2), int)
        numbers, first = np.unique(np.asarray(image), return_index=True)
        return np.stack([numbers, _packed(np.asarray(image.convert("RGBA")).reshape(-1, 4)[first])], 1)

    entries = np.unique(np.concatenate([_read(masks, index, used_entries) for index in indices]), axis=0)
    return len(entries) > len(set(entries[:, 0]))


def _binary(names: tuple[str, ...]) -> tuple[str, ...]:
    return names if len(names) == 2 else (_BINARY[0], *(names or _BINARY[1:]))


def _number_legend(counts: Counter[int], names: tuple[str, ...], reader: Reader) -> Legend:
    values = set(counts)
    extreme = sum(count for value, count in counts.items() if not 32 <= value < 224)
    is_blurred = len(values) > 8 and any(128 <= value < 255 for value in values) and extreme > 0.8 * counts.total()
    if len(names) <= 2 and max(values) >= 224 and max(values) <= 255 and (values <= {0, 255} or is_blurred):
        reader.remark("The masks are black and white, so white is taken as the object, and not as unlabelled.")
        return Legend(_binary(names), {x: int(x > 127) for x in (range(256) if is_blurred else (0, 255))})
    unlabelled = {UNLABELLED: UNLABELLED, 65535: UNLABELLED}
    used = sorted(values - set(unlabelled))
    if len(names) == 1 and used[-1:] == [1]:
        names = _binary(names)
    if names:
        return Legend(names, {number: number for number in range(len(names))} | unlabelled)
    reader.remark("The masks have no classes.txt, so their classes are named by their numbers.")
    if used and used[-1] < min(UNLABELLED, 8 * len(used) + 32):
        return _number_legend(counts, tuple(map(str, range(max(2, used[-1] + 1)))), reader)
    # Levels such as 0, 128 and 255 were chosen to be seen, so 255 is a class too.
    return Legend(tuple(map(str, sorted(values))), {value: number for number, value in enumerate(sorted(values))})


def _color_legend(colors: set[int], listed: ClassList | None, name: str, reader: Reader) -> Legend:
    names = listed.names if listed else ()
    voc = {_voc_color(number): number for number in range(len(names))} | {_VOC_VOID: UNLABELLED}
    if listed and listed.colors:
        numbers = {int(_packed(np.array(color))): number for number, color in enumerate(listed.colors)}
        return Legend(names, {_VOC_VOID: UNLABELLED} | numbers, in_colors=True)
    if len(names) in (1, 2) and len(colors - {0}) == 1:
        return Legend(_binary(names), {0: 0, max(colors): 1}, in_colors=True)
    if names and colors <= set(voc):
        reader.remark(
            "The colours of the masks are read by Pascal VOC's palette; a class list with colours overrides it."
        )
        return Legend(names, voc, in_colors=True)
    if names:
        shown = some((f"#{color:06x}" for color in sorted(colors)), 3)
        raise InputError(
            f"{name} holds colours ({shown}), but the class list does not say which class has which. "
            "Write each line of it as a name and then red, green and blue from 0 to 255"
        )
    reader.remark("The masks have no list of classes and colours, so their classes are named by their colours.")
    ordered = sorted(colors)
    return Legend(tuple(f"#{x:06x}" for x in ordered), {x: number for number, x in enumerate(ordered)}, in_colors=True)


def _find_legend(masks: Source, listed: ClassList | None, reader: Reader) -> Legend:
    if listed and listed.first_number == 1:
        colors = ((0, 0, 0), *listed.colors) if listed.colors else ()
        listed = ClassList((_BINARY[0], *listed.names), colors=colors)
    names = listed.names if listed else ()
    few = range(0, len(masks), 1 + len(masks) // _SURVEYED)
    surveyed = few if len(names) > 2 else range(len(masks))  # a small object may be missing from most masks
    counts = _survey(masks, surveyed, in_colors=False)
    in_colors = min(counts) < 0 or _palettes_disagree(masks, few)
    if in_colors or (listed and listed.colors):
        found = set(_survey(masks, surveyed, in_colors=True))
        legend = _color_legend(found, listed, masks.name(0), reader)
        if in_colors or found <= set(legend.numbers):
            return legend
    return _number_legend(counts, names, reader)


def with_masks(pictures: Source, masks: Source, listed: ClassList | None, reader: Reader) -> Pictures:
    """A source with a mask for each of its pictures."""
    legend = _find_legend(masks, listed, reader)
    if len(legend.classes) > (UNLABELLED if listed or not legend.in_colors else _MOST_COLORS):
        cause = (
            f"at most {UNLABELLED} can be used" if listed else "save masks without loss, and resize without blending"
        )
        raise InputError(f"masks such as {masks.name(0)} have {len(legend.classes)} classes or more; {cause}")
    stored = StoredMasks(masks, pictures, legend)
    for index in range(0, len(masks), 1 + len(masks) // _SURVEYED):
        stored.read(index)  # so that a wrong class list or size fails now
    named = replace(Pictures.of(pictures), classes=legend.classes, masks=stored)
    return named.with_classes(tuple(dict.fromkeys(legend.classes)))


def find_class_list(masks: Path) -> Path | None:
    """The class list in a folder of masks, or in one of the nearest folders above it. One with colours comes first."""
    folder = masks
    for _ in range(1 + _LEVELS_SEARCHED):
        found = [folder / name for name in CLASS_LISTS if os.path.isfile(folder / name)]  # noqa: PTH113
        if found:
            return next((path for path in found if re.search("map|colors|dict", path.name)), found[0])
        folder = folder_above(folder)
    return None


def _pictures_of(masks: Sequence[Path], folder: Path, pictures: Sequence[Path]) -> list[Path | None]:
    index = PictureIndex(pictures)
    names = [os.path.splitext(os.path.relpath(mask, folder))[0] for mask in masks]  # noqa: PTH122
    found = index.find_all(names)
    if None in found:
        shortened = index.find_all([MASK_ENDING.sub("", name) for name in names])
        found = [path or other for path, other in zip(found, shortened, strict=True)]
    if any(found):
        return found
    plain = {without_role(picture.stem): picture for picture in pictures}
    return [plain.get(without_role(mask.stem)) for mask in masks] if len(plain) == len(pictures) else found


def read_masks(folder: Path, masks: Sequence[Path], pictures: Sequence[Path], reader: Reader) -> Pictures:
    """The pictures that have a mask of their name, which may say that it is a mask."""
    masks = [mask for mask in masks if mask.stem.endswith("labelTrainIds")] or masks  # Cityscapes has several kinds
    found = _pictures_of(masks, folder, pictures)
    mask_of: dict[Path, Path] = {}
    for mask, picture in zip(masks, found, strict=True):
        if picture is None:
            reader.leave_out("masks without a picture", [mask])
        elif mask_of.setdefault(picture, mask) != mask:
            raise InputError(f"{picture} has two masks, {mask_of[picture]} and {mask}")
    if not mask_of:
        raise InputError(f"no mask in {folder} has the name of a picture, such as {pictures[0].stem}")
    kept = [picture for picture in pictures if picture in mask_of]
    listed = reader.class_list(find_class_list(folder))
    return with_masks(Files(kept), Files([mask_of[picture] for picture in kept]), listed, reader)
