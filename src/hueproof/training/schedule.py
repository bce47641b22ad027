"""Optimisers, learning rates and batch sizes over a run."""

import math
from collections import defaultdict
from typing import Any

import torch

from hueproof.settings import Settings
from hueproof.training.objectives import Objective


def make_optimizer(objective: Objective, settings: Settings) -> torch.optim.Optimizer:
    """Norms and biases are not decayed."""
    kinds = defaultdict(list)
    for name, parameter in objective.named_parameters():
        if parameter.requires_grad:
            kinds[parameter.ndim <= 1, objective.rate_scale(name)].append(parameter)
    groups: list[dict[str, Any]] = [
        {"params": kinds[spared, scale], "weight_decay": 0.0 if spared else settings.weight_decay, "scale": scale}
        for spared, scale in sorted(kinds)
    ]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=0.9, nesterov=True, fused=True)
    return (torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam)(groups, fused=True)


def rate_factor(schedule: str, progress: float) -> float:
    """The learning rate as a share of its peak, for progress from 0 to 1."""
    if schedule == "constant":
        return 1.0
    if schedule == "step":
        return 0.1 ** ((progress >= 0.5) + (progress >= 0.75))
    rise = 0.3 if schedule == "one-cycle" else 0.05
    if progress < rise:
        return 0.04 + 0.96 * (1 - math.cos(math.pi * progress / rise)) / 2
    return (1 + math.cos(math.pi * (progress - rise) / (1 - rise))) / 2


def steps_in_epoch(settings: Settings, epoch: int, pictures: int, smallest: int) -> int:
    """Batches are equal to within one picture, so that none is a tiny remainder, and hold at least `smallest`."""
    assert settings.epochs and settings.batch_size
    growth = (settings.final_batch_size or settings.batch_size) / settings.batch_size
    size = round(settings.batch_size * growth ** (epoch / max(1, settings.epochs - 1)))
    return max(1, min(math.ceil(pictures / size), pictures // smallest))
