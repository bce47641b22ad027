"""Where pictures are kept: in files, in arrays or in a PyTorch data set."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from hueproof.color import check_images
from hueproof.data.image import decode, to_bytes, to_srgb
from hueproof.errors import InputError

Stored = Path | bytes | np.ndarray | torch.Tensor | Image.Image


class Source(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def name(self, index: int) -> str:
        """What to call the picture in messages and results."""

    @abstractmethod
    def read(self, indices: np.ndarray) -> Iterator[Stored]:
        """The pictures at ascending indices, not yet decoded."""


@dataclass(frozen=True)
class Files(Source):
    paths: Sequence[Path]

    def __len__(self) -> int:
        return len(self.paths)

    def name(self, index: int) -> str:
        return str(self.paths[index])

    def read(self, indices: np.ndarray) -> Iterator[Stored]:
        return (self.paths[index] for index in indices)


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
            item = self.items[int(index)]
            yield item[0] if isinstance(item, tuple | list) else item


@dataclass(frozen=True)
class Joined(Source):
    first: Source
    second: Source

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def name(self, index: int) -> str:
        return self.first.name(index) if index < len(self.first) else self.second.name(index - len(self.first))

    def read(self, indices: np.ndarray) -> Iterator[Stored]:
        later = indices >= len(self.first)
        yield from self.first.read(indices[~later])
        yield from self.second.read(indices[later] - len(self.first))


def to_picture(stored: Stored, name: str, at_least: int | None = None) -> Image.Image:
    if isinstance(stored, Path | bytes):
        return decode(stored, name, at_least)
    if isinstance(stored, Image.Image):
        return to_srgb(stored, name)
    if isinstance(stored, np.ndarray) and stored.dtype == np.uint8 and stored.shape[2:] in ((), (3,), (4,)):
        return to_srgb(Image.fromarray(stored), name)
    if not isinstance(stored, torch.Tensor) or stored.ndim != 3:
        raise InputError(f"{name}: give a tensor (3, H, W), a uint8 array (H, W, 3) or a PIL image")
    tensor = stored.expand(3, -1, -1) if len(stored) == 1 else stored
    tensor = tensor / 255 if tensor.dtype == torch.uint8 else tensor
    check_images(tensor)
    return Image.fromarray(to_bytes(tensor))
