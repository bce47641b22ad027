"""Elementwise functions that work on tensors and, inside a compiled loop, on lanes.

A formula written with these is both the differentiable PyTorch code and the fast CPU kernel.
"""

import math
from typing import Any

import torch
from numba.extending import overload, register_jitable

from hueproof.ops.cpu.lanes import binary_exponent, power_of_two, round_down, select

Value = Any  # a tensor, lanes or a plain number

# Marks a function that compiled loops may call. In Python it stays an ordinary function.
formula = register_jitable(forceinline=True, error_model="numpy")

_LN2 = math.log(2)
_SQRT2 = math.sqrt(2)
_INLINE = {"strict": False, "jit_options": {"forceinline": True}}


def where(condition: Value, a: Value, b: Value) -> Value:
    return torch.where(condition, a, b)


def floor(a: Value) -> Value:
    return a.floor()


def power(base: Value, exponent: Value) -> Value:
    """`base ** exponent` for a positive base."""
    return base**exponent


@formula
def maximum(a: Value, b: Value) -> Value:
    """The larger value, or NaN where `a` is NaN."""
    return where(a < b, b, a)


@formula
def minimum(a: Value, b: Value) -> Value:
    """The smaller value, or NaN where `a` is NaN."""
    return where(a > b, b, a)


@formula
def clip(a: Value, low: Value, high: Value) -> Value:
    return minimum(maximum(a, low), high)


@formula
def wrap(a: Value, period: float) -> Value:
    """`a` modulo `period`."""
    return a - floor(a / period) * period


@formula
def ratio(a: Value, b: Value) -> Value:
    """`a / b`, and zero with a finite gradient where `b` vanishes."""
    usable = b > 1e-12
    return where(usable, a / where(usable, b, 1.0), a * 0.0)


@formula
def _lanes_power(base: Value, exponent: Value) -> Value:
    octave = binary_exponent((base * _SQRT2,))
    rest = base * power_of_two((0.0 - octave,))
    t = (rest - 1.0) / (rest + 1.0)
    s = t * t
    log2_rest = t * (2 / _LN2) * (1.0 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9)))))
    log2_result = clip((octave + log2_rest) * exponent, -126.0, 127.0)
    whole = floor(log2_result + 0.5)
    u = (log2_result - whole) * _LN2
    series = 1.0 + u * (1.0 + u * (1 / 2 + u * (1 / 6 + u * (1 / 24 + u * (1 / 120 + u * (1 / 720 + u * (1 / 5040)))))))
    return series * power_of_two((whole,))


overload(where, **_INLINE)(lambda condition, a, b: lambda condition, a, b: select((condition, a, b)))
overload(floor, **_INLINE)(lambda a: lambda a: round_down((a,)))
overload(power, **_INLINE)(lambda base, exponent: lambda base, exponent: _lanes_power(base, exponent))
