"""The one training loop. Objectives plug into it."""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import nn

from hueproof import processes
from hueproof.errors import InputError
from hueproof.models.store import CHECKPOINT
from hueproof.nn import GroupBatchNorm
from hueproof.ops.plain_convolution import fast_convolutions
from hueproof.progress import task
from hueproof.settings import Settings
from hueproof.training.checkpoint import Position, load_checkpoint, save_checkpoint
from hueproof.training.objectives import Objective
from hueproof.training.randomness import own_generators
from hueproof.training.schedule import make_optimizer, rate_factor, steps_in_epoch
from hueproof.training.views import Batch

Scores = dict[str, float]

_STEPS_BETWEEN_CHECKS = 50
_WORK_PER_SAVE = 30  # a checkpoint is written once training has run this many times as long as the last one took
_LONGEST_BETWEEN_SAVES = 600  # seconds


class Examples(Protocol):
    """What a loop trains on, such as `Decoded` pictures."""

    def __len__(self) -> int: ...

    def shuffled(self, batches: int, random: np.random.Generator) -> Sequence[np.ndarray]:
        """All positions in a random order, as so many batches."""

    def read(self, batches: Iterable[np.ndarray]) -> Iterator[tuple[torch.Tensor, torch.Tensor | None]]:
        """Each batch's pixels and labels."""


def _share_norm_statistics(module: nn.Module) -> None:
    for name, layer in list(module.named_modules()):
        if type(layer) is nn.BatchNorm2d:
            shared = GroupBatchNorm(layer.num_features, layer.eps, layer.momentum, layer.affine)
            shared.load_state_dict(layer.state_dict())
            shared.weight = layer.weight  # the very parameters, so that frozen ones stay frozen
            shared.bias = layer.bias
            module.set_submodule(name, shared)
    for layer in module.modules():
        if isinstance(layer, GroupBatchNorm):
            layer.synchronised = True


class Loop:
    """Trains an objective, in one process or many, from the folder's checkpoint if it has one.

    It works on the device of `processes.start()`, and leaves the caller's random generators as they were.

    Args:
        objective: Holds the network, and turns a batch into a loss.
        pictures: What to train on.
        settings: The schedule. `epochs`, `batch_size`, `learning_rate` and `weight_decay` must be set.
        folder: Where the checkpoint is kept.
        score: Measures the network after an epoch.
    """

    def __init__(
        self, objective: Objective, pictures: Examples, settings: Settings, folder: Path, score: Callable[[], Scores]
    ) -> None:
        assert settings.epochs and settings.batch_size
        self.objective = objective
        self.pictures = pictures
        self.settings = settings
        self.epochs = settings.epochs
        self.checkpoint = folder / CHECKPOINT
        self.score = score
        self.device = processes.start()
        smallest = 2 * processes.count()
        if min(len(pictures), settings.batch_size, settings.final_batch_size or smallest) < smallest:
            raise InputError(f"training needs at least {smallest} pictures in a batch: two for each process")
        self.steps = [steps_in_epoch(settings, epoch, len(pictures), smallest) for epoch in range(self.epochs)]
        if processes.count() > 1:
            _share_norm_statistics(objective)
        self.optimizer = make_optimizer(objective.to(self.device), settings)
        self.position = Position()
        self.wrapped: nn.Module = objective
        if processes.count() > 1:
            # A static graph may leave parameters unused, as a pyramid does with a backbone's last norm.
            self.wrapped = nn.parallel.DistributedDataParallel(objective, broadcast_buffers=False, static_graph=True)
        self._save_after = 0.0

    def run(self, on_epoch: Callable[[Scores], None] = lambda record: None) -> Position:
        """Train to the end. `on_epoch` gets each epoch's loss and scores."""
        if self.checkpoint.exists():
            self.position = load_checkpoint(self.checkpoint, self.objective, self.optimizer)
        position = self.position
        with own_generators(), task("Training", sum(self.steps)) as advance:
            advance(sum(self.steps[: position.epoch]) + position.step)
            batches = None
            while position.epoch < self.epochs:
                batches = batches or self._rest_of_epoch()
                self._train_a_while(batches, advance)
                self._check_finite()
                if position.step == self.steps[position.epoch]:
                    batches = None
                    record = self._end_epoch()
                    on_epoch(record)
                    advance(0, self._status(record))
                processes.on_main(self._save_if_due)
        self.objective.eval()
        return position

    def _rest_of_epoch(self) -> Iterator[Batch]:
        """Every random choice follows from the seed and the step, so a resumed run meets the same batches."""
        seed = self.settings.seed
        epoch = self.position.epoch
        first = self.position.step
        batches = self.pictures.shuffled(self.steps[epoch], np.random.default_rng([seed, epoch]))
        mine = self.pictures.read(chosen[processes.my_part(len(chosen))] for chosen in batches[first:])
        for step, (pixels, labels) in enumerate(mine, first):
            dropout_seed, views_seed = np.random.SeedSequence([seed, epoch, step]).generate_state(2).tolist()
            torch.manual_seed(dropout_seed + processes.rank())
            yield Batch(
                pixels=pixels.to(self.device),
                labels=None if labels is None else labels.to(self.device),
                total=len(batches[step]),
                generator=torch.Generator().manual_seed(views_seed),
            )

    def _train_a_while(self, batches: Iterator[Batch], advance: Callable[[], None]) -> None:
        position = self.position
        self.objective.train()
        started = time.perf_counter()
        losses = []
        for batch in itertools.islice(batches, _STEPS_BETWEEN_CHECKS):
            losses.append(self._step(batch))
            position.step += 1
            advance()
        position.loss_sum += sum(processes.gather(float(torch.stack(losses).sum())))
        position.seconds += time.perf_counter() - started

    def _step(self, batch: Batch) -> torch.Tensor:
        """Returns the sum of the loss over this process's pictures."""
        position = self.position
        settings = self.settings
        progress = (position.epoch + (position.step + 0.5) / self.steps[position.epoch]) / self.epochs
        for group in self.optimizer.param_groups:
            group["lr"] = group["scale"] * (settings.learning_rate or 0) * rate_factor(settings.schedule, progress)
        precision = torch.autocast(self.device.type, torch.bfloat16, enabled=settings.precision == "bfloat16")
        with precision, fast_convolutions(self.objective):
            loss_sum = self.wrapped(batch) * len(batch.pixels)
        # Processes' gradients are averaged, and their shares of the batch may differ by one picture.
        (loss_sum * (processes.count() / batch.total)).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss_sum.detach()

    def _check_finite(self) -> None:
        weights = sum(tensor.sum() for tensor in self.objective.state_dict().values() if tensor.is_floating_point())
        if math.isfinite(self.position.loss_sum + float(weights)):
            return
        message = f"the loss stopped being finite in epoch {self.position.epoch + 1}; try a lower learning rate."
        if self.checkpoint.exists():
            message += f" The last good checkpoint is still in {self.checkpoint.parent}."
        raise InputError(message)

    def _end_epoch(self) -> Scores:
        position = self.position
        position.epoch += 1
        record = {"epoch": position.epoch, "loss": position.loss_sum / len(self.pictures), "seconds": position.seconds}
        if position.epoch % (self.settings.score_every or 1) == 0 or position.epoch == self.epochs:
            record |= self.score()
        position.history.append(record)
        position.step = 0
        position.loss_sum = 0.0
        return record

    def _status(self, record: Scores) -> str:
        shown = {name.replace("_", " "): value for name, value in record.items() if name not in ("epoch", "seconds")}
        figures = ", ".join(f"{name} {value:.3f}" for name, value in shown.items())
        return f"epoch {self.position.epoch}/{self.epochs}, {figures}"

    def _save_if_due(self) -> None:
        started = time.monotonic()
        if started < self._save_after:
            return
        save_checkpoint(self.checkpoint, self.objective, self.optimizer, self.position)
        ended = time.monotonic()
        self._save_after = ended + min(_LONGEST_BETWEEN_SAVES, _WORK_PER_SAVE * (ended - started))
