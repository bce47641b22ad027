"""What the stain normalisers share: fitting on reference pictures, and being stored in front of a model."""

import contextlib
from collections.abc import Iterable
from typing import Any, Self

import torch
from torch import Tensor

from hueproof.errors import InputError
from hueproof.ops import is_eager
from hueproof.transforms.base import ColorTransform, Draw
from hueproof.transforms.formats import Picture, change_picture

_MOST_PIXELS_EACH = 1 << 18
_MOST_PIXELS = 1 << 22


def no_amounts(images: Tensor) -> Tensor:
    """For a pixel program that is the same for all pictures."""
    return torch.zeros(images.shape[0], 1, dtype=torch.float32, device=images.device)


def sample_pixels(images: Tensor, count: int) -> Tensor:
    """Evenly spaced pixels (B, 3, 1, count) of pictures (B, 3, H, W)."""
    pixels = images.flatten(2)
    places = torch.arange(count, device=images.device) * pixels.shape[2] // count
    return pixels[:, :, None, places]


def _pool_pixels(pictures: Picture | Iterable[Picture]) -> Tensor:
    """The pixels of all pictures as one float picture (1, 3, 1, N), thinned if there are very many."""
    rows = []

    def collect(images: Tensor) -> Tensor:
        area = images.shape[2] * images.shape[3]
        pixels = sample_pixels(images.detach(), min(area, _MOST_PIXELS_EACH)).cpu()
        rows.append(pixels.transpose(0, 1).flatten(1) / (255 if images.dtype == torch.uint8 else 1))
        return images

    is_one = isinstance(pictures, Picture | str) or not isinstance(pictures, Iterable)
    for picture in [pictures] if is_one else pictures:  # type: ignore[union-attr]
        change_picture(collect, picture)
    if not any(row.numel() for row in rows):
        raise InputError("there are no reference pictures to fit on")
    pooled = torch.cat(rows, dim=1).float()[None, :, None]
    return sample_pixels(pooled, min(pooled.shape[3], _MOST_PIXELS))


class Normalizer(ColorTransform):
    """Measures each picture's stains, and gives it those of a reference. A patch without tissue is left as it is."""

    def measure(self, images: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """For pictures (B, 3, H, W): what the buffers of the same names hold, and whether each has tissue (B,)."""
        raise NotImplementedError

    def restore(self, images: Tensor, measured: dict[str, Tensor], has_tissue: Tensor) -> Tensor:
        """The pictures, brought from what was measured to what the buffers hold."""
        raise NotImplementedError

    def fit(self, pictures: Picture | Iterable[Picture]) -> Self:
        """Take the reference from one picture, a batch or a list of pictures of any sizes. Their pixels are pooled."""
        measured, has_tissue = self.measure(_pool_pixels(pictures))
        if not has_tissue.item():
            raise InputError("the reference pictures show no stained tissue; choose some with nuclei and stroma")
        for name, values in measured.items():
            self.get_buffer(name).copy_(values[0])
        return self

    def change(self, images: Tensor, amounts: Draw) -> Tensor:
        device = images.device.type
        if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
            with torch.autocast(device, enabled=False):  # half precision cannot tell two stains apart
                return self.change(images, amounts)
        # Gradients pass through the pixels, and not through the measures, whose many small steps are cheaper so.
        with torch.inference_mode() if is_eager() else contextlib.nullcontext():
            measured, has_tissue = self.measure(images.detach())
        return self.restore(images, measured, has_tissue)

    def describe(self) -> dict[str, Any]:
        """The arguments that a run stores. The reference is stored with the weights."""
        return {"p": self.p}


class TwoStainNormalizer(Normalizer):
    """A normaliser whose reference is the colour and the strength of haematoxylin and of eosin."""

    stains: Tensor  # (2, 3), their optical densities
    strengths: Tensor  # (2,), the 99th percentile of each one's amount
    # The reference until it is fitted.
    usual_stains: tuple[tuple[float, ...], ...]
    usual_strengths: tuple[float, float]

    def __init__(self, p: float = 1.0, *, seed: int | None = None) -> None:
        super().__init__(p, seed=seed)
        self.register_buffer("stains", torch.tensor(self.usual_stains))
        self.register_buffer("strengths", torch.tensor(self.usual_strengths))

    def swaps(self, measured: dict[str, Tensor], has_tissue: Tensor) -> Tensor:
        """For a pixel program (B, 12): each picture's stains, and the reference's at the gains that they need."""
        stains = measured["stains"]
        gains = self.strengths.to(stains) / measured["strengths"]
        amounts = torch.cat([stains, gains.unsqueeze(2) * self.stains.to(stains)], dim=1).flatten(1)
        return torch.where(has_tissue.unsqueeze(1), amounts, 0.0)
