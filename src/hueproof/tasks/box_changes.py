"""Which boxes vanish, appear or change class between two answers, and how they are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pycocotools.mask import iou

from hueproof.tasks.average_precision import Detections

_SAME_OBJECT = 0.5  # the least IoU
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = {"kept": "#56B4E9", "vanished": "#D55E00", "new": "#F0E442", "changed": "#CC79A7"}


@dataclass(frozen=True)
class BoxChanges:
    kept: Detections
    vanished: Detections
    new: Detections
    changed: Detections  # with the new class

    @property
    def counts(self) -> dict[str, int]:
        return {fate: len(boxes.labels) for fate, boxes in vars(self).items()}


def _extents(found: Detections) -> np.ndarray:
    return np.hstack([found.corners[:, :2], found.corners[:, 2:] - found.corners[:, :2]]).astype(float)


def compare_boxes(before: Detections, after: Detections) -> BoxChanges:
    """Boxes pair up by their overlap, those of the same class first."""
    partners = np.full(len(after.labels), -1)
    is_paired = np.zeros(len(before.labels), bool)
    if len(before.labels) and len(after.labels):
        overlaps = iou(_extents(before), _extents(after), [0] * len(after.labels))
        merit = overlaps + (before.labels[:, None] == after.labels)
        pairs = np.argwhere(overlaps >= _SAME_OBJECT)
        for old, new in pairs[np.argsort(-merit[tuple(pairs.T)], kind="stable")]:
            if not is_paired[old] and partners[new] < 0:
                is_paired[old] = True
                partners[new] = old
    is_new = partners < 0
    is_kept = np.zeros_like(is_new)
    is_kept[~is_new] = before.labels[partners[~is_new]] == after.labels[~is_new]
    return BoxChanges(
        kept=after.take(is_kept),
        vanished=before.take(~is_paired),
        new=after.take(is_new),
        changed=after.take(~is_new & ~is_kept),
    )


def draw_boxes(pixels: np.ndarray, changes: BoxChanges, names: Sequence[str]) -> np.ndarray:
    image = Image.fromarray(pixels)
    pen = ImageDraw.Draw(image)
    line = max(1, max(image.size) // 200)
    font = ImageFont.load_default(max(9, max(image.size) // 28))
    for fate, boxes in vars(changes).items():
        for corners, label in zip(boxes.corners, boxes.labels, strict=True):
            left, right = sorted(corners[::2])
            top, bottom = sorted(corners[1::2])
            text = names[label] if fate == "kept" else f"{fate}: {names[label]}"
            pen.rectangle((left, top, right, bottom), outline=_COLOURS[fate], width=line)
            place = max(0, left) + line, max(0, top) + line
            pen.rectangle(pen.textbbox(place, text, font), fill=_COLOURS[fate])
            pen.text(place, text, fill="black", font=font)
    return np.asarray(image)
