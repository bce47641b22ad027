"""A quick hash of a tensor's values."""

import numpy as np
import torch
from torch import Tensor

from hueproof.ops.cpu.launch import Kernel, flat, share


@Kernel
def _hash_words(job: int, jobs: int, words: np.ndarray, sums: np.ndarray) -> None:
    part = share(len(words), job, jobs)
    mine, total = words[part.start : part.stop], np.uint64(0)
    for index in range(len(mine)):
        key = np.uint32(np.uint32(part.start + index) * np.uint32(0x9E3779B2)) | np.uint32(1)
        total += np.uint64(mine[index]) * np.uint64(np.uint32(key))
    sums[job] = total


def fingerprint(tensor: Tensor) -> int:
    """For a float32 tensor on a CPU. Unlike its version counter, it sees writes through `.data`."""
    sums = np.zeros(torch.get_num_threads(), np.uint64)
    _hash_words(tensor.numel(), flat(tensor.contiguous()).view(np.uint32), sums)
    return int(sums.sum())
