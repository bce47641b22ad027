"""Pairing the pixels of a map one to one with those that a person drew.

A benchmark does this tens of thousands of times. SciPy's assignment gives the same answer, and is the tests' oracle,
but is too slow for that. As there, the person's points are called rows, and the map's pixels columns.
"""

import heapq

import numpy as np

from hueproof.ops.cpu.compiling import compiled

_UNPAIRED_COST = 100  # times the tolerance, so that more pairs always beat shorter ones


@compiled
def _candidates(points: np.ndarray, numbers: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each point, the numbered pixels within reach and their distances, as compressed rows."""
    height, width = numbers.shape
    reach = int(tolerance)
    most_for_a_point = (2 * reach + 1) ** 2
    starts = np.zeros(len(points) + 1, np.intp)
    columns = np.empty(0, np.intp)
    costs = np.empty(0)
    count = 0
    for row in range(len(points)):
        if count + most_for_a_point > len(costs):
            room = 2 * len(costs) + most_for_a_point
            columns = np.append(columns, np.empty(room, np.intp))
            costs = np.append(costs, np.empty(room))
        y, x = points[row, 0], points[row, 1]
        for down in range(max(0, y - reach), min(height, y + reach + 1)):
            for across in range(max(0, x - reach), min(width, x + reach + 1)):
                squared_distance = (down - y) ** 2 + (across - x) ** 2
                if numbers[down, across] >= 0 and squared_distance <= tolerance**2:
                    columns[count] = numbers[down, across]
                    costs[count] = np.sqrt(squared_distance)
                    count += 1
        starts[row + 1] = count
    return starts, columns, costs


@compiled
def _assign(starts: np.ndarray, columns: np.ndarray, costs: np.ndarray, count: int, unpaired: float) -> np.ndarray:
    """Each of `count` columns' row, or -1, at the least total cost: one shortest augmenting path for each row."""
    rows = len(starts) - 1
    row_of = np.full(count, -1)
    column_of = np.full(rows, -1)
    pair_cost = np.zeros(rows)
    potential = np.zeros(count)  # keeps the reduced costs from being negative, as Dijkstra's search needs

    # The state of one search, for each column.
    distance = np.full(count, np.inf)
    came_from = np.full(count, -1)
    step_cost = np.zeros(count)
    settled = np.zeros(count, np.bool_)
    heap = [(0.0, 0)]  # Numba learns the types of both lists from these entries
    touched = [0]

    for first in np.argsort(np.arange(rows) * 2654435761 % 2**32):  # scattered, which keeps most paths short
        heap.clear()
        touched.clear()
        row = first
        row_distance = 0.0
        # The best path so far ends in a free column or, if that is -1, leaves one row without a partner.
        best = unpaired
        free_column = -1
        lone_row = first
        while True:
            for edge in range(starts[row], starts[row + 1]):
                column = columns[edge]
                through = row_distance + costs[edge] + potential[column]
                if through < distance[column] and through < best and not settled[column]:
                    if distance[column] == np.inf:
                        touched.append(column)
                    distance[column] = through
                    came_from[column] = row
                    step_cost[column] = costs[edge]
                    heapq.heappush(heap, (through, column))
                    if row_of[column] < 0:
                        best = through
                        free_column = column
            while heap and settled[heap[0][1]]:
                heapq.heappop(heap)
            if not heap or heap[0][0] >= best:
                break
            reached, column = heapq.heappop(heap)
            settled[column] = True
            row = row_of[column]
            row_distance = reached - pair_cost[row] - potential[column]
            if row_distance + unpaired < best:
                best = row_distance + unpaired
                free_column = -1
                lone_row = row

        for column in touched:
            if settled[column]:
                potential[column] += best - distance[column]
            distance[column] = np.inf
            settled[column] = False

        # Walk the path back, and move each row on it to its new column.
        if free_column < 0:
            free_column = column_of[lone_row]
            column_of[lone_row] = -1
        while free_column >= 0:
            row = came_from[free_column]
            row_of[free_column] = row
            pair_cost[row] = step_cost[free_column]
            free_column, column_of[row] = column_of[row], free_column
    return row_of


def pair_pixels(found: np.ndarray, people: list[np.ndarray], tolerance: float) -> np.ndarray:
    """For each person and each set pixel of `found` (H, W), the number of its partner among their points, or -1.

    A person's points are (N, 2), as row and column. Partners lie within `tolerance` px. There are as many pairs as can
    be, at the least total distance.
    """
    places = np.flatnonzero(found)
    numbers = np.full(found.shape, -1, np.int32)
    numbers.ravel()[places] = np.arange(len(places))
    graphs = (_candidates(np.ascontiguousarray(points), numbers, tolerance) for points in people)
    return np.stack([_assign(*graph, len(places), _UNPAIRED_COST * tolerance) for graph in graphs])
