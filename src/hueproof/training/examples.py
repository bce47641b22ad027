"""Decoding a run's pictures and labels, once for all epochs."""

import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from hueproof.data import UNLABELLED, Decoded, Pictures
from hueproof.errors import InputError
from hueproof.framing import Framing
from hueproof.progress import task


def _framed_masks(pictures: Pictures, framing: Framing, title: str) -> Iterator[np.ndarray]:
    with task(f"Decoding the masks of {title}", len(pictures)) as advance:
        for position in range(len(pictures)):
            mask = Image.fromarray(pictures.mask_of(position).astype(np.uint8))
            if mask.size != (size := pictures.size_of(position)):
                raise InputError(f"{pictures.name(position)} measures {size} px, but its mask {mask.size}")
            yield np.asarray(mask.resize(framing.size[::-1], Image.Resampling.NEAREST))
            advance()


def _decode_masks(pictures: Pictures, framing: Framing, folder: Path, title: str) -> np.ndarray:
    """Classes (N, H, W) in a nameless file, so that they need not fit in memory."""
    with tempfile.TemporaryFile(dir=folder) as file:
        for mask in _framed_masks(pictures, framing, title):
            file.write(mask.tobytes())
        file.flush()
        return np.memmap(file, np.uint8, "r", shape=(len(pictures), *framing.size))


def decode(pictures: Pictures, framing: Framing, folder: Path, split: str) -> Decoded:
    """Training pictures keep the margin that evaluation crops away, so that random crops have room."""
    trains = split == "train"
    if trains and isinstance(framing.resize, int):
        framing = Framing.square(framing.resize)
    decoded = Decoded(pictures, framing, folder, split, draft=trains)
    if pictures.masks is not None:
        decoded.labels = _decode_masks(pictures, framing, folder, split)
    return decoded


def checksum(decoded: Decoded) -> int:
    """Of the pictures and their labels."""
    if decoded.labels is None:
        return decoded.checksum
    return zlib.crc32(np.ascontiguousarray(decoded.labels).data, decoded.checksum)


@dataclass(frozen=True)
class ClassCounts:
    """How many pictures, or pixels of masks, show each class."""

    counts: np.ndarray  # (K,)
    others: np.ndarray | None = None  # with several labels for a picture, how many pictures lack each

    @classmethod
    def of(cls, labels: np.ndarray, classes: int) -> "ClassCounts":
        """From classes (N,), from several labels for a picture (N, K), or from masks (N, H, W)."""
        if labels.ndim == 1:
            return cls(np.bincount(labels, minlength=classes))
        if labels.ndim == 2:
            return cls(labels.sum(0), others=len(labels) - labels.sum(0))
        counts = np.sum([np.bincount(mask.ravel(), minlength=UNLABELLED + 1) for mask in labels], 0)
        if not counts[:classes].any():
            raise InputError(f"every pixel of the training masks is {UNLABELLED}, which means unlabelled")
        return cls(counts[:classes])

    def weights(self, power: float) -> np.ndarray:
        """Each class's weight in the loss. At the power 1 all classes count alike, and at 0 all examples do."""
        rarity = self.counts.clip(1).astype(np.float32) ** -power
        if self.others is not None:
            return rarity * self.others.clip(1).astype(np.float32) ** power
        weights = np.where(self.counts > 0, rarity, rarity.min())  # label smoothing reaches absent classes too
        return (weights / np.average(weights, weights=self.counts)).astype(np.float32)
