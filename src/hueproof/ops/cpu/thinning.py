"""Thinning a binary map to lines.

A benchmark does this tens of thousands of times. scikit-image's `thin` gives the same answer, and is the tests' oracle,
but is too slow for that.
"""

import numpy as np

from hueproof.ops.cpu.compiling import compiled


def _removable() -> np.ndarray:
    """Guo and Hall's (1989) rule for both half steps, by the bits of the eight neighbours anticlockwise from east."""
    x = (np.arange(256) >> np.arange(10)[:, None] % 8 & 1).astype(bool)
    crossings = (~x[0:8:2] & (x[1:9:2] | x[2:10:2])).sum(0)
    neighbours = np.minimum((x[0:8:2] | x[1:9:2]).sum(0), (x[1:9:2] | x[2:10:2]).sum(0))
    simple = (crossings == 1) & (neighbours >= 2) & (neighbours <= 3)
    first_half = simple & ~((x[1] | x[2] | ~x[7]) & x[0])
    second_half = simple & ~((x[5] | x[6] | ~x[3]) & x[4])
    return np.stack([first_half, second_half])


_REMOVABLE = _removable()


@compiled
def _peel(pixels: np.ndarray, stride: int, removable: np.ndarray) -> None:
    """Only pixels beside a recent change are looked at again."""
    around = np.array([1, 1 - stride, -stride, -1 - stride, -1, stride - 1, stride, stride + 1])
    looks_due = pixels * np.uint8(2)  # one for each half step
    active = np.empty(len(pixels), np.intp)
    doomed = np.empty(len(pixels), np.intp)
    count = 0
    for pixel in np.flatnonzero(pixels):
        active[count] = pixel
        count += 1
    half = 0
    while count:
        kept = 0
        removed = 0
        for pixel in active[:count]:
            neighbours = 0
            for bit in range(8):
                neighbours |= pixels[pixel + around[bit]] << bit
            looks_due[pixel] -= 1
            if removable[half, neighbours]:
                doomed[removed] = pixel
                removed += 1
            elif looks_due[pixel]:
                active[kept] = pixel
                kept += 1
        pixels[doomed[:removed]] = 0
        for pixel in doomed[:removed]:
            for step in around:
                if pixels[pixel + step]:
                    if not looks_due[pixel + step]:
                        active[kept] = pixel + step
                        kept += 1
                    looks_due[pixel + step] = 2
        count = kept
        half = 1 - half


def thin(binary: np.ndarray) -> np.ndarray:
    """A boolean map (H, W) as lines one pixel wide, as MATLAB's `bwmorph(binary, "thin", Inf)` gives."""
    pixels = np.ascontiguousarray(np.pad(binary != 0, 1), np.uint8)
    _peel(pixels.reshape(-1), pixels.shape[1], _REMOVABLE)
    return pixels[1:-1, 1:-1].astype(bool)
