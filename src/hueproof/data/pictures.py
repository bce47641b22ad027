"""A set of pictures with their labels."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image

from hueproof.class_lists import clean_name, plain_heading
from hueproof.data import sampling
from hueproof.data.annotations import (
    UNLABELLED,
    Boxes,
    JoinedBoxes,
    JoinedMasks,
    Masks,
    MasksInMemory,
    RenumberedBoxes,
    RenumberedMasks,
)
from hueproof.data.image import USUAL_DECODING, Decoding
from hueproof.data.names import sort_classes
from hueproof.data.sources import InMemory, Joined, Source, Stored, stored_size, to_picture
from hueproof.data.threads import map_on_threads
from hueproof.errors import InputError, some, unknown
from hueproof.framing import Framing

LeftOut = dict[str, list[str]]  # names, by the reason

_MOST_CLASSES = 10**6
_FOLDER_LEVEL = re.compile(r"(?:folder|level)?[:\s]?(-?[1-9]\d?)")


def in_batches(frames: Iterator[np.ndarray], size: int) -> Iterator[np.ndarray]:
    return map(np.stack, iter(lambda: list(itertools.islice(frames, size)), []))


def as_several(labels: np.ndarray, count: int) -> np.ndarray:
    """Labels as booleans (N, count), whether or not they are that already."""
    return labels if labels.ndim == 2 else labels[:, None] == np.arange(count)


def _joined_labels(first: np.ndarray | None, second: np.ndarray | None, count: int) -> np.ndarray | None:
    if first is None or second is None:
        return None
    if first.ndim != second.ndim:
        return np.concatenate([as_several(first, count), as_several(second, count)])
    return np.concatenate([first, second])


@dataclass(frozen=True, eq=False)
class Pictures:
    """Pictures that are decoded when they are needed, with their labels if they have any.

    The labels are one of these, and all of them index `classes`:

    - `labels` (N,), a class for each picture;
    - `labels` (N, K) of booleans, where a picture can have several classes;
    - `boxes`, read with `boxes_in`;
    - `masks`, read with `mask_of`.

    A position counts these pictures. An index counts those of the source, of which these may be a sample.
    """

    source: Source
    indices: np.ndarray
    labels: np.ndarray | None = None
    classes: tuple[str, ...] = ()
    textures: np.ndarray | None = None  # a second label, in sets that put one class's texture on another's shape
    # These three go by a picture's index in the source, so a sample keeps them as they are.
    boxes: Sequence[Boxes] | None = None
    masks: Masks | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)  # other columns of a table, as text
    class_ids: Mapping[str, int] = field(default_factory=dict)  # the numbers that a COCO file gives the classes
    decoding: Decoding = USUAL_DECODING

    @classmethod
    def of(cls, source: Source, names: Sequence[str] | None = None) -> Pictures:
        """All of a source, with each picture's class by name."""
        indices = np.arange(len(source))
        if names is None:
            return cls(source, indices)
        cleaned = {name: clean_name(name) for name in set(names)}
        classes = sort_classes(cleaned.values())
        numbers = {name: number for number, name in enumerate(classes)}
        return cls(source, indices, np.array([numbers[cleaned[name]] for name in names], np.int64), classes)

    @classmethod
    def numbered(cls, source: Source, labels: Iterable[int], classes: Sequence[str] | None = None) -> Pictures:
        """All of a source, with each picture's class by number."""
        numbers = np.asarray(labels)
        if numbers.shape != (len(source),) or numbers.dtype.kind not in "iu":
            raise InputError(
                f"{len(source)} pictures need as many whole numbers as labels, not {numbers.shape} {numbers.dtype}"
            )
        if classes is None or not len(classes):
            classes = [str(number) for number in range(min(int(numbers.max()), _MOST_CLASSES) + 1)]
        names = tuple(map(clean_name, classes))
        if len(wrong := np.flatnonzero((numbers < 0) | (numbers >= len(names)))):
            raise InputError(
                f"{source.name(int(wrong[0]))} has the label {numbers[wrong[0]]}, outside 0 to {len(names) - 1}"
            )
        return cls(source, np.arange(len(source)), numbers.astype(np.int64), names)

    @classmethod
    def tagged(cls, source: Source, tags: Sequence[Sequence[str]], classes: Sequence[str] = ()) -> Pictures:
        """All of a source, with any number of classes for each picture. If all have one, these are plain labels."""
        names = tuple(map(clean_name, classes)) or sort_classes(clean_name(tag) for row in tags for tag in row)
        numbers = {name: number for number, name in enumerate(names)}
        labels = np.zeros((len(source), len(names)), bool)
        for index, row in enumerate(tags):
            labels[index, [numbers[clean_name(tag)] for tag in row]] = True
        has_one_each = (labels.sum(1) == 1).all()
        return cls(source, np.arange(len(source)), labels.argmax(1) if has_one_each else labels, names)

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def is_labelled(self) -> bool:
        """Whether there are labels of any kind: classes, boxes or masks."""
        return self.labels is not None or self.boxes is not None or self.masks is not None

    def name(self, position: int) -> str:
        return self.source.name(int(self.indices[position]))

    def size_of(self, position: int) -> tuple[int, int]:
        """The width and height of the upright picture. Of a file, only the header is read."""
        return stored_size(next(self.source.read(self.indices[[position]])), self.name(position))

    def boxes_in(self, position: int) -> Boxes:
        assert self.boxes is not None
        return self.boxes[int(self.indices[position])]

    def mask_of(self, position: int) -> np.ndarray:
        assert self.masks is not None
        return self.masks.read(int(self.indices[position]))

    def groups(self, by: str | int) -> np.ndarray:
        """Each picture's group as text (N,), such as its site or its slide.

        Args:
            by: A column of the table; `folder` for the folder that holds the picture; or a level of folders, where 1
                is the first below the split and -1 is the last.
        """
        wanted = plain_heading(str(by))
        alike = (name for name in self.columns if plain_heading(name) == wanted)
        column = str(by) if by in self.columns else next(alike, None)
        if column is not None:
            groups = np.asarray(self.columns[column])[self.indices].astype(str)
        elif wanted == "folder":
            groups = self._folders_at(-1)
        elif level := _FOLDER_LEVEL.fullmatch(str(by)):
            groups = self._folders_at(int(level[1]))
        else:
            raise unknown("column or folder level", str(by), [*self.columns, "folder", "1", "2"])
        if len(missing := np.flatnonzero(groups == "")):
            lacks = f"no folder at the level {by}" if column is None else f"nothing in the column {column!r}"
            raise InputError(f"{self.name(missing[0])} has {lacks}")
        return groups

    def _folders_at(self, level: int) -> np.ndarray:
        place = level - 1 if level > 0 else level
        trails = (self.source.folders(int(index)) for index in self.indices)
        return np.array([clean_name(trail[place]) if len(trail) >= abs(level) else "" for trail in trails], str)

    def take(self, positions: np.ndarray | slice) -> Pictures:
        """Some of the pictures, in their original order."""
        chosen = positions if isinstance(positions, slice) else np.sort(positions)
        return replace(
            self,
            indices=self.indices[chosen],
            labels=None if self.labels is None else self.labels[chosen],
            textures=None if self.textures is None else self.textures[chosen],
        )

    def _one_class_each(self) -> np.ndarray | None:
        return self.labels if self.labels is not None and self.labels.ndim == 1 else None

    def drawn_order(self, seed: int = 0, proportional: bool = False) -> np.ndarray:
        """All positions in a random order, any start of which is a `sample`."""
        classes = self._one_class_each()
        if classes is None:
            return np.random.default_rng(seed).permutation(len(self))
        return sampling.drawn_order(classes, seed, proportional)

    def sample(self, count: int | None, seed: int = 0, *, proportional: bool = False) -> Pictures:
        """At most `count` pictures, with as many of each class as of any other, as far as the class has them.

        A `proportional` sample keeps the classes' shares instead, so that its accuracy estimates the whole set's.
        Pictures that do not have one class each are drawn at random.

        >>> from hueproof.data import load_data
        >>> pictures = load_data((np.zeros((40, 8, 8, 3), np.uint8), ["common"] * 30 + ["rare"] * 10)).whole()
        >>> np.bincount(pictures.sample(8).labels).tolist()
        [4, 4]
        >>> np.bincount(pictures.sample(8, proportional=True).labels).tolist()
        [6, 2]
        """
        if count is not None and count < 1:
            raise InputError(f"limit must be at least 1, not {count}")
        if count is None or count >= len(self):
            return self
        return self.take(self.drawn_order(seed, proportional)[:count])

    def hold_out(
        self, count: int, seed: int = 0, keep_classes: bool = True, *, groups: np.ndarray | None = None
    ) -> tuple[Pictures, Pictures]:
        """The rest, and `count` pictures in the proportions of the classes.

        Args:
            count: How many to hold out.
            seed: Fixes the draw.
            keep_classes: No class gives up its last picture.
            groups: Each picture's group (N,). Only whole groups are held out, so the count is met roughly.
        """
        classes = self._one_class_each()
        if groups is not None and len(groups) != len(self):
            raise InputError(f"there are {len(self)} pictures but {len(groups)} names of groups")
        if groups is not None and count > 0:
            classes = np.zeros(len(self), np.int64) if classes is None else classes
            held = sampling.held_groups(classes, groups, count, seed, keep_classes)
        else:
            order = self.drawn_order(seed, proportional=True)
            if keep_classes and classes is not None:
                last_of_each = len(order) - 1 - np.unique(classes[order][::-1], return_index=True)[1]
                order = np.delete(order, last_of_each)
            held = order[:count]
        return self.take(np.setdiff1d(np.arange(len(self)), held)), self.take(held)

    def without_labels(self) -> Pictures:
        return Pictures(self.source, self.indices, columns=self.columns, decoding=self.decoding)

    def with_classes(self, classes: tuple[str, ...]) -> Pictures:
        """The same pictures, labelled by the places of their class names in `classes`."""
        if not self.is_labelled or classes == self.classes:
            return self
        places = {name: number for number, name in enumerate(classes)}
        if lacking := [name for name in self.classes if name not in places]:
            raise InputError(f"these classes of the pictures are not in the list: {some(lacking)}")
        if self.masks is not None and len(classes) > UNLABELLED:
            raise InputError(f"masks can have at most {UNLABELLED} classes, not {len(classes)}")
        numbers = np.array([places[name] for name in self.classes], np.int64)
        labels = self.labels
        if labels is not None and labels.ndim == 2:
            labels = np.zeros((len(self), len(classes)), bool)
            labels[:, numbers] = self.labels
        elif labels is not None:
            labels = numbers[labels]
        return replace(
            self,
            classes=classes,
            labels=labels,
            textures=None if self.textures is None else numbers[self.textures],
            boxes=None if self.boxes is None else RenumberedBoxes(self.boxes, numbers),
            masks=None if self.masks is None else RenumberedMasks(self.masks, numbers),
        )

    def decoded(self, side: int) -> Pictures:
        """The same pictures in memory, as squares. Many runs on one small set then decode it only once.

        Boxes and masks are resized and cropped with their pictures.
        """
        framing = Framing.square(side)
        positions = range(len(self))
        pixels = np.concatenate(list(self.batches(framing, 1024)))
        return replace(
            self,
            source=InMemory(pixels),
            indices=np.arange(len(self)),
            boxes=None if self.boxes is None else [self._square_boxes(position, side) for position in positions],
            masks=None if self.masks is None else MasksInMemory([self._square_mask(x, side) for x in positions]),
            columns={name: cells[self.indices] for name, cells in self.columns.items()},
            decoding=USUAL_DECODING,
        )

    def _square_boxes(self, position: int, side: int) -> Boxes:
        size = np.array(self.size_of(position))
        resized = side * size // size.min()
        return self.boxes_in(position).framed(resized / size, np.round((resized - side) / 2), side)

    def _square_mask(self, position: int, side: int) -> np.ndarray:
        framing = replace(Framing.square(side), interpolation="nearest")
        return np.asarray(framing.picture(Image.fromarray(self.mask_of(position))))

    def followed_by(self, other: Pictures) -> Pictures:
        """These pictures and then the others. Labels of a kind that only one side has are dropped."""
        if other.classes != self.classes:
            raise InputError("pictures can be joined only if their classes are the same")
        if other.decoding != self.decoding:
            raise InputError("pictures can be joined only if they are read with the same options")
        start = len(self.source)

        def cells(part: Pictures, name: str) -> np.ndarray:
            return part.columns[name] if name in part.columns else np.full(len(part.source), "")

        return replace(
            self,
            source=Joined(self.source, other.source),
            indices=np.concatenate([self.indices, start + other.indices]),
            labels=_joined_labels(self.labels, other.labels, len(self.classes)),
            textures=_joined_labels(self.textures, other.textures, len(self.classes)),
            boxes=None if self.boxes is None or other.boxes is None else JoinedBoxes(self.boxes, other.boxes),
            masks=None if self.masks is None or other.masks is None else JoinedMasks(self.masks, other.masks, start),
            columns={
                name: np.concatenate([cells(self, name), cells(other, name)])
                for name in {**self.columns, **other.columns}
            },
        )

    def _some_sizes(self) -> list[tuple[int, int]]:
        """Heights and widths."""
        few = self.sample(25, proportional=True)
        stored = few.source.read(few.indices)
        return [stored_size(picture, few.name(position))[::-1] for position, picture in enumerate(stored)]

    def typical_side(self) -> int:
        """The median shorter side, from a few headers."""
        return int(np.median(np.min(self._some_sizes(), 1)))

    def natural_framing(self) -> Framing:
        """For a model that states no input size: the pictures' own if they share a modest one, or else up to 224 px."""
        sizes = self._some_sizes()
        if len(set(sizes)) == 1 and max(sizes[0]) <= 512:
            return Framing(sizes[0], min(sizes[0]))
        return Framing.square(min(224, int(np.median(np.min(sizes, 1)))))

    def map[T](self, function: Callable[[int, Image.Image], T], at_least: int | None = None) -> Iterator[T]:
        """`function(position, picture)` for each picture in order, decoded on threads a little ahead.

        At a broken picture the results stop. The rest are still checked, so that the error can name several.
        """

        def work(item: tuple[int, Stored]) -> T:
            position, stored = item
            return function(position, to_picture(stored, self.name(position), at_least, self.decoding))

        return map_on_threads(work, enumerate(self.source.read(self.indices)), len(self))

    def batches(self, framing: Framing, size: int, draft: bool = False) -> Iterator[np.ndarray]:
        """Framed pictures as bytes (B, H, W, 3). `draft` decodes large JPEGs at a lower scale, which is much faster."""
        items = self.source.items if isinstance(self.source, InMemory) else None
        is_bytes = isinstance(items, np.ndarray) and items.dtype == np.uint8 and items.shape[1:] == (*framing.size, 3)
        if is_bytes and items is not None and framing.size == (framing.resize, framing.resize):
            yield from (items[self.indices[start : start + size]] for start in range(0, len(self), size))
            return
        frames = self.map(lambda _, image: np.asarray(framing.picture(image)), 3 * max(framing.size) if draft else None)
        yield from in_batches(frames, size)
