"""Classification: logits (B, K), marked by accuracy."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.data import Pictures
from hueproof.errors import InputError
from hueproof.tasks.choosing import ChoosingTask
from hueproof.tasks.statistics import calibration_error
from hueproof.tasks.table import Table


class Classification(ChoosingTask):
    """Its answers and marks also have each picture's `confidence`."""

    name = "classification"
    unlabelled_meaning = "the share of pictures that keep their class"

    def usable(self, pictures: Pictures) -> Pictures:
        if not self.matching.skipped:
            return pictures
        kept = pictures.take(np.flatnonzero(~np.isin(np.asarray(pictures.labels), self.matching.skipped)))
        if not len(kept):
            raise InputError("the class map leaves out every picture")
        return kept

    def decode(self, outputs: Tensor, size: tuple[int, int]) -> Table:
        shares = outputs.float().softmax(1).cpu()
        classes = self.matching.class_of_each_output(shares.shape[1], len(self.classes))
        if self.matching.restricted:
            shares = torch.stack([shares[:, indices].mean(1) for indices in self.matching.outputs.values()], 1)
            shares /= shares.sum(1, keepdim=True).clamp_min(1e-30)
            classes = np.array(list(self.matching.outputs))
        confidence, best = shares.max(1)
        # Without labels the truth may be any of the model's own classes, so those are kept too.
        columns = len(self.classes) + len(self.output_names) * (not self.labelled)
        kept = classes < columns
        by_class = shares.new_zeros(len(shares), columns + 1)
        by_class.index_add_(1, torch.from_numpy(classes[kept]), shares[:, torch.from_numpy(kept)])
        return Table(answer=classes[best.numpy()], confidence=confidence.numpy(), shares=by_class.numpy())

    def truth(self, pictures: Pictures, positions: np.ndarray) -> Table:
        return Table(truth=np.asarray(pictures.labels)[positions])

    def as_truth(self, answers: Table, positions: np.ndarray) -> Table:
        return Table(truth=answers["answer"])

    def mark(self, answers: Table, truth: Table) -> Table:
        shares = answers["shares"]
        column = truth["truth"].clip(max=shares.shape[1] - 1)  # the last holds zeros, for classes that were not kept
        return Table(
            answer=answers["answer"],
            confidence=answers["confidence"],
            truth=truth["truth"],
            quality=answers["answer"] == truth["truth"],
            belief=shares[np.arange(len(shares)), column],
        )

    def summary(self, answers: Table, marks: Table) -> dict[str, float]:
        if not self.labelled:
            return {}
        figures = super().summary(answers, marks)
        figures["calibration error"] = calibration_error(marks["confidence"], marks["quality"])
        if len(present := np.unique(marks["truth"])) > 1:
            areas = [_area_under_roc(answers["shares"][:, label], marks["truth"] == label) for label in present]
            figures["AUC"] = float(np.mean(areas))
        return figures

    def describe(self, answer: Table, before: Table | None = None) -> str:
        return self.names[answer["answer"][0]]

    def loss(
        self, outputs: Tensor, targets: Tensor, *, class_weights: Tensor | None = None, label_smoothing: float = 0.0
    ) -> Tensor:
        # A plain mean, unlike one divided by the batch's weights, is the same however processes share the batch.
        return F.cross_entropy(
            outputs, targets, class_weights, reduction="none", label_smoothing=label_smoothing
        ).mean()

    def distillation_loss(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        return F.kl_div(outputs.log_softmax(1), wanted.softmax(1), reduction="batchmean")


def _area_under_roc(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """The chance that a positive outranks a negative. scikit-learn's takes seconds for ImageNet's thousand classes."""
    negatives = np.sort(scores[~is_positive])
    below = np.searchsorted(negatives, scores[is_positive], side="left")
    below_or_tied = np.searchsorted(negatives, scores[is_positive], side="right")
    return float((below + below_or_tied).mean() / (2 * len(negatives)))
