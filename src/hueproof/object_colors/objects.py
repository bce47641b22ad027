"""Objects to tell the colours of: whole pictures, or boxes in them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from PIL import Image

from hueproof.data import Pictures
from hueproof.data.pictures import in_batches
from hueproof.errors import InputError
from hueproof.framing import Framing
from hueproof.object_colors.boxes import Box, color_names

T = TypeVar("T")


@dataclass(frozen=True)
class Object:
    """Without a box, it is the whole picture. A colour box lies on a patch that shows one of its colours well."""

    box: Box | None = None
    names: tuple[str, ...] = ()
    color_boxes: tuple[Box, ...] = ()
    where: str = ""  # the file and line that list it

    def crop(self, image: Image.Image) -> Image.Image:
        return image if self.box is None else image.crop(self.box)


@dataclass(frozen=True, eq=False)
class Objects:
    """Pictures, and the objects in each."""

    pictures: Pictures
    inside: Sequence[Sequence[Object]]

    @classmethod
    def whole(cls, pictures: Pictures) -> "Objects":
        """Each picture as one object, whose colours its label names."""
        if pictures.labels is None:
            return cls(pictures, [[Object()]] * len(pictures))
        kinds = [[Object(names=color_names(name))] for name in pictures.classes]
        return cls(pictures, [kinds[label] for label in pictures.labels])

    def __len__(self) -> int:
        return sum(map(len, self.inside))

    def __iter__(self) -> Iterator[Object]:
        return itertools.chain.from_iterable(self.inside)

    def picture_names(self) -> list[str]:
        """One for each object."""
        return [self.pictures.name(position) for position, inside in enumerate(self.inside) for _ in inside]

    def names(self) -> list[tuple[str, ...]] | None:
        """Each object's colour names, or None if none has any."""
        names = [each.names for each in self]
        if any(names) and not all(names):
            raise InputError(f"{next(each.where for each in self if not each.names)}: the colour has no name")
        return names if any(names) else None

    def of_pictures(self, some: Pictures) -> "Objects":
        """The objects in a sample of the pictures."""
        return Objects(
            some, [self.inside[position] for position in np.searchsorted(self.pictures.indices, some.indices)]
        )

    def map(self, function: Callable[[Object, Image.Image], T], at_least: int | None = None) -> Iterator[T]:
        """`function(object, its whole picture)` for each object in order. Each picture is decoded once."""
        boxed = any(each.box or each.color_boxes for each in self)  # boxes count the pixels of the full size
        results = self.pictures.map(
            lambda position, image: [function(each, image) for each in self.inside[position]],
            None if boxed else at_least,
        )
        return itertools.chain.from_iterable(results)

    def batches(self, framing: Framing, size: int, draft: bool = True) -> Iterator[np.ndarray]:
        """Framed crops as bytes (B, H, W, 3)."""
        at_least = 3 * max(framing.size) if draft else None
        frames = self.map(lambda each, image: np.asarray(framing.picture(each.crop(image))), at_least)
        yield from in_batches(frames, size)
