"""Convolution on a CPU as tiles and matrix products, with a hand-written backward pass.

A block of tiles at a time is cut out, multiplied with the filters and pasted back, so that it stays in cache. Where the
filters are small, each thread works through blocks of its own; where they are large, the threads share one block and
divide the filters. A 3x3 layer of stride 1 can use Winograd's tiles, which need a quarter of the multiplications.
"""

import functools
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hueproof.nn.fourier import fourier_basis
from hueproof.nn.fused_norm import Epilogue
from hueproof.nn.tile_kernels import (
    COPY,
    CUT,
    EVERY_STEP,
    INPUT,
    MULTIPLY,
    OUTPUT,
    PASTE,
    WEIGH,
    WINOGRAD_FILTER,
    Side,
    Work,
    convolve_tiles,
)
from hueproof.ops.cpu.lanes import WIDTH, padded
from hueproof.ops.cpu.matrices import ROWS
from hueproof.ops.cpu.memory import allocate
from hueproof.ops.launch import flat, needs_reference, reference_gradients

Pair = tuple[int, int]

# In float32 values.
_STRIP = 1 << 14
_OWN_BLOCK = 1 << 17
_SMALL_FILTERS = 1 << 19
_SHARED_BLOCK = 1 << 20  # for each thread
_SHARED_TILES = 96  # at least, so that reading the filters pays

_NOTHING, _NO_AFFINE = np.empty(0, np.float32), np.empty((0, 0), np.float32)
_WINOGRAD_FILTER = torch.tensor(np.kron(WINOGRAD_FILTER, WINOGRAD_FILTER), dtype=torch.float32, device="cpu")
_local = threading.local()


def _workspace(size: int) -> np.ndarray:
    """Kept between calls, because fresh pages would cost as much as a small layer does."""
    if len(getattr(_local, "space", _NOTHING)) < size:
        _local.space = allocate(size).zero_().numpy()
    return _local.space


def _odd_lines(values: int) -> int:
    """Rounded up to an odd number of cache lines, so that rows this far apart do not evict each other."""
    return (-(-values // 16) | 1) * 16


@dataclass(frozen=True)
class TiledConvolution:
    """One convolution's geometry. Features are contiguous (G, B, H, W, C), and spectra (F, taps, I, O).

    A plain convolution is that of the group with one element.
    """

    orders: tuple[int, ...]
    kernel: Pair
    stride: Pair
    dilation: Pair
    padding: Pair
    input_size: Pair
    output_size: Pair
    in_channels: int
    out_channels: int
    winograd: bool

    def filters(self, spectrum: Tensor, transposed: bool = False) -> Tensor:
        """The spectrum as the matrices that multiply the tiles."""
        if not self.winograd:
            return (spectrum.flatten(1, 2).mT if transposed else spectrum.flatten(1, 2)).contiguous()
        spectrum = spectrum.mT if transposed else spectrum
        return _at_each_frequency(_WINOGRAD_FILTER, spectrum).flatten(0, 1)

    def forward(self, features: Tensor, filters: Tensor, bias: Tensor | None, epilogue: Epilogue | None) -> Tensor:
        result = allocate(*features.shape[:2], *self.output_size, self.out_channels)
        inputs, outputs, input_mix, output_mix = _sides(self)
        affine, addend, lowest = np.eye(2, 1, dtype=np.float32).repeat(self.out_channels, 1), _NOTHING, -math.inf
        if epilogue is not None:
            affine, lowest = epilogue.affine.detach().numpy().copy(), epilogue.lowest
            addend = _NOTHING if epilogue.addend is None else flat(epilogue.addend)
        if bias is not None:
            affine[1] += affine[0] * bias.detach().numpy()
        arrays = flat(features), input_mix, flat(result), output_mix, flat(filters), _NOTHING, _NOTHING
        finish = np.tile(affine, outputs.segment * outputs.across), addend, np.float32(lowest)
        _Schedule(inputs, outputs, features.shape[1]).run(CUT | MULTIPLY | PASTE, *arrays, *finish)
        return result

    def backward(
        self, gradient: Tensor, features: Tensor, spectrum: Tensor, wanted: tuple[bool, bool]
    ) -> tuple[Tensor | None, Tensor | None]:
        """The gradients of the features and of the spectrum. Tiles are cut again, which saves keeping them."""
        inputs, outputs, input_mix, output_mix = _sides(self)
        schedule, steps = _Schedule(outputs, inputs, features.shape[1]), CUT
        of_features = of_filters = filters = None
        if wanted[0]:
            of_features, filters = allocate(*features.shape).zero_(), self.filters(spectrum, transposed=True)
            steps |= MULTIPLY | PASTE
        if wanted[1]:
            shape = len(spectrum), inputs.matrices // len(spectrum), inputs.length, outputs.length
            of_filters = allocate(schedule.threads, *shape).zero_() if schedule.alone else allocate(1, *shape)
            steps |= WEIGH
        target, matrices, read, sums = (
            _NOTHING if x is None else flat(x)
            for x in (of_features, filters, features if wanted[1] else None, of_filters)
        )
        arrays = flat(gradient), output_mix, target, input_mix, matrices, read, sums, _NO_AFFINE, _NOTHING
        schedule.run(steps, *arrays, np.float32(0))
        if of_filters is None:
            return of_features, None
        total = of_filters.sum(0) if len(of_filters) > 1 else of_filters[0]
        return of_features, _at_each_frequency(_WINOGRAD_FILTER.T, total) if self.winograd else total.view_as(spectrum)


def _at_each_frequency(matrix: Tensor, filters: Tensor) -> Tensor:
    result = allocate(len(filters), len(matrix), *filters.shape[2:])
    for source, target in zip(filters, result.flatten(2), strict=True):
        torch.mm(matrix, source.flatten(1), out=target)
    return result


def _side(mix: np.ndarray, size: Pair, channels: int, grid: Pair, transform: int, *window: Pair) -> Side:
    """`window` is a tile's size, the tiles' stride, the padding and the dilation."""
    (frequencies, order), ((height, width), (down, across), _, gaps) = mix.shape, window
    tall, wide = (height - 1) * gaps[0] + 1, (width - 1) * gaps[1] + 1
    matrices, length = (frequencies, height * width * channels) if transform == COPY else (frequencies * 36, channels)
    slot = padded(length)
    segment = min(grid[1], max(1, _STRIP // (frequencies * height * across * channels)))
    strip_row = _odd_lines(((segment - 1) * across + wide) * channels + WIDTH)
    reach = (math.ceil(tall / down) - 1) * grid[1] + math.ceil(wide / across) - 1
    geometry: tuple[int, ...] = *size, channels, *grid, *(number for pair in window for number in pair), transform
    layout = matrices, length, slot, _odd_lines(matrices * slot), segment, strip_row, reach
    return Side._make((order, frequencies, *geometry, *layout))


@functools.lru_cache(maxsize=1024)
def _sides(plan: TiledConvolution) -> tuple[Side, Side, np.ndarray, np.ndarray]:
    """The input and the output, and the matrices that take each to the Fourier domain."""
    basis, one, none = fourier_basis(plan.orders), (1, 1), (0, 0)
    reads, writes = (
        (basis.inputs, plan.input_size, plan.in_channels),
        (basis.outputs.T, plan.output_size, plan.out_channels),
    )
    if plan.winograd:
        grid = math.ceil(plan.output_size[0] / 4), math.ceil(plan.output_size[1] / 4)
        inputs = _side(*reads, grid, INPUT, (6, 6), (4, 4), plan.padding, one)
        outputs = _side(*writes, grid, OUTPUT, (4, 4), (4, 4), none, one)
    else:
        inputs = _side(*reads, plan.output_size, COPY, plan.kernel, plan.stride, plan.padding, plan.dilation)
        outputs = _side(*writes, plan.output_size, COPY, one, one, none, one)
    return inputs, outputs, reads[0].astype(np.float32).flatten(), writes[0].astype(np.float32).flatten()


class _Schedule:
    """How the tiles of one pass are divided into blocks and among threads."""

    def __init__(self, source: Side, target: Side, batch: int) -> None:
        self.source, self.target, self.threads = source, target, torch.get_num_threads()
        self.tiles, tile = batch * source.rows * source.columns, source.tile + target.tile
        self.filter_values = source.matrices * source.length * target.length
        self.alone = self.filter_values <= _SMALL_FILTERS and self.tiles >= 2 * ROWS * self.threads
        if self.alone:
            most = max(2 * ROWS, min(_OWN_BLOCK, 192 * tile) // tile, self.filter_values // tile)
        else:
            most = max(_SHARED_TILES, _SHARED_BLOCK * self.threads // tile)
        self.block = math.ceil(self.tiles / math.ceil(self.tiles / most) / ROWS) * ROWS

    def run(self, steps: int, *arguments: Any) -> None:
        source, target, threads = self.source, self.target, self.threads
        tiles = self.block * (source.tile + target.tile)
        strip = max(side.frequencies * side.height * side.strip_row for side in (source, target))
        each = strip + tiles * self.alone
        space, places = _workspace(tiles + threads * each + 64), (each, self.block * source.tile, tiles)
        phases = 2 if target.reach and steps & PASTE else 1

        def launch(step: int, first: int, count: int, turns: int) -> None:
            for phase in range(turns):
                geometry = np.array([*source, *target, *Work(step, first, count, self.block, phase, turns, *places)])
                convolve_tiles(count * self.filter_values // 16, geometry, space, *arguments)

        if self.alone:
            launch(steps | EVERY_STEP, 0, self.tiles, phases)
            return
        for first in range(0, self.tiles, self.block):
            for step in (CUT, WEIGH, MULTIPLY, PASTE):
                if step & steps:
                    launch(step, first, min(self.block, self.tiles - first), phases if step == PASTE else 1)


class TiledFunction(torch.autograd.Function):
    """`reference(features, spectrum)` is the same convolution in PyTorch operations, for gradients of gradients."""

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        spectrum: Tensor,
        bias: Tensor | None,
        plan: TiledConvolution,
        reference: Callable[..., Tensor],
    ) -> Tensor:
        ctx.save_for_backward(features, spectrum)
        ctx.plan, ctx.reference = plan, reference
        return plan.forward(features, plan.filters(spectrum), bias, None)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        of_bias = gradient.sum((0, 1, 2, 3)) if ctx.needs_input_grad[2] else None
        if needs_reference(gradient):
            found = reference_gradients(ctx.reference, ctx.saved_tensors, gradient)
        else:
            found = ctx.plan.backward(gradient.contiguous(), *ctx.saved_tensors, ctx.needs_input_grad[:2])
        return *found, of_bias, None, None
