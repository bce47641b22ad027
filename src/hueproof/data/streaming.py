"""Reading batches of a set that is too large for memory, on other threads and a little ahead of their use.

One thread fetches the stored pictures, and others decode and frame them. Files can be fetched in any order. A Parquet
file can be read only a group of rows at a time, so its pictures are shuffled and fetched in windows.
"""

import dataclasses
import functools
import itertools
import math
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from PIL import Image

from hueproof.data.pictures import Pictures
from hueproof.data.sources import Fetched
from hueproof.data.threads import map_ahead
from hueproof.errors import InputError
from hueproof.framing import Framing

_WINDOW_BYTES = 1 << 28  # of stored pictures; a few windows are held at once
_WINDOW_PICTURES = (512, 8192)
_RUNS_IN_WINDOW = 64  # of neighbouring rows, so that a file that is sorted by class still gives mixed batches
_MOST_DECODERS = 16


class Batched(Protocol):
    """What can be decoded, such as `Pictures`."""

    def __len__(self) -> int: ...

    def take(self, positions: np.ndarray | slice) -> Self: ...

    def batches(self, framing: Framing, size: int, draft: bool) -> Iterator[np.ndarray]: ...


def framed_mask(pictures: Pictures, position: int, framing: Framing) -> np.ndarray:
    """Classes (H, W) for a framing that keeps the whole picture."""
    mask = Image.fromarray(pictures.mask_of(position).astype(np.uint8))
    if mask.size != (size := pictures.size_of(position)):
        raise InputError(f"{pictures.name(position)} measures {size} px, but its mask {mask.size}")
    return np.asarray(mask.resize(framing.size[::-1], Image.Resampling.NEAREST))


def _decoder_count() -> int:
    """This process's share of the host's cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(_MOST_DECODERS, max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))))


@dataclass(frozen=True)
class _FetchedBatch:
    positions: np.ndarray
    pictures: Batched  # the whole set, of which at least these positions are quick to read
    packed_masks: Mapping[int, bytes]


@dataclass(frozen=True)
class Stream:
    """Framed pictures, and their masks if asked, in any order."""

    pictures: Batched
    framing: Framing
    draft: bool = False
    with_masks: bool = False

    @functools.cached_property
    def _window(self) -> int | None:
        """How many pictures are shuffled and fetched together, or None if any one can be fetched by itself."""
        pictures = self.pictures
        if not isinstance(pictures, Pictures) or not pictures.source.reads_in_groups:
            return None
        sizes = [len(stored) for stored in pictures.source.read(pictures.indices[:16]) if isinstance(stored, bytes)]
        return int(np.clip(_WINDOW_BYTES / max(1, sum(sizes) // max(1, len(sizes))), *_WINDOW_PICTURES))

    def shuffled(self, batches: int, random: np.random.Generator) -> Sequence[np.ndarray]:
        """All positions in a random order, as so many batches."""
        count = len(self.pictures)
        if self._window is None:
            return np.array_split(random.permutation(count), batches)
        run_length = max(1, self._window // _RUNS_IN_WINDOW)
        # Runs begin elsewhere in each epoch, and each goes to a random window.
        runs = (np.arange(count) + random.integers(run_length)) // run_length
        run_count = int(runs[-1]) + 1
        windows = (random.permutation(run_count) * math.ceil(run_count / _RUNS_IN_WINDOW) // run_count)[runs]
        # Each run's pictures are spread evenly over its window, in a random order.
        by_run = np.lexsort((random.random(count), runs))
        turns = np.empty(count)
        turns[by_run] = np.arange(count) - np.searchsorted(runs, runs)
        order = np.lexsort(((turns + random.random(count)) / np.bincount(runs)[runs], windows))
        # Processes divide a batch in order. Once it is sorted, each of them reads mostly runs of its own.
        return [np.sort(batch) for batch in np.array_split(order, batches)]

    def _in_windows(self, batches: Iterable[np.ndarray]) -> Iterator[list[np.ndarray]]:
        window: list[np.ndarray] = []
        for batch in batches:
            window.append(batch)
            if len(window) * len(batch) >= (self._window or 0):
                yield window
                window = []
        if window:
            yield window

    def _fetch(self, batches: list[np.ndarray]) -> list[_FetchedBatch]:
        pictures = self.pictures
        masks = {}
        if isinstance(pictures, Pictures):
            positions = np.unique(np.concatenate(batches))
            if self.with_masks:
                masks = {x: zlib.compress(framed_mask(pictures, x, self.framing).data, 1) for x in positions.tolist()}
            pictures = dataclasses.replace(pictures, source=Fetched.of(pictures.source, pictures.indices[positions]))
        return [_FetchedBatch(batch, pictures, masks) for batch in batches]

    def _decode(self, batch: _FetchedBatch) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        ascending, places = np.unique(batch.positions, return_inverse=True)
        (pixels,) = batch.pictures.take(ascending).batches(self.framing, len(ascending), self.draft)
        masks = None
        if self.with_masks:
            unpacked = (zlib.decompress(batch.packed_masks[position]) for position in batch.positions.tolist())
            masks = np.stack([np.frombuffer(mask, np.uint8).reshape(self.framing.size) for mask in unpacked])
        return batch.positions, pixels[places], masks

    def read(self, batches: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
        """For each batch: its positions, bytes (B, H, W, 3), and masks (B, H, W) or None."""
        # One thread alone fetches, since a user's data set need not be safe for several.
        fetched = itertools.chain.from_iterable(map_ahead(self._fetch, self._in_windows(batches), threads=1, ahead=1))
        decoders = _decoder_count()
        return map_ahead(self._decode, fetched, decoders, ahead=decoders + 1)
