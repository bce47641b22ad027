"""Random views of a batch, drawn for each picture.

Parameters are drawn for the whole batch and then shared out, so the views do not depend on the number of processes.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof import processes
from hueproof.color import Jitter, formulas
from hueproof.data import to_float
from hueproof.ops.pixels import map_pixels
from hueproof.ops.resampling import blur, resample_boxes


@dataclass(frozen=True)
class Batch:
    """This process's share of a batch of `total` pictures, as bytes (B, H, W, 3)."""

    pixels: Tensor
    labels: Tensor | None
    total: int
    generator: torch.Generator

    def share(self, drawn: Tensor) -> Tensor:
        return drawn[processes.my_part(self.total)].to(self.pixels.device, non_blocking=self.pixels.is_cuda)

    def share_each(self, amounts: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """This process's amounts of a colour shift. They stay where they were drawn."""
        return {name: drawn[processes.my_part(self.total)] for name, drawn in amounts.items()}

    def uniform(self, low: float | Tensor = 0.0, high: float | Tensor = 1.0) -> Tensor:
        """One number for each picture."""
        return low + (high - low) * self.share(torch.rand(self.total, generator=self.generator))

    def chance(self, probability: float) -> Tensor:
        """True or false for each picture."""
        return self.uniform() < probability


Shift = Callable[[Tensor, Batch], Tensor]  # changes sRGB pictures (B, 3, H, W) at random, and moves nothing


def centre_crop(pixels: Tensor, side: int) -> Tensor:
    """From square pictures as bytes (B, H, H, 3) to sRGB (B, 3, side, side)."""
    start = (pixels.shape[1] - side) // 2
    return to_float(pixels[:, start : start + side, start : start + side])


@dataclass(frozen=True)
class Crops:
    """A box in each picture, which runs from -1 to 1 both ways."""

    centres: Tensor  # (B, 2) as (x, y)
    extents: Tensor  # (B, 2), from the centre to an edge; a negative one mirrors the picture
    transposed: Tensor | None  # (B,); with the mirrors, that gives all quarter turns

    def _transpose(self, squares: Tensor) -> Tensor:
        if self.transposed is None:
            return squares
        return torch.where(self.transposed[:, None, None, None], squares.mT, squares).contiguous()

    def of_pictures(self, pixels: Tensor, side: int) -> Tensor:
        """From bytes (B, H, W, 3) to sRGB (B, 3, side, side)."""
        return self._transpose(resample_boxes(pixels, self.centres, self.extents, side))

    def of_masks(self, masks: Tensor, side: int) -> Tensor:
        """From classes (B, H, W) to classes (B, side, side)."""
        affine = torch.cat([torch.diag_embed(self.extents), self.centres[..., None]], 2)
        grid = F.affine_grid(affine, [len(masks), 1, side, side], align_corners=False)
        cropped = F.grid_sample(masks[:, None].float(), grid, "nearest", "border", align_corners=False)
        return self._transpose(cropped)[:, 0].long()


@dataclass(frozen=True)
class Views:
    """A crop, a mirror, colour shifts and, for contrastive training, SimCLR's distortions."""

    side: int
    jitter: Jitter
    areas: tuple[float, float] | None = None  # of the crop, as shares of the stored picture
    slack: float = 0.0  # how far a crop may reach past the edge, as a share of half the side
    flip: bool = False
    distortion: float = 0.0  # the strength of SimCLR's changes to brightness, contrast, saturation and hue
    blurs: bool = False
    turns: bool = False  # all eight quarter turns and mirrors
    shifts: Sequence[Shift] = ()
    wander: float = 1.0  # how far a crop may be from the centre, as a share of the room that it has

    def __call__(self, batch: Batch) -> Tensor:
        with _full_precision(batch):
            if self.areas is None:
                return self._recolour(centre_crop(batch.pixels, self.side), batch)
            return self._recolour(self._draw_crops(batch).of_pictures(batch.pixels, self.side), batch)

    def with_labels(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The views, and the labels that go with them."""
        assert batch.labels is not None
        return self(batch), batch.labels

    def _draw_extents(self, batch: Batch) -> Tensor:
        assert self.areas is not None
        side = batch.uniform(*self.areas).sqrt()
        stretch = batch.uniform(math.log(3 / 4), math.log(4 / 3)).exp().sqrt()
        return torch.stack([side * stretch, side / stretch], 1)

    def _draw_crops(self, batch: Batch) -> Crops:
        extents = self._draw_extents(batch).clamp_max(1 + self.slack)
        room = self.wander * (1 + self.slack - extents)
        centres = torch.stack([batch.uniform(-1, 1), batch.uniform(-1, 1)], 1) * room
        if self.flip or self.turns:
            extents[:, 0] *= torch.where(batch.chance(0.5), -1, 1)
        if self.turns:
            extents[:, 1] *= torch.where(batch.chance(0.5), -1, 1)
        return Crops(centres, extents, batch.chance(0.5) if self.turns else None)

    def _recolour(self, images: Tensor, batch: Batch) -> Tensor:
        if self.distortion:
            images = self._distort(images, batch)
        amounts = self.jitter.draw(batch.total, batch.generator)
        images = self.jitter.apply(images, {name: batch.share(drawn) for name, drawn in amounts.items()})
        for shift in self.shifts:
            images = shift(images, batch)
        if self.blurs:
            chosen = batch.chance(0.5).nonzero()[:, 0]
            widest = 2 * self.side / 224  # SimCLR's deviation of 2 px at 224 px
            blur(images, chosen, batch.uniform(0.05, 1.0)[chosen] * widest, widest)
        return images

    def _distort(self, images: Tensor, batch: Batch) -> Tensor:
        strength = batch.chance(0.8) * self.distortion
        brightness, contrast, saturation = (1 + batch.uniform(-0.8, 0.8) * strength for _ in range(3))
        degrees = batch.uniform(-72, 72) * strength
        is_coloured = ~batch.chance(0.2)
        mean = formulas.luma(*images.mean((2, 3)).unbind(1)) * brightness
        gain = brightness * contrast
        offset = mean * (1 - contrast)
        return map_pixels(formulas.distort, images, gain, offset, saturation * is_coloured, degrees)


class MaskedViews(Views):
    """Square crops of pictures of any shape, and of their masks. `areas` are shares of `side` by `side` stored px."""

    def with_labels(self, batch: Batch) -> tuple[Tensor, Tensor]:
        assert batch.labels is not None
        with _full_precision(batch):
            if self.areas is None:
                return self._recolour(to_float(batch.pixels), batch), batch.labels
            crops = self._draw_crops(batch)
            images = self._recolour(crops.of_pictures(batch.pixels, self.side), batch)
            return images, crops.of_masks(batch.labels, self.side)

    def _draw_extents(self, batch: Batch) -> Tensor:
        assert self.areas is not None
        _, height, width, _ = batch.pixels.shape
        side = self.side * batch.uniform(math.log(self.areas[0]), math.log(self.areas[1])).exp().sqrt()
        return torch.stack([side / width, side / height], 1)


def _full_precision(batch: Batch) -> torch.autocast:
    """The loop's autocast is for the network. Places and colours need more than bfloat16's eight bits."""
    return torch.autocast(batch.pixels.device.type, enabled=False)
