"""What a user may say about a model that does not describe itself."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

import torch

from hueproof.errors import InputError, unknown
from hueproof.files import PathLike
from hueproof.framing import Framing
from hueproof.models.outputs import Activation, TaskName
from hueproof.models.preprocessing import Channels, PixelFormat

Prompts = str | Sequence[str] | Mapping[str, str | Sequence[str]]

_MEANT_FOR = {
    "output": "an ONNX file or a callable that has several outputs",
    "weights": "timm:NAME and torchvision:NAME",
    "prompts": "a model that reads text, such as CLIP or SigLIP",
}


def _numbers(given: Sequence[float] | float | None) -> list[float]:
    return [] if given is None else torch.as_tensor(given, dtype=torch.float64).flatten().tolist()


@dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments of `load`, which documents them."""

    size: int | None = None
    mean: Sequence[float] | float | None = None
    std: Sequence[float] | float | None = None
    channels: Channels | None = None
    classes: Sequence[str] | None = None
    task: TaskName | None = None
    activation: Activation | None = None
    output: str | None = None
    weights: PathLike | None = None
    prompts: Prompts | None = None

    def __post_init__(self) -> None:
        for name, choices in (("channels", Channels), ("task", TaskName), ("activation", Activation)):
            value = getattr(self, name)
            if value is not None and value not in get_args(choices):
                raise unknown(name, value, get_args(choices))
        if self.size is not None:
            Framing.square(self.size)  # which refuses a bad one
        if self.mean is None and self.std is None:
            return
        mean = _numbers(self.mean)
        std = _numbers(self.std)
        if not {len(mean), len(std)} <= {1, 3} or not all(map(math.isfinite, mean + std)) or min(std) <= 0:
            raise InputError("give three numbers for mean, and three positive ones for std, or one for each")

    def pixels(self, default: PixelFormat) -> PixelFormat:
        """`default` with what the user said about normalisation and channels."""
        return PixelFormat.of(
            mean=default.mean if self.mean is None else _numbers(self.mean),
            std=default.std if self.std is None else _numbers(self.std),
            channels=self.channels or default.channels,
        )

    def allow_only(self, *allowed: str, model: str) -> None:
        """Refuse the options that are for other kinds of model."""
        for name, meant_for in _MEANT_FOR.items():
            if name not in allowed and getattr(self, name) is not None:
                raise InputError(f"{name} is for {meant_for}, so leave it out for {model}")
