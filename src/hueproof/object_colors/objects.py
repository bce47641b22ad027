"""Objects to tell the colours of: whole pictures, or boxes in them."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from hueproof.data import Pictures, clean_name
from hueproof.data.pictures import in_batches
from hueproof.errors import InputError
from hueproof.framing import Framing


class Box(NamedTuple):
    """A rectangle in whole px of the upright picture. `right` and `bottom` lie just outside it, as in Pillow."""

    left: int
    top: int
    right: int
    bottom: int


def whole_pixels(corners: Sequence[float], size: tuple[int, int]) -> Box:
    """The nearest box that holds at least one pixel of a picture of this width and height."""
    width, height = size
    left = min(max(round(corners[0]), 0), width - 1)
    top = min(max(round(corners[1]), 0), height - 1)
    right = min(max(round(corners[2]), left + 1), width)
    bottom = min(max(round(corners[3]), top + 1), height)
    return Box(left, top, right, bottom)


def color_names(text: str) -> tuple[str, ...]:
    """The colours that a label names.

    >>> color_names("red + white")
    ('red', 'white')
    """
    return tuple(dict.fromkeys(filter(None, map(clean_name, text.split("+")))))


@dataclass(frozen=True)
class Object:
    """One thing in a picture, with whatever is known of it.

    Attributes:
        box: Where it is. Without one, it is the whole picture.
        names: Its true colours.
        color_boxes: Patches that each show one of its colours well.
        where: The file and line that list it.
        label: Its class, such as `car`, from a detector or a file of boxes.
        score: How sure a detector is of it.
    """

    box: Box | None = None
    names: tuple[str, ...] = ()
    color_boxes: tuple[Box, ...] = ()
    where: str = ""
    label: str | None = None
    score: float | None = None

    def crop(self, image: Image.Image) -> Image.Image:
        return image if self.box is None else image.crop(self.box)


@dataclass(frozen=True, eq=False)
class Objects:
    """Pictures, and for each a list of the objects `inside` it. Its length is the number of objects."""

    pictures: Pictures
    inside: Sequence[Sequence[Object]]

    @classmethod
    def whole(cls, pictures: Pictures) -> Objects:
        """Each picture as one object, whose colours its labels name."""
        if pictures.labels is None:
            return cls(pictures, [[Object()]] * len(pictures))
        if pictures.labels.ndim == 1:
            of_class = [[Object(names=color_names(name))] for name in pictures.classes]
            return cls(pictures, [of_class[label] for label in pictures.labels])
        texts = ("+".join(itertools.compress(pictures.classes, row)) for row in pictures.labels)
        inside = [[Object(names=color_names(text), where=pictures.name(n))] for n, text in enumerate(texts)]
        return cls(pictures, inside)

    @classmethod
    def where_found(cls, pictures: Pictures, inside: Sequence[Sequence[Object]]) -> Objects:
        """Without the pictures that hold no object."""
        occupied = np.flatnonzero([len(objects) for objects in inside])
        return cls(pictures.take(occupied), [inside[position] for position in occupied.tolist()])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __iter__(self) -> Iterator[Object]:
        return itertools.chain.from_iterable(self.inside)

    @property
    def is_labelled(self) -> bool:
        """Whether any object's colours are known, by name or by a colour box."""
        return any(each.names or each.color_boxes for each in self)

    def picture_names(self) -> list[str]:
        """One for each object."""
        return [self.pictures.name(position) for position, inside in enumerate(self.inside) for _ in inside]

    def names(self) -> list[tuple[str, ...]] | None:
        """Each object's colour names, or None if none has any."""
        names = [each.names for each in self]
        if any(names) and not all(names):
            raise InputError(f"{next(each.where for each in self if not each.names)}: the colour has no name")
        return names if any(names) else None

    def of_pictures(self, some: Pictures) -> Objects:
        """The objects in a sample of the pictures."""
        by_index = dict(zip(self.pictures.indices.tolist(), self.inside, strict=True))
        return Objects(some, [by_index[index] for index in some.indices.tolist()])

    @functools.cached_property
    def _starts(self) -> np.ndarray:
        """How many objects come before each picture's."""
        return np.cumsum([0, *map(len, self.inside)])

    def take(self, positions: np.ndarray | slice) -> Objects:
        """Some of the objects, in their original order."""
        chosen = np.arange(self._starts[-1])[positions] if isinstance(positions, slice) else np.sort(positions)
        homes = np.searchsorted(self._starts, chosen, "right") - 1
        inside = defaultdict(list)
        for home, position in zip(homes.tolist(), chosen.tolist(), strict=True):
            inside[home].append(self.inside[home][position - self._starts[home]])
        return Objects(self.pictures.take(np.unique(homes)), list(inside.values()))

    def map[T](self, function: Callable[[Object, Image.Image], T], at_least: int | None = None) -> Iterator[T]:
        """`function(object, its whole picture)` for each object in order. Each picture is decoded once."""
        has_boxes = any(each.box or each.color_boxes for each in self)  # which count the pixels of the full size
        results = self.pictures.map(
            lambda position, image: [function(each, image) for each in self.inside[position]],
            None if has_boxes else at_least,
        )
        return itertools.chain.from_iterable(results)

    def batches(self, framing: Framing, size: int, draft: bool = True) -> Iterator[np.ndarray]:
        """Framed crops as bytes (B, H, W, 3)."""
        at_least = 3 * max(framing.size) if draft else None
        frames = self.map(lambda each, image: np.asarray(framing.picture(each.crop(image))), at_least)
        yield from in_batches(frames, size)
