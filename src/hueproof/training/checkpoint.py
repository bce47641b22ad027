"""The one file from which an interrupted run resumes."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from hueproof.errors import InputError
from hueproof.models.store import read_tensors, write_tensors


@dataclass
class Position:
    """How far a run has come. All randomness is seeded by the epoch and the step, so no generator is stored."""

    epoch: int = 0
    step: int = 0
    loss_sum: float = 0.0  # over the pictures of this epoch so far
    seconds: float = 0.0  # in training steps
    history: list[dict[str, float]] = field(default_factory=list)


def save_checkpoint(path: Path, objective: nn.Module, optimizer: torch.optim.Optimizer, position: Position) -> None:
    tensors = {f"objective.{name}": tensor for name, tensor in objective.state_dict().items()}
    for number, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer.{number}.{name}": tensor for name, tensor in state.items() if tensor is not None}
    write_tensors(path, tensors, {"position": json.dumps(dataclasses.asdict(position))})


def load_checkpoint(path: Path, objective: nn.Module, optimizer: torch.optim.Optimizer) -> Position:
    tensors, metadata = read_tensors(path)
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    weights: dict[str, Any] = {}
    states: dict[int, dict[str, Any]] = {}
    try:
        for key, tensor in tensors.items():
            owner, _, name = key.partition(".")
            if owner == "objective":
                weights[name] = tensor
                continue
            number, _, name = name.partition(".")
            # A fused optimiser walks a parameter and its moments in memory order, so their strides must agree.
            like = torch.empty_like(parameters[int(number)]).copy_(tensor) if tensor.ndim else tensor.clone()
            states.setdefault(int(number), {})[name] = like
        objective.load_state_dict(weights)
        optimizer.load_state_dict({**optimizer.state_dict(), "state": states})
        return Position(**json.loads(metadata["position"]))
    except (IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path} does not belong to this run: {' '.join(str(error).split())[:200]}") from None
