"""Several labels for a picture: logits (B, K) that each say yes or no, marked by the mean of the classes' F1."""

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from hueproof.data import Pictures
from hueproof.tasks.overlap import OverlapTask
from hueproof.tasks.table import Table


class Multilabel(OverlapTask):
    name = "multilabel"
    labelled_metric = "F1"
    unlabelled_meaning = "F1 against the model's own unshifted labels"

    @staticmethod
    def classes_present(pictures: Pictures) -> list[int] | None:
        if pictures.labels is None:
            return None
        present = np.unique(pictures.labels) if pictures.labels.ndim == 1 else np.flatnonzero(pictures.labels.any(0))
        return present.tolist()

    def decode(self, outputs: Tensor, size: tuple[int, int]) -> Table:
        chances = outputs.float().sigmoid().cpu().numpy()
        classes = self.matching.class_of_each_output(chances.shape[1], len(self.classes))
        by_class = np.zeros((len(self.names), len(chances)), np.float32)
        np.maximum.at(by_class, classes, chances.T)
        return Table(chances=by_class[: self.scored_classes].T)

    def truth(self, pictures: Pictures, positions: np.ndarray) -> Table:
        labels = np.asarray(pictures.labels)[positions]
        present = labels.astype(bool) if labels.ndim == 2 else labels[:, None] == np.arange(len(self.classes))
        present[:, self.matching.skipped] = False
        return Table(present=present)

    def as_truth(self, answers: Table, positions: np.ndarray) -> Table:
        return Table(present=answers["chances"] > 0.5)

    def mark(self, answers: Table, truth: Table) -> Table:
        chances = answers["chances"]
        present = truth["present"]
        said = chances > 0.5
        shared = 2 * (said & present).astype(np.int8)
        extent = said.astype(np.int8) + present
        total = extent.sum(1)
        return Table(
            shared=shared,
            extent=extent,
            present=present,
            quality=np.where(total > 0, shared.sum(1) / total.clip(1), 1.0),
            belief=np.where(present, chances, 1 - chances).min(1),
        )

    def describe(self, answer: Table, before: Table | None = None) -> str:
        names = self.names
        return " + ".join(names[label] for label in np.flatnonzero(answer["chances"][0] > 0.5)) or "no label"

    def loss(
        self, outputs: Tensor, targets: Tensor, *, class_weights: Tensor | None = None, label_smoothing: float = 0.0
    ) -> Tensor:
        """`class_weights` weigh each class's positives against its negatives."""
        smoothed = targets.to(outputs.dtype) * (1 - label_smoothing) + label_smoothing / 2
        return F.binary_cross_entropy_with_logits(outputs, smoothed, pos_weight=class_weights)

    def distillation_loss(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(outputs, wanted.sigmoid())
