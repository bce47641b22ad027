"""`train` and `pretrain`: a whole run, from data to a finished folder."""

import contextlib
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import torch

from hueproof import processes
from hueproof.data import Data, DataLike, Decoded, Pictures, load_data, load_target, to_bytes
from hueproof.drifting import measure_drift
from hueproof.errors import InputError, some, unknown
from hueproof.extras import import_extra
from hueproof.files import PathLike
from hueproof.framing import Framing
from hueproof.models import Network, cost
from hueproof.models.store import wrap_network, write_model
from hueproof.nn.invariant import symmetry_name
from hueproof.progress import log
from hueproof.settings import Method, Settings, paths_as_text, read_settings
from hueproof.tasks import TASKS, Task, task_of_labels
from hueproof.training import examples, setup
from hueproof.training.augmentation import Transform, describe_drift, describe_faint_jitter, make_views, towards
from hueproof.training.defaults import resolve, with_rates
from hueproof.training.life_cycle import Claim, claim_run
from hueproof.training.loop import Loop, Scores
from hueproof.training.objectives import MoCo, OnViews, SimCLR, SimSiam, Supervised
from hueproof.training.run import SUPERVISED, Run
from hueproof.training.scorer import ProbingScorer, Scorer
from hueproof.training.splits import choose_splits
from hueproof.training.views import Shift, Views

# Unweighted, a segmenter leaves out the small classes, which count in mIoU as much as the large ones.
_MASK_WEIGHT_POWER = 0.2


def _contrastive_objective(method: str, network: Network, views: Views, pictures: int) -> OnViews:
    if method == "moco":
        return MoCo(network, views, negatives=min(4096, pictures // 2))  # a longer queue would hold each picture itself
    return SimCLR(network, views) if method == "simclr" else SimSiam(network, views)


def _supervised_objective(network: Network, views: Views, task: Task, train: Decoded, run: Run) -> OnViews:
    counts = examples.ClassCounts.of(train, len(run.classes))
    if absent := [run.classes[label] for label in np.flatnonzero(counts.counts == 0)]:
        run.notes.append(f"These classes have no training pictures: {some(absent)}.")
    power = 1.0 if run.settings.balance else _MASK_WEIGHT_POWER if network.architecture.labels_pixels else 0.0
    weights = torch.from_numpy(counts.weights(power)) if power else None
    return Supervised(network, views, task, class_weights=weights, label_smoothing=run.settings.label_smoothing)


@contextlib.contextmanager
def _logger(run: Run) -> Iterator[Callable[[Scores], None]]:
    if not run.settings.tensorboard or processes.rank():
        yield lambda record: None
        return
    with import_extra("torch.utils.tensorboard", "tensorboard").SummaryWriter(run.folder / "tensorboard") as writer:

        def write(record: Scores) -> None:
            for name in record.keys() - {"epoch"}:
                writer.add_scalar(name, record[name], record["epoch"])

        yield write


def _task_of(train: Pictures) -> Task:
    """Pretraining without labels has a classifier's task with no classes, and never marks anything."""
    return (task_of_labels(train) or TASKS["classification"]).of_own_classes(train.classes)


@dataclass(frozen=True)
class _Job:
    """What the caller asked for."""

    method: str
    data: Data
    given: Mapping[str, Any]  # the settings that were named
    target: Data | None
    transform: Transform | None

    @property
    def transform_name(self) -> str | None:
        if self.transform is None:
            return None
        return getattr(self.transform, "__name__", type(self.transform).__name__)

    def check_resumes(self, earlier: Run) -> None:
        """A run stores its settings, but neither the target's pictures nor any code."""
        if (earlier.target is None) != (self.target is None):
            started = "without a target" if earlier.target is None else f"with --to {earlier.target}"
            raise InputError(f"{earlier.folder} was started {started}, and must resume likewise")
        if earlier.transform != self.transform_name:
            raise InputError(f"{earlier.folder} was started with transform={earlier.transform}; give the same")

    def _further_shifts(self, run: Run, train: Pictures, framing: Framing) -> list[Shift]:
        """The target's drift and the caller's transform. The run takes note of both."""
        shifts = []
        if self.target is not None:
            drift = measure_drift(train, self.target.whole(), framing)
            shifts.append(towards(drift))
            run.target = self.target.name
            run.notes += [*self.target.notes(), describe_drift(drift, self.target.name)]
            run.checksum = zlib.crc32(to_bytes(drift.target.thumbnails).tobytes(), run.checksum)
        if (transform := self.transform) is not None:
            shifts.append(lambda images, batch: transform(images))
            run.transform = self.transform_name
        return shifts

    def carry_out(self, claim: Claim) -> Run:
        contrastive = self.method != SUPERVISED
        asked = claim.earlier.settings if claim.earlier else Settings.of(self.given)
        splits = choose_splits(self.data, asked, needs_labels=not contrastive)
        train = splits.train
        start = setup.load_start(asked)
        settings = asked if claim.earlier else resolve(self.given, train, start, contrastive)
        task = _task_of(train)
        framing = setup.choose_framing(settings, train)
        network = setup.build_network(settings, train, None if contrastive else task, start)
        settings = with_rates(settings, network)
        setup.check_precision(settings, network, framing)
        network_cost = cost(network, framing.size)
        log.info(f"{settings.model}, symmetry {settings.symmetry}, {settings.size} px: {network_cost}.")

        decoded = {name: examples.decode(part, framing, name) for name, part in splits.pictures.items()}
        run = Run(
            claim.folder,
            self.method,
            self.data.name,
            settings,
            classes=list(train.classes),
            pictures={name: len(part) for name, part in decoded.items()},
            checksum=decoded["train"].checksum,
            cost=network_cost,
            notes=splits.notes + setup.describe_blind_spots(settings) + describe_faint_jitter(settings),
            warnings=splits.warnings,
        )
        shifts = self._further_shifts(run, train, framing)
        views = make_views(settings, contrastive, network.architecture.labels_pixels, shifts)
        if contrastive:
            objective = _contrastive_objective(self.method, network, views, len(train))
        else:
            objective = _supervised_objective(network, views, task, decoded["train"], run)
        objective.backbone_rate = settings.backbone_rate or 1.0
        scorer = (ProbingScorer if contrastive else Scorer)(network, task, framing, splits, decoded)
        run.notes += scorer.notes
        loop = Loop(objective, decoded["train"], settings, claim.folder, scorer.after_epoch)
        for note in run.notes + run.warnings:
            log.info(note)

        claim.begin(run)
        with _logger(run) as on_epoch:
            run.history = loop.run(on_epoch).history
        scorer.finish(run)
        model = wrap_network(network, framing, run.classes or None)
        return claim.finish(run, lambda folder: write_model(model, folder))


def _checked_settings(method: str, given: Mapping[str, Any], config: PathLike | None) -> dict[str, Any]:
    given = ({} if config is None else read_settings(config)) | paths_as_text(given)
    asked = Settings.of(given)
    if "symmetry" in given:
        given["symmetry"] = symmetry_name(asked.symmetry)
    if method != SUPERVISED and (asked.label_smoothing or asked.balance or asked.head == "permute"):
        raise InputError("label_smoothing, balance and the head permute need labels, which pretraining does not use")
    if asked.tensorboard:
        import_extra("torch.utils.tensorboard", "tensorboard")
    return given


def _run(job: _Job, out: PathLike, resume: bool, device: str | torch.device | None) -> Run:
    inputs = [*job.data.paths, *(job.target.paths if job.target else ()), job.given.get("start")]
    with processes.on_device(device), claim_run(out, job.method, resume=resume, inputs=inputs) as claim:
        claim.check_settings(job.given)
        if claim.finished:
            return claim.finished
        if claim.earlier:
            job.check_resumes(claim.earlier)
        return job.carry_out(claim)


def train(
    data: DataLike,
    out: PathLike,
    *,
    to: DataLike | None = None,
    resume: bool = False,
    config: PathLike | None = None,
    device: str | torch.device | None = None,
    transform: Transform | None = None,
    **settings: Any,
) -> Run:
    """Train a classifier, or a segmenter if the data has masks, into the folder `out`, which must be new or empty.

    Args:
        data: Pictures with a class, several labels or a mask each.
        out: The run's folder.
        to: Pictures from where the model will be used, without labels. Training imitates how they differ.
        resume: Go on with an interrupted run, with its stored settings.
        config: A TOML file of settings.
        device: Such as "cpu" or "cuda:1". By default a GPU, if there is one.
        transform: Your own augmentation of sRGB batches (B, 3, H, W). With masks, it must move nothing.
        **settings: The fields of `hueproof.Settings`. They override those in `config`.

    >>> import tempfile
    >>> images, labels = torch.rand(20, 3, 8, 8), torch.arange(20) % 2
    >>> with tempfile.TemporaryDirectory() as out:
    ...     run = train((images, labels), out, model="cnn2", epochs=1, against="camera")
    >>> run.metric, sorted(run.scores)
    ('accuracy', ['train', 'validation'])
    """
    given = _checked_settings(SUPERVISED, settings, config)
    target = None if to is None else load_target(to)
    return _run(_Job(SUPERVISED, load_data(data), given, target, transform), out, resume, device)


def pretrain(
    data: DataLike,
    out: PathLike,
    method: Method = "simclr",
    *,
    to: DataLike | None = None,
    resume: bool = False,
    config: PathLike | None = None,
    device: str | torch.device | None = None,
    transform: Transform | None = None,
    **settings: Any,
) -> Run:
    """Like `train`, but contrastive. Labels, if there are any, serve only to score and to fit a linear head."""
    if method not in get_args(Method):
        raise unknown("method", method, get_args(Method))
    given = _checked_settings(method, settings, config)
    target = None if to is None else load_target(to)
    return _run(_Job(method, load_data(data), given, target, transform), out, resume, device)
