"""The one training loop. Objectives plug into it."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import nn

from hueproof import processes
from hueproof.errors import InputError
from hueproof.models.store import CHECKPOINT
from hueproof.nn import GroupBatchNorm
from hueproof.progress import task
from hueproof.settings import Settings
from hueproof.training.checkpoint import Position, load_checkpoint, save_checkpoint
from hueproof.training.objectives import Objective
from hueproof.training.schedule import make_optimizer, rate_factor, steps_in_epoch
from hueproof.training.views import Batch

Scores = dict[str, float]

_STEPS_BETWEEN_CHECKS = 50
_WORK_PER_SAVE = 30  # a checkpoint is written once training has run this many times as long as the last one took


class Examples(Protocol):
    """What a loop trains on, such as `Decoded` pictures."""

    labels: np.ndarray | None

    def __len__(self) -> int: ...

    def __getitem__(self, positions: np.ndarray) -> torch.Tensor: ...


def _share_norm_statistics(module: nn.Module) -> None:
    for name, layer in list(module.named_modules()):
        if type(layer) is nn.BatchNorm2d:
            shared = GroupBatchNorm(layer.num_features, layer.eps, layer.momentum, layer.affine)
            shared.load_state_dict(layer.state_dict())
            module.set_submodule(name, layer := shared)
        if isinstance(layer, GroupBatchNorm):
            layer.synchronised = True


class Loop:
    """Trains an objective on decoded pictures, in one process or many, from the folder's checkpoint if it has one.

    `score` measures the network after an epoch.
    """

    def __init__(
        self,
        objective: Objective,
        pictures: Examples,
        settings: Settings,
        folder: Path,
        score: Callable[[], Scores],
    ) -> None:
        from accelerate import Accelerator, DistributedDataParallelKwargs

        self.objective, self.pictures, self.settings = objective, pictures, settings
        self.checkpoint, self.score = folder / CHECKPOINT, score
        smallest = 2 * processes.count()
        if min(len(pictures), settings.batch_size, settings.final_batch_size or smallest) < smallest:
            raise InputError(f"training needs at least {smallest} pictures in a batch: two for each process")
        self.steps = [steps_in_epoch(settings, epoch, len(pictures), smallest) for epoch in range(settings.epochs)]
        if processes.count() > 1:
            _share_norm_statistics(objective)
        sharing = DistributedDataParallelKwargs(broadcast_buffers=False)
        self.accelerator = Accelerator(
            cpu=processes.start().type == "cpu", mixed_precision="no", kwargs_handlers=[sharing]
        )
        self.optimizer = make_optimizer(objective.to(self.accelerator.device), settings)
        resumes = self.checkpoint.exists()
        self.position = load_checkpoint(self.checkpoint, objective, self.optimizer) if resumes else Position()
        self.wrapped = self.accelerator.prepare(objective)
        self._save_after = 0.0

    def run(self, on_epoch: Callable[[Scores], None]) -> Position:
        position, settings = self.position, self.settings
        with task("Training", sum(self.steps)) as advance:
            advance(sum(self.steps[: position.epoch]) + position.step)
            while position.epoch < settings.epochs:
                order = np.random.default_rng([settings.seed, position.epoch]).permutation(len(self.pictures))
                batches = np.array_split(order, self.steps[position.epoch])
                self.objective.train()
                started, losses = time.perf_counter(), []
                for chosen in batches[position.step : position.step + _STEPS_BETWEEN_CHECKS]:
                    losses.append(self._step(chosen))
                    position.step += 1
                    advance()
                position.loss_sum += sum(processes.gather(float(torch.stack(losses).sum())))
                position.seconds += time.perf_counter() - started
                self._check_finite()
                if position.step == len(batches):
                    on_epoch(record := self._end_epoch())
                    shown = [f"{name.replace('_', ' ')} {x:.3f}" for name, x in record.items() if "accuracy" in name]
                    advance(
                        0,
                        ", ".join([f"epoch {position.epoch}/{settings.epochs}", f"loss {record['loss']:.3f}", *shown]),
                    )
                processes.on_main(self._save_if_due)
        self.objective.eval()
        return position

    def _step(self, chosen: np.ndarray) -> torch.Tensor:
        """Returns the sum of the loss over this process's pictures."""
        position, settings, device = self.position, self.settings, self.accelerator.device
        seeds = np.random.SeedSequence([settings.seed, position.epoch, position.step]).generate_state(2).tolist()
        torch.manual_seed(seeds[0] + processes.rank())
        mine, labels = chosen[processes.my_part(len(chosen))], self.pictures.labels
        targets = None if labels is None else torch.from_numpy(labels[mine]).to(device)
        batch = Batch(self.pictures[mine].to(device), targets, len(chosen), torch.Generator().manual_seed(seeds[1]))
        progress = (position.epoch + (position.step + 0.5) / self.steps[position.epoch]) / settings.epochs
        for group in self.optimizer.param_groups:
            group["lr"] = group["scale"] * (settings.learning_rate or 0) * rate_factor(settings.schedule, progress)
        with torch.autocast(device.type, torch.bfloat16, enabled=settings.precision == "bfloat16"):
            loss_sum = self.wrapped(batch) * len(mine)
        # Processes' gradients are averaged, and their shares of the batch may differ by one picture.
        self.accelerator.backward(loss_sum * (processes.count() / len(chosen)))
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss_sum.detach()

    def _check_finite(self) -> None:
        weights = sum(x.sum() for x in self.objective.state_dict().values() if x.is_floating_point())
        if not math.isfinite(self.position.loss_sum + float(weights)):
            kept = (
                f" The last good checkpoint is still in {self.checkpoint.parent}." if self.checkpoint.exists() else ""
            )
            raise InputError(
                f"the loss stopped being finite in epoch {self.position.epoch + 1}; try a lower learning rate.{kept}"
            )

    def _end_epoch(self) -> Scores:
        position = self.position
        position.epoch += 1
        record = {"epoch": position.epoch, "loss": position.loss_sum / len(self.pictures), "seconds": position.seconds}
        if position.epoch % self.settings.score_every == 0 or position.epoch == self.settings.epochs:
            record |= self.score()
        position.history.append(record)
        position.step, position.loss_sum = 0, 0.0
        return record

    def _save_if_due(self) -> None:
        if (started := time.monotonic()) >= self._save_after:
            save_checkpoint(self.checkpoint, self.objective, self.optimizer, self.position)
            self._save_after = time.monotonic() + min(600, _WORK_PER_SAVE * (time.monotonic() - started))
