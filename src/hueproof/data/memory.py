"""Pictures and labels from Python: tensors, lists, data sets, loaders and streams."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils import data as loading

from hueproof.data.annotations import UNLABELLED, Masks
from hueproof.data.boxes.checking import with_boxes
from hueproof.data.boxes.listing import BoxList, Entry, ListedPicture, expecting, from_corners
from hueproof.data.boxes.table_rows import listed_objects
from hueproof.data.dividing import files_of
from hueproof.data.locating import PictureIndex
from hueproof.data.pictures import Pictures
from hueproof.data.reading import Reader, class_name
from hueproof.data.sources import Files, InMemory, Source, picture_in, to_picture
from hueproof.errors import InputError

MOST_STREAMED = 4 << 30  # bytes of pictures

_LABEL_KEYS = ("label", "labels", "target", "mask", "annotation", "objects")
_OVERHEAD = 1024  # bytes that a picture in a list costs besides its pixels


def _array(value: Any) -> np.ndarray:
    return value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else np.asarray(value)


def _label_in(item: Any) -> Any:
    if isinstance(item, Mapping):
        return item if "boxes" in item else next((item[key] for key in _LABEL_KEYS if key in item), None)
    return item[1] if isinstance(item, tuple | list) and len(item) > 1 else None


def _is_one_picture(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return value.ndim == 3 and len(value) in (1, 3)
    if isinstance(value, np.ndarray):
        return value.ndim == 3 and value.shape[2] == 3
    return isinstance(value, Image.Image)


def _is_pair(data: Any) -> bool:
    """Whether this is `(pictures, labels)`, and not two pictures or two labelled pictures."""
    if not isinstance(data, tuple) or len(data) != 2 or not all(hasattr(part, "__len__") for part in data):
        return False
    if isinstance(data[0], str | Mapping) or (isinstance(data[0], tuple) and not _is_one_picture(data[0][-1])):
        return False
    return not (_is_one_picture(data[0]) and _is_one_picture(data[1]))


def _corners_in(boxes: Any) -> list[list[float]]:
    if hasattr(boxes, "canvas_size"):  # torchvision's BoundingBoxes know their format
        from torchvision.transforms.v2.functional import convert_bounding_box_format

        boxes = convert_bounding_box_format(boxes, new_format="XYXY")
    corners = _array(boxes)
    return [] if corners.size == 0 else np.atleast_2d(corners).tolist()


def _entries(where: str, label: Any, names: Sequence[str]) -> list[Entry]:
    """From corners (N, 4), torchvision's `boxes` and `labels`, COCO's annotations or Hugging Face's objects."""
    with expecting("boxes must be, as left, top, right and bottom in px", where):
        if isinstance(label, Mapping) and "bbox" in label:
            return listed_objects(where, dict(label), names)
        if isinstance(label, list) and label and isinstance(label[0], Mapping):
            return listed_objects(where, label, names)
        record = label if isinstance(label, Mapping) else {"boxes": label}
        corners = _corners_in(record["boxes"])
        classes = _array(record.get("labels", [""] * len(corners))).tolist()
        crowds = _array(record.get("iscrowd", [0] * len(corners))).tolist()
        if not len(corners) == len(classes) == len(crowds):
            raise InputError(f"{where} has {len(corners)} boxes but {len(classes)} labels")
        if names and (wrong := [x for x in classes if isinstance(x, int) and not 0 <= x < len(names)]):
            raise InputError(f"{where}: class {wrong[0]} has no name; there are {len(names)} names, counted from 0")
        return [
            Entry(
                where=f"{where}, box {number}",
                corners=from_corners(f"{where}, box {number}", box),
                name=names[name] if names and isinstance(name, int) else str(name),
                is_crowd=bool(crowd),
            )
            for number, (box, name, crowd) in enumerate(zip(corners, classes, crowds, strict=True))
        ]


def _with_boxes(source: Source, labels: Iterable[Any], names: Sequence[str], reader: Reader) -> Pictures:
    listed = [
        ListedPicture(source.name(index), source.name(index), _entries(source.name(index), label, names))
        for index, label in enumerate(labels)
    ]
    is_numbered = all(entry.name.isdecimal() for picture in listed for entry in picture.entries)
    return with_boxes(source, BoxList(listed, names, is_numbered=is_numbered), reader)


@dataclass(frozen=True)
class _GivenMasks(Masks):
    labels: Any  # gives a mask for an index
    source: Source

    def read(self, index: int) -> np.ndarray:
        mask = _array(self.labels[index])
        mask = mask[0] if mask.ndim == 3 and len(mask) == 1 else mask
        if mask.ndim != 2 or (mask != mask.round()).any() or mask.max() > UNLABELLED:
            raise InputError(f"the mask of {self.source.name(index)} must be whole numbers (H, W) of at most 255")
        return np.where(mask < 0, UNLABELLED, mask).astype(np.uint8)  # losses ignore -1 and -100


def _with_masks(source: Source, labels: Any, names: Sequence[str]) -> Pictures:
    pictures = replace(Pictures.of(source), masks=_GivenMasks(labels, source))
    highest = 0
    for position in range(len(pictures)):
        mask = pictures.mask_of(position)
        size = pictures.size_of(position)
        if mask.shape[::-1] != size:
            raise InputError(
                f"the mask of {source.name(position)} is shaped {mask.shape}, and the picture {size[::-1]}"
            )
        highest = max(highest, int(mask.max(initial=0, where=mask != UNLABELLED)))
        if names and highest >= len(names):
            raise InputError(
                f"the mask of {source.name(position)} has the class {highest}, outside 0 to {len(names) - 1}"
            )
    return replace(pictures, classes=tuple(names) or tuple(map(str, range(max(2, highest + 1)))))


def _holds_boxes(label: Any, size: tuple[int, int]) -> bool:
    if isinstance(label, Mapping) or (isinstance(label, list) and label and isinstance(label[0], Mapping)):
        return True
    shape = () if isinstance(label, str | Image.Image) else _array(label).shape
    return len(shape) == 2 and shape[1] == 4 and shape != size[::-1]


def with_labels(source: Source, labels: Any, names: Sequence[str], reader: Reader) -> Pictures:
    """A source with a label for each picture: a class, several classes, boxes or a mask."""
    if len(labels) != len(source):
        raise InputError(f"there are {len(source)} pictures but {len(labels)} labels")
    if not reader.use_labels:
        return Pictures.of(source)
    if listed := reader.class_list():
        names = listed.names
    every = (labels[index] for index in range(len(source)))
    index, first = next(((at, x) for at, x in enumerate(every) if not isinstance(x, list) or x), (0, []))
    if _holds_boxes(first, Pictures.of(source).size_of(index)):
        return _with_boxes(source, (labels[index] for index in range(len(source))), names, reader)
    if isinstance(first, Image.Image) or _array(first).ndim > 1:
        return _with_masks(source, labels, names)
    is_array = isinstance(labels, np.ndarray | torch.Tensor)
    values = _array(labels).tolist() if is_array else [_array(labels[x]).tolist() for x in range(len(source))]
    if all(isinstance(value, list) and len(value) == 1 for value in values):
        values = [value for (value,) in values]
    if all(isinstance(value, str) for value in values):
        return Pictures.of(source, values)
    if all(isinstance(value, list) for value in values):
        return _with_several(source, values, names)
    if wrong := [index for index, value in enumerate(values) if not isinstance(value, int | float) or value % 1]:
        raise InputError(
            f"{source.name(wrong[0])} needs a name or a whole number as its label, not {values[wrong[0]]!r}"
        )
    if set(values) == {-1}:
        return Pictures.of(source)
    return Pictures.numbered(source, [int(value) for value in values], names)


def _with_several(source: Source, rows: Sequence[list[Any]], names: Sequence[str]) -> Pictures:
    """Each row lists names, or has a 0 or a 1 for each class."""
    if all(isinstance(tag, str) for row in rows for tag in row):
        return Pictures.tagged(source, rows)
    names = names or [str(number) for number in range(len(rows[0]))]
    if wrong := [index for index, row in enumerate(rows) if len(row) != len(names) or not set(row) <= {0, 1}]:
        raise InputError(f"{source.name(wrong[0])} needs a 0 or a 1 for each of the {len(names)} classes")
    return Pictures.tagged(source, [list(itertools.compress(names, row)) for row in rows], names)


def with_given_labels(pictures: Pictures, labels: Any, reader: Reader) -> Pictures:
    """Pictures with labels that were given apart: one for each, those of a single picture, or a mapping by path."""
    if isinstance(labels, Mapping) and not {"boxes", "bbox"} & set(labels):
        found = PictureIndex(files_of(pictures)).find_all([os.fspath(name) for name in labels])
        if None in found:
            raise InputError(f"there are labels for {list(labels)[found.index(None)]}, which is not among the pictures")
        reader.leave_out("pictures that the labels do not list", set(files_of(pictures)) - set(found))
        return with_labels(Files([path for path in found if path]), list(labels.values()), (), reader)
    if not hasattr(labels, "__len__"):
        raise InputError(f"labels must be a path, or a list with an entry for each picture, not {labels!r:.60}")
    if len(pictures) == 1 and _are_boxes_of_one(labels):
        labels = [
            labels if isinstance(labels, Mapping) or hasattr(labels, "canvas_size") else np.atleast_2d(_array(labels))
        ]
    if len(pictures) != len(pictures.source):
        raise InputError("labels can be given only for a whole set of pictures, and not for a sample of one")
    return with_labels(pictures.source, labels, (), reader)


def _are_boxes_of_one(labels: Any) -> bool:
    if isinstance(labels, Mapping):
        return True
    if not len(labels) or isinstance(labels[0], Mapping | str | Image.Image):
        return False
    return _array(labels[0]).shape == (4,) or (len(labels) == 4 and _array(labels[0]).ndim == 0)


@dataclass(frozen=True)
class _LabelsOf:
    """The labels in a data set's items, which are read when they are asked for."""

    dataset: Any

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Any:
        return _label_in(self.dataset[index])


def _names(classes: Any) -> list[str]:
    """Some data sets keep only the number of their classes."""
    return [class_name(name) for name in classes] if isinstance(classes, Iterable) else []


def _stated_labels(dataset: Any) -> tuple[Any, Sequence[str]]:
    """The labels and class names that a data set knows without decoding its pictures, or None and nothing."""
    if isinstance(dataset, loading.Subset):
        labels, classes = _stated_labels(dataset.dataset)
        return None if labels is None else [labels[int(index)] for index in dataset.indices], classes
    if getattr(dataset, "target_transform", None) is not None:
        return None, ()
    features = getattr(dataset, "features", None)  # of Hugging Face
    names = getattr(features.get("label"), "names", None) if isinstance(features, Mapping) else None
    names = getattr(dataset, "classes", names)
    if categories := getattr(getattr(dataset, "coco", None), "cats", None):  # of torchvision's CocoDetection
        names = [categories[x]["name"] if x in categories else x for x in range(max(categories) + 1)]
    labels = getattr(dataset, "targets", None)
    is_usable = labels is not None and len(labels) == len(dataset) and not isinstance(labels[0], str | os.PathLike)
    return labels if is_usable else None, _names(names)


def _sampled(loader: loading.DataLoader, reader: Reader) -> Any:
    """The part of a loader's data set that its sampler draws. A short last batch is kept."""
    batches = loader.batch_sampler
    sampler: Any = batches.sampler if type(batches) is loading.BatchSampler else batches or loader.sampler
    size = len(loader.dataset)  # type: ignore[arg-type]
    generator = getattr(sampler, "generator", None)
    state = generator.get_state() if isinstance(generator, torch.Generator) else None
    with torch.random.fork_rng(devices=[]):
        drawn = [index for step in itertools.islice(sampler, 10 * size) for index in np.ravel(_array(step)).tolist()]
    if generator is not None and state is not None:
        generator.set_state(state)
    indices = sorted(set(drawn))
    if len(indices) < len(drawn):
        reader.remark("The loader's sampler draws some pictures several times; each is taken once.")
    return loader.dataset if len(indices) == size else loading.Subset(loader.dataset, indices)


def _unbatched(stream: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    for item in stream:
        picture = picture_in(item)
        label = _label_in(item)
        if isinstance(picture, tuple | list) or getattr(picture, "ndim", 0) == 4:
            yield from zip(picture, [None] * len(picture) if label is None else label, strict=True)
        else:
            yield picture, label


def _gathered(stream: Iterable[Any]) -> list[tuple[Any, ...]]:
    """A stream can be read only once and in order, so its pictures are kept in memory as bytes."""
    items: list[tuple[Any, ...]] = []
    size = 0
    for picture, label in _unbatched(stream):
        if isinstance(picture, torch.Tensor):
            picture = to_picture(picture, f"picture {len(items)}")
        picture = picture.copy() if isinstance(picture, np.ndarray) else picture  # a stream may reuse its buffer
        size += _OVERHEAD + (
            3 * picture.width * picture.height if isinstance(picture, Image.Image) else np.size(picture)
        )
        if size > MOST_STREAMED:
            raise InputError(
                f"the stream has not ended after {len(items)} pictures, which fill {MOST_STREAMED >> 30} GiB; "
                "give a part of it, with itertools.islice"
            )
        items.append((picture,) if label is None else (picture, label))
    return items


def _source_of(items: Any) -> Source:
    if isinstance(items, list | tuple) and all(isinstance(item, str | os.PathLike) for item in items):
        return Files([Path(item).expanduser() for item in items])
    return InMemory(items)


def read_memory(data: Any, reader: Reader) -> Pictures:
    if _is_pair(data) and len(data[0]):
        return with_labels(_source_of(data[0]), data[1], (), reader)
    dataset = [data] if _is_one_picture(data) else data
    if isinstance(data, loading.DataLoader):
        dataset = data.dataset if isinstance(data.dataset, loading.IterableDataset) else _sampled(data, reader)
    is_indexed = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    names: Sequence[str] = ()
    if isinstance(dataset, loading.IterableDataset) or (isinstance(dataset, Iterable) and not is_indexed):
        names = _names(getattr(dataset, "classes", ()))
        dataset = _gathered(dataset)
    elif not is_indexed or isinstance(dataset, Mapping):
        raise InputError(f"cannot read pictures from {type(data).__name__}")
    if not len(dataset) or (isinstance(data, tuple) and _is_pair(data)):
        raise InputError(f"cannot read pictures from an empty {type(data).__name__}")
    if _label_in(dataset[0]) is None:
        return Pictures.of(InMemory(dataset))
    stated, stated_names = _stated_labels(dataset)
    return with_labels(
        InMemory(dataset), _LabelsOf(dataset) if stated is None else stated, names or stated_names, reader
    )
