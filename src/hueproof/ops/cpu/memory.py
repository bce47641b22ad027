"""Memory for the results of compiled loops.

The first write to a fresh page can cost more than the loop that makes it. So large blocks come from NumPy, which asks
for huge pages, and the latest ones to be freed are used again.
"""

import math
import weakref

import numpy as np
import torch
from torch import Tensor

# In float32 values.
_POOLED_FROM = 1 << 16
_MOST_SPARE = 1 << 26
_ALIGNMENT = 16

# By id, oldest first. Any thread may free a block at any moment, so each use of this is one atomic operation.
_spare: dict[int, np.ndarray] = {}


def _keep(block: np.ndarray) -> None:
    _spare[id(block)], kept = block, 0
    for key, each in reversed(_spare.copy().items()):
        kept += len(each)
        if kept > _MOST_SPARE:
            _spare.pop(key, None)


def _block(size: int) -> np.ndarray:
    for key, each in reversed(_spare.copy().items()):
        if len(each) == size and _spare.pop(key, None) is not None:
            return each
    return np.empty(size, np.float32)


def allocate(*shape: int) -> Tensor:
    """An uninitialised float32 tensor on the CPU."""
    if (size := math.prod(shape)) < _POOLED_FROM:
        return torch.empty(shape, dtype=torch.float32, device="cpu")
    block = _block(size + _ALIGNMENT)
    start = -block.ctypes.data // 4 % _ALIGNMENT
    values = block[start : start + size].reshape(shape)
    weakref.finalize(values, _keep, block).atexit = False  # type: ignore[misc]
    return torch.from_numpy(values)
