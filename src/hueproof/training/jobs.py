"""`train` and `pretrain`: a whole run, from data to a finished folder."""

import contextlib
import dataclasses
import os
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, get_args

import torch
from torch import Tensor

from hueproof import processes
from hueproof.color import Jitter, Symmetry
from hueproof.data import DataLike, Decoded, load_data
from hueproof.errors import InputError, unknown
from hueproof.files import PathLike
from hueproof.framing import Framing
from hueproof.models import Network, cost
from hueproof.models.foreign import import_extra
from hueproof.models.store import CHECKPOINT, wrap_network, write_model
from hueproof.nn.check import evaluating
from hueproof.progress import log
from hueproof.settings import Method, Settings, read_settings
from hueproof.training import setup
from hueproof.training.evaluate import apply_to, confusions, fit_linear, knn_predict
from hueproof.training.loop import Loop, Scores
from hueproof.training.objectives import MoCo, Objective, SimCLR, SimSiam, Supervised
from hueproof.training.run import Run, claim_folder
from hueproof.training.views import Views

SUPERVISED = "supervised"
_MOST_MONITORED = 5000  # pictures that the nearest-neighbour score of each epoch uses


def make_views(settings: Settings, contrastive: bool) -> Views:
    assert settings.size is not None
    side, jitter, flip = settings.size, Jitter(settings.jitter_bounds()), settings.augment == "crop+flip"
    crops = settings.augment != "none"
    if contrastive:
        return Views(side, jitter, (0.2, 1.0) if crops else None, flip=flip, distortion=0.5, blurs=side >= 96)
    if setup.framing_for(side).resize == side:  # stored without a margin, so crops must reach past the edge to move
        return Views(side, jitter, (0.6, 1.1) if crops else None, 0.15, flip)
    return Views(side, jitter, (0.4, 1.0) if crops else None, flip=flip)


def _objective(method: str, network: Network, settings: Settings, pictures: int) -> Objective:
    views = make_views(settings, method != SUPERVISED)
    if method == SUPERVISED:
        return Supervised(network, views, settings.label_smoothing)
    if method == "moco":
        return MoCo(network, views, negatives=min(4096, pictures // 2))  # a longer queue would hold each picture itself
    return SimCLR(network, views) if method == "simclr" else SimSiam(network, views)


@dataclasses.dataclass
class _Scorer:
    network: Network
    splits: Mapping[str, Decoded]
    side: int
    device: torch.device

    def _apply(self, function: Callable[[Tensor], Tensor], split: str) -> Tensor:
        with evaluating(self.network):
            return apply_to(function, self.splits[split], self.side, self.device)

    def _labels(self, split: str) -> Tensor:
        return torch.as_tensor(self.splits[split].labels)

    def _accuracy(self, predictions: Tensor, split: str) -> float:
        return int((predictions == self._labels(split)).sum()) / len(predictions)

    def _predict(self, split: str) -> Tensor:
        return self._apply(lambda images: self.network(images).argmax(1), split)

    def accuracies(self) -> Scores:
        scored = [split for split in self.splits if split != "test"]
        return {f"{split}_accuracy": self._accuracy(self._predict(split), split) for split in scored}

    def neighbours(self) -> Scores:
        if "monitor" not in self.splits:
            return {}
        features = self._apply(self.network.embed, "monitor")
        return {
            "knn_accuracy": self._accuracy(
                knn_predict(features, features, self._labels("monitor"), skip_own=True), "monitor"
            )
        }

    def _record(self, run: Run, split: str, predictions: Tensor) -> None:
        run.accuracy[split] = self._accuracy(predictions, split)
        run.confusions[split] = confusions(self._labels(split).numpy(), predictions.numpy())

    def finish(self, run: Run) -> Network:
        """Score every split once. After pretraining with labels at hand, the linear probe becomes the head."""
        if run.method == SUPERVISED:
            for split in run.pictures:
                self._record(run, split, self._predict(split))
        elif run.classes:
            features = {split: self._apply(self.network.embed, split) for split in run.pictures}
            probe = fit_linear(features["train"], self._labels("train"), len(run.classes)).requires_grad_(False)
            for split, queries in features.items():
                self._record(run, split, probe(queries).argmax(1))
                if split != "train":
                    run.knn_accuracy[split] = self._accuracy(
                        knn_predict(queries, features["train"], self._labels("train")), split
                    )
            self.network.head = probe
            self.network.architecture = dataclasses.replace(self.network.architecture, num_classes=len(run.classes))
        return self.network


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


def _run(
    method: str, data: DataLike, out: PathLike, resume: bool, config: PathLike | None, given: dict[str, Any]
) -> Run:
    given = {key: os.fspath(x) if isinstance(x, os.PathLike) else x for key, x in given.items()}
    given = given if config is None else read_settings(config) | given
    asked, contrastive = Settings.of(given), method != SUPERVISED
    Symmetry.of(asked.symmetry)
    if contrastive and (asked.label_smoothing or asked.head == "permute"):
        raise InputError("label_smoothing and the head permute need labels, which pretraining does not use")
    device, dataset = processes.start(), load_data(data)
    with claim_folder(out, resume) as (folder, earlier), torch.random.fork_rng([]):
        if earlier:
            earlier.check_same(method, given)
            if earlier.finished:
                log.info(f"{folder} had finished already.")
                return earlier
        pictures, notes = setup.choose_splits(dataset, earlier.settings if earlier else asked, not contrastive)
        train, start = pictures["train"], setup.load_start(earlier.settings if earlier else asked)
        settings = earlier.settings if earlier else setup.resolve(given, train, start, contrastive)
        assert settings.size is not None
        framing = setup.framing_for(settings.size)
        network = setup.build_network(settings, train, () if contrastive else train.classes, start)
        objective, price = _objective(method, network, settings, len(train)), cost(network, settings.size)
        notes += setup.describe_invariance(settings)
        for note in [f"{settings.model}, symmetry {settings.symmetry}, {settings.size} px: {price}.", *notes]:
            log.info(note)
        with_margin = Framing.square(int(framing.resize))  # type: ignore[arg-type]
        splits = {
            name: Decoded(part, with_margin if name == "train" else framing, folder, name, draft=name == "train")
            for name, part in pictures.items()
        }
        if contrastive and len(pictures.get("validation", ())) > 1:
            splits["monitor"] = Decoded(pictures["validation"].sample(_MOST_MONITORED), framing, folder, "a sample")
        checksum = zlib.crc32(b"" if train.labels is None else train.labels.tobytes(), splits["train"].checksum)
        if earlier and (checksum, list(train.classes)) != (earlier.checksum, earlier.classes):
            raise InputError(f"{folder} was started on other pictures or labels ({earlier.data}), so it cannot resume")
        counts = {name: len(part) for name, part in pictures.items()}
        run = Run(folder, method, dataset.name, settings, list(train.classes), counts, checksum, price, notes)
        scorer = _Scorer(network, splits, settings.size, device)
        loop = Loop(
            objective, splits["train"], settings, folder, scorer.neighbours if contrastive else scorer.accuracies
        )
        if settings.tensorboard:
            import_extra("torch.utils.tensorboard", "tensorboard")
        run.write()
        with _logger(run) as on_epoch:
            run.history = loop.run(on_epoch).history
        model = wrap_network(scorer.finish(run), framing, run.classes or None)
        processes.on_main(lambda: write_model(model, folder))
        run.finished = True
        run.write()
        processes.on_main(lambda: (folder / CHECKPOINT).unlink(missing_ok=True))
        return run


def train(
    data: DataLike, out: PathLike, *, resume: bool = False, config: PathLike | None = None, **settings: Any
) -> Run:
    """Train a classifier into the folder `out`. `settings` are the fields of `Settings`, and override `config`."""
    return _run(SUPERVISED, data, out, resume, config, settings)


def pretrain(
    data: DataLike,
    out: PathLike,
    method: Method = "simclr",
    *,
    resume: bool = False,
    config: PathLike | None = None,
    **settings: Any,
) -> Run:
    """Learn embeddings without labels. If the data has labels, they serve to score and to fit a linear head."""
    if method not in get_args(Method):
        raise unknown("method", method, get_args(Method))
    return _run(method, data, out, resume, config, settings)
