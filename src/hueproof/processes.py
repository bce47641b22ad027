"""The device, and sharing work among the processes that `accelerate launch` or `torchrun` starts."""

import atexit
import contextlib
import gc
import os
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, distributed

from hueproof.errors import InputError

_SECONDS_TO_LEAVE = 1.0


chosen_device: ContextVar[torch.device | None] = ContextVar("chosen_device", default=None)


@contextlib.contextmanager
def on_device(name: str | torch.device | None) -> Iterator[None]:
    """Within the block, work runs on the device that the user named. None leaves the choice as it was."""
    token = chosen_device.set(chosen_device.get() if name is None else _usable(name))
    try:
        yield
    finally:
        chosen_device.reset(token)


def _usable(name: str | torch.device) -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    choices = ["cpu"]
    if accelerator is not None:
        choices += [accelerator.type, *(f"{accelerator.type}:{n}" for n in range(torch.accelerator.device_count()))]
    if str(name) not in choices:
        raise InputError(f"there is no device {str(name)!r} here; choose from: {', '.join(choices)}")
    return torch.device(name)


def start() -> torch.device:
    """Join the other processes, if there are any, and return this one's device."""
    device = chosen_device.get() or torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return device
    if chosen_device.get() is not None and device.index is not None:
        raise InputError(f"each process takes a device of its own, so name {device.type!r} without a number")
    from accelerate import PartialState

    if not distributed.is_initialized():
        atexit.register(_leave)
    return torch.device(PartialState(cpu=device.type == "cpu").device)


def _leave() -> None:
    """A group whose threads outlive the interpreter can abort the process after its work is done."""
    if distributed.is_initialized():
        distributed.destroy_process_group()
        gc.collect()  # a wrapped model can keep the group alive
        time.sleep(_SECONDS_TO_LEAVE)  # its threads need the interpreter's lock to let go of their last tensors


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the device has instructions for bfloat16. Without them it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def my_part(total: int) -> slice:
    """This process's share of `total` things. The shares are in order, and do not overlap."""
    return slice(total * rank() // count(), total * (rank() + 1) // count())


def gather[T](value: T) -> list[T]:
    """Every process's value, in order."""
    if count() == 1:
        return [value]
    values: list[Any] = [None] * count()
    distributed.all_gather_object(values, value)
    return values


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        distributed.all_reduce(total := tensor.clone(memory_format=torch.contiguous_format))
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return add_up(gradient)


def add_up(tensor: Tensor) -> Tensor:
    """The sum of every process's tensor, with gradients."""
    return _Sum.apply(tensor)


def join_rows(rows: Tensor, total: int) -> Tensor:
    """All processes' shares of `total` rows as one tensor. Gradients flow back to the process that made each row."""
    if count() == 1:
        return rows
    mine = my_part(total)
    return add_up(
        torch.cat(
            [rows.new_zeros(mine.start, *rows.shape[1:]), rows, rows.new_zeros(total - mine.stop, *rows.shape[1:])]
        )
    )


def on_each[T](work: Callable[[], T]) -> list[T]:
    """Do `work` in every process. All get all the results, or the first error, so that none is left waiting."""
    if count() == 1:
        return [work()]
    outcome: Any
    try:
        outcome = work()
    except (InputError, OSError) as error:
        outcome = error
    outcomes = gather(outcome)
    for each in outcomes:
        if isinstance(each, Exception):
            raise each
    return outcomes


def on_main[T](work: Callable[[], T]) -> T:
    """Do `work` in the first process only. All get its result, or its error, so that none is left waiting."""
    results: list[Any] = on_each(work if rank() == 0 else lambda: None)  # type: ignore[arg-type,return-value]
    return results[0]
