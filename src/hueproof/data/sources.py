"""Where pictures are kept: in files, in arrays or in a PyTorch data set."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from hueproof.color import check_images
from hueproof.data.image import USUAL_DECODING, Decoding, decode, to_bytes, to_srgb, upright_size
from hueproof.errors import InputError

Stored = Path | bytes | np.ndarray | torch.Tensor | Image.Image


_PICTURE_KEYS = ("image", "img", "images", "pixel_values")


def picture_in(item: Any) -> Any:
    """The picture in a data set's item, which may be a pair or a record with a label too."""
    if isinstance(item, Mapping):
        item = next((item[key] for key in _PICTURE_KEYS if key in item), item)
    elif isinstance(item, tuple | list):
        item = item[0]
    return Path(item).expanduser() if isinstance(item, str) else item


class Source(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def name(self, index: int) -> str:
        """What to call the picture in messages and results."""

    @abstractmethod
    def read(self, indices: np.ndarray) -> Iterator[Stored]:
        """The pictures at ascending indices, not yet decoded."""

    def folders(self, index: int) -> tuple[str, ...]:
        """The folders that lead from the top of the split to the picture, if it is a file."""
        return ()

    @property
    def reads_in_groups(self) -> bool:
        """Whether reading one picture costs about as much as reading its neighbours too."""
        return False


@dataclass(frozen=True)
class Files(Source):
    paths: Sequence[Path]
    root: Path | None = None  # the top of the split; by default the deepest folder that holds all the pictures

    def __len__(self) -> int:
        return len(self.paths)

    def name(self, index: int) -> str:
        return str(self.paths[index])

    def read(self, indices: np.ndarray) -> Iterator[Stored]:
        return (self.paths[index] for index in indices)

    @cached_property
    def _trails(self) -> dict[Path, tuple[str, ...]]:
        parents = {parent: Path(os.path.abspath(parent)) for parent in {path.parent for path in self.paths}}  # noqa: PTH100
        roots = [] if self.root is None else [os.path.abspath(self.root)]  # noqa: PTH100
        top = os.path.commonpath([*roots, *parents.values()])
        return {parent: whole.relative_to(top).parts for parent, whole in parents.items()}

    def folders(self, index: int) -> tuple[str, ...]:
        return self._trails[self.paths[index].parent]


@dataclass(frozen=True)
class InMemory(Source):
    """Anything that gives a picture, or a pair of a picture and a label, for an index."""

    items: Any
    title: str = "picture"

    def __len__(self) -> int:
        return len(self.items)

    def name(self, index: int) -> str:
        return f"{self.title} {index}"

    def read(self, indices: np.ndarray) -> Iterator[Stored]:
        for index in indices:
            yield picture_in(self.items[int(index)])


@dataclass(frozen=True)
class Joined(Source):
    first: Source
    second: Source

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def name(self, index: int) -> str:
        return self.first.name(index) if index < len(self.first) else self.second.name(index - len(self.first))

    def folders(self, index: int) -> tuple[str, ...]:
        return self.first.folders(index) if index < len(self.first) else self.second.folders(index - len(self.first))

    @property
    def reads_in_groups(self) -> bool:
        return self.first.reads_in_groups or self.second.reads_in_groups

    def read(self, indices: np.ndarray) -> Iterator[Stored]:
        later = indices >= len(self.first)
        yield from self.first.read(indices[~later])
        yield from self.second.read(indices[later] - len(self.first))


@dataclass(frozen=True)
class Fetched(Source):
    """Some pictures of another source, which have been read but not decoded."""

    whole: Source
    stored: Mapping[int, Stored]

    @classmethod
    def of(cls, whole: Source, indices: np.ndarray) -> Fetched:
        return cls(whole, dict(zip(indices.tolist(), whole.read(indices), strict=True)))

    def __len__(self) -> int:
        return len(self.whole)

    def name(self, index: int) -> str:
        return self.whole.name(index)

    def read(self, indices: np.ndarray) -> Iterator[Stored]:
        return (self.stored[index] for index in indices.tolist())


def to_picture(
    stored: Stored, name: str, at_least: int | None = None, decoding: Decoding = USUAL_DECODING
) -> Image.Image:
    if isinstance(stored, Path | bytes):
        return decode(stored, name, at_least, decoding)
    if isinstance(stored, Image.Image):
        return to_srgb(stored, name, decoding)
    if isinstance(stored, np.ndarray) and stored.dtype == np.uint8 and stored.shape[2:] in ((), (3,), (4,)):
        return to_srgb(Image.fromarray(stored), name)
    if not isinstance(stored, torch.Tensor) or stored.ndim != 3:
        raise InputError(f"{name}: give a tensor (3, H, W), a uint8 array (H, W, 3) or a PIL image")
    tensor = stored.expand(3, -1, -1) if len(stored) == 1 else stored
    tensor = tensor / 255 if tensor.dtype == torch.uint8 else tensor
    check_images(tensor)
    return Image.fromarray(to_bytes(tensor))


def stored_size(stored: Stored, name: str) -> tuple[int, int]:
    """The width and height of the upright picture."""
    return upright_size(stored, name) if isinstance(stored, Path | bytes) else to_picture(stored, name).size
