"""How well a model did on each of some pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hueproof.tasks.statistics import Interval
from hueproof.tasks.table import Table
from hueproof.tasks.task import ClassResult, Task


@dataclass(frozen=True, eq=False)
class Marks:
    """The marks of one model under one condition. Any subset of the pictures can be scored from them.

    Every task's table has the columns `position`, `quality`, `belief` and `agreement`, as `Task.mark` describes them.
    """

    task: Task
    table: Table
    is_balanced: bool = False

    @classmethod
    def join(cls, parts: Sequence[Marks]) -> Marks:
        """The parts' pictures, one after another. They may be under different conditions."""
        return replace(parts[0], table=Table.join([part.table for part in parts]))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, column: str) -> np.ndarray:
        return self.table[column]

    @property
    def positions(self) -> np.ndarray:
        return self.table["position"]

    def take(self, rows: np.ndarray | slice) -> Marks:
        return replace(self, table=self.table.take(rows))

    def at(self, positions: np.ndarray) -> Marks:
        """The marks of the pictures at these positions of the exam, in this order."""
        order = np.argsort(self.positions)
        rows = order[np.searchsorted(self.positions, positions, sorter=order).clip(max=len(self) - 1)]
        if not np.array_equal(self.positions[rows], positions):
            raise ValueError("some of these pictures were not marked")
        return self.take(rows)

    def balanced(self) -> Marks | None:
        """The same marks with every class counting alike, or None if they do so already."""
        return None if self.task.balancing_weights(self.table) is None else replace(self, is_balanced=True)

    @property
    def _weights(self) -> np.ndarray:
        weights = self.task.balancing_weights(self.table) if self.is_balanced else None
        return np.ones(len(self)) if weights is None else weights

    @property
    def score(self) -> float:
        return float(self.task.scores(self.table, self._weights[None])[0])

    def interval(self, level: float = 0.95) -> Interval:
        return self.task.interval(self.table, self._weights, level)

    def drop_from(self, before: Marks) -> float:
        """How far the score has fallen from `before`, on the pictures that were marked here."""
        return replace(before.at(self.positions), is_balanced=self.is_balanced).score - self.score

    def drop_interval(self, before: Marks, level: float = 0.95) -> Interval:
        """A paired interval for `drop_from`."""
        return self.task.drop_interval(before.at(self.positions).table, self.table, self._weights, level)

    def class_results(self) -> list[ClassResult]:
        return self.task.class_results(self.table)
