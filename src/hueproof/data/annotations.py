"""What labels say about the parts of a picture: boxes around objects, and masks with a class for each pixel."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

UNLABELLED = 255  # in a mask

Corners = tuple[float, float, float, float]  # left, top, right and bottom


class BoxDetails(NamedTuple):
    """What a file says about an object besides its box and its class."""

    where: str = ""  # the file and line that list it
    color: str = ""  # its colour attribute if the file has any, or else the name that the file gives its class
    color_boxes: tuple[Corners, ...] = ()  # patches that show its colours, in px of the upright picture
    is_whole: bool = False  # no box is listed, so it fills the picture


@dataclass(frozen=True)
class Boxes:
    """The objects in one picture. A picture may have none."""

    corners: np.ndarray  # (N, 4) as left, top, right and bottom, in px of the upright picture
    labels: np.ndarray  # (N,), which index the classes of the pictures
    crowds: np.ndarray  # (N,), true where a box holds a crowd, in which detections are neither right nor wrong
    details: tuple[BoxDetails, ...] = ()  # one for each box, if they come from `load_data`

    def __len__(self) -> int:
        return len(self.corners)

    def framed(self, scales: Sequence[float], offsets: Sequence[float], side: int) -> Boxes:
        """The boxes after a resize by `scales` and a square crop at `offsets`, both given across and then down."""

        def move(corners: Any) -> np.ndarray:
            return (np.reshape(corners, (-1, 4)) * np.tile(scales, 2) - np.tile(offsets, 2)).clip(0, side)

        corners = move(self.corners)
        kept = np.flatnonzero((corners[:, 2:] > corners[:, :2]).all(1))
        details = [self.details[number] for number in kept] if self.details else []
        moved = tuple(each._replace(color_boxes=tuple(map(tuple, move(each.color_boxes)))) for each in details)
        return Boxes(corners[kept], self.labels[kept], self.crowds[kept], moved)


class Masks(ABC):
    """A mask for each picture of a source, read when it is needed."""

    @abstractmethod
    def read(self, index: int) -> np.ndarray:
        """Classes (H, W) of the upright picture at this index of the source, with `UNLABELLED` where there is none."""


@dataclass(frozen=True)
class MasksInMemory(Masks):
    masks: Sequence[np.ndarray]

    def read(self, index: int) -> np.ndarray:
        return self.masks[index]


@dataclass(frozen=True)
class RenumberedMasks(Masks):
    masks: Masks
    numbers: np.ndarray  # the new number of each class

    def read(self, index: int) -> np.ndarray:
        table = np.full(UNLABELLED + 1, UNLABELLED, np.uint8)
        table[: len(self.numbers)] = self.numbers
        return table[self.masks.read(index)]


@dataclass(frozen=True)
class JoinedMasks(Masks):
    first: Masks
    second: Masks
    start: int  # the index of the second's first picture

    def read(self, index: int) -> np.ndarray:
        return self.first.read(index) if index < self.start else self.second.read(index - self.start)


@dataclass(frozen=True)
class RenumberedBoxes(Sequence[Boxes]):
    boxes: Sequence[Boxes]
    numbers: np.ndarray  # the new number of each class

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: Any) -> Any:
        boxes = self.boxes[index]
        return replace(boxes, labels=self.numbers[boxes.labels])


@dataclass(frozen=True)
class JoinedBoxes(Sequence[Boxes]):
    first: Sequence[Boxes]
    second: Sequence[Boxes]

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def __getitem__(self, index: Any) -> Any:
        return self.first[index] if index < len(self.first) else self.second[index - len(self.first)]
