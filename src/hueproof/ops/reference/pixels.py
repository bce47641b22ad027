"""A per-pixel formula as tensor operations."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Formula = Callable[..., tuple[Any, Any, Any]]


def apply_formula(formula: Formula, images: Tensor, amounts: Sequence[Tensor]) -> Tensor:
    """Images are (..., 3, H, W), and each amount broadcasts to their leading shape. The dtype is kept."""
    channels = images.to(torch.promote_types(images.dtype, torch.float32)).unbind(-3)
    result = torch.stack(formula(*channels, *(amount[..., None, None] for amount in amounts)), -3)
    return (result if images.is_floating_point() else result.round()).to(images.dtype)
