"""How a picture of any size becomes a model's input: a resize, then a centre crop."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from hueproof.errors import InputError

Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos"]
Side = Any  # a whole number, or an exporter's symbol for one

LARGEST_SIDE = 4096
_MOST_RESIZED_PIXELS = 1 << 26


@dataclass(frozen=True)
class Framing:
    """`size` is the final (height, width). `resize` is the shorter side before the crop, or both sides to squash to."""

    size: tuple[int, int]
    resize: int | tuple[int, int]
    interpolation: Interpolation = "bilinear"

    def __post_init__(self) -> None:
        sides = (*self.size, *((self.resize,) if isinstance(self.resize, int) else self.resize))
        if not all(isinstance(side, int) and 0 < side <= LARGEST_SIDE for side in sides):
            raise InputError(f"size must be from 1 to {LARGEST_SIDE} px, not {self.size[0]}")
        if self.interpolation not in ("nearest", "bilinear", "bicubic", "lanczos"):
            raise InputError(f"unknown interpolation {self.interpolation!r}")

    @classmethod
    def square(cls, side: int) -> "Framing":
        return cls((side, side), side)

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Framing":
        return cls(**{key: tuple(value) if isinstance(value, list) else value for key, value in document.items()})  # type: ignore[arg-type]

    def _resized(self, height: Side, width: Side) -> tuple[Side, Side]:
        if not isinstance(self.resize, int):
            return self.resize
        shorter = torch.sym_min(height, width)
        return (
            torch.sym_max(self.size[0], self.resize * height // shorter),
            torch.sym_max(self.size[1], self.resize * width // shorter),
        )

    def _corner(self, height: Side, width: Side) -> tuple[Side, Side]:
        # Halves round to even, as in torchvision, written in whole numbers so that an exporter can follow.
        top, left = ((spare + spare // 2 % 2) // 2 for spare in (height - self.size[0], width - self.size[1]))
        return top, left

    def picture(self, image: Image.Image) -> Image.Image:
        """The same pixels as torchvision's and timm's evaluation transforms give."""
        height, width = self._resized(image.height, image.width)
        top, left = self._corner(height, width)
        box = left, top, left + self.size[1], top + self.size[0]
        method = Image.Resampling[self.interpolation.upper()]
        if height * width > _MOST_RESIZED_PIXELS:  # a thin strip: resize only the part that is kept
            across, down = image.width / width, image.height / height
            return image.resize(
                self.size[::-1], method, (box[0] * across, box[1] * down, box[2] * across, box[3] * down)
            )
        resized = image if (width, height) == image.size else image.resize((width, height), method)
        return resized if (height, width) == self.size else resized.crop(box)

    def tensor(self, images: Tensor) -> Tensor:
        """Frame (B, 3, H, W). Pictures of the final size are taken as framed already."""
        given = images.shape[-2], images.shape[-1]
        if not isinstance(given[0], torch.SymInt) and given == self.size:
            return images
        # The same choice as arithmetic, for an exported graph that takes any size.
        unframed: Side = torch.sym_min(
            1, sum(torch.sym_max(a, b) - torch.sym_min(a, b) for a, b in zip(given, self.size, strict=True))
        )
        height, width = (
            side + unframed * (resized - side) for side, resized in zip(self.size, self._resized(*given), strict=True)
        )
        top, left = self._corner(height, width)
        if self.interpolation == "nearest":
            resized = F.interpolate(images, (height, width), mode="nearest-exact")
        else:
            mode = "bilinear" if self.interpolation == "bilinear" else "bicubic"
            resized = F.interpolate(images, (height, width), mode=mode, antialias=True)
        rows, columns = (torch.arange(side, device=images.device) for side in self.size)
        return resized.index_select(-2, rows + top).index_select(-1, columns + left).clamp(0, 1)
