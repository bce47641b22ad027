"""Memory for the results of compiled loops, and for their work.

The first write to a fresh page can cost more than the loop that makes it. So large blocks come from NumPy, which asks
for huge pages, and those that are freed are used again, as long as keeping them hardly raises the peak.
"""

import math
import threading
import weakref
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

# In bytes.
_POOLED_FROM = 1 << 18
_SLACK = 192 << 20  # by which spare blocks may raise the peak
_MOST_SPARE = 1 << 30
_CACHE_LINE = 64

# By id, oldest first. Any thread may free a block at any moment, so each use of these is one atomic operation.
_spare: dict[int, np.ndarray] = {}
_sizes_in_use: dict[int, int] = {}
_most_in_use = 0
_local = threading.local()


def _trim(limit: int) -> None:
    """Keep only the latest spare blocks, up to so many bytes."""
    kept = 0
    for key, block in reversed(_spare.copy().items()):
        kept += len(block)
        if kept > limit:
            _spare.pop(key, None)


def _keep(block: np.ndarray) -> None:
    _sizes_in_use.pop(id(block), None)
    _spare[id(block)] = block
    _trim(_MOST_SPARE)


def _block(size: int) -> np.ndarray:
    global _most_in_use
    for key, block in reversed(_spare.copy().items()):
        if len(block) == size and _spare.pop(key, None) is not None:
            break
    else:
        in_use = sum(_sizes_in_use.copy().values()) + size
        _most_in_use = max(_most_in_use, in_use)
        _trim(_most_in_use + _SLACK - in_use)
        block = np.empty(size, np.uint8)
    _sizes_in_use[id(block)] = size
    return block


def _aligned(block: np.ndarray, size: int) -> np.ndarray:
    start = -block.ctypes.data % _CACHE_LINE
    return block[start : start + size]


def _empty(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> Tensor:
    size = math.prod(shape) * dtype.itemsize
    if size < _POOLED_FROM:
        return torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    block = _block(size + _CACHE_LINE)
    values = _aligned(block, size)
    weakref.finalize(values, _keep, block).atexit = False  # type: ignore[misc]
    # Not a view of another tensor, so that autograd lets later operations work on it in place.
    storage = torch.from_numpy(values).untyped_storage()
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)


def _contiguous_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def allocate(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """An uninitialised, contiguous tensor on the CPU."""
    return _empty(shape, _contiguous_strides(shape), dtype)


def allocate_features(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Uninitialised features (B, C, ...) on the CPU, with the channels last in memory."""
    batch, channels, *others = shape
    picture_step, *steps, _ = _contiguous_strides([batch, *others, channels])
    return _empty(shape, [picture_step, 1, *steps], dtype)


def workspace(sizes: Sequence[int], jobs: int) -> list[np.ndarray]:
    """A float32 array (jobs, at least that size) for each size, valid until this thread asks again.

    The memory is kept between calls, because fresh pages would cost as much as a small layer does.
    """
    line = _CACHE_LINE // 4
    lengths = [(size // line + 1) * line for size in sizes]
    total = jobs * sum(lengths)
    if len(getattr(_local, "values", ())) < total:
        _local.values = _aligned(np.zeros(4 * total + _CACHE_LINE, np.uint8), 4 * total).view(np.float32)
    arrays = []
    start = 0
    for length in lengths:
        arrays.append(_local.values[start : start + jobs * length].reshape(jobs, length))
        start += jobs * length
    return arrays
