"""Running a model on the right device, and leaving it as it was."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import torch

from hueproof import processes
from hueproof.errors import InputError
from hueproof.models.model import Model, device_of
from hueproof.models.origins import OnnxOrigin
from hueproof.nn.check import evaluating

_CPU = torch.device("cpu")
_PIXELS_ON_CPU = 400_000  # in a batch: few enough that the features stay in cache
_PIXELS_ON_GPU = 6_000_000
_LARGEST_BATCH = 256

# True inside `running`, where a command measures a model as it is used in its own library.
is_running: ContextVar[bool] = ContextVar("is_running", default=False)


def device_for(model: Model) -> torch.device:
    """Where a model will run: on the device that the user named, or else on the best one.

    Unless a device is named, weights that are on a GPU already stay there, and a plain function stays on the CPU.
    """
    best = processes.start()
    is_named = processes.chosen_device.get() is not None
    if isinstance(model.origin, OnnxOrigin):
        if is_named and best.type != "cpu":
            raise InputError(f"{model.name} is an ONNX file, which runs on the CPU; leave the device out")
        return _CPU
    if is_named:
        return best
    home = model.device
    if home is None:
        return _CPU
    return best if home.type == "cpu" else home


@contextlib.contextmanager
def running(model: Model) -> Iterator[torch.device]:
    """Evaluation mode without gradients, on the device that it gives. Afterwards the model is where it was."""
    device = device_for(model)
    homes = {part: device_of(part) for part in (model.front, model.corrections, model.network)}
    moved = {part: home for part, home in homes.items() if home not in (None, device)}
    token = is_running.set(True)
    try:
        for part in moved:
            part.to(device)
        with evaluating(model):
            yield device
    finally:
        is_running.reset(token)
        for part, home in moved.items():
            part.to(home)


def batch_size_for(height: int, width: int, device: torch.device) -> int:
    """How many pictures of this size to run at once, without gradients."""
    pixels = _PIXELS_ON_CPU if device.type == "cpu" else _PIXELS_ON_GPU
    return max(1, min(_LARGEST_BATCH, pixels // (height * width)))
