"""Chi-square distances between the label histograms of a disc's two halves, without filtering.

A disc is cut into 16 wedges. Each wedge's histogram slides along a row, changed only by the pixels that cross its
edges, and all eight pairs of half discs are running sums of wedges.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hueproof.ops.arithmetic import maximum
from hueproof.ops.cpu.lanes import WIDTH, add_lanes, load, padded, spread, store
from hueproof.ops.cpu.launch import Kernel, share
from hueproof.ops.cpu.memory import allocate
from hueproof.ops.reference.half_discs import ORIENTATIONS, WEDGES, disc_wedges


@Kernel
def _slide(
    job: int,
    jobs: int,
    labels: np.ndarray,
    stride: int,
    disc: np.ndarray,
    moves: np.ndarray,
    scale: float,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """A job's scratch holds a histogram for each wedge, one for the pixels outside, and each orientation's sums."""
    _, height, width = out.shape
    counts = scratch[job]
    bins = (len(counts) - ORIENTATIONS * WIDTH) // (WEDGES + 1)
    sums = (WEDGES + 1) * bins
    one = np.float32(1)
    for y in share(height, job, jobs):
        for index in range(len(counts)):
            counts[index] = 0
        for index in range(len(disc)):
            counts[disc[index, 1] + labels[np.uintp(y * stride) + disc[index, 0]]] += one
        for x in range(width):
            for first_bin in range(0, bins, WIDTH):
                total = spread((0.0,))
                difference = spread((0.0,))
                for wedge in range(ORIENTATIONS):
                    near = load(counts, wedge * bins + first_bin, WIDTH)
                    far = load(counts, (wedge + ORIENTATIONS) * bins + first_bin, WIDTH)
                    total += near + far
                    difference += near - far
                weight = scale / maximum(total, 1.0)
                for wedge in range(ORIENTATIONS):
                    term = difference * difference * weight
                    if first_bin:
                        term += load(counts, sums + wedge * WIDTH, WIDTH)
                    store(counts, sums + wedge * WIDTH, WIDTH, term)
                    # For the next orientation, this wedge and the opposite one change sides.
                    near = load(counts, wedge * bins + first_bin, WIDTH)
                    far = load(counts, (wedge + ORIENTATIONS) * bins + first_bin, WIDTH)
                    difference += (far - near) * 2.0
            for wedge in range(ORIENTATIONS):
                out[wedge, y, x] = add_lanes((load(counts, sums + wedge * WIDTH, WIDTH),))
            corner = np.uintp(y * stride + x)
            for index in range(len(moves)):
                label = labels[corner + moves[index, 0]]
                counts[moves[index, 1] + label] -= one
                counts[moves[index, 2] + label] += one


def _disc(wedges: np.ndarray, stride: int, bins: int) -> np.ndarray:
    """A row for each pixel of the disc's square: its offset from the corner, and where its histogram starts."""
    rows, columns = np.indices(wedges.shape).reshape(2, -1)
    return np.stack([rows * stride + columns, wedges.ravel() * bins], 1).astype(np.uintp)


def _moves(wedges: np.ndarray, stride: int, bins: int) -> np.ndarray:
    """A row for each pixel that changes wedge at a step right: its offset, the histogram left and the one entered."""
    before = np.pad(wedges, ((0, 0), (0, 1)), constant_values=WEDGES)
    after = np.pad(wedges, ((0, 0), (1, 0)), constant_values=WEDGES)
    rows, columns = np.nonzero(before != after)
    moves = np.stack([rows * stride + columns, before[rows, columns] * bins, after[rows, columns] * bins], 1)
    # In a scattered order, neighbouring moves seldom wait for each other's writes to one counter.
    return np.random.default_rng(0).permutation(moves).astype(np.uintp)


def chi_square(labels: Tensor, bins: int, radius: int) -> Any:
    if labels.dtype != torch.uint8 or labels.ndim != 2:
        return NotImplemented
    if not 0 < 2 * radius < min(labels.shape) or int(labels.max()) >= bins:
        return NotImplemented
    wedges = disc_wedges(radius)
    bins = padded(bins)
    stride = labels.shape[1]
    pixels = np.append(labels.numpy(), np.uint8(0))  # the step after the last pixel looks one further
    scratch = np.empty((torch.get_num_threads(), (WEDGES + 1) * bins + ORIENTATIONS * WIDTH), np.float32)
    scale = np.float32(1 / (wedges < WEDGES).sum())
    out = allocate(ORIENTATIONS, *(side - 2 * radius for side in labels.shape))
    disc = _disc(wedges, stride, bins)
    moves = _moves(wedges, stride, bins)
    _slide(out.numel(), pixels, stride, disc, moves, scale, scratch, out.numpy())
    return out
