"""A vector of float32 values that Numba treats as one number.

LLVM's automatic vectoriser gives up on short, strided loops, and Numba widens float32 to float64 at the first Python
constant. Arithmetic on lanes has neither problem, and LLVM lowers it to whatever SIMD the machine has.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16 if "+avx512f" in (config.CPU_FEATURES or codegen.get_host_cpu_features()) else 8

_INT = ir.IntType(32)
FLOATS, _INTS, _BYTES, _BITS = (ir.VectorType(kind, WIDTH) for kind in (ir.FloatType(), *map(ir.IntType, (32, 8, 1))))
# Fused multiply-adds only. The other fast-math flags would hide NaN.
FLAGS = ("contract",)


class _VectorType(types.Type):
    def __init__(self, name: str, llvm_type: ir.Type) -> None:
        super().__init__(name)
        self.llvm_type = llvm_type


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, kind.llvm_type)


LANES, MASK = _VectorType("lanes", FLOATS), _VectorType("mask", _BITS)


def padded(count: int) -> int:
    """`count`, rounded up to whole lanes."""
    return -(-count // WIDTH) * WIDTH


def constant(kind: ir.VectorType, value: float) -> ir.Constant:
    return ir.Constant(kind, [value] * WIDTH)


def broadcast(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(ir.Constant(ir.VectorType(value.type, WIDTH), None), value, _INT(0))
    return builder.shuffle_vector(vector, vector, constant(_INTS, 0))


def call(builder: Any, name: str, result: ir.Type, *values: Any) -> Any:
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
                else broadcast(builder, context.cast(builder, value, kind, types.float32))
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
            lambda builder, a, b, name=_instruction: getattr(builder, name)(a, b, flags=FLAGS),
        )
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _overload_binary(getattr(operator, _name), MASK, lambda builder, a, b, s=_sign: builder.fcmp_ordered(s, a, b))

spread = _operation(LANES, lambda _, value: value)
select = _operation(LANES, lambda builder, mask, a, b: builder.select(mask, a, b))
round_down = _operation(LANES, lambda builder, a: call(builder, f"llvm.floor.v{WIDTH}f32", FLOATS, a))
# Between them these two are a logarithm and an exponential to base 2, exact at whole powers.
binary_exponent = _operation(
    LANES,
    lambda builder, a: builder.sitofp(
        builder.sub(builder.lshr(builder.bitcast(a, _INTS), constant(_INTS, 23)), constant(_INTS, 127)), FLOATS
    ),
)
power_of_two = _operation(
    LANES,
    lambda builder, a: builder.bitcast(
        builder.shl(builder.add(builder.fptosi(a, _INTS), constant(_INTS, 127)), constant(_INTS, 23)), FLOATS
    ),
)


def _add_lanes(builder: Any, values: Any) -> Any:
    for distance in (8, 4, 2, 1)[WIDTH == 8 :]:
        partners = ir.Constant(_INTS, [lane ^ distance for lane in range(WIDTH)])
        values = builder.fadd(values, builder.shuffle_vector(values, values, partners))
    return builder.extract_element(values, _INT(0))


add_lanes = _operation(types.float32, _add_lanes)


def address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def _first_lanes(builder: Any, count: Any) -> Any:
    return builder.icmp_signed(
        "<", ir.Constant(_INTS, list(range(WIDTH))), broadcast(builder, builder.trunc(count, _INT))
    )


def _masked(verb: str, vector: ir.VectorType) -> str:
    return f"llvm.masked.{verb}.v{WIDTH}{'f32' if vector == FLOATS else 'i8'}.p0"


def _is_whole(builder: Any, count: Any) -> Any:
    return builder.icmp_signed(">=", count, count.type(WIDTH))


def emit_loads(builder: Any, places: Sequence[Any], count: Any = None, vector: ir.VectorType = FLOATS) -> list[Any]:
    """A vector from each address. With `count`, the lanes past it are zero and are not read."""
    places = [builder.bitcast(place, vector.as_pointer()) for place in places]
    if count is None:
        return [builder.load(place, align=1) for place in places]
    slots = [cgutils.alloca_once(builder, vector) for _ in places]
    with builder.if_else(_is_whole(builder, count), True) as (whole, part):
        with whole:
            for place, slot in zip(places, slots, strict=True):
                builder.store(builder.load(place, align=1), slot)
        with part:
            rest = _INT(1), _first_lanes(builder, count), ir.Constant(vector, None)
            for place, slot in zip(places, slots, strict=True):
                builder.store(call(builder, _masked("load", vector), vector, place, *rest), slot)
    return [builder.load(slot) for slot in slots]


def emit_stores(builder: Any, places: Sequence[Any], vectors: Sequence[Any], count: Any = None) -> None:
    """A vector to each address, or only its first `count` lanes."""
    pairs = [(x, builder.bitcast(place, x.type.as_pointer())) for x, place in zip(vectors, places, strict=True)]
    if count is None:
        for pair in pairs:
            builder.store(*pair, align=1)
        return
    with builder.if_else(_is_whole(builder, count), True) as (whole, part):
        with whole:
            emit_stores(builder, places, vectors)
        with part:
            mask = _first_lanes(builder, count)
            for pair in pairs:
                call(builder, _masked("store", pair[0].type), ir.VoidType(), *pair, _INT(1), mask)


@intrinsic
def load(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Lanes from a flat offset into a float32 or uint8 array. Those past `count` are zero, and are not read."""
    vector = {types.float32: FLOATS, types.uint8: _BYTES}[array.dtype]

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        (values,) = emit_loads(builder, [address(context, builder, array, *arguments[:2])], arguments[2], vector)
        return values if vector is FLOATS else builder.uitofp(values, FLOATS)

    return LANES(array, types.intp, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, count: Any, values: Any) -> Any:
    """Write at most `count` lanes at a flat offset. Values for a uint8 array must be in range, and are rounded."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        lanes = arguments[3]
        if array.dtype == types.uint8:
            lanes = builder.trunc(builder.fptosi(builder.fadd(lanes, constant(FLOATS, 0.5)), _INTS), _BYTES)
        emit_stores(builder, [address(context, builder, array, *arguments[:2])], [lanes], arguments[2])

    return types.void(array, types.intp, types.intp, LANES), generate
