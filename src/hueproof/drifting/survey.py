"""The little that is kept of a set of pictures in order to compare it with another."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from hueproof.data import Pictures, to_float
from hueproof.framing import Framing
from hueproof.progress import task

_MOST_PICTURES = 1000
_THUMBNAIL = 40  # px
_MOST_PATCHES = 48
_PATCH = 192  # px
_EXAMPLES = 6
_EXAMPLE = 256  # px


@dataclass(frozen=True)
class Survey:
    thumbnails: Tensor  # (pictures, 3, 40, 40)
    patches: list[Tensor]  # the middles (3, H, W) of some, unscaled, which show noise and sharpness
    examples: list[Tensor]  # a few, small enough for a report

    @property
    def colours(self) -> Tensor:
        """Shaped (pictures, 3, pixels)."""
        return self.thumbnails.flatten(2)


def _middle(image: Image.Image) -> np.ndarray:
    # JPEG's blocks start at multiples of 16, and both sets must be cut alike with respect to them.
    left, top = (max(0, side - _PATCH) // 32 * 16 for side in image.size)
    return np.array(image.crop((left, top, min(image.width, left + _PATCH), min(image.height, top + _PATCH))))


def survey(pictures: Pictures, framing: Framing | None, title: str) -> Survey:
    """With a `framing`, the pictures are seen as a model with that framing sees them."""

    def framed(image: Image.Image) -> Image.Image:
        return image if framing is None else framing.picture(image)

    def thumbnail(_: int, image: Image.Image) -> np.ndarray:
        return np.asarray(framed(image).resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BOX))

    def example(_: int, image: Image.Image) -> Tensor:
        small = framed(image).copy()
        small.thumbnail((_EXAMPLE, _EXAMPLE))
        return to_float(np.array(small))

    sample = pictures.without_labels().sample(_MOST_PICTURES)
    thumbnails = []
    with task(f"Reading {title}", len(sample)) as advance:
        for pixels in sample.map(thumbnail, at_least=_EXAMPLE):
            thumbnails.append(pixels)
            advance()
    # Shuffled, so that any part of them is a fair sample, however the files are sorted.
    order = torch.randperm(len(sample), generator=torch.Generator().manual_seed(0))
    return Survey(
        thumbnails=to_float(np.stack(thumbnails))[order],
        patches=list(sample.sample(_MOST_PATCHES).map(lambda _, image: to_float(_middle(framed(image))))),
        examples=list(sample.sample(_EXAMPLES).map(example, at_least=_EXAMPLE)),
    )
