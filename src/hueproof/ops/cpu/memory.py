"""Memory for the results of compiled loops, and for their work.

The first write to a fresh page can cost several times the loop that makes it, and the C library hands large blocks
straight back to the system. So large results lie in one arena, whose pages stay with the process once they are used.
"""

import math
import os
import threading
import weakref
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

# In bytes.
_ARENA_SIZE = 1 << 30  # of addresses; only the pages that are written take memory
_ARENA_FROM = 1 << 19
_CACHE_LINE = 64

_local = threading.local()


def _aligned(size: int) -> np.ndarray:
    """Bytes that start on a cache line. NumPy asks for huge pages, which PyTorch does not."""
    block = np.empty(size + _CACHE_LINE, np.uint8)
    start = -block.ctypes.data % _CACHE_LINE
    return block[start : start + size]


class _Arena:
    def __init__(self) -> None:
        self._bytes: np.ndarray | None = None
        # The end of each block in use, by its start. Any thread may free one at any moment, in one atomic operation.
        self._ends: dict[int, int] = {}
        self.reset_lock()

    def reset_lock(self) -> None:
        self._lock = threading.Lock()

    def take(self, size: int) -> np.ndarray:
        """The first gap that is large enough, or else fresh memory. It is free again when nothing refers to it."""
        with self._lock:
            start = 0
            for used_start, used_end in sorted(self._ends.copy().items()):
                if used_start - start >= size:
                    break
                start = used_end
            if start + size > _ARENA_SIZE:
                return _aligned(size)
            if self._bytes is None:
                self._bytes = _aligned(_ARENA_SIZE)
            self._ends[start] = start + math.ceil(size / _CACHE_LINE) * _CACHE_LINE
        block = self._bytes[start : start + size]
        weakref.finalize(block, self._ends.pop, start).atexit = False  # type: ignore[misc]
        return block


_arena = _Arena()
if hasattr(os, "register_at_fork"):  # another thread may hold the lock, and a child process does not get that thread
    os.register_at_fork(after_in_child=_arena.reset_lock)


def _empty(shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> Tensor:
    size = math.prod(shape) * dtype.itemsize
    if size < _ARENA_FROM:
        return torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    # Not a view of another tensor, so that autograd and later operations may work on it in place.
    return torch.frombuffer(_arena.take(size), dtype=dtype).as_strided_(shape, strides)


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
        _local.values = _aligned(4 * total).view(np.float32)
    arrays = []
    start = 0
    for length in lengths:
        arrays.append(_local.values[start : start + jobs * length].reshape(jobs, length))
        start += jobs * length
    return arrays
