"""What every task must tell the rest of the library."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from hueproof.data import Pictures
from hueproof.errors import InputError
from hueproof.tasks.class_matching import ClassMap, Matching, possible_matchings
from hueproof.tasks.statistics import Interval, resampled_half_width, resampling_weights
from hueproof.tasks.table import Table

AGREEMENT = "agreement"


@dataclass(frozen=True)
class ClassResult:
    """One class's recall, IoU, F1 or AP, and how many pictures show it."""

    name: str
    pictures: int
    score: float


@dataclass(frozen=True)
class Task(ABC):
    """How to read one model's outputs, and how to mark them against one data set's labels.

    Without a matching, the model's own unshifted answers stand in for labels. Answers, truth and marks are tables.
    An answer's class is numbered as in `names`: the data's classes first, and then the model's own.
    """

    name: ClassVar[str]
    labelled_metric: ClassVar[str]
    unlabelled_meaning: ClassVar[str]  # what agreement is, in words
    locates: ClassVar[bool] = False  # whether answers say where in the picture things are

    classes: Sequence[str]  # the data's
    output_names: Sequence[str]  # the model's
    matching: Matching

    @classmethod
    def of_own_classes(cls, classes: Sequence[str]) -> Self:
        """For a network that is trained on these very classes."""
        return cls(classes, classes, Matching({label: [label] for label in range(len(classes))}))

    @classmethod
    def candidates(
        cls, names: Sequence[str] | None, outputs: Any, pictures: Pictures, class_map: ClassMap | None, restrict: bool
    ) -> list[Self]:
        """The task for each way in which the data's classes may match the model's. `outputs` is an example of those."""
        count = outputs.shape[1] if names is None else len(names)
        own = names or [f"output {index}" for index in range(count)]
        present = cls.classes_present(pictures)
        if present is None:
            refuse_matching_options(class_map, restrict)
            return [cls(pictures.classes, own, Matching())]
        matchings = possible_matchings(pictures.classes, present, names, count, class_map, restrict)
        return [cls(pictures.classes, own, matching) for matching in matchings]

    @property
    def labelled(self) -> bool:
        return bool(self.matching.outputs)

    @property
    def metric(self) -> str:
        return self.labelled_metric if self.labelled else AGREEMENT

    @property
    def names(self) -> list[str]:
        return [*self.classes, *(name.split(",")[0] for name in self.output_names)]

    @property
    def notes(self) -> list[str]:
        return list(self.matching.notes)

    def usable(self, pictures: Pictures) -> Pictures:
        """The pictures that can be marked."""
        return pictures

    def knowing(self, unshifted: Table, pictures: Pictures) -> Self:
        """The task once it has seen all unshifted answers, for one that marks against them as a whole."""
        return self

    @staticmethod
    @abstractmethod
    def classes_present(pictures: Pictures) -> Sequence[int] | None:
        """The classes that these pictures' labels show, or None if they have no labels for this task."""

    @abstractmethod
    def decode(self, outputs: Any, size: tuple[int, int]) -> Table:
        """Answers, from a model's outputs for a batch of pictures of this height and width."""

    @abstractmethod
    def truth(self, pictures: Pictures, positions: np.ndarray) -> Table:
        """The labels of the pictures at these positions."""

    @abstractmethod
    def as_truth(self, answers: Table, positions: np.ndarray) -> Table:
        """Answers in the form of labels."""

    @abstractmethod
    def mark(self, answers: Table, truth: Table) -> Table:
        """What `scores` needs, with two more columns from 0 to 1.

        `quality` is how right the answer is. `belief` is how firmly the model holds the truth; it moves before the
        answer does, so it ranks shifts with far fewer pictures.
        """

    @abstractmethod
    def scores(self, marks: Table, weights: np.ndarray) -> np.ndarray:
        """The score for each row of weights (R, pictures)."""

    @abstractmethod
    def class_results(self, marks: Table) -> list[ClassResult]: ...

    @abstractmethod
    def describe(self, answer: Table, before: Table | None = None) -> str:
        """One picture's answer in a few words, or how it differs from the answer `before`."""

    def draw(self, pixels: np.ndarray, answer: Table, before: Table | None = None) -> np.ndarray:
        """The picture (H, W, 3) with its answer drawn on it, and with what has changed from `before`."""
        return pixels

    def agreement(self, answers: Table, unshifted: Table, positions: np.ndarray) -> np.ndarray:
        """How much of each unshifted answer is kept, from 0 to 1."""
        return self.mark(answers, self.as_truth(unshifted, positions))["quality"]

    def summary(self, answers: Table, marks: Table) -> dict[str, float]:
        """Other figures by their names, such as balanced accuracy."""
        return {}

    def balancing_weights(self, marks: Table) -> np.ndarray | None:
        """Weights that make every class count alike, or None if the score does so already."""
        return None

    def interval(self, marks: Table, weights: np.ndarray, level: float) -> Interval:
        score = float(self.scores(marks, weights[None])[0])
        resampled = self.scores(marks, weights * resampling_weights(len(weights)))
        half = resampled_half_width(resampled, len(weights), score, level)
        return max(0.0, score - half), min(1.0, score + half)

    def drop_interval(self, before: Table, after: Table, weights: np.ndarray, level: float) -> Interval:
        """For the fall of the score between two sets of marks on the same pictures."""
        all_weights = np.vstack([weights, weights * resampling_weights(len(weights))])
        earlier = self.scores(before, all_weights)
        later = self.scores(after, all_weights)
        drop = float(earlier[0] - later[0])
        half = resampled_half_width((earlier - later)[1:], len(weights), max(earlier[0], later[0]), level)
        return max(-1.0, drop - half), min(1.0, drop + half)

    def loss(
        self, outputs: Any, targets: Tensor, *, class_weights: Tensor | None = None, label_smoothing: float = 0.0
    ) -> Tensor:
        """What training minimises, as a mean over the batch."""
        raise InputError(f"hueproof cannot train a model for {self.name}")

    def distillation_loss(self, outputs: Any, wanted: Any) -> Tensor:
        """How far a student's outputs are from its teacher's."""
        raise InputError(f"a model for {self.name} cannot be fine-tuned on its own answers")


def refuse_matching_options(class_map: ClassMap | None, restrict: bool) -> None:
    if class_map is not None or restrict:
        raise InputError("class_map and restrict need labelled pictures and a model that has classes")
