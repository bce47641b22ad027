"""Thinning a binary map, and pairing its pixels with a person's.

A benchmark does each tens of thousands of times. scikit-image's `thin` and SciPy's assignment give the same answers,
and are the tests' oracles, but are too slow for it.
"""

import heapq

import numpy as np

from hueproof.ops.launch import compiled

_UNMATCHED_COST = 100  # times the tolerance, so that more pairs always beat shorter ones


def _removable() -> np.ndarray:
    """Guo and Hall's (1989) rule for both half steps, by the bits of the eight neighbours anticlockwise from east."""
    x = (np.arange(256) >> np.arange(10)[:, None] % 8 & 1).astype(bool)
    crossings = (~x[0:8:2] & (x[1:9:2] | x[2:10:2])).sum(0)
    neighbours = np.minimum((x[0:8:2] | x[1:9:2]).sum(0), (x[1:9:2] | x[2:10:2]).sum(0))
    simple = (crossings == 1) & (neighbours >= 2) & (neighbours <= 3)
    return np.stack([simple & ~((x[1] | x[2] | ~x[7]) & x[0]), simple & ~((x[5] | x[6] | ~x[3]) & x[4])])


_REMOVABLE = _removable()


@compiled
def _peel(pixels: np.ndarray, stride: int, removable: np.ndarray) -> None:
    """Only pixels beside a recent change are looked at again. `pending` counts the half steps they are still due."""
    around = np.array([1, 1 - stride, -stride, -1 - stride, -1, stride - 1, stride, stride + 1])
    active, pending = np.empty(len(pixels), np.intp), pixels * np.uint8(2)
    doomed, count, half = np.empty(len(pixels), np.intp), 0, 0
    for at in np.flatnonzero(pixels):
        active[count] = at
        count += 1
    while count:
        kept = removed = 0
        for at in active[:count]:
            code = 0
            for bit in range(8):
                code |= pixels[at + around[bit]] << bit
            pending[at] -= 1
            if removable[half, code]:
                doomed[removed] = at
                removed += 1
            elif pending[at]:
                active[kept] = at
                kept += 1
        pixels[doomed[:removed]] = 0
        for at in doomed[:removed]:
            for step in around:
                if pixels[at + step]:
                    if not pending[at + step]:
                        active[kept] = at + step
                        kept += 1
                    pending[at + step] = 2
        count, half = kept, 1 - half


def thin(binary: np.ndarray) -> np.ndarray:
    """Lines one pixel wide, as MATLAB's `bwmorph(binary, "thin", Inf)` gives."""
    pixels = np.ascontiguousarray(np.pad(binary, 1), np.uint8)
    _peel(pixels.reshape(-1), pixels.shape[1], _REMOVABLE)
    return pixels[1:-1, 1:-1].astype(bool)


@compiled
def _candidates(points: np.ndarray, numbers: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each point, the numbered pixels within reach and their distances, as compressed rows."""
    (height, width), reach = numbers.shape, int(tolerance)
    starts, count = np.zeros(len(points) + 1, np.intp), 0
    columns, costs = np.empty(0, np.intp), np.empty(0)
    for row in range(len(points)):
        y, x = points[row, 0], points[row, 1]
        if count + (2 * reach + 1) ** 2 > len(costs):
            room = 2 * len(costs) + (2 * reach + 1) ** 2
            columns, costs = np.append(columns, np.empty(room, np.intp)), np.append(costs, np.empty(room))
        for down in range(max(0, y - reach), min(height, y + reach + 1)):
            for across in range(max(0, x - reach), min(width, x + reach + 1)):
                if numbers[down, across] >= 0 and (down - y) ** 2 + (across - x) ** 2 <= tolerance**2:
                    columns[count], costs[count] = numbers[down, across], np.sqrt((down - y) ** 2 + (across - x) ** 2)
                    count += 1
        starts[row + 1] = count
    return starts, columns, costs


@compiled
def _assign(starts: np.ndarray, columns: np.ndarray, costs: np.ndarray, count: int, unmatched: float) -> np.ndarray:
    """Each column's row, or -1, at the least total cost: one shortest augmenting path for each row."""
    rows = len(starts) - 1
    owner, column_of, came_from = np.full(count, -1), np.full(rows, -1), np.full(count, -1)
    price, paid, distance = np.zeros(count), np.zeros(rows), np.full(count, np.inf)
    step_cost, settled = np.zeros(count), np.zeros(count, np.bool_)
    heap, touched = [(0.0, 0)], [0]  # Numba learns their types from these
    for first in np.argsort(np.arange(rows) * 2654435761 % 2**32):  # scattered, which keeps most paths short
        heap.clear()
        touched.clear()
        row, base, end, quitter, best = first, 0.0, -1, first, unmatched
        while True:
            for edge in range(starts[row], starts[row + 1]):
                column = columns[edge]
                through = base + costs[edge] + price[column]
                if through < distance[column] and through < best and not settled[column]:
                    if distance[column] == np.inf:
                        touched.append(column)
                    distance[column], came_from[column], step_cost[column] = through, row, costs[edge]
                    heapq.heappush(heap, (through, column))
                    if owner[column] < 0:
                        best, end = through, column
            while heap and settled[heap[0][1]]:
                heapq.heappop(heap)
            if not heap or heap[0][0] >= best:
                break
            reached, column = heapq.heappop(heap)
            settled[column], row = True, owner[column]
            base = reached - paid[row] - price[column]
            if base + unmatched < best:  # this row gives up its partner and stays alone
                best, end, quitter = base + unmatched, -1, row
        for column in touched:
            if settled[column]:
                price[column] += best - distance[column]
            distance[column], settled[column] = np.inf, False
        if end < 0:
            end, column_of[quitter] = column_of[quitter], -1
        while end >= 0:
            row = came_from[end]
            owner[end], paid[row] = row, step_cost[end]
            end, column_of[row] = column_of[row], end
    return owner


def match(found: np.ndarray, people: list[np.ndarray], tolerance: float) -> np.ndarray:
    """Whether each set pixel of `found` has a partner of its own in each person's points (N, 2): (people, pixels)."""
    places, numbers = np.flatnonzero(found), np.full(found.shape, -1, np.int32)
    numbers.ravel()[places] = np.arange(len(places))
    graphs = (_candidates(points, numbers, tolerance) for points in people)
    return np.stack([_assign(*graph, len(places), _UNMATCHED_COST * tolerance) >= 0 for graph in graphs])
