"""A curve for each channel and then a matrix, as tensor operations."""

import torch
from torch import Tensor


def apply_color_map(images: Tensor, curves: Tensor, matrix: Tensor) -> Tensor:
    """Pictures (..., 3, H, W) through curves (3, levels), and then a matrix (3, 4) whose last column is an offset.

    The pictures are float or uint8, and keep their dtype.
    """
    if images.dtype == torch.uint8:
        return (apply_color_map(images / 255, curves, matrix) * 255).round().to(torch.uint8)
    pixels = images.to(torch.promote_types(images.dtype, torch.float32))
    steps = curves.shape[1] - 1
    places = pixels.clamp(0, 1) * steps
    below = places.detach().nan_to_num().floor().clamp_max(steps - 1)
    index = below.long() + torch.arange(3, device=images.device).view(3, 1, 1) * (steps + 1)
    table = curves.flatten().to(pixels.dtype)
    curved = torch.lerp(table[index], table[index + 1], places - below)
    weights = matrix.to(pixels.dtype)[..., None, None]
    mixed = sum(weights[:, channel] * curved[..., channel, None, :, :] for channel in range(3))
    return (mixed + weights[:, 3]).clamp(0, 1).to(images.dtype)
