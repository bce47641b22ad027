"""Compiling functions with Numba: on first use, cached on disk, and with a way out if that fails."""

import contextlib
import functools
import inspect
import sys
import warnings
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numba
from numba.core.caching import FunctionCache

from hueproof.ops.cpu.lanes import WIDTH
from hueproof.ops.dispatch import CompileError, compiling_is_on


@functools.cache
def _sources(module: ModuleType) -> frozenset[str]:
    """The files of a module, and of all that it takes from its own package, directly or not."""
    package = module.__name__.partition(".")[0]
    found = {module}
    waiting = [module]
    while waiting:
        for value in list(vars(waiting.pop()).values()):
            name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
            used = sys.modules.get(name) if isinstance(name, str) and name.partition(".")[0] == package else None
            if used is not None and used not in found and not hasattr(used, "__path__"):
                found.add(used)
                waiting.append(used)
    return frozenset(each.__file__ for each in found if getattr(each, "__file__", None))  # type: ignore[misc]


def cache_name(functions: Sequence[Callable[..., Any]]) -> str:
    """A name that changes with the lane width and with any source behind these functions.

    Numba names a cache file after one function, and watches only that function's file.
    """
    modules = [sys.modules[function.__module__] for function in functions if function.__module__ in sys.modules]
    files = sorted(frozenset().union(*map(_sources, modules)))
    digest = zlib.crc32(b"".join(Path(file).read_bytes() for file in files))
    return "_".join([*(function.__name__ for function in functions), f"lanes{WIDTH}", f"{digest:x}"])


def renamed(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """A copy of a function, which Numba will cache and link under `name`."""
    copy = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    copy.__qualname__ = name
    return copy


class _NamedCache(FunctionCache):
    """Trusts the name. Numba's own key includes a pickle of the closure, which differs in every process."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return signature, codegen.magic_tuple()


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that has a `cache_name` on first use, cache it on disk, and run it without Python's lock."""
    dispatcher = numba.njit(function, nogil=True, no_cfunc_wrapper=True, **options)
    with contextlib.suppress(RuntimeError):  # no folder is writable, so each process compiles
        dispatcher._cache = _NamedCache(function)
    return dispatcher


def report_failure(name: str, error: Exception) -> CompileError:
    cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    message = f"the loop {name} could not be compiled, so a slower equal runs in its place ({cause})"
    warnings.warn(message, RuntimeWarning, stacklevel=3)
    return CompileError(message)


class compiled:
    """Marks a function on NumPy arrays and numbers to be compiled. Where compiling is off or fails, Python runs it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._failed = False

    @functools.cached_property
    def _dispatcher(self) -> Any:
        return jit(renamed(self._function, cache_name([self._function])))

    def __call__(self, *arguments: Any) -> Any:
        if compiling_is_on() and not self._failed:
            try:
                return self._dispatcher(*arguments)
            except Exception as error:
                if tuple(map(numba.typeof, arguments)) in self._dispatcher.signatures:
                    raise  # it was compiled, and the error is its own
                self._failed = True
                report_failure(self._function.__name__, error)
        return self._function(*arguments)
