"""The record of a training run."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hueproof import outputs, processes
from hueproof.errors import InputError
from hueproof.files import PathLike, prepare_folder, write_json
from hueproof.models import Cost, Model, load
from hueproof.models.store import CHECKPOINT, DESCRIPTION, FORMAT, read_description, write_model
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
    def open(cls, path: PathLike) -> "Run":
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

    def write(self) -> None:
        processes.on_main(lambda: write_json(self.folder / RECORD, self.to_json()))

    def finish(self, model: Model) -> None:
        processes.on_main(lambda: write_model(model, self.folder))
        self.finished = True
        self.write()
        processes.on_main(lambda: (self.folder / CHECKPOINT).unlink(missing_ok=True))

    def check_same(self, method: str, given: Mapping[str, Any], settings: Mapping[str, Any] | None = None) -> None:
        stored = {"method": self.method, **(settings or dataclasses.asdict(self.settings))}
        for name, value in {"method": method, **given}.items():
            if value is not None and value != stored[name]:
                raise InputError(
                    f"{self.folder} was started with {name}={stored[name]}, so it cannot resume with {value}"
                )


def holds_run(folder: Path) -> bool:
    """Whether it has a model or a training record, finished or not."""
    return (folder / DESCRIPTION).exists() or (folder / RECORD).exists()


@contextlib.contextmanager
def claim_folder(path: PathLike, resume: bool) -> Iterator[tuple[Path, Run | None]]:
    """Lock a new or empty folder, or with `resume` one that holds a run. A folder that stays empty is removed."""
    folder = Path(path).expanduser()
    existed, lock = folder.exists(), FileLock(folder / ".lock", timeout=0)

    def claim() -> Run | None:
        prepare_folder(folder)
        if not (folder / RECORD).exists():
            outputs.check_folder(folder, "train", replace=False)
        elif not resume:
            raise InputError(f"{folder} holds a run already; continue it with --resume, or choose another folder")
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"another process is training in {folder}") from None
        return Run.open(folder) if (folder / RECORD).exists() else None

    try:
        yield folder, processes.on_main(claim)
    finally:
        if lock.is_locked:
            lock.release()
            (folder / ".lock").unlink(missing_ok=True)
            if not existed and not any(folder.iterdir()):
                folder.rmdir()
