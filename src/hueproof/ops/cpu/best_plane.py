"""For each pixel, the plane with the highest score, in one pass."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hueproof.ops.arithmetic import where
from hueproof.ops.cpu.lanes import WIDTH, load, spread, store
from hueproof.ops.cpu.launch import Kernel, flat, share
from hueproof.ops.reference.best_plane import NEAR_TIE


@Kernel
def _best_of(job: int, jobs: int, scores: np.ndarray, offsets: np.ndarray, labels: np.ndarray) -> None:
    area = len(labels)
    for block in share((area + WIDTH - 1) // WIDTH, job, jobs):
        start = block * WIDTH
        best = spread((-np.inf,))
        label = spread((0.0,))
        for plane in range(len(offsets)):
            score = load(scores, plane * area + start, area - start) + offsets[plane]
            label = where(score > best + NEAR_TIE, plane, label)
            best = where(score > best, score, best)
        store(labels, start, area - start, label)


def best_plane(scores: Tensor, offsets: Tensor) -> Any:
    if not scores.dtype == offsets.dtype == torch.float32:
        return NotImplemented
    if scores.ndim != 3 or offsets.shape != scores.shape[:1] or len(offsets) > 256:
        return NotImplemented
    labels = scores.new_empty(scores.shape[1:], dtype=torch.uint8)
    _best_of(scores.numel(), flat(scores.contiguous()), flat(offsets.contiguous()), flat(labels))
    return labels
