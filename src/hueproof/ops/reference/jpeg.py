"""What JPEG compression does to pictures, without writing a file."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.ops.reference.recolor import Numbers

# The quantisation steps of ITU-T T.81, annex K, which libjpeg uses at quality 50.
_LUMA_STEPS = (
    (16, 11, 10, 16, 24, 40, 51, 61),
    (12, 12, 14, 19, 26, 58, 60, 55),
    (14, 13, 16, 24, 40, 57, 69, 56),
    (14, 17, 22, 29, 51, 87, 80, 62),
    (18, 22, 37, 56, 68, 109, 103, 77),
    (24, 35, 55, 64, 81, 104, 113, 92),
    (49, 64, 78, 87, 103, 121, 120, 101),
    (72, 92, 95, 98, 112, 100, 103, 99),
)
_CHROMA_STEPS = (
    (17, 18, 24, 47, 99, 99, 99, 99),
    (18, 21, 26, 66, 99, 99, 99, 99),
    (24, 26, 56, 99, 99, 99, 99, 99),
    (47, 66, 99, 99, 99, 99, 99, 99),
    *[(99,) * 8] * 4,
)
_STEPS = torch.tensor([_LUMA_STEPS, _CHROMA_STEPS], device="cpu")
DCT = torch.tensor(
    [[math.cos((x + 0.5) * u * math.pi / 8) / math.sqrt(4 if u else 8) for x in range(8)] for u in range(8)],
    dtype=torch.float64,
    device="cpu",
)
TO_YCC = torch.tensor(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]], dtype=torch.float64, device="cpu"
)
FROM_YCC = TO_YCC.inverse()
MIDDLE = 128
# Flat greys land exactly between two steps. The nudge sends them the same way whatever the rounding errors.
HALF = 0.5003


def _steps_at(quality: int) -> Tensor:
    """The quantisation steps (2, 8, 8) of luma and chroma, scaled as libjpeg scales them."""
    percent = 5000 // max(quality, 1) if quality < 50 else 200 - 2 * quality
    return ((_STEPS * percent + 50) // 100).clamp(1, 255).float()


STEPS_BY_QUALITY = torch.stack([_steps_at(quality) for quality in range(101)])


def _quantise(planes: Tensor, steps: Tensor) -> Tensor:
    """Round the frequencies of each 8 by 8 block of `planes` (B, C, H, W) to `steps` (B, 8, 8)."""
    dct = torch.kron(DCT, DCT).to(planes)
    steps = steps.flatten(1)[:, None, None, None]
    blocks = planes.unflatten(3, (-1, 8)).unflatten(2, (-1, 8)).transpose(3, 4).flatten(4)
    frequencies = ((blocks @ dct.T) / steps + HALF).floor() * steps
    return (frequencies @ dct).unflatten(4, (8, 8)).transpose(3, 4).reshape(planes.shape)


def compress(images: Tensor, quality: Numbers) -> Tensor:
    """Pictures (B, 3, H, W), float or uint8, as baseline JPEG with 4:2:0 chroma gives them back.

    `quality` (B,) is libjpeg's, from 1 to 99. A picture at 100 or more is copied.
    """
    quality = torch.as_tensor(quality)
    height, width = images.shape[-2:]
    levels = images.to(torch.promote_types(images.dtype, torch.float32))
    if images.is_floating_point():
        levels = levels * 255
    steps = STEPS_BY_QUALITY.to(quality.device)[quality.round().clamp(0, 100).long()].to(levels)
    padded = F.pad(levels - MIDDLE, (0, -width % 16, 0, -height % 16), mode="replicate")
    with torch.autocast("cpu" if images.is_meta else images.device.type, enabled=False):
        ycc = torch.einsum("oc,bchw->bohw", TO_YCC.to(levels), padded)
        luma = _quantise(ycc[:, :1], steps[:, 0])
        chroma = _quantise(F.avg_pool2d(ycc[:, 1:], 2), steps[:, 1])
        ycc = torch.cat([luma, F.interpolate(chroma, scale_factor=2, mode="bilinear")], 1)[..., :height, :width]
        levels = (torch.einsum("oc,bchw->bohw", FROM_YCC.to(levels), ycc) + MIDDLE).clamp(0, 255)
    compressed = levels / 255 if images.is_floating_point() else levels.round()
    is_changed = (quality < 100).to(images.device)
    return torch.where(is_changed.view(-1, 1, 1, 1), compressed.to(images.dtype), images)
