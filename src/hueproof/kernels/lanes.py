"""Eight float32 values that Numba treats as one number.

LLVM's automatic vectoriser gives up on short, strided loops, and Numba widens float32 to float64 at the first Python
constant. Arithmetic on lanes has neither problem, and LLVM lowers it to whatever SIMD the machine has.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 8

_INT = ir.IntType(32)
_FLOATS, _INTS, _BYTES, _BITS = (ir.VectorType(kind, WIDTH) for kind in (ir.FloatType(), *map(ir.IntType, (32, 8, 1))))
# Fused multiply-adds only. The other fast-math flags would hide NaN.
_FLAGS = ("contract",)


class _VectorType(types.Type):
    def __init__(self, name: str, llvm_type: ir.Type) -> None:
        super().__init__(name)
        self.llvm_type = llvm_type


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, kind.llvm_type)


LANES, MASK = _VectorType("lanes", _FLOATS), _VectorType("mask", _BITS)


def padded(count: int) -> int:
    """`count`, rounded up to whole lanes."""
    return -(-count // WIDTH) * WIDTH


def _constant(kind: ir.VectorType, value: float) -> ir.Constant:
    return ir.Constant(kind, [value] * WIDTH)


def _broadcast(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(ir.Constant(ir.VectorType(value.type, WIDTH), None), value, _INT(0))
    return builder.shuffle_vector(vector, vector, _constant(_INTS, 0))


def _call(builder: Any, name: str, result: ir.Type, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _operation(result: Any, emit: Callable[..., Any]) -> Any:
    """An intrinsic on a tuple of operands. Plain numbers among them are spread over the lanes."""

    @intrinsic
    def operate(_: Any, operands: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            values = [
                value
                if isinstance(kind, _VectorType)
                else _broadcast(builder, context.cast(builder, value, kind, types.float32))
                for value, kind in zip(cgutils.unpack_tuple(builder, arguments[0]), operands, strict=True)
            ]
            return emit(builder, *values)

        return result(operands), generate

    return operate


def _overload_binary(symbol: Any, result: Any, emit: Callable[..., Any]) -> None:
    operate = _operation(result, emit)
    # Inlined, because all operators share one name, and cached code would confuse them.
    inlined = overload(symbol, jit_options={"forceinline": True})
    inlined(lambda a, b: (lambda a, b: operate((a, b))) if LANES in (a, b) else None)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _symbol in (_name, f"i{_name}"):
        _overload_binary(
            getattr(operator, _symbol),
            LANES,
            lambda builder, a, b, name=_instruction: getattr(builder, name)(a, b, flags=_FLAGS),
        )
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _overload_binary(getattr(operator, _name), MASK, lambda builder, a, b, s=_sign: builder.fcmp_ordered(s, a, b))

spread = _operation(LANES, lambda _, value: value)
select = _operation(LANES, lambda builder, mask, a, b: builder.select(mask, a, b))
round_down = _operation(LANES, lambda builder, a: _call(builder, f"llvm.floor.v{WIDTH}f32", _FLOATS, a))
# Between them these two are a logarithm and an exponential to base 2, exact at whole powers.
binary_exponent = _operation(
    LANES,
    lambda builder, a: builder.sitofp(
        builder.sub(builder.lshr(builder.bitcast(a, _INTS), _constant(_INTS, 23)), _constant(_INTS, 127)), _FLOATS
    ),
)
power_of_two = _operation(
    LANES,
    lambda builder, a: builder.bitcast(
        builder.shl(builder.add(builder.fptosi(a, _INTS), _constant(_INTS, 127)), _constant(_INTS, 23)), _FLOATS
    ),
)


def _add_lanes(builder: Any, values: Any) -> Any:
    for distance in (4, 2, 1):
        partners = ir.Constant(_INTS, [lane ^ distance for lane in range(WIDTH)])
        values = builder.fadd(values, builder.shuffle_vector(values, values, partners))
    return builder.extract_element(values, _INT(0))


add_lanes = _operation(types.float32, _add_lanes)


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> tuple[Any, ir.VectorType]:
    vector = {types.float32: _FLOATS, types.uint8: _BYTES}[kind.dtype]
    start = builder.gep(context.make_array(kind)(context, builder, array).data, [offset])
    return builder.bitcast(start, vector.as_pointer()), vector


def _first_lanes(builder: Any, count: Any) -> Any:
    return builder.icmp_signed(
        "<", ir.Constant(_INTS, list(range(WIDTH))), _broadcast(builder, builder.trunc(count, _INT))
    )


def _masked(verb: str, vector: ir.VectorType) -> str:
    return f"llvm.masked.{verb}.v{WIDTH}{'f32' if vector is _FLOATS else 'i8'}.p0"


@intrinsic
def load(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Lanes from a flat offset into a float32 or uint8 array. Those past `count` are zero, and are not read."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address, vector = _address(context, builder, array, *arguments[:2])
        slot = cgutils.alloca_once(builder, vector)
        with builder.if_else(builder.icmp_signed(">=", arguments[2], arguments[2].type(WIDTH)), True) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=1), slot)
            with part:
                mask, zeros = _first_lanes(builder, arguments[2]), ir.Constant(vector, None)
                builder.store(_call(builder, _masked("load", vector), vector, address, _INT(1), mask, zeros), slot)
        values = builder.load(slot)
        return values if vector is _FLOATS else builder.uitofp(values, _FLOATS)

    return LANES(array, types.intp, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, count: Any, values: Any) -> Any:
    """Write at most `count` lanes at a flat offset. Values for a uint8 array must be in range, and are rounded."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address, vector = _address(context, builder, array, *arguments[:2])
        lanes = arguments[3]
        if vector is _BYTES:
            lanes = builder.trunc(builder.fptosi(builder.fadd(lanes, _constant(_FLOATS, 0.5)), _INTS), _BYTES)
        with builder.if_else(builder.icmp_signed(">=", arguments[2], arguments[2].type(WIDTH)), True) as (whole, part):
            with whole:
                builder.store(lanes, address, align=1)
            with part:
                mask = _first_lanes(builder, arguments[2])
                _call(builder, _masked("store", vector), ir.VoidType(), lanes, address, _INT(1), mask)

    return types.void(array, types.intp, types.intp, LANES), generate


def block_transform(matrix: Sequence[Sequence[float]]) -> Any:
    """An intrinsic that writes `matrix @ block @ matrix.T`, unrolled and without the zero terms.

    It takes `(array, offset, stride)` for the source and then for the target. A block's lanes lie row by row, `stride`
    apart.
    """
    size = len(matrix[0])

    def multiply(builder: Any, column: Sequence[Any]) -> list[Any]:
        sums = []
        for row in matrix:
            terms = [
                builder.fmul(value, _constant(_FLOATS, float(factor)), flags=_FLAGS)
                for factor, value in zip(row, column, strict=True)
                if factor
            ]
            for term in terms[1:]:
                terms[0] = builder.fadd(terms[0], term, flags=_FLAGS)
            sums.append(terms[0])
        return sums

    @intrinsic
    def transform(_: Any, source: Any, at: Any, stride: Any, target: Any, to: Any, target_stride: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
            def place(kind: Any, block: Any, index: int) -> Any:
                array, start, step = block
                return _address(context, builder, kind, array, builder.add(start, builder.mul(step, step.type(index))))[
                    0
                ]

            columns = [
                multiply(
                    builder, [builder.load(place(source, arguments[:3], i * size + j), align=1) for i in range(size)]
                )
                for j in range(size)
            ]
            for i, row in enumerate(zip(*columns, strict=True)):
                for j, value in enumerate(multiply(builder, row)):
                    builder.store(value, place(target, arguments[3:], i * len(matrix) + j), align=1)

        return types.void(source, types.intp, types.intp, target, types.intp, types.intp), generate

    return transform
