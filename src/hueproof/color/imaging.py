"""The whole way of a picture: the stain, if it is of tissue, then the camera or scanner, and then the JPEG file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from hueproof.color import camera, staining
from hueproof.color.checks import check_images
from hueproof.ops.pixels import per_image
from hueproof.ops.recolor import Numbers, compress

PARTS = ("jpeg", *staining.PARTS, *camera.PARTS)
# Beside the amounts of actions, a draw has these two entries.
NOISE_SEED = "noise-seed"
LEAKS = "leaks"
SEED_COUNT = 1 << 24  # float32 tells this many apart
NOISY_PARTS = ("low-light", "noise")
_EVEN_LEAK = 0.5


def check_floats_or_bytes(images: Tensor) -> None:
    """As `check_images`, which uint8 pictures of the right shape pass too."""
    if not (isinstance(images, Tensor) and images.dtype == torch.uint8 and images.shape[-3:-2] == (3,)):
        check_images(images)


class Stages(NamedTuple):
    """What each stage needs for B pictures. A stage that is None is skipped."""

    stains: Numbers | None = None  # (B, 4), with the columns `staining.PARTS`
    camera: Numbers | None = None  # (B, 14), with the columns `camera.PARTS` and then the leaks
    noise_seeds: Numbers | None = None  # (B,)
    jpeg_quality: Numbers | None = None  # (B,)

    def run(self, images: Tensor) -> Tensor:
        """For B pictures (..., 3, H, W), float or uint8."""
        if images.ndim != 4:
            return self.run(images.reshape(math.prod(images.shape[:-3]), *images.shape[-3:])).reshape(images.shape)
        if self.stains is not None:
            images = staining.restain(images, self.stains)
        if self.camera is not None:
            images = camera.photograph(images, self.camera, self.noise_seeds)
        if self.jpeg_quality is not None:
            images = compress(images, self.jpeg_quality)
        return images


def _column(amount: float | Tensor, images: Tensor) -> Tensor:
    """One amount for each picture, in a row. Amounts on the CPU stay there, where small steps are cheap."""
    is_on_cpu = not isinstance(amount, Tensor) or amount.is_cpu
    if is_on_cpu and not images.is_cpu:
        images = torch.empty((), dtype=images.dtype, device="cpu").expand(images.shape)
    return per_image(amount, images).expand(images.shape[:-3]).reshape(-1)


def _table(names: tuple[str, ...], columns: Mapping[str, Tensor]) -> Tensor | None:
    given = [columns[name] for name in names if name in columns]
    if not given:
        return None
    zeros = torch.zeros_like(given[0])
    return torch.stack([columns.get(name, zeros).to(zeros) for name in names], dim=1)


def take_picture(images: Tensor, amounts: Mapping[str, float | Tensor]) -> Tensor:
    """Pictures (..., 3, H, W), float or uint8, under any of `PARTS` at once, in the order in which they happen."""
    leading = images.shape[:-3]
    columns = {name: _column(amount, images) for name, amount in amounts.items() if name != LEAKS}
    camera_table = _table(camera.PARTS, columns)
    if camera_table is not None:
        leaks = torch.as_tensor(amounts.get(LEAKS, _EVEN_LEAK)).to(camera_table).expand(*leading, camera.LEAKS)
        # A row of zeros is what marks a picture as unchanged.
        is_changed = (camera_table != 0).any(1, keepdim=True)
        camera_table = torch.cat([camera_table, leaks.reshape(-1, camera.LEAKS) * is_changed], dim=1)
    noise_seeds = None
    if not columns.keys().isdisjoint(NOISY_PARTS):
        noise_seeds = columns[NOISE_SEED] if NOISE_SEED in columns else _column(0, images)
    stages = Stages(
        stains=_table(staining.PARTS, columns),
        camera=camera_table,
        noise_seeds=noise_seeds,
        jpeg_quality=100 - columns["jpeg"] if "jpeg" in columns else None,
    )
    return stages.run(images)


@dataclass(frozen=True)
class OnePart:
    """The shift of an action that is one of `PARTS`."""

    name: str

    def __call__(self, images: Tensor, amount: float | Tensor) -> Tensor:
        return take_picture(images, {self.name: amount})
