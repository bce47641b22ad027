"""The one place that chooses between an operation's PyTorch reference and its compiled CPU loop."""

import functools
import os
from collections.abc import Callable, Iterable
from typing import Any

import numba
import torch
from torch import Tensor
from torch.autograd import forward_ad


class CompileError(RuntimeError):
    """A loop cannot be compiled here. The user has been warned, and the reference takes over."""


def _probe(owner: object, name: str) -> Callable[..., Any]:
    """One of PyTorch's private questions. If a release drops it, the answer is yes, which selects the reference."""
    return getattr(owner, name, lambda *_: True)


_is_transforming = _probe(torch._C, "_are_functorch_transforms_active")
_is_intercepting = _probe(torch._C, "_len_torch_dispatch_stack")
_is_batched = _probe(getattr(torch._C, "_functorch", None), "is_legacy_batchedtensor")


def compiling_is_on() -> bool:
    """False if the environment has `HUEPROOF_COMPILE=0` or `NUMBA_DISABLE_JIT=1`."""
    return os.environ.get("HUEPROOF_COMPILE") != "0" and not numba.config.DISABLE_JIT


def is_eager() -> bool:
    """False while a compiler, tracer or `torch.func` transform is following the tensor operations."""
    return not (torch.compiler.is_compiling() or torch.jit.is_tracing() or _is_transforming())


def _is_plain(tensor: Tensor) -> bool:
    return (
        type(tensor) in (Tensor, torch.nn.Parameter)
        and tensor.is_cpu
        and tensor.layout == torch.strided
        and tensor.numel() > 0
        and not tensor.is_neg()
        and not _is_batched(tensor)
        and forward_ad.unpack_dual(tensor).tangent is None
    )


def _all_plain(values: Iterable[object]) -> bool:
    for value in values:
        if isinstance(value, Tensor):
            if not _is_plain(value):
                return False
        elif isinstance(value, tuple | list) and not _all_plain(value):
            return False
    return True


def loops_may_read(*values: object) -> bool:
    """Whether a compiled loop may work on the memory of the tensors among `values`, unseen by PyTorch."""
    return is_eager() and not _is_intercepting() and compiling_is_on() and _all_plain(values)


def needs_gradient(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors)


def dispatch[**Arguments, Result](
    reference: Callable[Arguments, Result], cpu: Callable[Arguments, Any]
) -> Callable[Arguments, Result]:
    """An operation that runs `cpu` where it can, and `reference` everywhere else. Both take the same arguments.

    `cpu` sees only ordinary CPU tensors that are not empty. It must check their dtypes and shapes, and whether they
    need gradients, and return `NotImplemented` for whatever it does not take. So bad input always meets the
    reference's error. It must change no argument before its loops have started, since they may fail to compile.
    """

    @functools.wraps(reference)
    def operation(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        if loops_may_read(*arguments, *options.values()):
            try:
                result = cpu(*arguments, **options)
            except CompileError:
                result = NotImplemented
            if result is not NotImplemented:
                return result
        return reference(*arguments, **options)

    return operation
