"""The whole way of a picture: the stain, if it is of tissue, then the camera or scanner, and then the JPEG file."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from hueproof.color import camera, staining
from hueproof.ops.jpeg import compress
from hueproof.ops.pixels import per_image

# Beside the amounts of actions, a draw has these two entries.
NOISE_SEED = "noise-seed"
LEAKS = "leaks"

PARTS = (*staining.PARTS, *camera.PARTS, "jpeg")


def _column(amount: float | Tensor, images: Tensor) -> Tensor:
    """One amount for each picture, in a row. Amounts on the CPU stay there, where small steps are cheap."""
    is_on_cpu = not isinstance(amount, Tensor) or amount.is_cpu
    stand_in = torch.empty((), dtype=images.dtype, device="cpu").expand(images.shape) if is_on_cpu else images
    return per_image(amount, stand_in).expand(images.shape[:-3]).reshape(-1)


def _table(names: tuple[str, ...], amounts: Mapping[str, float | Tensor], images: Tensor) -> Tensor:
    columns = {name: _column(amounts[name], images) for name in names if name in amounts}
    like = next(iter(columns.values()))
    zeros = torch.zeros_like(like)
    return torch.stack([columns.get(name, zeros).to(like) for name in names], 1)


def take_picture(images: Tensor, amounts: Mapping[str, float | Tensor]) -> Tensor:
    """Pictures (..., 3, H, W), float or uint8, under any of `PARTS` at once, in the order in which they happen."""
    pictures = images.reshape(-1, *images.shape[-3:])
    if amounts.keys() & staining.PARTS:
        pictures = staining.restain(pictures, _table(staining.PARTS, amounts, images))
    if amounts.keys() & camera.PARTS:
        table = _table(camera.PARTS, amounts, images)
        leaks = torch.as_tensor(amounts.get(LEAKS, 0.5)).to(table).expand(*images.shape[:-3], camera.LEAKS)
        mixing = table[:, camera.PARTS.index("channel-mix"), None]
        table = torch.cat([table, leaks.reshape(-1, camera.LEAKS) * (mixing != 0)], 1)
        seeds = None
        if amounts.keys() & {"low-light", "noise"}:
            seeds = torch.as_tensor(amounts.get(NOISE_SEED, 0)).long().expand(images.shape[:-3]).reshape(-1)
        pictures = camera.photograph(pictures, table, seeds)
    if "jpeg" in amounts:
        pictures = compress(pictures, quality=100 - _column(amounts["jpeg"], images))
    return pictures.reshape(images.shape)


@dataclass(frozen=True)
class OnePart:
    """The shift of an action that is one of `PARTS`."""

    name: str

    def __call__(self, images: Tensor, amount: float | Tensor) -> Tensor:
        return take_picture(images, {self.name: amount})
