"""Turning uniform random numbers into the amounts of a random choice of parts.

For one picture, the same steps as array operations would take a fifth of the time that changing it does.
"""

import numpy as np

from hueproof.ops.cpu.compiling import compiled


@compiled
def choose_parts(
    uniform: np.ndarray, limits: np.ndarray, owners: np.ndarray, overruled_by: np.ndarray, p: float
) -> tuple[np.ndarray, int]:
    """A table of amounts (B, columns), and a bit for each column that any row uses.

    A row is in use with the chance `p`. It then has each part by that part's chance, but at least one.

    - `uniform` (B, 2 * columns + 1) is in [0, 1).
    - `limits` (columns, 3) holds each column's lowest amount, highest amount and chance.
    - `owners` (columns,) names the column whose luck each one shares, mostly itself. -1 is always drawn.
    - `overruled_by` (columns,) names a column that rules each one out, or is -1.
    """
    columns = len(limits)
    table = np.zeros((len(uniform), columns), np.float32)
    used = 0
    luck = np.full(columns, np.inf)
    for row in range(len(uniform)):
        if uniform[row, -1] >= p:
            continue
        for column in range(columns):
            if limits[column, 2] > 0:
                luck[column] = uniform[row, columns + column] / limits[column, 2]
        enough = max(luck.min(), 1.0)
        for column in range(columns):
            rival = overruled_by[column]
            is_lucky = owners[column] < 0 or luck[owners[column]] <= enough < np.inf
            if is_lucky and not (rival >= 0 and luck[rival] <= enough):
                low, high, _ = limits[column]
                table[row, column] = low + (high - low) * uniform[row, column]
                used |= 1 << column
    return table, used
