"""Logarithms, powers and roots of lanes, to the precision that pictures need."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from hueproof.ops.arithmetic import Value, floor, formula, maximum
from hueproof.ops.cpu.lanes import FLOATS, LANES, WIDTH, _operation, binary_exponent, call, constant, power_of_two
from hueproof.ops.cpu.pictures import INT, INTS

_FRACTION_BITS = 0x007FFFFF
_BITS_OF_ONE = 0x3F800000


def _emit_mantissa(builder: Any, value: Any) -> Any:
    fraction = builder.and_(builder.bitcast(value, INTS), constant(INTS, _FRACTION_BITS))
    return builder.bitcast(builder.or_(fraction, constant(INTS, _BITS_OF_ONE)), FLOATS)


_mantissa = _operation(LANES, _emit_mantissa)
square_root = _operation(LANES, lambda builder, value: call(builder, f"llvm.sqrt.v{WIDTH}f32", FLOATS, value))
first_lane = _operation(types.float32, lambda builder, value: builder.extract_element(value, INT(0)))
any_lane = _operation(
    types.boolean, lambda builder, mask: call(builder, f"llvm.vector.reduce.or.v{WIDTH}i1", ir.IntType(1), mask)
)


def _interpolating(function: Callable[[Any], Any], degree: int) -> tuple[float, ...]:
    """The coefficients, lowest first, of a polynomial that is close to `function` from 0 to 1."""
    series = np.polynomial.Chebyshev.interpolate(function, degree, domain=(0, 1))
    return tuple(series.convert(kind=np.polynomial.Polynomial).coef.tolist())


# Both are divided by x, so that the results are exact at whole powers of two.
_LOG2 = _interpolating(lambda x: np.log2(1 + x) / x, degree=5)
_EXP2 = _interpolating(lambda x: (2**x - 1) / x, degree=3)


@formula
def log2(value: Value) -> Value:
    x = _mantissa((value,)) - 1.0
    c = _LOG2
    return binary_exponent((value,)) + x * (c[0] + x * (c[1] + x * (c[2] + x * (c[3] + x * (c[4] + x * c[5])))))


@formula
def exp2(value: Value) -> Value:
    value = maximum(value, -126.0)
    octave = floor(value)
    x = value - octave
    c = _EXP2
    return (1.0 + x * (c[0] + x * (c[1] + x * (c[2] + x * c[3])))) * power_of_two((octave,))
