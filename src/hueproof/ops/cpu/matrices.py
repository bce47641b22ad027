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

# The sums of so many rows, each so many vectors of lanes wide, fill the registers.
ROWS = 6
VECTORS = 4 if WIDTH == 16 else 2
PANEL = VECTORS * WIDTH

_DEPTH = 160  # rows of a panel that fit in the first cache
_COMING = 8  # rows after a block, which are fetched by turns while it is summed


class Gathered(NamedTuple):
    """A matrix whose entry (i, k) is `values[at + rows[i] + columns[k]]`.

    So the patches of a picture are a matrix without being copied, and swapping the two tables transposes it.
    """

    values: np.ndarray
    at: int
    rows: np.ndarray
    columns: np.ndarray


class Panel(NamedTuple):
    """A matrix whose row i is whole vectors of lanes from `values[at + i * row_step]`."""

    values: np.ndarray
    at: int | np.intp
    row_step: int | np.intp


class Grid(NamedTuple):
    """A small matrix of vectors, whose entry (i, j) starts at `values[at + i * row_step + j * column_step]`."""

    values: np.ndarray
    at: int
    row_step: int
    column_step: int


def _start_and_rest(context: Any, builder: Any, kind: Any, matrix: Any) -> tuple[Any, list[Any]]:
    """A pointer to `values[at]`, and the matrix's other fields."""
    values, at, *rest = cgutils.unpack_tuple(builder, matrix)
    return address(context, builder, kind[0], values, at), rest


def _emit_prefetch(builder: Any, place: Any) -> None:
    for_reading, first_cache, of_data = map(ir.IntType(32), (0, 3, 1))
    pointer = builder.bitcast(place, cgutils.voidptr_t)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, first_cache, of_data)


AHEAD = 512  # how many values in advance a stream from memory is worth fetching


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring the values at a flat offset into cache. The offset may lie outside the array."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        _emit_prefetch(builder, address(context, builder, array, *arguments))

    return types.void(array, types.intp), generate


def _block_product(vectors: int) -> Any:
    """An intrinsic that sets or adds to `ROWS` rows of a product from `first_row`, over the depth `start` to `stop`."""

    @intrinsic
    def product(_: Any, left: Any, right: Any, out: Any, first_row: Any, start: Any, stop: Any, adds: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
            left_start, tables = _start_and_rest(context, builder, left, arguments[0])
            right_start, (right_step,) = _start_and_rest(context, builder, right, arguments[1])
            out_start, (out_step,) = _start_and_rest(context, builder, out, arguments[2])
            first_row, start, stop, adds = arguments[3:]
            rows, columns = (context.make_array(left[2])(context, builder, table) for table in tables)
            index = first_row.type

            def entry(table: Any, number: Any) -> Any:
                return builder.load(builder.gep(table.data, [number]))

            def vectors_of(origin: Any, step: Any, row: Any) -> list[Any]:
                line = builder.gep(origin, [builder.mul(row, step)])
                return [builder.gep(line, [index(n * WIDTH)]) for n in range(vectors)]

            def add_to(slot: Any, value: Any) -> None:
                builder.store(builder.fadd(builder.load(slot), value, flags=FLAGS), slot)

            # Rows past the last repeat it, and write the same sums to the same place.
            last = builder.sub(rows.nitems, index(1))
            numbers = [builder.add(first_row, index(n)) for n in range(ROWS + _COMING)]
            numbers = [builder.select(builder.icmp_signed("<", n, last), n, last) for n in numbers]
            lines = [builder.gep(left_start, [entry(rows, number)]) for number in numbers]
            coming = cgutils.alloca_once(builder, left_start.type, size=_COMING)
            for n, line in enumerate(lines[ROWS:]):
                builder.store(line, builder.gep(coming, [index(n)]))
            del numbers[ROWS:], lines[ROWS:]
            places = [place for number in numbers for place in vectors_of(out_start, out_step, number)]
            sums = [cgutils.alloca_once_value(builder, constant(FLOATS, 0.0)) for _ in places]
            for place in places:
                _emit_prefetch(builder, place)
            with cgutils.for_range(builder, stop, start) as loop:
                column = entry(columns, loop.index)
                if vectors > 2:  # with fewer, the loop has no time to spare
                    line = builder.load(builder.gep(coming, [builder.and_(loop.index, index(_COMING - 1))]))
                    _emit_prefetch(builder, builder.gep(line, [column]))
                loaded = emit_loads(builder, vectors_of(right_start, right_step, loop.index))
                for row, line in enumerate(lines):
                    factor = broadcast(builder, builder.load(builder.gep(line, [column])))
                    for n, vector in enumerate(loaded):
                        add_to(sums[row * vectors + n], builder.fmul(factor, vector, flags=FLAGS))
            with builder.if_then(adds):
                for slot, earlier in zip(sums, emit_loads(builder, places), strict=True):
                    add_to(slot, earlier)
            emit_stores(builder, places, [builder.load(slot) for slot in sums])

        return types.void(left, right, out, types.intp, types.intp, types.intp, types.boolean), generate

    return product


_one, _two, _three, _four = (_block_product(min(vectors, VECTORS)) for vectors in range(1, 5))


@subroutine
def multiply(left: Gathered, right: Panel, out: Panel, vectors: int, adds: bool) -> None:
    """Set `out` to `left @ right`, or add that to it. Both panels are `vectors` wide, which is at most `VECTORS`."""
    depth = len(left.columns)
    parts = (depth + _DEPTH - 1) // _DEPTH
    for part in range(parts):
        start = depth * part // parts
        stop = depth * (part + 1) // parts
        summing = adds or part > 0
        for row in range(0, len(left.rows), ROWS):
            if vectors == 1:
                _one(left, right, out, row, start, stop, summing)
            elif vectors == 2 or VECTORS == 2:
                _two(left, right, out, row, start, stop, summing)
            elif vectors == 3:
                _three(left, right, out, row, start, stop, summing)
            else:
                _four(left, right, out, row, start, stop, summing)


def _emit_sum(builder: Any, factors: np.ndarray, vectors: Sequence[Any]) -> Any:
    # With a factor of 1 in front, every other term is one addition or one fused multiply-add.
    terms = sorted(zip(factors.tolist(), vectors, strict=True), key=lambda term: term[0] != 1)
    total, *others = (builder.fmul(vector, constant(FLOATS, factor), flags=FLAGS) for factor, vector in terms if factor)
    for other in others:
        total = builder.fadd(total, other, flags=FLAGS)
    return total


def _emit_product(builder: Any, matrix: np.ndarray, vectors: Sequence[Any]) -> list[Any]:
    """`matrix @ vectors`. Two neighbouring rows that differ only in signs share their terms."""
    sums: list[Any] = []
    while len(sums) < len(matrix):
        row, *following = matrix[len(sums) : len(sums) + 2]
        if following and np.array_equal(abs(row), abs(following[0])):
            shared = _emit_sum(builder, (row + following[0]) / 2, vectors)
            opposed = _emit_sum(builder, (row - following[0]) / 2, vectors)
            sums += [builder.fadd(shared, opposed, flags=FLAGS), builder.fsub(shared, opposed, flags=FLAGS)]
        else:
            sums.append(_emit_sum(builder, row, vectors))
    return sums


def grid_transform(matrix: np.ndarray) -> Any:
    """An intrinsic that sets one `Grid` to `matrix @ source @ matrix.T`, unrolled and without the zero terms."""

    @intrinsic
    def transform(_: Any, source: Any, target: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            def places(argument: int, side: int) -> list[list[Any]]:
                start, steps = _start_and_rest(context, builder, signature.args[argument], arguments[argument])
                down, across = ([builder.mul(step, ir.Constant(step.type, n)) for n in range(side)] for step in steps)
                return [[builder.gep(builder.gep(start, [i]), [j]) for j in across] for i in down]

            rows = [_emit_product(builder, matrix, emit_loads(builder, row)) for row in places(0, len(matrix[0]))]
            targets = zip(*places(1, len(matrix)), strict=True)
            for column, column_places in zip(zip(*rows, strict=True), targets, strict=True):
                emit_stores(builder, column_places, _emit_product(builder, matrix, column))

        return types.void(source, target), generate

    return transform
