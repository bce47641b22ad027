"""Reading and writing whole pixels in compiled loops, whether a picture's channels lie apart or are interleaved."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from hueproof.ops.cpu.lanes import FLOATS, LANES, WIDTH, address, call, constant
from hueproof.ops.cpu.launch import subroutine
from hueproof.ops.cpu.memory import allocate, workspace
from hueproof.ops.reference.recolor import Numbers

PIXEL = types.UniTuple(LANES, 3)
_MOST_KEPT = 1 << 23  # values
INT = ir.IntType(32)
INTS = ir.VectorType(INT, WIDTH)


class Planes(NamedTuple):
    """The memory of pictures (B, 3, H, W) whose channels lie apart."""

    values: np.ndarray  # flat, of float32 or uint8
    area: int


class Interleaved(NamedTuple):
    """The memory of pictures (B, H, W, 3), as Pillow, NumPy and PyTorch's channels-last format have it."""

    values: np.ndarray
    area: int


Pictures = Planes | Interleaved


def are_readable(images: Tensor) -> bool:
    return images.dtype in (torch.float32, torch.uint8) and images.ndim == 4 and images.shape[1] == 3


def as_array(numbers: Numbers) -> np.ndarray:
    return numbers if isinstance(numbers, np.ndarray) else numbers.numpy(force=True)


def memory_of(images: Tensor) -> Pictures:
    """Pictures in any other layout are copied."""
    planes = (images.detach() if images.requires_grad else images).numpy()
    area = planes.shape[2] * planes.shape[3]
    if planes.strides[1] == planes.itemsize and area > 1:
        return Interleaved(planes.transpose(0, 2, 3, 1).ravel(), area)
    return Planes(planes.ravel(), area)


def new_like(images: Tensor, source: Pictures) -> tuple[Tensor, Pictures]:
    """Uninitialised pictures of the same shape, dtype and layout, and their memory."""
    count, _, height, width = images.shape
    size = len(source.values)
    values = np.empty(size, np.uint8) if source.values.itemsize == 1 else allocate(size).numpy()
    if isinstance(source, Interleaved):
        pixels = values.reshape(count, height, width, 3)
        return torch.from_numpy(pixels.transpose(0, 3, 1, 2)), Interleaved(values, source.area)
    return torch.from_numpy(values.reshape(count, 3, height, width)), Planes(values, source.area)


def scratch(*shape: int) -> np.ndarray:
    """Float32 memory for the time of one call. That of very large pictures is not kept afterwards."""
    size = math.prod(shape)
    values = workspace([size], jobs=1)[0][0, :size] if size <= _MOST_KEPT else np.empty(size, np.float32)
    return values.reshape(shape)


def pick(builder: Any, first: Any, second: Any, places: Sequence[int]) -> Any:
    """The lanes at these places of two vectors that are laid end to end."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT, len(places)), list(places)))


class _Access:
    """Where some pixels lie: as three vectors of one channel each, or as one long vector of them all."""

    def __init__(self, context: Any, builder: Any, kind: Any, arguments: Sequence[Any]) -> None:
        values, area = cgutils.unpack_tuple(builder, arguments[0])
        image, pixel, count = arguments[1:4]
        index = area.type
        self.builder = builder
        self.holds_bytes = kind[0].dtype == types.uint8
        self.is_interleaved = kind.instance_class is Interleaved
        self.channels = 3 if self.is_interleaved else 1
        self.vector = ir.VectorType(ir.IntType(8) if self.holds_bytes else FLOATS.element, self.channels * WIDTH)
        self.count = builder.mul(count, index(self.channels))
        first = builder.add(builder.mul(builder.mul(image, area), index(3)), builder.mul(pixel, index(self.channels)))
        offsets = [builder.add(first, builder.mul(area, index(plane))) for plane in range(3 // self.channels)]
        places = [address(context, builder, kind[0], values, offset) for offset in offsets]
        self.places = [builder.bitcast(place, self.vector.as_pointer()) for place in places]

    def _emit_part(self, verb: str, result: ir.Type, vector: ir.VectorType, before: Any, after: Any) -> Any:
        """A masked load or store, for the last pixels of a picture."""
        lanes = ir.VectorType(INT, vector.count)
        count = self.builder.insert_element(ir.Constant(lanes, None), self.builder.trunc(self.count, INT), INT(0))
        counts = pick(self.builder, count, count, [0] * vector.count)
        mask = self.builder.icmp_signed("<", ir.Constant(lanes, list(range(vector.count))), counts)
        name = f"llvm.masked.{verb}.v{vector.count}{'i8' if self.holds_bytes else 'f32'}.p0"
        return call(self.builder, name, result, *before, INT(1), mask, *after)

    def load(self) -> list[Any]:
        builder = self.builder
        # Interleaved bytes are read with a quarter to spare, since only a whole register is shuffled in one step.
        spans = 4 if self.is_interleaved and self.holds_bytes else self.channels
        vector = ir.VectorType(self.vector.element, spans * WIDTH)
        places = [builder.bitcast(place, vector.as_pointer()) for place in self.places]
        slots = [cgutils.alloca_once(builder, vector) for _ in places]
        with builder.if_else(self._fills(vector), likely=True) as (whole, part):
            with whole:
                for place, slot in zip(places, slots, strict=True):
                    builder.store(builder.load(place, align=1), slot)
            with part:
                for place, slot in zip(places, slots, strict=True):
                    builder.store(self._emit_part("load", vector, vector, [place], [ir.Constant(vector, None)]), slot)
        return [builder.load(slot) for slot in slots]

    def store(self, vectors: Sequence[Any]) -> None:
        with self.builder.if_else(self._fills(self.vector), likely=True) as (whole, part):
            with whole:
                for place, vector in zip(self.places, vectors, strict=True):
                    self.builder.store(vector, place, align=1)
            with part:
                for place, vector in zip(self.places, vectors, strict=True):
                    self._emit_part("store", ir.VoidType(), self.vector, [vector, place], [])

    def _fills(self, vector: ir.VectorType) -> Any:
        return self.builder.icmp_signed(">=", self.count, self.count.type(vector.count))


def _emit_channel(builder: Any, pixels: Any, channel: int) -> Any:
    """One channel of interleaved pixels. Bytes are widened to 32 bits by the same shuffle."""
    places = range(channel, 3 * WIDTH, 3)
    zeros = ir.Constant(pixels.type, None)
    if pixels.type.element == FLOATS.element:
        return pick(builder, pixels, zeros, places)
    widened = [byte for place in places for byte in (place, 4 * WIDTH, 4 * WIDTH, 4 * WIDTH)]
    return builder.bitcast(pick(builder, pixels, zeros, widened), INTS)


def _emit_interleaved(builder: Any, channels: Sequence[Any]) -> Any:
    """Three channels of floats, or of 32-bit levels that become bytes."""
    red, green, blue = channels
    if red.type == FLOATS:
        red_and_green = pick(builder, red, green, range(2 * WIDTH))
        blue_twice = pick(builder, blue, blue, range(2 * WIDTH))
        return pick(builder, red_and_green, blue_twice, [at % 3 * WIDTH + at // 3 for at in range(3 * WIDTH)])
    packed = builder.or_(red, builder.or_(builder.shl(green, constant(INTS, 8)), builder.shl(blue, constant(INTS, 16))))
    quads = builder.bitcast(packed, ir.VectorType(ir.IntType(8), 4 * WIDTH))
    return pick(builder, quads, quads, [at // 3 * 4 + at % 3 for at in range(3 * WIDTH)])


@intrinsic
def load_pixels(_: Any, pictures: Any, image: Any, pixel: Any, count: Any) -> Any:
    """Red, green and blue in [0, 1], from `pixel` on. Lanes past `count` are zero, and are not read."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        access = _Access(context, builder, pictures, arguments)
        vectors = access.load()
        if access.is_interleaved:
            vectors = [_emit_channel(builder, vectors[0], channel) for channel in range(3)]
        if access.holds_bytes:
            vectors = [builder.fmul(builder.uitofp(levels, FLOATS), constant(FLOATS, 1 / 255)) for levels in vectors]
        return context.make_tuple(builder, PIXEL, vectors)

    return PIXEL(pictures, types.intp, types.intp, types.intp), generate


@intrinsic
def store_pixels(_: Any, pictures: Any, image: Any, pixel: Any, count: Any, channels: Any) -> Any:
    """Write at most `count` pixels, which must be in [0, 1]."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        access = _Access(context, builder, pictures, arguments)
        vectors = cgutils.unpack_tuple(builder, arguments[4])
        if access.holds_bytes:
            scale = constant(FLOATS, 255), constant(FLOATS, 0.5)
            levels = [call(builder, f"llvm.fmuladd.v{WIDTH}f32", FLOATS, vector, *scale) for vector in vectors]
            vectors = [builder.fptosi(level, INTS) for level in levels]
        if access.is_interleaved:
            vectors = [_emit_interleaved(builder, vectors)]
        elif access.holds_bytes:
            vectors = [builder.trunc(vector, access.vector) for vector in vectors]
        access.store(vectors)

    return types.void(pictures, types.intp, types.intp, types.intp, PIXEL), generate


@subroutine
def copy_pixels(source: Pictures, target: Pictures, image: int, first: int, end: int) -> None:
    for pixel in range(first, end, WIDTH):
        store_pixels(target, image, pixel, end - pixel, load_pixels(source, image, pixel, end - pixel))
