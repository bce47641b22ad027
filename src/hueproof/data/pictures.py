"""A set of pictures with their labels, and a data set as named splits of them."""

import itertools
import unicodedata
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import torch
from PIL import Image

from hueproof.data.annotations import Boxes, Masks
from hueproof.data.image import opened
from hueproof.data.sources import InMemory, Joined, Source, Stored, to_picture
from hueproof.errors import InputError, some, unknown
from hueproof.framing import Framing

T = TypeVar("T")
LeftOut = dict[str, list[str]]  # names, by the reason

SPLIT_NAMES = {
    "train": "train", "training": "train", "val": "validation", "valid": "validation", "validation": "validation",
    "dev": "validation", "test": "test", "testing": "test",
}  # fmt: skip
WHOLE = "all"  # the one split of data that names none

_CHUNK = 16  # pictures that a thread decodes at a time
_MOST_NAMED = 20  # broken pictures


def clean_name(name: str) -> str:
    """The same class name, whichever system spelled its accents and its spaces."""
    return unicodedata.normalize("NFC", name.strip()).replace("\N{NO-BREAK SPACE}", " ")


def in_batches(frames: Iterator[np.ndarray], size: int) -> Iterator[np.ndarray]:
    return map(np.stack, iter(lambda: list(itertools.islice(frames, size)), []))


def sort_classes(names: Iterable[str]) -> tuple[str, ...]:
    unique = sorted(set(names))
    return tuple(sorted(unique, key=int) if all(name.isdecimal() for name in unique) else unique)


@dataclass(frozen=True, eq=False)
class Pictures:
    """Pictures that are decoded when they are needed. `labels` index `classes`, and are None if there are none."""

    source: Source
    indices: np.ndarray
    labels: np.ndarray | None = None
    classes: tuple[str, ...] = ()
    textures: np.ndarray | None = None  # a second label, in sets that put one class's texture on another's shape
    # These three go by a picture's index in the source, so a sample keeps them as they are.
    boxes: Sequence[Boxes] | None = None
    masks: Masks | None = None
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)  # other columns of a table, as text

    @classmethod
    def of(cls, source: Source, names: Sequence[str] | None = None) -> "Pictures":
        """All of a source, with each picture's class by name."""
        if names is None:
            return cls(source, np.arange(len(source)))
        cleaned = [clean_name(name) for name in names]
        numbers = {name: number for number, name in enumerate(sort_classes(cleaned))}
        return cls(
            source, np.arange(len(source)), np.array([numbers[name] for name in cleaned], np.int64), tuple(numbers)
        )

    @classmethod
    def numbered(cls, source: Source, labels: Iterable[int], classes: Sequence[str] | None = None) -> "Pictures":
        """All of a source, with each picture's class by number."""
        numbers = np.asarray(labels)
        if numbers.shape != (len(source),) or numbers.dtype.kind not in "iu":
            raise InputError(
                f"{len(source)} pictures need as many whole numbers as labels, not {numbers.shape} {numbers.dtype}"
            )
        names = tuple(map(clean_name, classes)) if classes else tuple(map(str, range(min(numbers.max(), 10**6) + 1)))
        if len(wrong := np.flatnonzero((numbers < 0) | (numbers >= len(names)))):
            raise InputError(
                f"{source.name(int(wrong[0]))} has the label {numbers[wrong[0]]}, outside 0 to {len(names) - 1}"
            )
        return cls(source, np.arange(len(source)), numbers.astype(np.int64), names)

    def __len__(self) -> int:
        return len(self.indices)

    def name(self, position: int) -> str:
        return self.source.name(int(self.indices[position]))

    def boxes_in(self, position: int) -> Boxes:
        assert self.boxes is not None
        return self.boxes[int(self.indices[position])]

    def mask_of(self, position: int) -> np.ndarray:
        assert self.masks is not None
        return self.masks.read(int(self.indices[position]))

    def take(self, positions: np.ndarray | slice) -> "Pictures":
        """Some of the pictures, in their original order."""
        chosen = positions if isinstance(positions, slice) else np.sort(positions)
        labels, textures = (None if values is None else values[chosen] for values in (self.labels, self.textures))
        return replace(self, indices=self.indices[chosen], labels=labels, textures=textures)

    def _spread_order(self, seed: int) -> np.ndarray:
        """A random order, any start of which holds the classes in about their proportions."""
        random = np.random.default_rng(seed)
        order = random.permutation(len(self))
        if self.labels is None:
            return order
        order = order[np.argsort(self.labels[order], kind="stable")]
        labels, counts = self.labels[order], np.bincount(self.labels)
        ranks = np.arange(len(self)) - (counts.cumsum() - counts)[labels]
        return order[np.argsort((ranks + random.random(len(counts))[labels]) / counts[labels])]

    def sample(self, count: int | None, seed: int = 0) -> "Pictures":
        """At most `count` pictures, drawn evenly over the classes."""
        if count is not None and count < 1:
            raise InputError(f"limit must be at least 1, not {count}")
        return self if count is None or count >= len(self) else self.take(self._spread_order(seed)[:count])

    def hold_out(self, count: int, seed: int = 0, keep_classes: bool = True) -> tuple["Pictures", "Pictures"]:
        """The rest, and `count` pictures drawn evenly. With `keep_classes`, no class gives up its last picture."""
        order = self._spread_order(seed)
        if keep_classes and self.labels is not None:
            order = np.delete(order, len(order) - 1 - np.unique(self.labels[order][::-1], return_index=True)[1])
        return self.take(np.setdiff1d(np.arange(len(self)), order[:count])), self.take(order[:count])

    def with_classes(self, classes: tuple[str, ...]) -> "Pictures":
        """The same pictures, labelled by the places of their class names in `classes`."""
        if self.labels is None or classes == self.classes:
            return self
        numbers = {name: number for number, name in enumerate(classes)}
        table = np.array([numbers[name] for name in self.classes])
        textures = None if self.textures is None else table[self.textures]
        return replace(self, labels=table[self.labels], classes=classes, textures=textures)

    def decoded(self, side: int) -> "Pictures":
        """The same pictures in memory, as squares. Many runs on one small set then decode it only once."""
        pixels = np.concatenate(list(self.batches(Framing.square(side), 1024)))
        return Pictures(InMemory(pixels), np.arange(len(self)), self.labels, self.classes, self.textures)

    def followed_by(self, other: "Pictures") -> "Pictures":
        """These pictures and then the others, which must have the same classes."""
        if other.classes != self.classes:
            raise InputError("pictures can be joined only if their classes are the same")
        labels = None if self.labels is None or other.labels is None else np.concatenate([self.labels, other.labels])
        source = Joined(self.source, other.source)
        return Pictures(source, np.concatenate([self.indices, len(self.source) + other.indices]), labels, self.classes)

    def _some_sizes(self) -> list[tuple[int, int]]:
        few, sizes = self.sample(25), []
        for position, stored in enumerate(few.source.read(few.indices)):
            if isinstance(stored, Path | bytes):
                with opened(stored, few.name(position)) as image:
                    sizes.append(image.size[::-1])
            else:
                sizes.append(to_picture(stored, few.name(position)).size[::-1])
        return sizes

    def typical_side(self) -> int:
        """The median shorter side, from a few headers."""
        return int(np.median(np.min(self._some_sizes(), 1)))

    def natural_framing(self) -> Framing:
        """For a model that states no input size: the pictures' own if they share a modest one, or else up to 224 px."""
        sizes = self._some_sizes()
        if len(set(sizes)) == 1 and max(sizes[0]) <= 512:
            return Framing(sizes[0], min(sizes[0]))
        return Framing.square(min(224, int(np.median(np.min(sizes, 1)))))

    def map(self, function: Callable[[int, Image.Image], T], at_least: int | None = None) -> Iterator[T]:
        """`function(position, picture)` for each picture in order, decoded on threads a little ahead.

        At a broken picture the results stop. The rest are still checked, so that the error can name several.
        """

        def work(chunk: list[tuple[int, Stored]]) -> list[T | InputError]:
            results: list[T | InputError] = []
            for position, stored in chunk:
                try:
                    results.append(function(position, to_picture(stored, self.name(position), at_least)))
                except InputError as error:
                    results.append(error)
            return results

        threads, items = torch.get_num_threads(), enumerate(self.source.read(self.indices))
        size = max(1, min(_CHUNK, len(self) // (4 * threads)))
        chunks = iter(lambda: list(itertools.islice(items, size)), [])
        broken: list[str] = []
        with ThreadPoolExecutor(threads) as pool:
            pending: deque[Future[list[T | InputError]]] = deque()
            while len(broken) < _MOST_NAMED:
                pending.extend(
                    pool.submit(work, chunk) for chunk in itertools.islice(chunks, 2 * threads - len(pending))
                )
                if not pending:
                    break
                for result in pending.popleft().result():
                    if isinstance(result, InputError):
                        broken.append(str(result))
                    elif not broken:
                        yield result
        if broken:
            raise InputError(
                broken[0] if len(broken) == 1 else "these pictures cannot be read:\n  " + "\n  ".join(broken)
            )

    def batches(self, framing: Framing, size: int, draft: bool = False) -> Iterator[np.ndarray]:
        """Framed pictures as bytes (B, H, W, 3). `draft` decodes large JPEGs at a lower scale, which is much faster."""
        items = self.source.items if isinstance(self.source, InMemory) else None
        framed = framing.size == (framing.resize, framing.resize)
        if (
            framed
            and isinstance(items, np.ndarray)
            and (items.dtype, items.shape[1:]) == (np.uint8, (*framing.size, 3))
        ):
            yield from (items[self.indices[start : start + size]] for start in range(0, len(self), size))
            return
        frames = self.map(lambda _, image: np.asarray(framing.picture(image)), 3 * max(framing.size) if draft else None)
        yield from in_batches(frames, size)


@dataclass(frozen=True, eq=False)
class Splits(Generic[T]):
    """A data set's splits, and an account of what was left out."""

    name: str
    splits: Mapping[str, T]
    left_out: LeftOut = field(default_factory=dict)

    def pick(
        self, split: str | None, preferred: Sequence[str] = ("test", "validation", WHOLE, "train")
    ) -> tuple[str, T]:
        """The named split, or else the first of `preferred` that there is."""
        if split is None:
            split = next((name for name in preferred if name in self.splits), next(iter(self.splits)))
        split = SPLIT_NAMES.get(split, split)
        if split not in self.splits:
            raise unknown(f"split of {self.name}", split, self.splits)
        return split, self.splits[split]

    def notes(self) -> list[str]:
        return [f"Left out {reason} ({len(names)}): {some(names, 3)}" for reason, names in self.left_out.items()]


class Data(Splits[Pictures]):
    """Splits of pictures, which share one list of classes."""

    @classmethod
    def of(cls, name: str, splits: Mapping[str, Pictures], left_out: LeftOut | None = None) -> "Data":
        """Match the splits' classes by name."""
        lists = [pictures.classes for pictures in splits.values() if pictures.labels is not None]
        longest = max(lists, key=len, default=())
        names = {name for classes in lists for name in classes}
        classes = longest if names <= set(longest) else sort_classes(names)
        spellings: dict[str, str] = {}
        for spelling in classes:
            other = spellings.setdefault(spelling.casefold(), spelling)
            if other != spelling and not any({other, spelling} <= set(listed) for listed in lists):
                raise InputError(
                    f"{name}: one split has the class {other!r} and another {spelling!r}; spell them alike"
                )
        return cls(name, {split: pictures.with_classes(classes) for split, pictures in splits.items()}, left_out or {})

    @property
    def classes(self) -> tuple[str, ...]:
        return max((pictures.classes for pictures in self.splits.values()), key=len)
