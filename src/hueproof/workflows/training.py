"""`hueproof.train`, `pretrain` and `compare`."""

import statistics
import time
from collections.abc import Iterable
from dataclasses import dataclass

import torch

from hueproof import processes, training
from hueproof.errors import InputError
from hueproof.files import PathLike
from hueproof.models import Model
from hueproof.models.running import batch_size_for, running
from hueproof.reporting.run import write_run
from hueproof.training import Run
from hueproof.workflows.joining import then


def with_report(run: Run) -> Run:
    processes.on_main(lambda: write_run(run))
    return run


train = then(training.train, with_report)
pretrain = then(training.pretrain, with_report)


@dataclass
class RunSummary:
    run: str
    model: str
    symmetry: str
    method: str
    size: int | None
    parameters: int
    multiply_adds: int
    train_accuracy: float | None
    validation_accuracy: float | None
    test_accuracy: float | None
    training_seconds: float
    inference_ms: float  # for each picture of a batch, measured now


def _inference_ms(model: Model) -> float:
    assert model.framing is not None
    with running(model) as device:
        images = torch.rand(batch_size_for(*model.framing.size, device), 3, *model.framing.size, device=device)
        times = []
        for _ in range(6):
            started = time.perf_counter()
            model(images).cpu()
            times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times[1:]) / len(images)


def compare(runs: Iterable[PathLike | Run]) -> list[RunSummary]:
    """The size, cost, accuracy and speed of each run."""
    opened = [run if isinstance(run, Run) else Run.open(run) for run in runs]
    if not opened:
        raise InputError("give at least one run")
    return [
        RunSummary(
            str(run.folder),
            run.settings.model,
            run.settings.symmetry,
            run.method,
            run.settings.size,
            run.cost.parameters,
            run.cost.multiply_adds,
            run.accuracy.get("train"),
            run.accuracy.get("validation"),
            run.accuracy.get("test"),
            run.seconds,
            _inference_ms(run.model),
        )
        for run in opened
    ]
