"""Running compiled loops on the memory of CPU tensors, with as many threads as PyTorch uses.

A loop is compiled once, into a C function `worker(job, jobs, arguments)`. One small function, shared by all loops,
calls any worker from Numba's threads. On Linux those are PyTorch's own OpenMP threads, so the two do not compete.
"""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable
from torch import Tensor

from hueproof.ops.cpu.compiling import cache_name, jit, renamed, report_failure
from hueproof.ops.dispatch import CompileError

_PARALLEL_FROM = 1 << 15  # values; below this, waking threads costs more than it saves
_FIRST_PROCESS = os.getpid()
# Numba's thread pools survive neither a fork nor, on some platforms, two callers at once.
_pool = threading.Lock()
_THREE_INTEGERS = ir.FunctionType(ir.VoidType(), [cgutils.intp_t] * 3)  # addresses travel as integers too


def flat(tensor: Tensor) -> np.ndarray:
    """A contiguous tensor's memory. That of bfloat16 comes as int16, which `load` and `store` convert."""
    values = tensor.detach().view(-1)
    return (values.view(torch.int16) if values.dtype == torch.bfloat16 else values).numpy()


# For functions that a `Kernel` calls, and nothing else may: like it, they count no references to arrays.
subroutine = register_jitable(error_model="numpy", _nrt=False)
inlined = register_jitable(error_model="numpy", _nrt=False, forceinline=True)


@register_jitable
def share(count: int, job: int, jobs: int) -> range:
    """The part of `range(count)` that falls to one job."""
    return range(count * job // jobs, count * (job + 1) // jobs)


@intrinsic
def _call(_: Any, function: Any, first: Any, second: Any, third: Any) -> Any:
    """Call the C function at an address."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.call(builder.inttoptr(arguments[0], _THREE_INTEGERS.as_pointer()), arguments[1:])

    return types.void(*[types.intp] * 4), generate


def _call_on_threads(worker: int, jobs: int, arguments: int) -> None:
    for job in numba.prange(jobs):
        _call(worker, job, jobs, arguments)


@functools.cache
def _threaded_caller() -> Any:
    function = renamed(_call_on_threads, cache_name([_call_on_threads]))
    signature = types.void(types.intp, types.intp, types.intp)
    try:
        return numba.cfunc(signature, parallel=True, cache=True)(function)
    except RuntimeError:  # no folder is writable
        return numba.cfunc(signature, parallel=True)(function)


def _packer(loop: Any) -> Any:
    """An intrinsic that gives two addresses: of a worker for this Numba function, and of its arguments on the stack."""

    @intrinsic
    def pack(_: Any, arguments: Any) -> Any:
        machine_code = loop.get_compile_result(types.void(types.intp, types.intp, *arguments))

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            parcel = cgutils.alloca_once_value(builder, values[0])
            worker = ir.Function(builder.module, _THREE_INTEGERS, builder.module.get_unique_name("worker"))
            worker.linkage = "internal"
            inside = ir.IRBuilder(worker.append_basic_block())
            job, jobs, place = worker.args
            unpacked = cgutils.unpack_tuple(
                inside, inside.load(inside.inttoptr(place, parcel.type), typ=values[0].type)
            )
            context.add_linking_libs([machine_code.library])
            context.call_internal_no_propagate(
                inside, machine_code.fndesc, machine_code.signature, [job, jobs, *unpacked]
            )
            inside.ret_void()
            addresses = [builder.ptrtoint(pointer, cgutils.intp_t) for pointer in (worker, parcel)]
            return context.make_tuple(builder, signature.return_type, addresses)

        return types.UniTuple(types.intp, 2)(arguments), generate

    return pack


pack: Any  # each kernel gets a copy of `_launch`, with this name bound to its own packer


def _launch(threaded_caller: int, jobs: int, arguments: tuple[Any, ...]) -> None:
    worker, parcel = pack(arguments)  # noqa: F821
    if jobs == 1:
        _call(worker, 0, 1, parcel)
    else:
        _call(threaded_caller, worker, jobs, parcel)


class Kernel:
    """A loop `body(job, jobs, *arguments)` that is compiled on first use and cached on disk.

    There are at most `torch.get_num_threads()` jobs. `uses` lists the functions that the loop captures, so that each
    version of it gets its own cache. Call it only behind `dispatch`, which handles its `CompileError`.
    """

    def __init__(self, loop: Callable[..., None], *uses: Callable[..., Any]) -> None:
        self._loop = loop
        self._uses = uses
        self._failed = False

    @functools.cached_property
    def _launcher(self) -> Any:
        # Machine code is linked by this name. Versions that shared it would call each other once loaded from the cache.
        name = cache_name([self._loop, *self._uses])
        options = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        loop = numba.njit(renamed(self._loop, name), **options)
        return jit(renamed(_launch, f"launch_{name}", pack=_packer(loop)))

    def __call__(self, size: int, *arguments: Any) -> None:
        """Run the loop. `size` is about how many values it touches."""
        if self._failed:
            raise CompileError(self._loop.__name__)
        try:
            self._run(size, arguments)
        except Exception as error:  # a compiled loop raises nothing, so this comes from compiling it
            self._failed = True
            raise report_failure(self._loop.__name__, error) from error

    def _run(self, size: int, arguments: tuple[Any, ...]) -> None:
        threads = torch.get_num_threads()
        if threads == 1 or size < _PARALLEL_FROM or os.getpid() != _FIRST_PROCESS or not _pool.acquire(blocking=False):
            self._launcher(0, 1, arguments)
            return
        try:
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
            self._launcher(_threaded_caller().address, threads, arguments)
        finally:
            if torch.get_num_threads() != threads:  # starting Numba's pool resets the OpenMP count that both share
                torch.set_num_threads(threads)
            _pool.release()
