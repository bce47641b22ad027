"""What JPEG compression does to pictures, without writing a file."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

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
_STEPS = torch.tensor([_LUMA_STEPS, _CHROMA_STEPS], dtype=torch.float32, device="cpu")
_DCT = torch.tensor(
    [[math.cos((x + 0.5) * u * math.pi / 8) / math.sqrt(4 if u else 8) for x in range(8)] for u in range(8)],
    dtype=torch.float64,
    device="cpu",
)
_TO_YCC = torch.tensor(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]], dtype=torch.float64, device="cpu"
)
_FROM_YCC = _TO_YCC.inverse()
_MIDDLE = 128
# Flat greys land exactly between two steps. The nudge sends them the same way whatever the rounding errors.
_HALF = 0.5003


def _steps(quality: Tensor) -> Tensor:
    """The quantisation steps (B, 2, 8, 8) of luma and chroma, scaled as libjpeg scales them."""
    quality = quality.round().clamp(1, 100).view(-1, 1, 1, 1)
    percent = torch.where(quality < 50, (5000.5 / quality).floor(), 200 - 2 * quality)
    return ((_STEPS.to(quality) * percent + 50.5) / 100).floor().clamp(1, 255)


def _quantise(planes: Tensor, steps: Tensor) -> Tensor:
    """Round the frequencies of each 8 by 8 block of `planes` (B, C, H, W) to `steps` (B, 8, 8)."""
    dct = torch.kron(_DCT, _DCT).to(planes)
    steps = steps.flatten(1)[:, None, None, None]
    blocks = planes.unflatten(3, (-1, 8)).unflatten(2, (-1, 8)).transpose(3, 4).flatten(4)
    frequencies = ((blocks @ dct.T) / steps + _HALF).floor() * steps
    return (frequencies @ dct).unflatten(4, (8, 8)).transpose(3, 4).reshape(planes.shape)


def _compress_tensors(images: Tensor, quality: Tensor) -> Tensor:
    height, width = images.shape[-2:]
    levels = images.to(torch.promote_types(images.dtype, torch.float32))
    if images.is_floating_point():
        levels = levels * 255
    steps = _steps(quality).to(levels)
    padded = F.pad(levels - _MIDDLE, (0, -width % 16, 0, -height % 16), mode="replicate")
    with torch.autocast("cpu" if images.is_meta else images.device.type, enabled=False):
        ycc = torch.einsum("oc,bchw->bohw", _TO_YCC.to(levels), padded)
        luma = _quantise(ycc[:, :1], steps[:, 0])
        chroma = _quantise(F.avg_pool2d(ycc[:, 1:], 2), steps[:, 1])
        ycc = torch.cat([luma, F.interpolate(chroma, scale_factor=2, mode="bilinear")], 1)[..., :height, :width]
        levels = (torch.einsum("oc,bchw->bohw", _FROM_YCC.to(levels), ycc) + _MIDDLE).clamp(0, 255)
    compressed = levels / 255 if images.is_floating_point() else levels.round()
    is_changed = (quality < 100).to(images.device)
    return torch.where(is_changed.view(-1, 1, 1, 1), compressed.to(images.dtype), images)


def compress(images: Tensor, quality: Tensor) -> Tensor:
    """Pictures (B, 3, H, W), float or uint8, as baseline JPEG with 4:2:0 chroma gives them back.

    `quality` (B,) is libjpeg's, from 1 to 99. A picture at 100 or more is copied.
    """
    return _compress_tensors(images, quality)
