"""A training run's folder and record."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hueproof import processes
from hueproof.errors import InputError
from hueproof.files import PathLike, prepare_folder, write_json
from hueproof.models import Cost, Model, load
from hueproof.models.store import CHECKPOINT, DESCRIPTION, FORMAT, new_run_folder, read_description, write_model
from hueproof.settings import Settings

RECORD = "training.json"
SUPERVISED = "supervised"


@dataclass
class Run:
    """What a training run did. Accuracies are fractions, measured with the last epoch's weights."""

    folder: Path
    method: str  # "supervised", "colors", or the contrastive method
    data: str
    settings: Settings
    classes: list[str]
    pictures: dict[str, int]  # in each split
    checksum: int  # of the training pictures and labels, so that a run resumes only on the same ones
    cost: Cost
    notes: list[str]
    history: list[dict[str, float]] = field(default_factory=list)
    accuracy: dict[str, float] = field(default_factory=dict)  # by split; of the linear probe after pretraining
    knn_accuracy: dict[str, float] = field(default_factory=dict)
    confusions: dict[str, list[list[int]]] = field(default_factory=dict)  # rows of (true, predicted, count)
    finished: bool = False

    @functools.cached_property
    def model(self) -> Model:
        return load(self.folder)

    @property
    def seconds(self) -> float:
        """Spent in training steps, without decoding and scoring."""
        return self.history[-1]["seconds"] if self.history else 0.0

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **{key: x for key, x in dataclasses.asdict(self).items() if key != "folder"}}

    def write(self) -> None:
        processes.on_main(lambda: write_json(self.folder / RECORD, self.to_json()))

    @classmethod
    def open(cls, path: PathLike) -> "Run":
        folder = Path(path).expanduser()
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder")
        record = {key: value for key, value in read_description(folder, RECORD).items() if key != "format"}
        try:
            record.update(settings=Settings.of(record["settings"]), cost=Cost(**record["cost"]))
            return cls(folder, **record)
        except (KeyError, TypeError, InputError) as error:
            raise InputError(f"{folder / RECORD} is damaged: {error}") from None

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
            new_run_folder(folder)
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
