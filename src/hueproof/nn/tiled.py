"""Group convolution on a CPU as tiles and batched matrix products, with a hand-written backward pass.

A few rows of tiles at a time are cut out, multiplied with the filters and pasted back, so that they stay in cache. A
3x3 layer of stride 1 can use Winograd's tiles, which need a quarter of the multiplications.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hueproof.kernels.lanes import padded
from hueproof.kernels.launch import allocate, flat, needs_reference, reference_gradients
from hueproof.nn import tile_kernels
from hueproof.nn.fourier import FourierBasis
from hueproof.nn.fused_norm import Epilogue
from hueproof.nn.tile_kernels import COPY, INPUT, MIX_ROWS, OUTPUT, Layout, Tiling

Pair = tuple[int, int]

_CHUNK_VALUES = 1 << 19  # in the tiles of one chunk, for each thread
_CHUNK_TILES = 192  # at least, so that reading the filters pays
_NOTHING = np.empty(0, np.float32)
_WINOGRAD_FILTER = torch.tensor(
    np.kron(tile_kernels.WINOGRAD_FILTER, tile_kernels.WINOGRAD_FILTER), dtype=torch.float32, device="cpu"
)


def fingerprint(tensor: Tensor) -> int:
    """A hash of a float32 tensor's values. Unlike its version counter, it sees writes through `.data`."""
    sums = np.zeros(torch.get_num_threads(), np.uint64)
    tile_kernels.hash_words(tensor.numel(), flat(tensor.contiguous()).view(np.uint32), sums)
    return int(sums.sum())


class _Side:
    """The input or the output of a convolution, with a buffer for one chunk of its tiles."""

    def __init__(self, tiling: Tiling, mix: np.ndarray, channels: int, chunk_rows: int) -> None:
        self.tiling, self.frequencies, self.channels = tiling, len(mix), padded(channels)
        self.mix, self.unmix = (np.zeros((len(m) + MIX_ROWS, m.shape[1]), np.float32) for m in (mix, mix.T))
        self.mix[: len(mix)], self.unmix[: mix.shape[1]] = mix, mix.T
        self.points = tiling.height * tiling.width if tiling.transform == COPY else 36
        tile_values = self.frequencies * self.points * self.channels
        self.buffer = torch.empty(chunk_rows * tiling.columns * tile_values, dtype=torch.float32, device="cpu")
        self.scratch = np.empty((torch.get_num_threads(), 2 * tile_values + 64), np.float32)

    def matrices(self, rows: range) -> Tensor:
        """The chunk's buffer as a batch of matrices, with one row for each tile."""
        tiles = len(rows) * self.tiling.columns
        used = self.buffer[: self.frequencies * self.points * tiles * self.channels]
        return used.view(self.frequencies * (1 if self.tiling.transform == COPY else self.points), tiles, -1)

    def _arguments(self, features: Tensor, mix: np.ndarray, rows: range) -> tuple[Any, ...]:
        tiles = len(rows) * self.tiling.columns
        point, tile = (1, self.points) if self.tiling.transform == COPY else (tiles, 1)
        layout = Layout(self.frequencies, *(self.channels * n for n in (1, self.points * tiles, point, tile)))
        size, geometry = self.frequencies * layout.frequency, tile_kernels.pack(self.tiling, layout, rows)
        return size, features.detach().numpy(), mix, geometry, self.buffer.numpy(), self.scratch

    def cut(self, features: Tensor, rows: range) -> Tensor:
        tile_kernels.cut_tiles(*self._arguments(features, self.mix, rows))
        return self.matrices(rows)

    def paste(self, features: Tensor, rows: range, epilogue: Epilogue) -> None:
        phases = math.ceil(((self.tiling.height - 1) * self.tiling.gap_down + 1) / self.tiling.down)
        addend = _NOTHING if epilogue.addend is None else flat(epilogue.addend)
        finish = epilogue.affine.detach().numpy(), addend, np.float32(epilogue.lowest)
        for phase in range(phases):
            tile_kernels.paste_tiles(*self._arguments(features, self.unmix, rows), phase, phases, *finish)


@dataclass(frozen=True)
class TiledConvolution:
    """One convolution's geometry. Features are contiguous (G, B, H, W, C), and spectra (F, taps, I, O), padded."""

    basis: FourierBasis
    kernel: Pair
    stride: Pair
    dilation: Pair
    padding: Pair
    output_size: Pair
    in_channels: int
    out_channels: int
    winograd: bool

    def _sides(self, batch: int) -> tuple[_Side, _Side, Iterator[range]]:
        if self.winograd:
            grid = math.ceil(self.output_size[0] / 4), math.ceil(self.output_size[1] / 4)
            inputs = Tiling(*grid, 6, 6, 4, 4, *self.padding, transform=INPUT)
            outputs = Tiling(*grid, 4, 4, 4, 4, transform=OUTPUT)
        else:
            inputs = Tiling(*self.output_size, *self.kernel, *self.stride, *self.padding, *self.dilation)
            outputs = Tiling(*self.output_size, 1, 1)
        tile_values = len(self.basis.inputs) * inputs.height * inputs.width * padded(self.in_channels)
        tiles = max(_CHUNK_TILES, _CHUNK_VALUES * torch.get_num_threads() // tile_values)
        rows = batch * inputs.rows
        step = math.ceil(rows / min(rows, max(1, rows * inputs.columns // tiles)))
        return (
            _Side(inputs, self.basis.inputs, self.in_channels, step),
            _Side(outputs, self.basis.outputs.T, self.out_channels, step),
            (range(first, min(first + step, rows)) for first in range(0, rows, step)),
        )

    def filters(self, spectrum: Tensor) -> Tensor:
        """The spectrum as the batch of matrices that multiplies the tiles."""
        if not self.winograd:
            return spectrum.flatten(1, 2)
        frequencies, _, inputs, outputs = spectrum.shape
        result = allocate(frequencies * 36, inputs, outputs)
        for source, target in zip(spectrum.flatten(2), result.view(frequencies, 36, -1), strict=True):
            torch.mm(_WINOGRAD_FILTER, source, out=target)
        return result

    def forward(self, features: Tensor, filters: Tensor, epilogue: Epilogue) -> Tensor:
        order, batch = features.shape[:2]
        result = allocate(order, batch, *self.output_size, self.out_channels)
        inputs, outputs, chunks = self._sides(batch)
        for rows in chunks:
            torch.bmm(inputs.cut(features, rows), filters, out=outputs.matrices(rows))
            outputs.paste(result, rows, epilogue)
        return result

    def backward(
        self, gradient: Tensor, features: Tensor, spectrum: Tensor, wanted: tuple[bool, bool]
    ) -> tuple[Tensor | None, Tensor | None]:
        """The gradients of the features and of the spectrum. Tiles are cut again, which saves keeping them."""
        filters = self.filters(spectrum)
        of_features = allocate(*features.shape).zero_() if wanted[0] else None
        of_filters = allocate(*filters.shape) if wanted[1] else None
        summing = Epilogue.identity(self.in_channels)._replace(addend=of_features)
        inputs, outputs, chunks = self._sides(features.shape[1])
        for rows in chunks:
            of_products = outputs.cut(gradient, rows)
            if of_filters is not None:
                of_filters.baddbmm_(inputs.cut(features, rows).mT, of_products, beta=min(rows.start, 1))
            if of_features is not None:
                torch.bmm(of_products, filters.mT, out=inputs.matrices(rows))
                inputs.paste(of_features, rows, summing)
        if of_filters is None:
            return of_features, None
        if not self.winograd:
            return of_features, of_filters.view_as(spectrum)
        of_spectrum = allocate(*spectrum.shape)
        for source, target in zip(of_filters.view(len(spectrum), 36, -1), of_spectrum.flatten(2), strict=True):
            torch.mm(_WINOGRAD_FILTER.T, source, out=target)
        return of_features, of_spectrum


class TiledFunction(torch.autograd.Function):
    """`reference(features, spectrum)` is the same convolution in PyTorch operations, for gradients of gradients."""

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, spectrum: Tensor, plan: TiledConvolution, reference: Callable[..., Tensor]
    ) -> Tensor:
        ctx.save_for_backward(features, spectrum)
        ctx.plan, ctx.reference = plan, reference
        return plan.forward(features, plan.filters(spectrum), Epilogue.identity(plan.out_channels))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if needs_reference(gradient):
            return *reference_gradients(ctx.reference, ctx.saved_tensors, gradient), None, None
        return *ctx.plan.backward(gradient.contiguous(), *ctx.saved_tensors, ctx.needs_input_grad[:2]), None, None
