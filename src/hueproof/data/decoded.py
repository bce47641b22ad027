"""Framed pictures for many epochs: kept in memory if they fit, and otherwise decoded anew just before their use."""

import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from hueproof import processes
from hueproof.data.annotations import UNLABELLED
from hueproof.data.checksums import join_checksums
from hueproof.data.pictures import Pictures
from hueproof.data.streaming import Batched, Stream, framed_mask
from hueproof.errors import InputError
from hueproof.framing import Framing
from hueproof.progress import task

MOST_IN_MEMORY = 2 << 30  # bytes
_BATCH = 64


@dataclass
class _Digest:
    """What is kept of pictures that were read, even if their pixels are not."""

    pictures: list[int] = field(default_factory=list)  # the CRC of each
    masks: list[int] = field(default_factory=list)
    mask_counts: np.ndarray = field(default_factory=lambda: np.zeros(UNLABELLED + 1, np.int64))


class Decoded:
    """Framed pictures as bytes. Memory does not grow beyond a limit, and nothing is written to disk.

    Every picture is read here once, so a broken one is named before any training. Where the pictures do not fit in
    memory, the processes share that pass.

    Attributes:
        labels: A row for each picture. By default they are those of the `Pictures`.
        mask_counts: With `with_masks`, how many pixels of the framed masks have each value. The masks then take the
            place of the labels in `read`.
        checksum: Of the pixels, and then of the labels or masks.
    """

    def __init__(
        self,
        pictures: Batched,
        framing: Framing,
        title: str = "pictures",
        *,
        draft: bool = False,
        labels: np.ndarray | None = None,
        with_masks: bool = False,
    ) -> None:
        if labels is not None and len(labels) != len(pictures):
            raise InputError(f"there are {len(pictures)} pictures but {len(labels)} labels")
        self.labels = pictures.labels if labels is None and isinstance(pictures, Pictures) else labels
        self._stream = Stream(pictures, framing, draft, with_masks)
        self._pixels: np.ndarray | None = None
        self._masks: np.ndarray | None = None
        area = math.prod(framing.size)
        if len(pictures) * area * (3 + with_masks) <= MOST_IN_MEMORY:
            self._pixels = np.empty((len(pictures), *framing.size, 3), np.uint8)
            self._masks = np.empty((len(pictures), *framing.size), np.uint8) if with_masks else None
            digests = [self._read_through(pictures, f"Decoding {title}")]
        else:
            mine = pictures.take(processes.my_part(len(pictures)))
            digests = processes.on_each(lambda: self._read_through(mine, f"Checking {title}"))

        self.mask_counts = np.sum([digest.mask_counts for digest in digests], 0) if with_masks else None
        self.checksum = join_checksums((crc for digest in digests for crc in digest.pictures), 3 * area)
        if with_masks:
            self.checksum = join_checksums((crc for digest in digests for crc in digest.masks), area, self.checksum)
        elif self.labels is not None:
            self.checksum = zlib.crc32(np.ascontiguousarray(self.labels).data, self.checksum)

    def _read_through(self, pictures: Batched, title: str) -> _Digest:
        stream = self._stream
        digest = _Digest()
        with task(title, len(pictures) * (1 + stream.with_masks)) as advance:
            for batch in map(np.ascontiguousarray, pictures.batches(stream.framing, _BATCH, stream.draft)):
                if self._pixels is not None:
                    self._pixels[len(digest.pictures) :][: len(batch)] = batch
                digest.pictures += map(zlib.crc32, batch)
                advance(len(batch))
            for position in range(len(pictures) if stream.with_masks else 0):
                assert isinstance(pictures, Pictures)
                mask = framed_mask(pictures, position, stream.framing)
                if self._masks is not None:
                    self._masks[position] = mask
                digest.masks.append(zlib.crc32(mask.data))
                digest.mask_counts += np.bincount(mask.ravel(), minlength=UNLABELLED + 1)
                advance()
        return digest

    def __len__(self) -> int:
        return len(self._stream.pictures)

    def __getitem__(self, positions: np.ndarray) -> Tensor:
        """Bytes (B, H, W, 3). For many batches, `read` is faster."""
        ((pixels, _),) = self.read([positions])
        return pixels

    def shuffled(self, batches: int, random: np.random.Generator) -> Sequence[np.ndarray]:
        """All positions in a random order that is quick to read, as so many batches."""
        if self._pixels is None:
            return self._stream.shuffled(batches, random)
        return np.array_split(random.permutation(len(self)), batches)

    def read(self, batches: Iterable[np.ndarray]) -> Iterator[tuple[Tensor, Tensor | None]]:
        """For each batch of positions, bytes (B, H, W, 3) with their labels or masks."""
        for positions, pixels, masks in self._stream.read(batches) if self._pixels is None else self._look_up(batches):
            labels = masks if self.labels is None or masks is not None else self.labels[positions]
            yield torch.from_numpy(pixels), None if labels is None else torch.from_numpy(labels)

    def _look_up(self, batches: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
        assert self._pixels is not None
        for positions in batches:
            yield positions, self._pixels[positions], None if self._masks is None else self._masks[positions]
