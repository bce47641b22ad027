"""Scoring a run through its task: after some epochs, and on every split at the end."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from hueproof import processes
from hueproof.data import Decoded, Pictures
from hueproof.framing import Framing
from hueproof.models import Network
from hueproof.models.store import wrap_network
from hueproof.nn.check import evaluating
from hueproof.tasks import Exam, Marks, Table, Task
from hueproof.tasks.linear_probe import fit_linear
from hueproof.tasks.neighbours import knn_predict
from hueproof.tasks.statistics import confusions
from hueproof.training.evaluate import apply_to
from hueproof.training.loop import Scores
from hueproof.training.run import Figures, Run
from hueproof.training.splits import RunSplits
from hueproof.training.verdicts import doubts

UNSEEN_SCORE = "score without training pictures"

_MOST_TRAIN_SCORED = 50_000
_MOST_MONITORED = 5000  # pictures that the nearest-neighbour score of each epoch uses


@dataclass(frozen=True)
class _Marked:
    """A split's answers and their marks."""

    answers: Table
    marks: Marks

    def figures(self, rows: np.ndarray | slice = slice(None)) -> Figures:
        return self.marks.task.summary(self.answers.take(rows), self.marks.table.take(rows))

    def of_group(self, rows: np.ndarray) -> Figures:
        return {"pictures": len(rows), "score": self.marks.take(rows).score, **self.figures(rows)}


@dataclass
class Scorer:
    """Scores a supervised run."""

    network: Network
    task: Task
    framing: Framing
    splits: RunSplits
    decoded: Mapping[str, Decoded]
    _latest: dict[str, _Marked] = field(default_factory=dict)

    @functools.cached_property
    def _scored(self) -> dict[str, np.ndarray]:
        """The positions that are scored in each split. A large training set is judged by a sample."""
        positions = {split: np.arange(len(pictures)) for split, pictures in self.splits.pictures.items()}
        return positions | {"train": np.sort(self.splits.train.drawn_order(0, proportional=True)[:_MOST_TRAIN_SCORED])}

    @property
    def notes(self) -> list[str]:
        if len(self.splits.train) <= _MOST_TRAIN_SCORED or not self.splits.train.is_labelled:
            return []
        return [f"The training set is scored on a sample of {_MOST_TRAIN_SCORED:,} pictures."]

    def _pictures(self, split: str) -> Pictures:
        return self.splits.pictures[split].take(self._scored[split])

    def _apply(self, function: Callable[[Tensor], Tensor], split: str) -> Tensor:
        with evaluating(self.network):
            return apply_to(function, self.decoded[split], self.framing.size[0], processes.start(), self._scored[split])

    def _mark_outputs(self, outputs: Tensor, split: str) -> _Marked:
        positions = np.arange(len(outputs))
        answers = self.task.decode(outputs, self.framing.size)
        marks = self.task.mark(answers, self.task.truth(self._pictures(split), positions))
        return _Marked(answers, Marks(self.task, Table(marks, position=positions)))

    def _mark(self, split: str) -> _Marked:
        if not self.network.architecture.labels_pixels:
            return self._mark_outputs(self._apply(self.network, split), split)
        # Masks are marked at each picture's own size, as in an audit.
        pictures = self._pictures(split)
        exam = Exam(wrap_network(self.network, self.framing, pictures.classes), pictures, None, self.task)
        return _Marked(exam.answers, exam.unshifted)

    def after_epoch(self) -> Scores:
        self._latest = {split: self._mark(split) for split in self.decoded if split != "test"}
        return {f"{split}_{self.task.metric}": marked.marks.score for split, marked in self._latest.items()}

    def finish(self, run: Run) -> None:
        """Fill in the run's scores and warnings. The last epoch is always scored, so its marks are used again."""
        marked = {split: self._latest.get(split) or self._mark(split) for split in self.decoded}
        self._record(run, marked)
        run.warnings += doubts(run, {split: each.marks for split, each in marked.items()})

    def _record(self, run: Run, marked: Mapping[str, _Marked]) -> None:
        run.metric = self.task.metric
        for split, each in marked.items():
            marks = each.marks
            run.scores[split] = marks.score
            run.figures[split] = each.figures()
            run.class_scores[split] = {result.name: result.score for result in marks.class_results()}
            if run.accuracy:
                run.confusions[split] = confusions(marks["truth"], marks["answer"])
            if split in self.splits.seen and len(unseen := np.setdiff1d(marks.positions, self.splits.seen[split])):
                run.figures[split][UNSEEN_SCORE] = marks.take(unseen).score
            if run.settings.by is not None:
                groups = self._pictures(split).groups(run.settings.by)
                run.group_scores[split] = {
                    str(name): each.of_group(np.flatnonzero(groups == name)) for name in np.unique(groups)
                }


class ProbingScorer(Scorer):
    """Scores a contrastive run, if it has labels: by nearest neighbours, and at the end by a linear probe."""

    def _neighbours_accuracy(self, queries: Tensor, truth: Tensor, keys: Tensor, labels: Tensor) -> float:
        predictions = knn_predict(queries, keys, labels, skip_own=queries is keys)
        return int((predictions == truth).sum()) / len(truth)

    def _labels(self, split: str) -> Tensor:
        return torch.as_tensor(self._pictures(split).labels)

    def after_epoch(self) -> Scores:
        validation = self.splits.pictures.get("validation")
        if validation is None or len(validation) < 2:
            return {}
        rows = np.sort(validation.drawn_order(0, proportional=True)[:_MOST_MONITORED])
        with evaluating(self.network):
            side = self.framing.size[0]
            features = apply_to(self.network.embed, self.decoded["validation"], side, processes.start(), rows)
        labels = self._labels("validation")[rows]
        return {"knn_accuracy": self._neighbours_accuracy(features, labels, features, labels)}

    def finish(self, run: Run) -> None:
        """The linear probe becomes the network's head."""
        if not run.classes:
            return
        features = {split: self._apply(self.network.embed, split) for split in self.decoded}
        probe = fit_linear(features["train"], self._labels("train"), len(run.classes)).requires_grad_(False)
        self._record(run, {split: self._mark_outputs(probe(each), split) for split, each in features.items()})
        for split in self.splits.held_out:
            run.knn_accuracy[split] = self._neighbours_accuracy(
                features[split], self._labels(split), features["train"], self._labels("train")
            )
        self.network.head = probe
        self.network.architecture = dataclasses.replace(self.network.architecture, num_classes=len(run.classes))
