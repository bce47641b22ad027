"""Running compiled loops on the memory of CPU tensors, with as many threads as PyTorch uses.

Numba would compile a loop again inside each function that calls it, and once more for threads. So a loop is compiled
alone, and threads reach it by its address. On Linux they are PyTorch's own OpenMP threads, so the two do not compete.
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
from numba._dispatcher import compute_fingerprint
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
# The same, for a few instructions inside an innermost loop.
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


@intrinsic
def _pack(_: Any, loop_address: Any, arguments: Any) -> Any:
    """Two addresses: of a C function `worker(job, jobs, parcel)` that calls the loop, and of that parcel."""
    kinds = types.intp, types.intp, *arguments

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        contents = cgutils.make_anonymous_struct(builder, values)
        parcel = cgutils.alloca_once_value(builder, contents)
        worker = ir.Function(builder.module, _THREE_INTEGERS, builder.module.get_unique_name("worker"))
        worker.linkage = "internal"
        inside = ir.IRBuilder(worker.append_basic_block())
        job, jobs, place = worker.args
        address, packed = cgutils.unpack_tuple(inside, inside.load(inside.inttoptr(place, parcel.type)), count=2)
        loop = inside.inttoptr(address, context.call_conv.get_function_type(types.none, kinds).as_pointer())
        unpacked = cgutils.unpack_tuple(inside, packed, count=len(arguments))
        context.call_conv.call_function(inside, loop, types.none, kinds, [job, jobs, *unpacked])
        inside.ret_void()
        addresses = [builder.ptrtoint(pointer, cgutils.intp_t) for pointer in (worker, parcel)]
        return context.make_tuple(builder, signature.return_type, addresses)

    return types.UniTuple(types.intp, 2)(types.intp, arguments), generate


def _launch(threaded_caller: int, loop_address: int, jobs: int, arguments: tuple[Any, ...]) -> None:
    worker, parcel = _pack(loop_address, arguments)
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
        self._addresses: dict[bytes, int] = {}  # of the loop's machine code, by the types of its arguments

    @functools.cached_property
    def _name(self) -> str:
        """Machine code is linked by name. Versions that shared one would call each other once loaded from the cache."""
        return cache_name([self._loop, *self._uses])

    @functools.cached_property
    def _compiled(self) -> Any:
        return jit(renamed(self._loop, self._name), error_model="numpy", _nrt=False)

    @functools.cached_property
    def _launcher(self) -> Any:
        return jit(renamed(_launch, f"launch_{self._name}"))

    def _address(self, arguments: tuple[Any, ...]) -> int:
        key = compute_fingerprint(arguments)
        if key not in self._addresses:
            kinds = types.intp, types.intp, *map(numba.typeof, arguments)
            self._compiled.compile(kinds)
            code = self._compiled.overloads[kinds]
            self._addresses[key] = code.library.get_pointer_to_function(code.fndesc.llvm_func_name)
        return self._addresses[key]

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
            self._compiled(0, 1, *arguments)
            return
        try:
            numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
            self._launcher(_threaded_caller().address, self._address(arguments), threads, arguments)
        finally:
            if torch.get_num_threads() != threads:  # starting Numba's pool resets the OpenMP count that both share
                torch.set_num_threads(threads)
            _pool.release()
