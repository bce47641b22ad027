"""Logarithms, powers and roots of lanes, to the precision that pictures need."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from hueproof.ops.arithmetic import Value, clip, floor, formula, maximum, minimum, where
from hueproof.ops.cpu.lanes import FLOATS, LANES, WIDTH, binary_exponent, call, constant, operation, power_of_two
from hueproof.ops.cpu.pictures import INT, INTS
from hueproof.ops.reference import srgb

_FRACTION_BITS = 0x007FFFFF
_BITS_OF_ONE = 0x3F800000


def _emit_mantissa(builder: Any, value: Any) -> Any:
    fraction = builder.and_(builder.bitcast(value, INTS), constant(INTS, _FRACTION_BITS))
    return builder.bitcast(builder.or_(fraction, constant(INTS, _BITS_OF_ONE)), FLOATS)


_mantissa = operation(LANES, _emit_mantissa)
square_root = operation(LANES, lambda builder, value: call(builder, f"llvm.sqrt.v{WIDTH}f32", FLOATS, value))
first_lane = operation(types.float32, lambda builder, value: builder.extract_element(value, INT(0)))
any_lane = operation(
    types.boolean, lambda builder, mask: call(builder, f"llvm.vector.reduce.or.v{WIDTH}i1", ir.IntType(1), mask)
)


def _polynomial(
    function: Callable[[Any], Any], low: float, high: float, degree: int, weight: Callable[[Any], Any] = np.ones_like
) -> Any:
    """An operation that is close to `function` from `low` to `high`, most of all where `weight` is high."""
    # Fitting at Chebyshev's points spreads the error evenly.
    points = low + (high - low) * (np.polynomial.chebyshev.chebpts1(100) + 1) / 2
    lowest_first: Any = (
        np.polynomial.Polynomial.fit(points, function(points), degree, w=weight(points)).convert().coef.tolist()
    )

    def emit(builder: Any, x: Any) -> Any:
        result = constant(FLOATS, lowest_first[-1])
        for coefficient in reversed(lowest_first[:-1]):
            result = call(builder, f"llvm.fmuladd.v{WIDTH}f32", FLOATS, result, x, constant(FLOATS, coefficient))
        return result

    return operation(LANES, emit)


# These two are divided by x, so that the results are exact at whole powers of two.
_log2_of_fraction = _polynomial(lambda x: np.log2(1 + x) / x, 0, 1, degree=5)
_exp2_of_fraction = _polynomial(lambda x: (2**x - 1) / x, 0, 1, degree=3)
# An error in light shows most where it is dark, by the inverse of the curve's slope.
_curve_to_light = _polynomial(
    srgb.curve_to_light, srgb.VALUE_AT_KNEE, srgb.HIGHEST_VALUE, degree=6, weight=lambda value: (value + 0.055) ** -1.4
)
_srgb_of_fourth_root = _polynomial(lambda root: srgb.curve_to_value(root**4), srgb.LIGHT_AT_KNEE**0.25, 1, degree=4)


@formula
def log2(value: Value) -> Value:
    fraction = _mantissa((value,)) - 1.0
    return binary_exponent((value,)) + fraction * _log2_of_fraction((fraction,))


@formula
def exp2(value: Value) -> Value:
    value = maximum(value, -126.0)
    octave = floor(value)
    fraction = value - octave
    return (1.0 + fraction * _exp2_of_fraction((fraction,))) * power_of_two((octave,))


@formula
def to_light(value: Value) -> Value:
    value = clip(value, 0.0, srgb.HIGHEST_VALUE)
    return where(value > srgb.VALUE_AT_KNEE, _curve_to_light((value,)), value * (1 / srgb.STRAIGHT_SLOPE))


@formula
def to_value(light: Value) -> Value:
    light = clip(light, 0.0, 1.0)
    curved = _srgb_of_fourth_root((square_root((square_root((light,)),)),))
    return where(light > srgb.LIGHT_AT_KNEE, minimum(curved, 1.0), light * srgb.STRAIGHT_SLOPE)
