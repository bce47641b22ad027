"""Running a classifier on the best device, and leaving it as it was."""

import contextlib
from collections.abc import Iterator

import torch

from hueproof import processes
from hueproof.models.model import Model
from hueproof.nn.check import evaluating


@contextlib.contextmanager
def running(model: Model) -> Iterator[torch.device]:
    """Evaluation mode, and the device for the pictures. A bare function gets them on the CPU."""
    best, home = processes.start(), model.device
    device = torch.device("cpu") if home is None else best if home.type == "cpu" else home
    try:
        with evaluating(model if home in (None, device) else model.to(device)):
            yield device
    finally:
        if home not in (None, device):
            model.to(home)


def batch_size_for(height: int, width: int, device: torch.device) -> int:
    """For inference: on a CPU, few enough pictures that their features stay in cache."""
    return max(1, min(256, (400_000 if device.type == "cpu" else 6_000_000) // (height * width)))
