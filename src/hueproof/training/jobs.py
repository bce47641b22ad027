"""`train` and `pretrain`: a whole run, from data to a finished folder."""

import contextlib
import os
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

import torch

from hueproof import processes
from hueproof.color import Jitter, Symmetry
from hueproof.data import Data, DataLike, Decoded, Pictures, load_data
from hueproof.errors import InputError, unknown
from hueproof.extras import import_extra
from hueproof.files import PathLike
from hueproof.framing import Framing
from hueproof.models import Network, cost
from hueproof.models.store import wrap_network
from hueproof.progress import log
from hueproof.settings import Method, Settings, read_settings
from hueproof.training import setup
from hueproof.training.loop import Loop, Scores
from hueproof.training.objectives import MoCo, Objective, SimCLR, SimSiam, Supervised
from hueproof.training.run import SUPERVISED, Run, claim_folder
from hueproof.training.scorer import Scorer
from hueproof.training.views import Views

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


def _decode(pictures: Mapping[str, Pictures], framing: Framing, folder: Path, monitors: bool) -> dict[str, Decoded]:
    """Training pictures keep the margin that evaluation crops away, so that random crops have room."""
    assert isinstance(framing.resize, int)
    splits = {
        name: Decoded(
            part, Framing.square(framing.resize) if name == "train" else framing, folder, name, draft=name == "train"
        )
        for name, part in pictures.items()
    }
    if monitors and len(pictures.get("validation", ())) > 1:
        splits["monitor"] = Decoded(pictures["validation"].sample(_MOST_MONITORED), framing, folder, "a sample")
    return splits


def _carry_out(method: str, data: Data, folder: Path, given: Mapping[str, Any], earlier: Run | None) -> Run:
    contrastive, asked = method != SUPERVISED, earlier.settings if earlier else Settings.of(given)
    pictures, notes = setup.choose_splits(data, asked, needs_labels=not contrastive)
    train, start = pictures["train"], setup.load_start(asked)
    settings = earlier.settings if earlier else setup.resolve(given, train, start, contrastive)
    assert settings.size is not None
    framing = setup.framing_for(settings.size)
    network = setup.build_network(settings, train, () if contrastive else train.classes, start)
    objective, price = _objective(method, network, settings, len(train)), cost(network, settings.size)
    notes += setup.describe_invariance(settings)
    for note in [f"{settings.model}, symmetry {settings.symmetry}, {settings.size} px: {price}.", *notes]:
        log.info(note)

    splits = _decode(pictures, framing, folder, monitors=contrastive)
    checksum = zlib.crc32(b"" if train.labels is None else train.labels.tobytes(), splits["train"].checksum)
    if earlier and (checksum, list(train.classes)) != (earlier.checksum, earlier.classes):
        raise InputError(f"{folder} was started on other pictures or labels ({earlier.data}), so it cannot resume")
    counts = {name: len(part) for name, part in pictures.items()}
    run = Run(folder, method, data.name, settings, list(train.classes), counts, checksum, price, notes)
    scorer = Scorer(network, splits, settings.size, processes.start())
    loop = Loop(objective, splits["train"], settings, folder, scorer.neighbours if contrastive else scorer.accuracies)

    run.write()
    with _logger(run) as on_epoch:
        run.history = loop.run(on_epoch).history
    run.finish(wrap_network(scorer.finish(run), framing, run.classes or None))
    return run


def _run(
    method: str, data: DataLike, out: PathLike, resume: bool, config: PathLike | None, given: dict[str, Any]
) -> Run:
    given = {key: os.fspath(x) if isinstance(x, os.PathLike) else x for key, x in given.items()}
    given = given if config is None else read_settings(config) | given
    asked = Settings.of(given)
    if "symmetry" in given:
        given["symmetry"] = Symmetry.of(asked.symmetry).name
    if method != SUPERVISED and (asked.label_smoothing or asked.head == "permute"):
        raise InputError("label_smoothing and the head permute need labels, which pretraining does not use")
    if asked.tensorboard:
        import_extra("torch.utils.tensorboard", "tensorboard")
    processes.start()
    dataset = load_data(data)
    with claim_folder(out, resume) as (folder, earlier), torch.random.fork_rng([]):
        if earlier:
            earlier.check_same(method, given)
        if earlier and earlier.finished:
            log.info(f"{folder} had finished already.")
            return earlier
        return _carry_out(method, dataset, folder, given, earlier)


def train(
    data: DataLike, out: PathLike, *, resume: bool = False, config: PathLike | None = None, **settings: Any
) -> Run:
    """Train a classifier into the folder `out`, which must be new or empty.

    `settings` are the fields of `hueproof.Settings`, and override those in the TOML file `config`. With `resume`, an
    interrupted run goes on with its stored settings.
    """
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
    """Like `train`, but contrastive. Labels, if there are any, serve only to score and to fit a linear head."""
    if method not in get_args(Method):
        raise unknown("method", method, get_args(Method))
    return _run(method, data, out, resume, config, settings)
