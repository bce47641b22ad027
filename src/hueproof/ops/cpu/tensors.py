"""What the loops of the layers share: reading features, and handing a backward pass over to the reference."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from hueproof.ops.cpu.launch import flat
from hueproof.ops.cpu.memory import allocate_features

FEATURE_DTYPES = (torch.float32, torch.bfloat16)  # in memory; all arithmetic is in float32

_EMPTY = {dtype: flat(torch.empty(0, dtype=dtype, device="cpu")) for dtype in FEATURE_DTYPES}


def with_channels_last(features: Tensor) -> Tensor:
    """Features (B, C, ...) that lie in memory as (B, ..., C) with no gaps: these, or else a copy."""
    if features.movedim(1, -1).is_contiguous():
        return features
    return allocate_features(features.shape, features.dtype).copy_(features.detach())


def memory_of(features: Tensor | None, dtype: torch.dtype = torch.float32) -> np.ndarray:
    """The values of features (B, C, ...) in the order (B, ..., C). For None, an empty array of that dtype."""
    return _EMPTY[dtype] if features is None else flat(with_channels_last(features).movedim(1, -1))


def is_vector(tensor: Tensor | None, length: int) -> bool:
    """Whether a tensor is absent, or else is that many float32 values."""
    return tensor is None or (tensor.shape == (length,) and tensor.dtype == torch.float32)


def gradients_by_autograd(
    function: Callable[..., Tensor], inputs: Sequence[Tensor | None], gradient: Tensor
) -> list[Tensor | None]:
    """The gradients of `function(*inputs)`. Inside a backward pass that builds a graph, they are differentiable."""
    builds_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views stop the search at these inputs, where one of them was computed from another.
        views = [tensor if tensor is None else tensor.view_as(tensor) for tensor in inputs]
        wanted = [tensor for tensor in views if tensor is not None and tensor.requires_grad]
        found = iter(torch.autograd.grad(function(*views), wanted, gradient, create_graph=builds_graph))
    return [next(found) if tensor is not None and tensor.requires_grad else None for tensor in views]
