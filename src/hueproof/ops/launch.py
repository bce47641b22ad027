"""Running compiled loops on PyTorch's CPU tensors, with as many threads as PyTorch uses."""

import contextlib
import functools
import os
import threading
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

_PARALLEL_FROM = 1 << 15  # values; below this, waking threads costs more than it saves
_FIRST_PROCESS = os.getpid()
# Numba's thread pools survive neither a fork nor, on some platforms, two callers at once.
_pool = threading.Lock()


def is_eager() -> bool:
    """False while a compiler, tracer or `torch.func` transform is following the tensor operations."""
    return not (torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active())


def can_launch(tensor: Tensor, dtypes: Sequence[torch.dtype] = (torch.float32,)) -> bool:
    """Whether a compiled loop may read this tensor's memory in place of PyTorch operations."""
    return (
        is_eager()
        and not torch.is_autocast_enabled("cpu")
        and not torch._C._len_torch_dispatch_stack()  # such as a counter of operations
        and type(tensor) in (Tensor, torch.nn.Parameter)
        and tensor.is_cpu
        and tensor.dtype in dtypes
        and tensor.numel() > 0
        and torch.autograd.forward_ad.unpack_dual(tensor).tangent is None
    )


def needs_gradient(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors)


def needs_reference(gradient: Tensor) -> bool:
    """Whether a hand-written backward pass must give way to autograd, as for gradients of gradients."""
    return torch.is_grad_enabled() or not can_launch(gradient) or torch._C._functorch.is_legacy_batchedtensor(gradient)


def reference_gradients(
    reference: Callable[..., Tensor], inputs: Sequence[Tensor | None], gradient: Tensor
) -> list[Tensor | None]:
    """The gradients of `reference(*inputs)`, by autograd."""
    again = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views stop the search at these inputs, where one of them was computed from another.
        views = [tensor if tensor is None else tensor.view_as(tensor) for tensor in inputs]
        wanted = [tensor for tensor in views if tensor is not None and tensor.requires_grad]
        found = iter(torch.autograd.grad(reference(*views), wanted, gradient, create_graph=again))
    return [next(found) if tensor is not None and tensor.requires_grad else None for tensor in views]


def flat(tensor: Tensor) -> np.ndarray:
    """A contiguous tensor's memory."""
    return tensor.detach().view(-1).numpy()


# For functions that a `Kernel` calls, and nothing else may: like it, they count no references to arrays.
subroutine = register_jitable(error_model="numpy", _nrt=False)


@register_jitable
def share(count: int, job: int, jobs: int) -> range:
    """The part of `range(count)` that falls to one job."""
    return range(count * job // jobs, count * (job + 1) // jobs)


@functools.cache
def _source_digest(*files: str) -> int:
    paths = [*sorted(Path(__file__).parent.glob("*.py")), *map(Path, files)]
    return zlib.crc32(b"".join(path.read_bytes() for path in paths))


def compiled(function: Callable[..., Any], parallel: bool = False) -> Any:
    """A function that is compiled on first use, cached on disk, and runs without the interpreter's lock."""
    dispatcher = numba.njit(function, nogil=True, parallel=parallel)
    with contextlib.suppress(RuntimeError):  # no folder is writable, so each process compiles
        dispatcher.enable_caching()
    return dispatcher


body: Callable[..., None]  # each kernel gets copies of the two drivers below, with this name bound to its loop


def _serial(arguments: Any) -> None:
    body(0, 1, *arguments)  # noqa: F821


def _parallel(jobs: int, arguments: Any) -> None:
    for job in numba.prange(jobs):
        body(np.intp(job), jobs, *arguments)  # noqa: F821


class Kernel:
    """A loop `body(job, jobs, *arguments)` that is compiled on first use and cached on disk.

    `uses` lists the functions that the loop captures, so that each version of it gets its own cache.
    """

    def __init__(self, loop: Callable[..., None], *uses: Callable[..., Any]) -> None:
        # Machine code is linked by this name. Versions that shared it would call each other once loaded from the cache.
        loop.__qualname__ = "_".join([loop.__qualname__, *(function.__name__ for function in uses)])
        self._functions = (subroutine(loop), *uses)

    @functools.cached_property
    def _compiled(self) -> list[Any]:
        # Numba names a cache file after the driver and watches only this file, so the name covers the other sources.
        digest = _source_digest(*(function.__code__.co_filename for function in self._functions))
        name = "_".join([*(function.__name__ for function in self._functions), f"{digest:x}"])
        drivers = []
        for template in (_serial, _parallel):
            driver = FunctionType(template.__code__, {**globals(), "body": self._functions[0]})
            driver.__qualname__ = name + template.__name__
            drivers.append(compiled(driver, parallel=template is _parallel))
        return drivers

    def __call__(self, size: int, *arguments: Any) -> None:
        """Run the loop. `size` is about how many values it touches."""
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
