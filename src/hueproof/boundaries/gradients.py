"""Chi-square distances between the label histograms of a disc's two halves.

A disc is cut into 16 wedges. Each wedge's histogram slides along a row, changed only by the pixels that cross its
edges, and all eight pairs of half discs are running sums of wedges.
"""

import functools

import numpy as np
import torch
from torch import Tensor

from hueproof.boundaries.maps import window
from hueproof.ops.arithmetic import maximum
from hueproof.ops.lanes import WIDTH, add_lanes, load, padded, spread, store
from hueproof.ops.launch import Kernel, share
from hueproof.ops.memory import allocate

ORIENTATIONS = 8

_WEDGES = 2 * ORIENTATIONS


@functools.cache
def _wedges(radius: int) -> np.ndarray:
    """Each pixel's wedge. The centre and the corners belong to none, and have the number after the last."""
    down, across = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    wedges = np.floor(np.arctan2(down, across) / np.pi * ORIENTATIONS + 1e-6).astype(np.intp) % _WEDGES
    return np.where((down**2 + across**2 <= radius**2) & ((down != 0) | (across != 0)), wedges, _WEDGES)


def half_discs(radius: int) -> np.ndarray:
    """Masks shaped (orientations, 2, side, side)."""
    wedges = _wedges(radius)
    turned = (wedges - np.arange(ORIENTATIONS)[:, None, None]) % _WEDGES
    return np.stack([turned < ORIENTATIONS, turned >= ORIENTATIONS], 1) & (wedges < _WEDGES)


@Kernel
def _slide(
    job: int,
    jobs: int,
    labels: np.ndarray,
    disc: np.ndarray,
    moves: np.ndarray,
    scale: float,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """`disc` has rows of (offset, histogram), and `moves` of (offset, histogram left, histogram entered)."""
    _, height, width = out.shape
    counts, stride = scratch[job], len(labels) // (height + int(np.sqrt(len(disc))) - 1)
    bins = (len(counts) - ORIENTATIONS * WIDTH) // (_WEDGES + 1)
    sums, one = (_WEDGES + 1) * bins, np.float32(1)
    for y in share(height, job, jobs):
        for index in range(len(counts)):
            counts[index] = 0
        for index in range(len(disc)):
            counts[disc[index, 1] + labels[np.uintp(y * stride) + disc[index, 0]]] += one
        for x in range(width):
            for at in range(0, bins, WIDTH):
                total = difference = spread((0.0,))
                for wedge in range(ORIENTATIONS):
                    near, far = (
                        load(counts, wedge * bins + at, WIDTH),
                        load(counts, (wedge + ORIENTATIONS) * bins + at, WIDTH),
                    )
                    total += near + far
                    difference += near - far
                weight = scale / maximum(total, 1.0)
                for wedge in range(ORIENTATIONS):
                    term = difference * difference * weight
                    store(
                        counts,
                        sums + wedge * WIDTH,
                        WIDTH,
                        term + load(counts, sums + wedge * WIDTH, WIDTH) if at else term,
                    )
                    near, far = (
                        load(counts, wedge * bins + at, WIDTH),
                        load(counts, (wedge + ORIENTATIONS) * bins + at, WIDTH),
                    )
                    difference += (far - near) * 2.0
            for wedge in range(ORIENTATIONS):
                out[wedge, y, x] = add_lanes((load(counts, sums + wedge * WIDTH, WIDTH),))
            corner = np.uintp(y * stride + x)
            for index in range(len(moves)):
                label = labels[corner + moves[index, 0]]
                counts[moves[index, 1] + label] -= one
                counts[moves[index, 2] + label] += one


def chi_square(labels: Tensor, bins: int, radius: int) -> Tensor:
    """Distances in [0, 1], shaped (orientations, H, W), for bytes (H, W) below `bins`. Edges are mirrored."""
    (height, width), wedges, bins = labels.shape, _wedges(radius), padded(bins)
    extended = window(labels, range(-radius, height + radius), range(-radius, width + radius + 1))
    stride = extended.shape[1]
    rows, columns = np.indices(wedges.shape).reshape(2, -1)
    disc = np.stack([rows * stride + columns, wedges.ravel() * bins], 1)
    before, after = (np.pad(wedges, ((0, 0), margin), constant_values=_WEDGES) for margin in ((0, 1), (1, 0)))
    rows, columns = np.nonzero(before != after)
    moves = np.stack([rows * stride + columns, before[rows, columns] * bins, after[rows, columns] * bins], 1)
    # In a scattered order, neighbouring moves seldom wait for each other's writes to one counter.
    moves = np.random.default_rng(0).permutation(moves)
    scratch = np.empty((torch.get_num_threads(), (_WEDGES + 1) * bins + ORIENTATIONS * WIDTH), np.float32)
    out, scale = allocate(ORIENTATIONS, height, width), np.float32(1 / (wedges < _WEDGES).sum())
    _slide(
        out.numel(),
        extended.numpy().ravel(),
        disc.astype(np.uintp),
        moves.astype(np.uintp),
        scale,
        scratch,
        out.numpy(),
    )
    return out
