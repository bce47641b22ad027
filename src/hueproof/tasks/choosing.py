"""What classification and embedding share: each picture has one answer, which is right or wrong."""

import numpy as np

from hueproof.data import Pictures
from hueproof.tasks.statistics import Interval, paired_hits_interval, wilson_interval
from hueproof.tasks.table import Table
from hueproof.tasks.task import ClassResult, Task


class ChoosingTask(Task):
    """Its marks have the columns `answer` and `truth`, and their `quality` is whether the two are the same."""

    labelled_metric = "accuracy"

    @staticmethod
    def classes_present(pictures: Pictures) -> list[int] | None:
        if pictures.labels is None or pictures.labels.ndim != 1:
            return None
        return np.unique(pictures.labels).tolist()

    def scores(self, marks: Table, weights: np.ndarray) -> np.ndarray:
        return weights @ marks["quality"] / weights.sum(1)

    def balancing_weights(self, marks: Table) -> np.ndarray:
        _, classes, counts = np.unique(marks["truth"], return_inverse=True, return_counts=True)
        return 1 / counts[classes]

    def interval(self, marks: Table, weights: np.ndarray, level: float) -> Interval:
        return wilson_interval(marks["quality"], weights, level)

    def drop_interval(self, before: Table, after: Table, weights: np.ndarray, level: float) -> Interval:
        return paired_hits_interval(before["quality"], after["quality"], weights, level)

    def class_results(self, marks: Table) -> list[ClassResult]:
        present, classes, counts = np.unique(marks["truth"], return_inverse=True, return_counts=True)
        recalls = np.bincount(classes, marks["quality"]) / counts
        names = self.names
        return [
            ClassResult(names[label], int(count), float(recall))
            for label, count, recall in zip(present, counts, recalls, strict=True)
        ]

    def summary(self, answers: Table, marks: Table) -> dict[str, float]:
        if not self.labelled:
            return {}
        return {
            "balanced accuracy": float(self.scores(marks, self.balancing_weights(marks)[None])[0]),
            "majority baseline": float(np.bincount(marks["truth"]).max() / len(marks["truth"])),
        }
