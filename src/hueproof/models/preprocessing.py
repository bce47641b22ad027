"""What an adapter does to sRGB pictures before a foreign model reads them, in a form that a run can store."""

from collections.abc import Sequence
from typing import Annotated, Literal

import torch
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat
from torch import Tensor

from hueproof.framing import LARGEST_SIDE, Interpolation, Side, divide_rounding, resample

Channels = Literal["rgb", "bgr", "grey"]
Deviation = Annotated[FiniteFloat, Field(gt=0)]
Length = Annotated[int, Field(gt=0, le=4 * LARGEST_SIDE)]

_LUMA = (0.299, 0.587, 0.114)  # as Pillow and OpenCV make a picture grey


class Record(BaseModel):
    """A part of a run's description. It is checked when it is made, and cannot change."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class PixelFormat(Record):
    """A model reads `(pixels - mean) / std`. `mean` and `std` are in the order of its own channels.

    >>> orange = torch.tensor([1.0, 0.5, 0.0]).view(1, 3, 1, 1)
    >>> PixelFormat(channels="bgr", std=(0.5, 0.5, 0.5)).encode(orange).flatten()
    tensor([0., 1., 2.])
    """

    mean: tuple[FiniteFloat, FiniteFloat, FiniteFloat] = (0.0, 0.0, 0.0)
    std: tuple[Deviation, Deviation, Deviation] = (1.0, 1.0, 1.0)
    channels: Channels = "rgb"

    @classmethod
    def of(cls, mean: Sequence[float], std: Sequence[float], channels: Channels = "rgb") -> PixelFormat:
        """From one number or three for each of `mean` and `std`."""
        mean, std = (tuple(values) * (3 if len(values) == 1 else 1) for values in (mean, std))
        return cls.model_validate({"mean": mean, "std": std, "channels": channels})

    def encode(self, images: Tensor) -> Tensor:
        """From sRGB (B, 3, H, W) to what the model reads, which has one channel if it is grey."""
        if self.channels == "bgr":
            images = images.flip(1)
        elif self.channels == "grey":
            images = (images * images.new_tensor(_LUMA).view(3, 1, 1)).sum(1, keepdim=True)
        if self.mean == (0, 0, 0) and self.std == (1, 1, 1):
            return images
        mean, std = (images.new_tensor(values[: images.shape[1]]).view(-1, 1, 1) for values in (self.mean, self.std))
        return (images - mean) / std


IMAGENET_PIXELS = PixelFormat(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))


class Resize(Record):
    """A resize that keeps the whole picture.

    Attributes:
        squash: The height and width that every picture gets. Without it, a picture keeps about its shape.
        shorter: What the shorter side becomes. With None, the picture keeps its size.
        longest: The picture is made smaller still if its longer side would exceed this.
        multiple: Both sides are then rounded to a multiple of this: down, or with `round_up`, up.

    >>> Resize(shorter=800, longest=1333).sides(480, 640)
    (800, 1066)
    """

    squash: tuple[Length, Length] | None = None
    shorter: Length | None = None
    longest: Length | None = None
    multiple: Length = 1
    round_up: bool = False
    interpolation: Interpolation = "bilinear"

    def sides(self, height: Side, width: Side) -> tuple[Side, Side]:
        return self.squash or (self._side(height, other=width), self._side(width, other=height))

    def _side(self, side: Side, other: Side) -> Side:
        resized = side
        if self.shorter is not None:
            resized = self.shorter * side // torch.sym_min(side, other)
        if self.longest is not None:
            resized = torch.sym_min(resized, divide_rounding(self.longest * side, torch.sym_max(side, other)))
        if self.multiple > 1:
            resized = (resized + (self.multiple - 1 if self.round_up else 0)) // self.multiple * self.multiple
        return torch.sym_max(self.multiple, resized)

    def apply(self, images: Tensor) -> Tensor:
        return resample(images, *self.sides(*images.shape[-2:]), self.interpolation)
