"""A vector of float32 values that Numba treats as one number.

LLVM's automatic vectoriser gives up on short, strided loops, and Numba widens float32 to float64 at the first Python
constant. Arithmetic on lanes has neither problem, and LLVM lowers it to whatever SIMD the machine has.
"""

import operator
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_NATIVE_WIDTH = 16 if "+avx512f" in (config.CPU_FEATURES or codegen.get_host_cpu_features()) else 8
# Either width runs on any processor, so `HUEPROOF_LANES` lets one machine test both.
WIDTH = {"8": 8, "16": 16}.get(os.environ.get("HUEPROOF_LANES", ""), _NATIVE_WIDTH)

_INT = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(_INT, WIDTH)
_HALVES = ir.VectorType(ir.IntType(16), WIDTH)
_BYTES = ir.VectorType(ir.IntType(8), WIDTH)
_BITS = ir.VectorType(ir.IntType(1), WIDTH)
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


LANES = _VectorType("lanes", FLOATS)
MASK = _VectorType("mask", _BITS)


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


def _as_vectors(context: Any, builder: Any, values: Sequence[Any], kinds: Sequence[Any]) -> list[Any]:
    """Plain numbers among the values are spread over the lanes."""
    return [
        value
        if isinstance(kind, _VectorType)
        else broadcast(builder, context.cast(builder, value, kind, types.float32))
        for value, kind in zip(values, kinds, strict=True)
    ]


def operation(result: Any, emit: Callable[..., Any]) -> Any:
    """An intrinsic on a tuple of operands, which are lanes or plain numbers."""

    @intrinsic
    def operate(_: Any, operands: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return emit(builder, *_as_vectors(context, builder, cgutils.unpack_tuple(builder, arguments[0]), operands))

        return result(operands), generate

    return operate


def _overload_binary(symbol: Any, result: Any, emit: Callable[..., Any]) -> None:
    """Teach Numba an operator. It is lowered in place: `overload` would compile a function for each, which is slow."""

    def fits(kind: Any) -> bool:
        return kind == LANES or isinstance(kind, types.Number)

    @type_callable(symbol)
    def infer(_: Any) -> Any:
        return lambda a, b: result if LANES in (a, b) and fits(a) and fits(b) else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *_as_vectors(context, builder, arguments, signature.args))

    for kinds in ((LANES, LANES), (LANES, types.Number), (types.Number, LANES)):
        lower_builtin(symbol, *kinds)(lower)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _symbol in (_name, f"i{_name}"):
        _overload_binary(
            getattr(operator, _symbol),
            LANES,
            lambda builder, a, b, name=_instruction: getattr(builder, name)(a, b, flags=FLAGS),
        )
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _overload_binary(getattr(operator, _name), MASK, lambda builder, a, b, s=_sign: builder.fcmp_ordered(s, a, b))

spread = operation(LANES, lambda _, value: value)
select = operation(LANES, lambda builder, mask, a, b: builder.select(mask, a, b))
round_down = operation(LANES, lambda builder, a: call(builder, f"llvm.floor.v{WIDTH}f32", FLOATS, a))
# Between them these two are a logarithm and an exponential to base 2, exact at whole powers.
binary_exponent = operation(
    LANES,
    lambda builder, a: builder.sitofp(
        builder.sub(builder.lshr(builder.bitcast(a, _INTS), constant(_INTS, 23)), constant(_INTS, 127)), FLOATS
    ),
)
power_of_two = operation(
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


add_lanes = operation(types.float32, _add_lanes)


def address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def _first_lanes(builder: Any, count: Any) -> Any:
    return builder.icmp_signed(
        "<", ir.Constant(_INTS, list(range(WIDTH))), broadcast(builder, builder.trunc(count, _INT))
    )


def _masked(verb: str, vector: ir.VectorType) -> str:
    return f"llvm.masked.{verb}.v{WIDTH}{'f32' if vector == FLOATS else vector.element}.p0"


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


def _from_bfloat16(builder: Any, halves: Any) -> Any:
    return builder.bitcast(builder.shl(builder.zext(halves, _INTS), constant(_INTS, 16)), FLOATS)


def _to_bfloat16(builder: Any, values: Any) -> Any:
    """Round to the nearest, and ties to even, as PyTorch does."""
    bits = builder.bitcast(values, _INTS)
    is_odd = builder.and_(builder.lshr(bits, constant(_INTS, 16)), constant(_INTS, 1))
    rounded = builder.lshr(builder.add(builder.add(bits, constant(_INTS, 0x7FFF)), is_odd), constant(_INTS, 16))
    is_nan = builder.fcmp_unordered("uno", values, values)
    return builder.trunc(builder.select(is_nan, constant(_INTS, 0x7FC0), rounded), _HALVES)


def _to_bytes(builder: Any, values: Any) -> Any:
    return builder.trunc(builder.fptosi(builder.fadd(values, constant(FLOATS, 0.5)), _INTS), _BYTES)


class _Storage(NamedTuple):
    """How lanes lie in an array of one dtype."""

    vector: ir.VectorType
    decode: Callable[[Any, Any], Any]
    encode: Callable[[Any, Any], Any]


_STORAGES = {
    types.float32: _Storage(FLOATS, lambda _, values: values, lambda _, values: values),
    types.uint8: _Storage(_BYTES, lambda builder, values: builder.uitofp(values, FLOATS), _to_bytes),
    types.int16: _Storage(_HALVES, _from_bfloat16, _to_bfloat16),  # NumPy has no bfloat16, so `flat` gives its bits
}


def _count_to_check(count: Any, value: Any) -> Any:
    """None where the count is the constant `WIDTH`. That leaves out the code for a part, and its time to compile."""
    return None if getattr(count, "literal_value", None) == WIDTH else value


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Lanes from a flat offset into a float32, bfloat16 or uint8 array. Those past `count` are zero and not read."""
    storage = _STORAGES[array.dtype]

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        place = address(context, builder, array, *arguments[:2])
        (values,) = emit_loads(builder, [place], _count_to_check(count, arguments[2]), storage.vector)
        return storage.decode(builder, values)

    return LANES(array, types.intp, _count_type(count)), generate


@intrinsic(prefer_literal=True)
def store(_: Any, array: Any, offset: Any, count: Any, values: Any) -> Any:
    """Write at most `count` lanes at a flat offset. Values for a uint8 array must be in range, and are rounded."""
    storage = _STORAGES[array.dtype]

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        place = address(context, builder, array, *arguments[:2])
        emit_stores(builder, [place], [storage.encode(builder, arguments[3])], _count_to_check(count, arguments[2]))

    return types.void(array, types.intp, _count_type(count), LANES), generate


def _count_type(count: Any) -> Any:
    return count if isinstance(count, types.IntegerLiteral) else types.intp
