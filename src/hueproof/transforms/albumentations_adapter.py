"""A transform as a subclass of albumentations' own, for the features that albumentations gives only to those."""

from typing import Any

import albumentations
import numpy as np

from hueproof.transforms.base import ColorTransform, seeded_generator


class HueproofTransform(albumentations.ImageOnlyTransform):
    """Draws from the pipeline's generator, and keeps its draw among the parameters that a replay stores."""

    def __init__(self, transform: ColorTransform, p: float = 1.0) -> None:
        super().__init__(p=p)
        self.transform = transform

    def get_params(self) -> dict[str, Any]:
        generator = seeded_generator(self.py_random.getrandbits(63))
        return {"draw": self.transform.draw(generator=generator, force=True)}

    def apply(self, img: np.ndarray, draw: Any, **params: Any) -> np.ndarray:
        return self.transform.transform(img, draw)
