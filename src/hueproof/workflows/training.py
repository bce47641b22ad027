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
from hueproof.reporting.run import PAGE, write_run
from hueproof.training import Run
from hueproof.training.randomness import own_generators
from hueproof.workflows.joining import then


def with_report(run: Run) -> Run:
    """Write the run's page, unless the run had finished earlier and has one."""
    processes.on_main(lambda: (run.folder / PAGE).exists() or write_run(run))
    return run


train = then(training.train, with_report)
pretrain = then(training.pretrain, with_report)


@dataclass
class RunSummary:
    """One row of `compare`. The accuracies are None unless the run is a classifier's."""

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
    against: str | None
    metric: str
    scores: dict[str, float]  # by split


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


def _summarise(run: Run) -> RunSummary:
    return RunSummary(
        run=str(run.folder),
        model=run.settings.model,
        symmetry=run.settings.symmetry,
        method=run.method,
        size=run.settings.size,
        parameters=run.cost.parameters,
        multiply_adds=run.cost.multiply_adds,
        train_accuracy=run.accuracy.get("train"),
        validation_accuracy=run.accuracy.get("validation"),
        test_accuracy=run.accuracy.get("test"),
        training_seconds=run.seconds,
        inference_ms=_inference_ms(run.model),
        against=run.settings.against,
        metric=run.metric,
        scores=run.scores,
    )


def compare(runs: Iterable[PathLike | Run], *, device: str | torch.device | None = None) -> list[RunSummary]:
    """The size, cost, scores and speed of each run."""
    opened = [run if isinstance(run, Run) else Run.open(run) for run in runs]
    if not opened:
        raise InputError("give at least one run")
    with processes.on_device(device), own_generators():
        return [_summarise(run) for run in opened]
