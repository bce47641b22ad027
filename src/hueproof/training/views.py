"""Random views of a batch, drawn for each picture.

Parameters are drawn for the whole batch and then shared out, so the views do not depend on the number of processes.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from hueproof import processes
from hueproof.color import Jitter, formulas
from hueproof.data import to_float
from hueproof.ops.pixels import map_pixels
from hueproof.training.resampling import blur, resample_boxes


@dataclass(frozen=True)
class Batch:
    """This process's share of a batch of `total` pictures, as bytes (B, H, W, 3)."""

    pixels: Tensor
    labels: Tensor | None
    total: int
    generator: torch.Generator

    def share(self, drawn: Tensor) -> Tensor:
        return drawn[processes.my_part(self.total)].to(self.pixels.device)

    def uniform(self, low: float | Tensor = 0.0, high: float | Tensor = 1.0) -> Tensor:
        """One number for each picture."""
        return low + (high - low) * self.share(torch.rand(self.total, generator=self.generator))


def centre_crop(pixels: Tensor, side: int) -> Tensor:
    start = (pixels.shape[1] - side) // 2
    return to_float(pixels[:, start : start + side, start : start + side])


@dataclass(frozen=True)
class Views:
    """A crop, a mirror, colour jitter and, for contrastive training, SimCLR's distortions."""

    side: int
    jitter: Jitter
    areas: tuple[float, float] | None = None  # of the crop, as shares of the stored picture
    slack: float = 0.0  # how far a crop may reach past the edge, as a share of half the side
    flip: bool = False
    distortion: float = 0.0  # the strength of SimCLR's changes to brightness, contrast, saturation and hue
    blurs: bool = False

    def __call__(self, batch: Batch) -> Tensor:
        images = self._crop(batch, self.areas) if self.areas else centre_crop(batch.pixels, self.side)
        if self.distortion:
            images = self._distort(images, batch)
        amounts = self.jitter.draw(batch.total, batch.generator)
        images = self.jitter.apply(images, {name: batch.share(drawn) for name, drawn in amounts.items()})
        if self.blurs:
            chosen, widest = (batch.uniform() < 0.5).nonzero()[:, 0], 2 * self.side / 224
            blur(images, chosen, batch.uniform(0.05, 1.0)[chosen] * widest, widest)
        return images

    def _crop(self, batch: Batch, areas: tuple[float, float]) -> Tensor:
        side, stretch = batch.uniform(*areas).sqrt(), batch.uniform(math.log(3 / 4), math.log(4 / 3)).exp().sqrt()
        extents = torch.stack([side * stretch, side / stretch], 1).clamp_max(1 + self.slack)
        centres = torch.stack([batch.uniform(-1, 1), batch.uniform(-1, 1)], 1) * (1 + self.slack - extents)
        if self.flip:
            extents[:, 0] *= torch.where(batch.uniform() < 0.5, -1, 1)
        return resample_boxes(batch.pixels, centres, extents, self.side)

    def _distort(self, images: Tensor, batch: Batch) -> Tensor:
        strength = (batch.uniform() < 0.8) * self.distortion
        brightness, contrast, saturation = (1 + batch.uniform(-0.8, 0.8) * strength for _ in range(3))
        degrees, coloured = batch.uniform(-72, 72) * strength, batch.uniform() >= 0.2
        mean = formulas.luma(*images.mean((2, 3)).unbind(1)) * brightness
        amounts = brightness * contrast, mean * (1 - contrast), saturation * coloured, degrees
        return map_pixels(formulas.distort, images, *amounts)
