"""Free views between features (B, C, [G,] H, W) and the shapes that PyTorch's operations take.

The fast layers keep the channels last in memory, as (B, [G,] H, W, C).
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def channels_last(features: Tensor) -> Tensor:
    """Like `contiguous(memory_format=channels_last)`, which `vmap` does not take."""
    return features.movedim(1, -1).contiguous().movedim(-1, 1)


def concatenate_channels(parts: Sequence[Tensor]) -> Tensor:
    """`torch.cat(parts, 1)`, with the channels last in memory."""
    return torch.cat([part.movedim(1, -1) for part in parts], -1).movedim(-1, 1)


def each_element(operation: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
    """Apply a spatial operation that treats channels alike to (B, C, H, W), or to each element of group features."""
    if features.ndim != 5:
        return operation(features)
    batch, channels, order = features.shape[:3]
    if features.stride(1) == 1:
        return operation(features.transpose(1, 2).flatten(0, 1)).unflatten(0, (batch, order)).transpose(1, 2)
    return operation(features.flatten(1, 2)).unflatten(1, (channels, order))
