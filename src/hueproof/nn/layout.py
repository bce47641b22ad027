"""Free views between group features (B, C, G, H, W) and the shapes that PyTorch's operations take."""

from collections.abc import Callable

from torch import Tensor


def to_planes(features: Tensor) -> Tensor:
    """(B, C, G, H, W) as (G, B, H, W, C), the memory order of the fast layers; (B, C, H, W) as (B, H, W, C)."""
    return features.permute(2, 0, 3, 4, 1) if features.ndim == 5 else features.permute(0, 2, 3, 1)


def from_planes(planes: Tensor) -> Tensor:
    """The inverse of `to_planes`."""
    return planes.permute(1, 4, 0, 2, 3) if planes.ndim == 5 else planes.permute(0, 3, 1, 2)


def each_element(operation: Callable[[Tensor], Tensor], features: Tensor) -> Tensor:
    """Apply a spatial operation that treats channels alike to (B, C, H, W), or to each element of group features."""
    if features.ndim == 4:
        return operation(features)
    batch, channels, order = features.shape[:3]
    if features.stride(1) == 1:
        return operation(features.movedim(2, 0).flatten(0, 1)).unflatten(0, (order, batch)).movedim(0, 2)
    return operation(features.flatten(1, 2)).unflatten(1, (channels, order))


def channels_last(images: Tensor) -> Tensor:
    """Like `contiguous(memory_format=channels_last)`, which `vmap` does not take."""
    return from_planes(to_planes(images).contiguous())
