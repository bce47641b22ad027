"""Reading and writing whole pixels in compiled loops, whether a picture's channels lie apart or are interleaved."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from hueproof.ops.cpu.lanes import FLOATS, LANES, WIDTH, address, call, constant, emit_loads, emit_stores
from hueproof.ops.cpu.launch import subroutine
from hueproof.ops.cpu.memory import allocate

PIXEL = types.UniTuple(LANES, 3)
INT = ir.IntType(32)
INTS = ir.VectorType(INT, WIDTH)
_BYTES = ir.VectorType(ir.IntType(8), WIDTH)


class Pictures(NamedTuple):
    """The memory of pictures (B, 3, H, W), as a compiled loop takes it."""

    values: np.ndarray  # flat, of float32 or uint8
    area: int
    is_interleaved: bool  # as Pillow, NumPy and PyTorch's channels-last format have it


def are_readable(images: Tensor) -> bool:
    return images.dtype in (torch.float32, torch.uint8) and images.ndim == 4 and images.shape[1] == 3


def memory_of(images: Tensor) -> Pictures:
    """Pictures in any other layout are copied."""
    planes = images.numpy(force=True)
    pixels = planes.transpose(0, 2, 3, 1)
    is_interleaved = pixels.strides[3] == pixels.itemsize and not planes.flags.c_contiguous
    return Pictures((pixels if is_interleaved else planes).ravel(), planes.shape[2] * planes.shape[3], is_interleaved)


def new_like(images: Tensor, source: Pictures) -> tuple[Tensor, Pictures]:
    """Uninitialised pictures of the same shape, dtype and layout, and their memory."""
    count, _, height, width = images.shape
    size = len(source.values)
    values = np.empty(size, np.uint8) if images.dtype == torch.uint8 else allocate(size).numpy()
    if source.is_interleaved:
        shaped = values.reshape(count, height, width, 3).transpose(0, 3, 1, 2)
    else:
        shaped = values.reshape(count, 3, height, width)
    return torch.from_numpy(shaped), Pictures(values, source.area, source.is_interleaved)


def pick(builder: Any, vectors: Sequence[Any], places: Sequence[int]) -> Any:
    """The lanes at these places of two or three vectors that are laid end to end."""
    early = [place if place < 2 * WIDTH else 0 for place in places]
    picked = builder.shuffle_vector(vectors[0], vectors[1], ir.Constant(INTS, early))
    if len(vectors) == 2:
        return picked
    late = [lane if place < 2 * WIDTH else place - WIDTH for lane, place in enumerate(places)]
    return builder.shuffle_vector(picked, vectors[2], ir.Constant(INTS, late))


class _Access:
    """Where the three vectors of some pixels lie, and how many lanes of each belong to the picture."""

    def __init__(self, context: Any, builder: Any, kind: Any, arguments: Sequence[Any]) -> None:
        values, area, self.is_interleaved = cgutils.unpack_tuple(builder, arguments[0])
        image, pixel, count = arguments[1:4]
        self.holds_bytes = kind[0].dtype == types.uint8
        index = area.type
        first = builder.mul(builder.mul(image, area), index(3))
        self.places = []
        self.counts = []
        for part in range(3):
            apart = builder.add(pixel, builder.mul(area, index(part)))
            together = builder.add(builder.mul(pixel, index(3)), index(part * WIDTH))
            offset = builder.add(first, builder.select(self.is_interleaved, together, apart))
            self.places.append(address(context, builder, kind[0], values, offset))
            count_together = builder.sub(builder.mul(count, index(3)), index(part * WIDTH))
            self.counts.append(builder.select(self.is_interleaved, count_together, count))
        self.is_whole = builder.icmp_signed(">=", count, index(WIDTH))

    def rearrange(self, builder: Any, vectors: Sequence[Any], orders: Sequence[Sequence[int]]) -> list[Any]:
        """The vectors in these orders if the picture is interleaved, and else as they are."""
        slots = [cgutils.alloca_once_value(builder, vector) for vector in vectors]
        with builder.if_then(self.is_interleaved):
            for slot, order in zip(slots, orders, strict=True):
                builder.store(pick(builder, vectors, order), slot)
        return [builder.load(slot) for slot in slots]


@intrinsic
def load_pixels(_: Any, pictures: Any, image: Any, pixel: Any, count: Any) -> Any:
    """Red, green and blue in [0, 1], from `pixel` on. Lanes past `count` are zero, and are not read."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        access = _Access(context, builder, pictures, arguments)
        kind = _BYTES if access.holds_bytes else FLOATS
        slots = [cgutils.alloca_once(builder, FLOATS) for _ in range(3)]
        with builder.if_else(access.is_whole, likely=True) as (whole, part):
            for branch, counts in ((whole, [None] * 3), (part, access.counts)):
                with branch:
                    for place, lanes, slot in zip(access.places, counts, slots, strict=True):
                        (vector,) = emit_loads(builder, [place], lanes, kind)
                        if access.holds_bytes:
                            vector = builder.fmul(builder.uitofp(vector, FLOATS), constant(FLOATS, 1 / 255))
                        builder.store(vector, slot)
        orders = [range(channel, 3 * WIDTH, 3) for channel in range(3)]
        return context.make_tuple(builder, PIXEL, access.rearrange(builder, [builder.load(x) for x in slots], orders))

    return PIXEL(pictures, types.intp, types.intp, types.intp), generate


@intrinsic
def store_pixels(_: Any, pictures: Any, image: Any, pixel: Any, count: Any, channels: Any) -> Any:
    """Write at most `count` pixels, which must be in [0, 1]."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        access = _Access(context, builder, pictures, arguments)
        order = [place % 3 * WIDTH + place // 3 for place in range(3 * WIDTH)]
        orders = [order[start : start + WIDTH] for start in range(0, 3 * WIDTH, WIDTH)]
        vectors = access.rearrange(builder, cgutils.unpack_tuple(builder, arguments[4]), orders)
        if access.holds_bytes:
            scale = constant(FLOATS, 255), constant(FLOATS, 0.5)
            levels = [call(builder, f"llvm.fmuladd.v{WIDTH}f32", FLOATS, vector, *scale) for vector in vectors]
            vectors = [builder.trunc(builder.fptosi(level, INTS), _BYTES) for level in levels]
        with builder.if_else(access.is_whole, likely=True) as (whole, part):
            with whole:
                emit_stores(builder, access.places, vectors)
            with part:
                for place, vector, lanes in zip(access.places, vectors, access.counts, strict=True):
                    emit_stores(builder, [place], [vector], lanes)

    return types.void(pictures, types.intp, types.intp, types.intp, PIXEL), generate


@subroutine
def copy_pixels(source: Pictures, target: Pictures, image: int, first: int, end: int) -> None:
    for pixel in range(first, end, WIDTH):
        store_pixels(target, image, pixel, end - pixel, load_pixels(source, image, pixel, end - pixel))
