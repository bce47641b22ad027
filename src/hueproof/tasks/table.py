"""Facts about pictures, kept as columns."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np


class Table(dict[str, np.ndarray]):
    """Named arrays with one row for each picture."""

    @classmethod
    def join(cls, parts: Sequence[Table]) -> Table:
        return cls({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

    def take(self, rows: np.ndarray | slice) -> Table:
        return Table({name: column[rows] for name, column in self.items()})

    def row(self, row: int) -> Table:
        return self.take(slice(row, row + 1))


def object_column(items: Iterable[Any]) -> np.ndarray:
    """A column whose cells differ in size, such as each picture's boxes."""
    return np.fromiter(items, dtype=object)
