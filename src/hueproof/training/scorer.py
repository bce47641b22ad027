"""Scoring a run: after each epoch, and once on every split at the end."""

import dataclasses
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from hueproof.data import Decoded
from hueproof.models import Network
from hueproof.nn.check import evaluating
from hueproof.tasks.linear_probe import fit_linear
from hueproof.tasks.neighbours import knn_predict
from hueproof.tasks.statistics import confusions
from hueproof.training.evaluate import apply_to
from hueproof.training.loop import Scores
from hueproof.training.run import SUPERVISED, Run


@dataclasses.dataclass
class Scorer:
    network: Network
    splits: Mapping[str, Decoded]
    side: int
    device: torch.device

    def _apply(self, function: Callable[[Tensor], Tensor], split: str) -> Tensor:
        with evaluating(self.network):
            return apply_to(function, self.splits[split], self.side, self.device)

    def _labels(self, split: str) -> Tensor:
        return torch.as_tensor(self.splits[split].labels)

    def _accuracy(self, predictions: Tensor, split: str) -> float:
        return int((predictions == self._labels(split)).sum()) / len(predictions)

    def _predict(self, split: str) -> Tensor:
        return self._apply(lambda images: self.network(images).argmax(1), split)

    def accuracies(self) -> Scores:
        scored = [split for split in self.splits if split != "test"]
        return {f"{split}_accuracy": self._accuracy(self._predict(split), split) for split in scored}

    def neighbours(self) -> Scores:
        if "monitor" not in self.splits:
            return {}
        features = self._apply(self.network.embed, "monitor")
        return {
            "knn_accuracy": self._accuracy(
                knn_predict(features, features, self._labels("monitor"), skip_own=True), "monitor"
            )
        }

    def _record(self, run: Run, split: str, predictions: Tensor) -> None:
        run.accuracy[split] = self._accuracy(predictions, split)
        run.confusions[split] = confusions(self._labels(split).numpy(), predictions.numpy())

    def finish(self, run: Run) -> Network:
        """Score every split once. After pretraining with labels at hand, the linear probe becomes the head."""
        if run.method == SUPERVISED:
            for split in run.pictures:
                self._record(run, split, self._predict(split))
        elif run.classes:
            features = {split: self._apply(self.network.embed, split) for split in run.pictures}
            probe = fit_linear(features["train"], self._labels("train"), len(run.classes)).requires_grad_(False)
            for split, queries in features.items():
                self._record(run, split, probe(queries).argmax(1))
                if split != "train":
                    run.knn_accuracy[split] = self._accuracy(
                        knn_predict(queries, features["train"], self._labels("train")), split
                    )
            self.network.head = probe
            self.network.architecture = dataclasses.replace(self.network.architecture, num_classes=len(run.classes))
        return self.network
