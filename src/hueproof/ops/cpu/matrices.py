"""Matrix products inside compiled loops.

A library's product cannot be called between two other steps on one thread's own small block of data, and that is what
keeps a convolution in the cache. Here a few rows of sums stay in registers while both operands stream past.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hueproof.ops.cpu.lanes import FLAGS, FLOATS, WIDTH, address, broadcast, call, constant, emit_loads, emit_stores
from hueproof.ops.cpu.launch import subroutine

Index = Any  # a whole number. Numba compiles anew for each literal in a tuple, so constants are given as `np.intp`

ROWS = 6
PANEL = WIDTH * (4 if WIDTH == 16 else 2)  # columns whose sums, in so many rows, fill the registers

_DEPTH = 6144 // PANEL  # rows of a panel that fit in the first cache
_LINE = 16  # values in a cache line


class Matrix(NamedTuple):
    """A matrix in a flat float32 array. Only the left operand of a product may have `across` other than 1."""

    values: np.ndarray
    at: Index
    down: Index
    across: Index


@subroutine
def by_rows(values: np.ndarray, at: int, down: int) -> Matrix:
    return Matrix(values, at, down, np.intp(1))


class _Operand:
    """A `Matrix` while its code is written."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        array, at, self.down, self.across = cgutils.unpack_tuple(builder, value)
        self.builder, self.start = builder, address(context, builder, kind[0], array, at)

    def place(self, row: Any, column: Any, spread_out: bool = False) -> Any:
        row, column = (self.down.type(x) if isinstance(x, int) else x for x in (row, column))
        column = self.builder.mul(column, self.across) if spread_out else column
        return self.builder.gep(self.builder.gep(self.start, [self.builder.mul(row, self.down)]), [column])


def _emit_prefetch(builder: Any, place: Any) -> None:
    read, second_cache, data = map(ir.IntType(32), (0, 2, 1))
    call(
        builder, "llvm.prefetch.p0", ir.VoidType(), builder.bitcast(place, cgutils.voidptr_t), read, second_cache, data
    )


def _add_products(builder: Any, sums: Sequence[Any], factor: Any, vectors: Sequence[Any]) -> None:
    for slot, vector in zip(sums, vectors, strict=True):
        builder.store(builder.fadd(builder.load(slot), builder.fmul(factor, vector, flags=FLAGS), flags=FLAGS), slot)


def _block_product(vectors: int, reads_past: bool = True) -> Any:
    """An intrinsic for up to `ROWS` rows of a product, that many vectors wide. `ahead` is where `b` is read next."""

    @intrinsic
    def product(_: Any, a: Any, b: Any, c: Any, rows: Any, depth: Any, columns: Any, adds: Any, ahead: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            left, right, out = (_Operand(context, builder, signature.args[n], arguments[n]) for n in range(3))
            rows, depth, columns, adds, ahead = arguments[3:]
            whole, last = rows.type, builder.sub(rows, rows.type(1))
            # Rows past the last repeat it, and write the same sums to the same place.
            numbers = [builder.select(builder.icmp_signed("<", whole(n), last), whole(n), last) for n in range(ROWS)]
            counts = [*[None] * (vectors - 1), builder.sub(columns, whole((vectors - 1) * WIDTH))]
            targets = [[out.place(row, n * WIDTH) for row in numbers] for n in range(vectors)]
            sums = [[cgutils.alloca_once_value(builder, constant(FLOATS, 0.0)) for _ in numbers] for _ in counts]
            for place in (place for column in targets for place in column):
                _emit_prefetch(builder, place)
            with cgutils.for_range(builder, depth) as loop:
                places = [right.place(loop.index, n * WIDTH) for n in range(vectors)]
                loaded = emit_loads(builder, places, None if reads_past else columns)
                _emit_prefetch(builder, right.place(0, builder.add(ahead, builder.mul(loop.index, whole(_LINE)))))
                for row, slots in zip(numbers, zip(*sums, strict=True), strict=True):
                    factor = broadcast(builder, builder.load(left.place(row, loop.index, spread_out=True)))
                    _add_products(builder, slots, factor, loaded)
            with builder.if_then(adds):
                for column, places, count in zip(sums, targets, counts, strict=True):
                    _add_products(builder, column, constant(FLOATS, 1.0), emit_loads(builder, places, count))
            for column, places, count in zip(sums, targets, counts, strict=True):
                emit_stores(builder, places, [builder.load(slot) for slot in column], count)

        return types.void(a, b, c, *[types.intp] * 3, types.boolean, types.intp), generate

    return product


_one, _two, _three, _four = map(_block_product, range(1, 5))
_one_at_the_end = _block_product(1, reads_past=False)


@subroutine
def multiply(a: Matrix, b: Matrix, c: Matrix, rows: int, depth: int, columns: int, adds: bool) -> None:
    """Set `c` (rows, columns) to `a @ b`, or add that to it."""
    slices = (depth + _DEPTH - 1) // _DEPTH
    for part in range(slices):
        first = depth * part // slices
        deep, column, ahead, summing = depth * (part + 1) // slices - first, 0, 0, adds or part > 0
        while column < columns:
            right = Matrix(b.values, b.at + first * b.down + column, b.down, b.across)
            # Whole vectors are loaded past a row's end, and their spare lanes dropped, unless the array ends there.
            room = (len(b.values) - right.at - (deep - 1) * b.down) // WIDTH * WIDTH
            wide = min(PANEL, columns - column, max(room, WIDTH))
            for row in range(0, rows, ROWS):
                left = Matrix(a.values, a.at + row * a.down + first * a.across, a.down, a.across)
                out = Matrix(c.values, c.at + row * c.down + column, c.down, c.across)
                arguments = left, right, out, rows - row, deep, wide, summing, deep * b.down - column + ahead
                if not room:
                    _one_at_the_end(*arguments)
                elif wide <= WIDTH:
                    _one(*arguments)
                elif wide <= 2 * WIDTH or PANEL == 2 * WIDTH:
                    _two(*arguments)
                elif wide <= 3 * WIDTH:
                    _three(*arguments)
                else:
                    _four(*arguments)
                ahead = min(ahead + deep * _LINE, deep * columns)
            column += wide


def block_transform(matrix: Sequence[Sequence[float]], adds: bool = False) -> Any:
    """An intrinsic that writes or adds `matrix @ block @ matrix.T`, unrolled and without the zero terms.

    It takes two `Matrix` of vectors, the source and the target, and how many lanes to write.
    """

    def combine(builder: Any, column: Sequence[Any]) -> list[Any]:
        sums = []
        for row in matrix:
            terms = [
                builder.fmul(value, constant(FLOATS, float(factor)), flags=FLAGS)
                for factor, value in zip(row, column, strict=True)
                if factor
            ]
            for term in terms[1:]:
                terms[0] = builder.fadd(terms[0], term, flags=FLAGS)
            sums.append(terms[0])
        return sums

    @intrinsic
    def transform(_: Any, source: Any, target: Any, count: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            block, out = (_Operand(context, builder, signature.args[n], arguments[n]) for n in range(2))
            inner = range(len(matrix[0]))
            columns = [combine(builder, emit_loads(builder, [block.place(i, j, True) for i in inner])) for j in inner]
            for i, row in enumerate(zip(*columns, strict=True)):
                places, values = [out.place(i, j, True) for j in range(len(matrix))], combine(builder, row)
                if adds:
                    values = list(map(builder.fadd, values, emit_loads(builder, places)))
                emit_stores(builder, places, values, arguments[2])

        return types.void(source, target, types.intp), generate

    return transform
