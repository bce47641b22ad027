"""The record of a training run."""

import dataclasses
import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hueproof.errors import InputError
from hueproof.files import PathLike
from hueproof.models import Cost, Model, load
from hueproof.models.store import DESCRIPTION, FORMAT, read_description
from hueproof.settings import Settings

RECORD = "training.json"
SUPERVISED = "supervised"
ACCURACY = "accuracy"

Figures = dict[str, float]  # by name


@dataclass
class Run:
    """What a training run did. Scores are fractions, measured with the last epoch's weights, and go by split.

    Attributes:
        method: `supervised`, the contrastive method, or another command's own, such as `colors`.
        pictures: How many each split has.
        checksum: Of the training pictures and labels, so that a run resumes only on the same ones.
        history: Each epoch's loss and scores.
        metric: What `scores` holds: accuracy, F1 for several labels, or mIoU.
        scores: After pretraining, these are the linear probe's.
        figures: Others by their names, such as balanced accuracy, AUC and the majority baseline.
        class_scores: Each class's recall, F1 or IoU.
        group_scores: With `by`, each group's number of `pictures`, its `score` and its other figures.
        confusions: Rows of (true class, predicted class, count).
        warnings: Reasons to doubt the model or its scores.
        target: The pictures that it was trained towards, if any.
        transform: The name of the caller's own augmentation, if any.
    """

    folder: Path
    method: str
    data: str
    settings: Settings
    classes: list[str]
    pictures: dict[str, int]
    checksum: int
    cost: Cost
    notes: list[str]
    history: list[Figures] = field(default_factory=list)
    metric: str = ACCURACY
    scores: Figures = field(default_factory=dict)
    figures: dict[str, Figures] = field(default_factory=dict)
    class_scores: dict[str, Figures] = field(default_factory=dict)
    group_scores: dict[str, dict[str, Figures]] = field(default_factory=dict)
    knn_accuracy: Figures = field(default_factory=dict)
    confusions: dict[str, list[list[int]]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    target: str | None = None
    transform: str | None = None
    finished: bool = False

    @property
    def accuracy(self) -> Figures:
        """A classifier's `scores`. It is empty for other tasks."""
        return self.scores if self.metric == ACCURACY else {}

    @functools.cached_property
    def model(self) -> Model:
        return load(self.folder)

    @property
    def seconds(self) -> float:
        """Spent in training steps, without decoding and scoring."""
        return self.history[-1]["seconds"] if self.history else 0.0

    def to_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in dataclasses.asdict(self).items() if name != "folder"}
        return {"format": FORMAT, **fields, ACCURACY: self.accuracy}

    @classmethod
    def open(cls, path: PathLike) -> Run:
        """Read the record in a run's folder."""
        folder = Path(path).expanduser()
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder")
        record = read_description(folder, RECORD)
        del record["format"]
        record.setdefault("scores", record.pop(ACCURACY, {}))  # which is all that version 0.1 stored
        try:
            record.update(settings=Settings.of(record["settings"]), cost=Cost(**record["cost"]))
            return cls(folder, **record)
        except (KeyError, TypeError, InputError) as error:
            raise InputError(f"{folder / RECORD} is damaged: {error}") from None


def holds_run(folder: Path) -> bool:
    """Whether it has a model or a training record, finished or not."""
    return (folder / DESCRIPTION).exists() or (folder / RECORD).exists()
