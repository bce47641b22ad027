"""What segmentation and several labels share: a score from how far answers and labels overlap in each class."""

import numpy as np

from hueproof.tasks.table import Table
from hueproof.tasks.task import ClassResult, Task


class OverlapTask(Task):
    """Its marks have the columns `shared`, `extent` and `present`, with a count for each picture and class.

    A class scores its sum of `shared` over its sum of `extent`. One that neither side ever names is left out.
    """

    @property
    def scored_classes(self) -> int:
        """With labels only the data's classes are scored, and without them the model's."""
        return len(self.classes) if self.labelled else len(self.names)

    def scores(self, marks: Table, weights: np.ndarray) -> np.ndarray:
        named = marks["extent"].any(0)
        if not named.any():
            return np.ones(len(weights))
        return ((weights @ marks["shared"][:, named]) / (weights @ marks["extent"][:, named])).mean(1)

    def class_results(self, marks: Table) -> list[ClassResult]:
        shared = marks["shared"].sum(0)
        extent = marks["extent"].sum(0)
        pictures = marks["present"].sum(0)
        names = self.names
        return [
            ClassResult(names[label], int(pictures[label]), float(shared[label] / extent[label]))
            for label in np.flatnonzero(extent)
        ]
