"""Arithmetic on all three channels at once, on tensors and inside a compiled loop.

On tensors a pixel is a whole batch (B, 3, H, W), so each step is one launch on a GPU. In a compiled loop it is three
lanes. A matrix is (B, 3, 3, 1, 1) on tensors, and three rows of three lanes in a loop.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from numba import types
from numba.extending import overload

from hueproof.ops.arithmetic import Value, clip, formula, maximum, minimum
from hueproof.ops.cpu import lane_math
from hueproof.ops.reference import srgb

Pixel = Any
Matrix = Any

_INLINE = {"strict": False, "jit_options": {"forceinline": True}}


def each(function: Callable[..., Value], arguments: tuple[Any, ...]) -> Pixel:
    """`function(*arguments)` for each channel. An argument is a pixel, or one value for all three channels."""
    return function(*arguments)


def mix(matrix: Matrix, pixel: Pixel) -> Pixel:
    """The product of a matrix and a pixel. Unlike a matrix product, it keeps its precision under autocast."""
    first, second, third = pixel.split(1, 1)
    return torch.addcmul(torch.addcmul(matrix[:, :, 0] * first, matrix[:, :, 1], second), matrix[:, :, 2], third)


def lowest(pixel: Pixel) -> Value:
    """The smallest of the three channels."""
    return pixel.amin(1, keepdim=True)


def may_be_nonzero(value: Value) -> bool:
    """False only where it is cheap to know that a setting is zero, so that a formula can skip a step."""
    return True


def sqrt(value: Value) -> Value:
    return value.sqrt()


def log2(value: Value) -> Value:
    """For a positive value. In a compiled loop the error is under 2e-5."""
    return value.log2()


def exp2(value: Value) -> Value:
    """For a value under 127. In a compiled loop the relative error is under 2e-5."""
    return (value * math.log(2)).exp()


def clamp(value: Value, low: float | None, high: float | None) -> Value:
    """Between two constants, either of which may be None. On tensors this is one launch, where `clip` takes six."""
    return value.clamp(low, high)


def to_light(value: Value) -> Value:
    """sRGB, clipped to 0..1.25, as linear light. A compiled loop is good to a fiftieth of a level."""
    return srgb.to_light(value)


def to_value(light: Value) -> Value:
    """Linear light as sRGB, clipped to 0..1. A compiled loop is as good."""
    return srgb.to_value(light)


@formula
def constant_matrix(rows: Any, like: Value) -> Matrix:
    """Three rows of plain numbers as a setting. `like` is any finite amount."""
    zero = like * 0.0
    top, middle, bottom = rows
    return (
        (zero + top[0], zero + top[1], zero + top[2]),
        (zero + middle[0], zero + middle[1], zero + middle[2]),
        (zero + bottom[0], zero + bottom[1], zero + bottom[2]),
    )


def _of_channel(arguments: Any, channel: int) -> Any:
    raise NotImplementedError("only compiled loops take pixels apart")


@overload(_of_channel, **_INLINE)
def _of_channel_in_lanes(arguments: Any, channel: Any) -> Any:
    if len(arguments) == 0:
        return lambda arguments, channel: ()
    if isinstance(arguments[0], types.BaseTuple):
        return lambda arguments, channel: (arguments[0][channel],) + _of_channel(arguments[1:], channel)  # noqa: RUF005
    return lambda arguments, channel: arguments[:1] + _of_channel(arguments[1:], channel)


@overload(clamp, **_INLINE)
def _clamp_in_lanes(value: Any, low: Any, high: Any) -> Any:
    if high is types.none:
        return lambda value, low, high: maximum(value, low)
    if low is types.none:
        return lambda value, low, high: minimum(value, high)
    return lambda value, low, high: clip(value, low, high)


@formula
def _each_in_lanes(function: Any, arguments: Any) -> Pixel:
    return (
        function(*_of_channel(arguments, 0)),
        function(*_of_channel(arguments, 1)),
        function(*_of_channel(arguments, 2)),
    )


@formula
def _mix_in_lanes(matrix: Matrix, pixel: Pixel) -> Pixel:
    top, middle, bottom = matrix
    return (
        top[0] * pixel[0] + top[1] * pixel[1] + top[2] * pixel[2],
        middle[0] * pixel[0] + middle[1] * pixel[1] + middle[2] * pixel[2],
        bottom[0] * pixel[0] + bottom[1] * pixel[1] + bottom[2] * pixel[2],
    )


overload(each, **_INLINE)(lambda function, arguments: lambda function, arguments: _each_in_lanes(function, arguments))
overload(mix, **_INLINE)(lambda matrix, pixel: lambda matrix, pixel: _mix_in_lanes(matrix, pixel))
overload(may_be_nonzero, **_INLINE)(lambda value: lambda value: lane_math.first_lane((value,)) != 0)
overload(log2, **_INLINE)(lambda value: lambda value: lane_math.log2(value))
overload(exp2, **_INLINE)(lambda value: lambda value: lane_math.exp2(value))
overload(sqrt, **_INLINE)(lambda value: lambda value: lane_math.square_root((value,)))
overload(lowest, **_INLINE)(lambda pixel: lambda pixel: minimum(minimum(pixel[0], pixel[1]), pixel[2]))
overload(to_light, **_INLINE)(lambda value: lambda value: lane_math.to_light(value))
overload(to_value, **_INLINE)(lambda light: lambda light: lane_math.to_value(light))
