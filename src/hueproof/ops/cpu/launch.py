"""Running compiled loops on the memory of CPU tensors, with as many threads as PyTorch uses."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from hueproof.ops.cpu.compiling import cache_name, jit, report_failure
from hueproof.ops.dispatch import CompileError

_PARALLEL_FROM = 1 << 15  # values; below this, waking threads costs more than it saves
_FIRST_PROCESS = os.getpid()
# Numba's thread pools survive neither a fork nor, on some platforms, two callers at once.
_pool = threading.Lock()


def flat(tensor: Tensor) -> np.ndarray:
    """A contiguous tensor's memory."""
    return tensor.detach().view(-1).numpy()


# For functions that a `Kernel` calls, and nothing else may: like it, they count no references to arrays.
subroutine = register_jitable(error_model="numpy", _nrt=False)


@register_jitable
def share(count: int, job: int, jobs: int) -> range:
    """The part of `range(count)` that falls to one job."""
    return range(count * job // jobs, count * (job + 1) // jobs)


body: Callable[..., None]  # each kernel gets copies of the two drivers below, with this name bound to its loop


def _serial(arguments: Any) -> None:
    body(0, 1, *arguments)  # noqa: F821


def _parallel(jobs: int, arguments: Any) -> None:
    for job in numba.prange(jobs):
        body(np.intp(job), jobs, *arguments)  # noqa: F821


class Kernel:
    """A loop `body(job, jobs, *arguments)` that is compiled on first use and cached on disk.

    There are at most `torch.get_num_threads()` jobs. `uses` lists the functions that the loop captures, so that each
    version of it gets its own cache. Call it only behind `dispatch`, which handles its `CompileError`.
    """

    def __init__(self, loop: Callable[..., None], *uses: Callable[..., Any]) -> None:
        # Machine code is linked by this name. Versions that shared it would call each other once loaded from the cache.
        loop.__qualname__ = "_".join([loop.__qualname__, *(function.__name__ for function in uses)])
        self._functions = (subroutine(loop), *uses)
        self._failed = False

    @functools.cached_property
    def _compiled(self) -> list[Any]:
        name = cache_name(self._functions)
        names = {"body": self._functions[0]}
        return [jit(_serial, f"{name}_serial", names), jit(_parallel, f"{name}_parallel", names, parallel=True)]

    def __call__(self, size: int, *arguments: Any) -> None:
        """Run the loop. `size` is about how many values it touches."""
        if self._failed:
            raise CompileError(self._functions[0].__qualname__)
        try:
            self._run(size, arguments)
        except Exception as error:  # a compiled loop raises nothing, so this comes from compiling it
            self._failed = True
            raise report_failure(self._functions[0].__qualname__, error) from error

    def _run(self, size: int, arguments: tuple[Any, ...]) -> None:
        serial, parallel = self._compiled
        threads = torch.get_num_threads()
        if threads == 1 or size < _PARALLEL_FROM or os.getpid() != _FIRST_PROCESS or not _pool.acquire(blocking=False):
            serial(arguments)
            return
        try:
            jobs = min(threads, numba.config.NUMBA_NUM_THREADS)
            numba.set_num_threads(jobs)
            if torch.get_num_threads() != threads:  # starting Numba's pool resets the OpenMP count that both share
                torch.set_num_threads(threads)
            parallel(jobs, arguments)
        finally:
            _pool.release()
