"""What labels say about the parts of a picture: boxes around objects, and masks with a class for each pixel."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

UNLABELLED = 255  # in a mask


@dataclass(frozen=True)
class Boxes:
    """The objects in one picture. A picture may have none."""

    corners: np.ndarray  # (N, 4) as left, top, right and bottom, in px of the upright picture
    labels: np.ndarray  # (N,), which index the classes of the pictures
    crowds: np.ndarray  # (N,), true where a box holds a crowd, in which detections are neither right nor wrong


class Masks(ABC):
    """A mask for each picture of a source, read when it is needed."""

    @abstractmethod
    def read(self, index: int) -> np.ndarray:
        """Classes (H, W) of the upright picture at this index of the source, with `UNLABELLED` where there is none."""
