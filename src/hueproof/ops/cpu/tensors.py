"""Reading features, as the loops of the layers do. All their arithmetic is in float32."""

import numpy as np
import torch
from torch import Tensor

from hueproof.ops.cpu.launch import flat
from hueproof.ops.cpu.memory import allocate_features
from hueproof.ops.eligibility import FEATURE_DTYPES

_EMPTY = {dtype: flat(torch.empty(0, dtype=dtype, device="cpu")) for dtype in FEATURE_DTYPES["cpu"]}


def with_channels_last(features: Tensor) -> Tensor:
    """Features (B, C, ...) that lie in memory as (B, ..., C) with no gaps: these, or else a copy."""
    if features.movedim(1, -1).is_contiguous():
        return features
    return allocate_features(features.shape, features.dtype).copy_(features.detach())


def memory_of(features: Tensor | None, dtype: torch.dtype = torch.float32) -> np.ndarray:
    """The values of features (B, C, ...) in the order (B, ..., C). For None, an empty array of that dtype."""
    return _EMPTY[dtype] if features is None else flat(with_channels_last(features).movedim(1, -1))
