"""Embedding: vectors (B, D), marked by their neighbours among the unshifted pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.data import Pictures
from hueproof.tasks.choosing import ChoosingTask
from hueproof.tasks.class_matching import ClassMap, Matching
from hueproof.tasks.neighbours import VOTERS, has_repeats, nearest_neighbours, vote
from hueproof.tasks.table import Table
from hueproof.tasks.task import ClassResult, refuse_matching_options


@dataclass(frozen=True)
class Embedding(ChoosingTask):
    """With several pictures in each class, the answer is the neighbours' vote. Otherwise it is the nearest picture."""

    name = "embedding"
    unlabelled_meaning = "the share of pictures that stay nearest to their own unshifted selves"

    gallery: Tensor = field(default_factory=lambda: torch.empty(0))  # the unshifted vectors
    gallery_labels: Tensor | None = None

    @classmethod
    def candidates(
        cls, names: Sequence[str] | None, outputs: Any, pictures: Pictures, class_map: ClassMap | None, restrict: bool
    ) -> list[Self]:
        refuse_matching_options(class_map, restrict)
        has_voters = cls.classes_present(pictures) is not None and has_repeats(pictures.labels)
        return [cls.of_own_classes(pictures.classes) if has_voters else cls((), (), Matching())]

    def knowing(self, unshifted: Table, pictures: Pictures) -> Self:
        gallery = torch.from_numpy(unshifted["vector"]).float()
        if self.labelled and has_repeats(pictures.labels):
            return replace(self, gallery=gallery, gallery_labels=torch.as_tensor(pictures.labels))
        names = [pictures.name(position) for position in range(len(pictures))]
        return replace(self, classes=names, output_names=(), matching=Matching(), gallery=gallery)

    @property
    def notes(self) -> list[str]:
        answer = (
            f"the vote of the {VOTERS} nearest other pictures" if self.labelled else "the nearest unshifted picture"
        )
        return [f"The model gives embeddings, so its answer is {answer} in the sample."]

    def decode(self, outputs: Tensor, size: tuple[int, int]) -> Table:
        return Table(vector=F.normalize(outputs.float(), dim=1).cpu().numpy())

    def truth(self, pictures: Pictures, positions: np.ndarray) -> Table:
        return Table(truth=np.asarray(pictures.labels)[positions], own=positions)

    def _choose(self, answers: Table, own: np.ndarray | None) -> np.ndarray:
        vectors = torch.from_numpy(answers["vector"])
        if self.gallery_labels is None:
            return nearest_neighbours(vectors, self.gallery, 1)[1][:, 0].numpy()
        skipped = False if own is None else torch.from_numpy(own)
        similarities, indices = nearest_neighbours(vectors, self.gallery, VOTERS, skip_own=skipped)
        return vote(similarities, self.gallery_labels[indices]).numpy()

    def as_truth(self, answers: Table, positions: np.ndarray) -> Table:
        return Table(truth=self._choose(answers, positions), own=positions)

    def mark(self, answers: Table, truth: Table) -> Table:
        chosen = self._choose(answers, truth["own"])
        similarity = (answers["vector"] * self.gallery[truth["own"]].numpy()).sum(1)
        return Table(
            answer=chosen, truth=truth["truth"], quality=chosen == truth["truth"], belief=similarity.clip(0, 1)
        )

    def class_results(self, marks: Table) -> list[ClassResult]:
        return super().class_results(marks) if self.labelled else []

    def describe(self, answer: Table, before: Table | None = None) -> str:
        return self.names[self._choose(answer, answer.get("position"))[0]]

    def distillation_loss(self, outputs: Tensor, wanted: Tensor) -> Tensor:
        return 1 - F.cosine_similarity(outputs, wanted).mean()
