"""What the Triton kernels share. All their arithmetic is in float32, whatever the tensors hold."""

# Triton cannot read the aliases that `type` makes.
# ruff: noqa: UP040

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import triton
import triton.language as tl

Pointer: TypeAlias = tl.tensor  # to a tensor's first value, or None where the tensor is absent
Number: TypeAlias = tl.tensor
Tile: TypeAlias = tl.tensor  # a block of values


def kernel(function: Callable[..., None]) -> Any:
    """One compiled kernel serves all sizes. Triton would else compile again for those that 16 divides."""
    parameters = inspect.signature(function).parameters
    sizes = [name for name, each in parameters.items() if each.annotation is not tl.constexpr]
    return triton.jit(function, do_not_specialize=sizes)


@triton.jit
def read(places: Tile, inside: Tile) -> Tile:
    return tl.load(places, inside, other=0.0).to(tl.float32)


@triton.jit
def normalised(
    values: Tile, mean: Tile, precision: Tile, weight: Pointer, bias: Pointer, columns: Tile, channels: Number
) -> Tile:
    """Batch norm. `precision` is one over the deviation."""
    values = (values - mean) * precision
    if weight is not None:
        values *= read(weight + columns, columns < channels)
    if bias is not None:
        values += read(bias + columns, columns < channels)
    return values


@triton.jit
def finish(result: Pointer, values: Tile, residual: Pointer, at: Tile, inside: Tile, relu: tl.constexpr) -> None:
    """Add the residual, apply ReLU and write."""
    if residual is not None:
        values += read(residual + at, inside)
    if relu:
        values = tl.where(values < 0, 0.0, values)  # unlike a maximum, this passes NaN on
    tl.store(result + at, values, inside)
