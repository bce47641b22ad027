"""A run's pictures and labels, ready for all epochs."""

from dataclasses import dataclass

import numpy as np

from hueproof.data import UNLABELLED, Decoded, Pictures
from hueproof.errors import InputError
from hueproof.framing import Framing


def decode(pictures: Pictures, framing: Framing, split: str) -> Decoded:
    """Training pictures keep the margin that evaluation crops away, so that random crops have room."""
    trains = split == "train"
    if trains and isinstance(framing.resize, int):
        framing = Framing.square(framing.resize)
    return Decoded(pictures, framing, split, draft=trains, with_masks=pictures.masks is not None)


@dataclass(frozen=True)
class ClassCounts:
    """How many pictures, or pixels of masks, show each class."""

    counts: np.ndarray  # (K,)
    others: np.ndarray | None = None  # with several labels for a picture, how many pictures lack each

    @classmethod
    def of(cls, pictures: Decoded, classes: int) -> ClassCounts:
        if pictures.mask_counts is not None:
            if not pictures.mask_counts[:classes].any():
                raise InputError(f"every pixel of the training masks is {UNLABELLED}, which means unlabelled")
            return cls(pictures.mask_counts[:classes])
        labels = np.asarray(pictures.labels)
        if labels.ndim == 1:
            return cls(np.bincount(labels, minlength=classes))
        return cls(labels.sum(0), others=len(labels) - labels.sum(0))

    def weights(self, power: float) -> np.ndarray:
        """Each class's weight in the loss. At the power 1 all classes count alike, and at 0 all examples do."""
        rarity = self.counts.clip(1).astype(np.float32) ** -power
        if self.others is not None:
            return rarity * self.others.clip(1).astype(np.float32) ** power
        weights = np.where(self.counts > 0, rarity, rarity.min())  # label smoothing reaches absent classes too
        return (weights / np.average(weights, weights=self.counts)).astype(np.float32)
