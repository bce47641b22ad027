"""What `predict` tells about a picture, for each task."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from hueproof.errors import InputError
from hueproof.models import Model
from hueproof.models.outputs import Detections
from hueproof.tasks.average_precision import Detections as ScoredBoxes
from hueproof.tasks.box_changes import compare_boxes, draw_boxes
from hueproof.tasks.class_matching import Matching
from hueproof.tasks.segmentation import PackedMask, Segmentation, best_classes
from hueproof.tasks.table import Table, object_column

SURE = 0.5  # the default threshold


@dataclass(frozen=True)
class Wishes:
    """`top` is how many classes to give, and `threshold` the score from which a box or a label counts."""

    top: int = 1
    threshold: float = SURE


class Answer(ABC):
    """A model's answer for one picture."""

    options: ClassVar[tuple[str, ...]] = ()  # the fields of `Wishes` that apply
    columns: ClassVar[tuple[str, ...]]  # of `rows`, which begin with a class and a fraction
    picture: str

    @classmethod
    @abstractmethod
    def of(
        cls, picture: str, output: Any, size: tuple[int, int], classes: Sequence[str] | None, wishes: Wishes
    ) -> Self:
        """From the checked output for one picture of this height and width."""

    @abstractmethod
    def rows(self) -> list[tuple[Any, ...]]: ...

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)  # type: ignore[call-overload]

    def draw(self, pixels: np.ndarray) -> np.ndarray | None:
        """The picture (H, W, 3) with the answer drawn on it, if the answer has a place."""
        return None


def _name(classes: Sequence[str] | None, index: int) -> str:
    return str(index) if classes is None else classes[index]


def _ranked(shares: Tensor, count: int, classes: Sequence[str] | None) -> list[tuple[str, float]]:
    values, indices = shares.topk(min(count, len(shares)))
    return [(_name(classes, index), value) for index, value in zip(indices.tolist(), values.tolist(), strict=True)]


@dataclass
class Prediction(Answer):
    """A classifier's answer."""

    options = ("top",)
    columns = ("class", "probability")

    picture: str
    label: str
    probability: float
    top: list[tuple[str, float]]  # the likeliest classes, the label first

    @classmethod
    def of(
        cls, picture: str, output: Tensor, size: tuple[int, int], classes: Sequence[str] | None, wishes: Wishes
    ) -> Self:
        top = _ranked(output.softmax(0), wishes.top, classes)
        return cls(picture, *top[0], top)

    def rows(self) -> list[tuple[Any, ...]]:
        return list(self.top)


@dataclass
class PredictedLabels(Answer):
    """The labels of a picture that may have several, or none."""

    options = ("threshold",)
    columns = ("class", "probability")

    picture: str
    labels: list[tuple[str, float]]  # the likeliest first

    @classmethod
    def of(
        cls, picture: str, output: Tensor, size: tuple[int, int], classes: Sequence[str] | None, wishes: Wishes
    ) -> Self:
        chances = output.sigmoid()
        return cls(picture, _ranked(chances, int((chances >= wishes.threshold).sum()), classes))

    def rows(self) -> list[tuple[Any, ...]]:
        return list(self.labels)


@dataclass
class PredictedBoxes(Answer):
    """A detector's answer, the surest box first. A box is its left, top, right and bottom in px."""

    options = ("threshold",)
    columns = ("class", "score", "xmin", "ymin", "xmax", "ymax")

    picture: str
    boxes: list[list[float]]
    labels: list[str]
    scores: list[float]

    @classmethod
    def of(
        cls, picture: str, output: Detections, size: tuple[int, int], classes: Sequence[str] | None, wishes: Wishes
    ) -> Self:
        order = output["scores"].argsort(descending=True, stable=True)
        kept = order[output["scores"][order] >= wishes.threshold]
        labels = [_name(classes, label) for label in output["labels"][kept].tolist()]
        return cls(picture, output["boxes"][kept].tolist(), labels, output["scores"][kept].tolist())

    def rows(self) -> list[tuple[Any, ...]]:
        return [(label, score, *box) for label, score, box in zip(self.labels, self.scores, self.boxes, strict=True)]

    def draw(self, pixels: np.ndarray) -> np.ndarray:
        found = ScoredBoxes(np.reshape(self.boxes, (-1, 4)), np.arange(len(self.labels)), np.array(self.scores))
        return draw_boxes(pixels, compare_boxes(found, found), [label.split(",")[0] for label in self.labels])


@dataclass
class PredictedMask(Answer):
    """A segmenter's answer. `mask` (H, W) indexes `classes`."""

    columns = ("class", "share")

    picture: str
    shares: list[tuple[str, float]]  # of the pixels, for each class that has any, the largest first
    classes: Sequence[str] = field(repr=False)
    packed: PackedMask = field(repr=False)

    @classmethod
    def of(
        cls, picture: str, output: Tensor, size: tuple[int, int], classes: Sequence[str] | None, wishes: Wishes
    ) -> Self:
        names = classes or [str(index) for index in range(len(output))]
        mask = best_classes(output, size).cpu()
        counts = mask.flatten().bincount()
        shares = _ranked(counts.double() / mask.numel(), int(counts.count_nonzero()), names)
        return cls(picture, shares, names, PackedMask.of(mask.numpy()))

    @property
    def mask(self) -> np.ndarray:
        return self.packed.unpack().copy()

    def rows(self) -> list[tuple[Any, ...]]:
        return list(self.shares)

    def to_json(self) -> dict[str, Any]:
        return {"picture": self.picture, "shares": self.shares}

    def draw(self, pixels: np.ndarray) -> np.ndarray:
        return Segmentation((), self.classes, Matching()).draw(pixels, Table(mask=object_column([self.packed])))


_ANSWERS: dict[str, type[Answer]] = {
    "classification": Prediction,
    "multilabel": PredictedLabels,
    "detection": PredictedBoxes,
    "segmentation": PredictedMask,
}


def answer_type(model: Model) -> type[Answer]:
    if model.task in _ANSWERS:
        return _ANSWERS[model.task]
    advice = "name some with --classes" if model.reads_text else "audit it, or train from it with --start"
    raise InputError(f"{model.name} gives embeddings, not classes; {advice}")
