"""Pictures decoded once, for many epochs."""

import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from hueproof.data.pictures import Pictures
from hueproof.errors import InputError
from hueproof.framing import Framing
from hueproof.progress import task

MOST_IN_MEMORY = 2 << 30  # bytes


class Batched(Protocol):
    """What can be decoded, such as `Pictures`."""

    def __len__(self) -> int: ...

    def batches(self, framing: Framing, size: int, draft: bool) -> Iterator[np.ndarray]: ...


class Decoded:
    """Framed pictures as bytes. A set too large for memory streams from a nameless file in `folder`.

    Every picture is read here, so a broken one is named before any training. `labels` has a row for each picture, and
    is by default that of the `Pictures`.
    """

    def __init__(
        self,
        pictures: Batched,
        framing: Framing,
        folder: Path | None = None,
        title: str = "pictures",
        draft: bool = False,
        labels: np.ndarray | None = None,
    ) -> None:
        if labels is not None and len(labels) != len(pictures):
            raise InputError(f"there are {len(pictures)} pictures but {len(labels)} labels")
        self.labels = pictures.labels if labels is None and isinstance(pictures, Pictures) else labels
        self._count = len(pictures)
        self._shape = (*framing.size, 3)
        in_memory = len(pictures) * np.prod(self._shape) <= MOST_IN_MEMORY
        self._array = np.empty((len(pictures) if in_memory else 0, *self._shape), np.uint8)
        self._file = None if in_memory else tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.checksum = 0
        done = 0
        with task(f"Decoding {title}", len(pictures)) as advance:
            for batch in map(np.ascontiguousarray, pictures.batches(framing, 64, draft)):
                if self._file:
                    self._file.write(batch.data)
                else:
                    self._array[done : done + len(batch)] = batch
                self.checksum = zlib.crc32(batch.data, self.checksum)
                done += len(batch)
                advance(len(batch))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, positions: np.ndarray) -> Tensor:
        """Bytes (B, H, W, 3)."""
        if self._file is None:
            return torch.from_numpy(self._array[positions])
        batch = np.empty((len(positions), *self._shape), np.uint8)
        for picture, position in zip(batch, positions, strict=True):
            self._file.seek(int(position) * picture.size)
            self._file.readinto(picture.data)
        return torch.from_numpy(batch)
