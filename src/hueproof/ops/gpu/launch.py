"""Running Triton kernels. Triton is imported with the first of them, since most machines never need it."""

import functools
import importlib
from typing import Any

import torch
from torch import Tensor

from hueproof.ops.dispatch import CompileError, report_failure

LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}  # by the number of axes

_failed: set[str] = set()


def blocks(count: int, size: int) -> int:
    """How many blocks of this size cover so many things."""
    return -(-count // size)


def channels_last(values: Tensor) -> Tensor:
    """Planes or features with no gaps and the channels last in memory: these, or else a copy."""
    return values.contiguous(memory_format=LAYOUTS[values.ndim])


@functools.cache
def _kernel(name: str) -> Any:
    module, function = name.split(".")
    return getattr(importlib.import_module(f"hueproof.ops.gpu.{module}_kernels"), function)


def launch(name: str, grid: tuple[int, ...], first: Tensor, *arguments: Any) -> None:
    """Run a kernel on the device of its first argument. `mixing.analyse` is `analyse` of `mixing_kernels`."""
    if name in _failed:
        raise CompileError(name)
    try:
        with torch.cuda.device(first.get_device()):
            _kernel(name)[grid](first, *arguments, enable_fp_fusion=True)
    except Exception as error:  # most often, Triton finds no C compiler
        _failed.add(name)
        raise report_failure(name, error) from error
