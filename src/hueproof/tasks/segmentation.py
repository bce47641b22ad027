"""Segmentation: logits (B, K, h, w) that cover the whole picture, marked by mIoU."""

import colorsys
import zlib
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.data import Pictures
from hueproof.data.annotations import UNLABELLED
from hueproof.errors import InputError, some
from hueproof.tasks.overlap import OverlapTask
from hueproof.tasks.table import Table, object_column

_NO_CLASS = -1
_MOST_LOGITS = 1 << 26  # at the picture's size, held at once


@dataclass(frozen=True)
class PackedMask:
    """A class for each pixel, compressed: an exam keeps one for every picture."""

    shape: tuple[int, ...]
    content: bytes

    @classmethod
    def of(cls, classes: np.ndarray) -> PackedMask:
        return cls(classes.shape, zlib.compress(classes.astype(np.int16).tobytes(), level=1))

    def unpack(self) -> np.ndarray:
        return np.frombuffer(zlib.decompress(self.content), np.int16).reshape(self.shape)


def best_classes(logits: Tensor, size: tuple[int, int]) -> Tensor:
    """The likeliest output (H, W) at each pixel, from one picture's logits (K, h, w)."""
    step = max(1, _MOST_LOGITS // (size[0] * size[1]))
    highest = logits.new_full(size, -torch.inf, dtype=torch.float32)
    best = torch.zeros_like(highest, dtype=torch.long)
    for first in range(0, len(logits), step):
        part = logits[None, first : first + step].float().contiguous(memory_format=torch.channels_last)
        values, indices = F.interpolate(part, size, mode="bilinear")[0].max(0)
        best = torch.where(values > highest, indices + first, best)
        highest = highest.maximum(values)
    return best


def class_colour(label: int) -> tuple[int, int, int]:
    """Steps of the golden angle keep the hues of nearby classes far apart."""
    red, green, blue = colorsys.hsv_to_rgb(0.58 + label * 0.381966, 0.9 - 0.35 * (label % 2), 1 - 0.2 * (label % 3))
    return round(255 * red), round(255 * green), round(255 * blue)


class Segmentation(OverlapTask):
    name = "segmentation"
    locates = True
    labelled_metric = "mIoU"
    unlabelled_meaning = "mIoU against the model's own unshifted masks"

    @staticmethod
    def classes_present(pictures: Pictures) -> list[int] | None:
        if pictures.masks is None:
            return None
        return list(range(len(pictures.classes)))  # to find fewer, every mask would have to be read

    def decode(self, outputs: Tensor, size: tuple[int, int]) -> Table:
        classes = self.matching.class_of_each_output(outputs.shape[1], len(self.classes))
        if self.matching.restricted:
            matched = np.flatnonzero(classes < len(self.classes))
            outputs = outputs[:, torch.from_numpy(matched)]
            classes = classes[matched]
        masks = (classes[best_classes(logits, size).cpu().numpy()] for logits in outputs)
        return Table(mask=object_column(map(PackedMask.of, masks)))

    def truth(self, pictures: Pictures, positions: np.ndarray) -> Table:
        masks = []
        for position in positions:
            mask = pictures.mask_of(position).astype(np.int16)
            ignored = np.isin(mask, [UNLABELLED, *self.matching.skipped])
            masks.append(np.where(ignored, _NO_CLASS, mask))
        return Table(mask=object_column(masks))

    def as_truth(self, answers: Table, positions: np.ndarray) -> Table:
        return Table(mask=object_column(mask.unpack() for mask in answers["mask"]))

    def mark(self, answers: Table, truth: Table) -> Table:
        counts = [
            self._count(said.unpack(), wanted) for said, wanted in zip(answers["mask"], truth["mask"], strict=True)
        ]
        shared, said, wanted = np.stack(counts, 1)
        extent = said + wanted - shared
        labelled_pixels = wanted.sum(1)
        return Table(
            shared=shared[:, : self.scored_classes],
            extent=extent[:, : self.scored_classes],
            present=wanted[:, : self.scored_classes] > 0,
            wanted=wanted[:, : self.scored_classes],
            quality=np.where(labelled_pixels > 0, shared.sum(1) / labelled_pixels.clip(1), 1.0),
            belief=(shared / extent.clip(1)).sum(1) / np.count_nonzero(wanted, 1).clip(1),
        )

    def _count(self, said: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """For each class, its pixels in both masks, in the answer and in the truth."""
        if said.shape != wanted.shape:
            raise InputError(f"a mask has the shape {wanted.shape}, but its picture has {said.shape}")
        labelled = wanted != _NO_CLASS
        said = said[labelled]
        wanted = wanted[labelled]
        length = len(self.classes) + len(self.output_names)
        return np.stack([np.bincount(values, minlength=length) for values in (said[said == wanted], said, wanted)])

    def summary(self, answers: Table, marks: Table) -> dict[str, float]:
        pixels = marks["wanted"].sum(0)
        if not self.labelled or not pixels.any():
            return {}
        return {
            "pixel accuracy": float(marks["shared"].sum() / pixels.sum()),
            "majority baseline": float(pixels.max() / pixels.sum() / np.count_nonzero(pixels)),
        }

    def describe(self, answer: Table, before: Table | None = None) -> str:
        mask = answer["mask"][0].unpack()
        if before is not None:
            return f"{(mask != before['mask'][0].unpack()).mean():.0%} of the pixels change class"
        counts = np.bincount(mask.ravel())
        names = self.names
        return some((names[label] for label in np.argsort(-counts) if counts[label]), most=3)

    def draw(self, pixels: np.ndarray, answer: Table, before: Table | None = None) -> np.ndarray:
        colours = np.array([class_colour(label) for label in range(len(self.names))], np.uint8)
        return pixels // 2 + colours[answer["mask"][0].unpack()] // 2

    def loss(
        self, outputs: Tensor, targets: Tensor, *, class_weights: Tensor | None = None, label_smoothing: float = 0.0
    ) -> Tensor:
        """`targets` (B, H, W) may be larger than the logits. The mean is over all pixels, labelled or not."""
        logits = F.interpolate(outputs.float(), targets.shape[-2:], mode="bilinear")
        losses = F.cross_entropy(
            logits,
            targets.long(),
            class_weights,
            ignore_index=UNLABELLED,
            reduction="none",
            label_smoothing=label_smoothing,
        )
        return losses.mean()

    def distillation_loss(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        return F.kl_div(outputs.log_softmax(1), wanted.softmax(1), reduction="none").sum(1).mean()
