"""Pictures held in memory as a network gets them, for the many passes that fitting takes."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from hueproof.data import Pictures, to_float
from hueproof.framing import Framing
from hueproof.progress import task

_MOST_BYTES = 1 << 30
_MOST_PICTURES = 2000
_FEWEST_PICTURES = 8


class Shelf:
    """A sample of the pictures as bytes, framed or whole. Pictures of one size share a batch."""

    def __init__(self, pictures: Pictures, framing: Framing | None, most: int = _MOST_PICTURES) -> None:
        area = math.prod(framing.size if framing else pictures.size_of(0))
        sample = pictures.without_labels().sample(min(most, max(_FEWEST_PICTURES, _MOST_BYTES // (3 * area))))
        self._pixels: list[np.ndarray] = []
        with task("Decoding pictures", len(sample)) as advance:
            for pixels in sample.map(lambda _, image: np.asarray(framing.picture(image) if framing else image)):
                self._pixels.append(pixels)
                advance()
        self._order = np.random.default_rng(0).permutation(len(sample))
        self._by_shape: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for index in self._order:
            self._by_shape[self._pixels[index].shape].append(index)

    def __len__(self) -> int:
        return len(self._pixels)

    @property
    def pixels_each(self) -> float:
        return float(np.mean([pixels.size for pixels in self._pixels])) / 3

    def _stack(self, indices: list[int] | np.ndarray, device: torch.device) -> Tensor:
        return to_float(torch.from_numpy(np.stack([self._pixels[index] for index in indices])).to(device))

    def draw(self, count: int, random: np.random.Generator, device: torch.device) -> Tensor:
        """Up to `count` random pictures (B, 3, H, W). There are fewer if few have the size of the first."""
        alike = self._by_shape[self._pixels[random.integers(len(self))].shape]
        return self._stack(random.choice(alike, min(count, len(alike)), replace=False), device)

    def batches(self, size: int, device: torch.device, most: int | None = None) -> Iterator[Tensor]:
        """A fair sample of at most `most` pictures, each once."""
        chosen = set(self._order[:most])
        for alike in self._by_shape.values():
            kept = [index for index in alike if index in chosen]
            for start in range(0, len(kept), size):
                yield self._stack(kept[start : start + size], device)
