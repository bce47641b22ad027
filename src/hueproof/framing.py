"""How a picture of any size becomes a model's input: a resize, then a centre crop."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from hueproof.errors import InputError, unknown

Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos"]
Fit = Literal["squash", "cover", "inside"]
Side = Any  # a whole number, or an exporter's symbol for one

LARGEST_SIDE = 4096
_MOST_RESIZED_PIXELS = 1 << 26

# Sizes are worked out in whole numbers and without branches, so that an exported graph follows them for any picture.


def divide_rounding(numerator: Side, denominator: Side) -> Side:
    """Python's `round(numerator / denominator)`, in which halves go to the even number."""
    is_odd = numerator // denominator % 2
    return (2 * numerator + denominator - 1 + is_odd) // (2 * denominator)


def resample(images: Tensor, height: Side, width: Side, interpolation: Interpolation) -> Tensor:
    """Resize (B, 3, H, W) as Pillow does. Bicubic stands in for Lanczos, which ONNX and GPUs lack."""
    if interpolation == "nearest":
        return F.interpolate(images, (height, width), mode="nearest-exact")
    mode = "bilinear" if interpolation == "bilinear" else "bicubic"
    return F.interpolate(images, (height, width), mode=mode, antialias=True).clamp(0, 1)


@dataclass(frozen=True)
class Framing:
    """`size` is the final (height, width). `resize` is the shorter side before the crop, or both sides to squash to.

    Attributes:
        fit: With both sides in `resize`, `cover` and `inside` keep the picture's shape instead of squashing it. It
            then just covers those sides, or just fits inside them.
        fill: The colour, in bytes, around a resized picture that is smaller than `size`. Without it, such a picture
            is stretched.
        round_down: Where a crop cannot be centred exactly, Hugging Face rounds its corner down, and torchvision and
            timm round it to an even number.

    >>> Framing(size=(224, 224), resize=256).tensor(torch.rand(2, 3, 480, 640)).shape
    torch.Size([2, 3, 224, 224])
    """

    size: tuple[int, int]
    resize: int | tuple[int, int]
    interpolation: Interpolation = "bilinear"
    _: KW_ONLY
    fit: Fit = "squash"
    fill: tuple[int, int, int] | None = None
    round_down: bool = False

    def __post_init__(self) -> None:
        resize = (self.resize, self.resize) if isinstance(self.resize, int) else self.resize
        if len(self.size) != 2 or len(resize) != 2:
            raise InputError(f"a size is a height and a width, not {self.size} and {self.resize}")
        for side in (*self.size, *resize):
            if not (isinstance(side, int) and 0 < side <= LARGEST_SIDE):
                raise InputError(f"size must be from 1 to {LARGEST_SIDE} px, not {side}")
        if self.interpolation not in get_args(Interpolation):
            raise unknown("interpolation", self.interpolation, get_args(Interpolation))
        if self.fit not in get_args(Fit):
            raise unknown("fit", self.fit, get_args(Fit))

    @classmethod
    def square(cls, side: int) -> Framing:
        """The central square of the picture."""
        return cls((side, side), side)

    @classmethod
    def squash(cls, height: int, width: int, interpolation: Interpolation = "bilinear") -> Framing:
        """The whole picture, whatever that does to its shape."""
        return cls((height, width), (height, width), interpolation)

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Framing:
        fields: dict[str, Any] = {
            key: tuple(each) if isinstance(each, list) else each for key, each in document.items()
        }
        return cls(**fields)

    @property
    def keeps_everything(self) -> bool:
        """Whether the framed picture shows the whole picture and nothing else."""
        return self.resize == self.size and self.fit == "squash"

    def resized(self, height: Side, width: Side) -> tuple[Side, Side]:
        """The picture's sides before the crop."""
        if isinstance(self.resize, int):
            shorter = torch.sym_min(height, width)
            sides = self.resize * height // shorter, self.resize * width // shorter
        elif self.fit == "squash":
            sides = self.resize
        else:
            pick = torch.sym_max if self.fit == "cover" else torch.sym_min
            sides = (
                pick(self.resize[0], divide_rounding(self.resize[1] * height, width)),
                pick(self.resize[1], divide_rounding(self.resize[0] * width, height)),
            )
        least = self.size if self.fill is None else (1, 1)
        return torch.sym_max(least[0], sides[0]), torch.sym_max(least[1], sides[1])

    def corner(self, height: Side, width: Side) -> tuple[Side, Side]:
        """The crop's top and left in a resized picture. They are negative where the picture is padded."""
        return self._offset(height, self.size[0]), self._offset(width, self.size[1])

    def _offset(self, side: Side, wanted: int) -> Side:
        spare = torch.sym_max(side, wanted) - wanted
        missing = wanted - torch.sym_min(side, wanted)
        return (spare // 2 if self.round_down else divide_rounding(spare, 2)) - missing // 2

    def picture(self, image: Image.Image) -> Image.Image:
        """The same pixels as torchvision's and timm's evaluation transforms give."""
        height, width = self.resized(image.height, image.width)
        top, left = self.corner(height, width)
        method = Image.Resampling[self.interpolation.upper()]
        if height * width > _MOST_RESIZED_PIXELS:
            # A thin strip: resize only the part that is kept.
            across = image.width / width
            down = image.height / height
            kept_height = min(height, self.size[0])
            kept_width = min(width, self.size[1])
            x, y = max(left, 0), max(top, 0)
            kept = x * across, y * down, (x + kept_width) * across, (y + kept_height) * down
            image = image.resize((kept_width, kept_height), method, kept)
            top, left = min(top, 0), min(left, 0)
        elif (width, height) != image.size:
            image = image.resize((width, height), method)
        if (image.height, image.width) == self.size:
            return image
        if self.fill is None:
            return image.crop((left, top, left + self.size[1], top + self.size[0]))
        framed = Image.new("RGB", self.size[::-1], self.fill)
        framed.paste(image, (-left, -top))
        return framed

    def tensor(self, images: Tensor) -> Tensor:
        """Frame (B, 3, H, W). Pictures of the final size are taken as framed already."""
        given = images.shape[-2], images.shape[-1]
        if not isinstance(given[0], torch.SymInt) and given == self.size:
            return images
        if self.keeps_everything:
            return resample(images, *self.size, self.interpolation)
        # The first choice again, as arithmetic: 0 for a picture of the final size, and 1 for any other.
        distance: Side = sum(torch.sym_max(a, b) - torch.sym_min(a, b) for a, b in zip(given, self.size, strict=True))
        is_unframed = torch.sym_min(1, distance)
        height, width = (
            final + is_unframed * (resized - final)
            for final, resized in zip(self.size, self.resized(*given), strict=True)
        )
        return self.crop(resample(images, height, width, self.interpolation))

    def crop(self, resized: Tensor) -> Tensor:
        """The centre of resized pictures (B, 3, H, W), with `fill` around them where they are too small."""
        height, width = resized.shape[-2:]
        top, left = self.corner(height, width)
        rows = torch.arange(self.size[0], device=resized.device) + top
        columns = torch.arange(self.size[1], device=resized.device) + left
        if self.fill is None:
            return resized.index_select(-2, rows).index_select(-1, columns)
        kept = resized.index_select(-2, rows.clamp(0, height - 1)).index_select(-1, columns.clamp(0, width - 1))
        is_inside = ((rows >= 0) & (rows < height))[:, None] & (columns >= 0) & (columns < width)
        return torch.where(is_inside, kept, resized.new_tensor(self.fill).view(3, 1, 1) / 255)
