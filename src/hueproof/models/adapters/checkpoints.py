"""Reading PyTorch checkpoints without running any code that they hold."""

import argparse
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from hueproof.errors import InputError, some
from hueproof.files import PathLike
from hueproof.models.adapters.base import first_line

SUFFIXES = (".pth", ".pt", ".tar", ".ckpt", ".bin", ".safetensors")

# Averaged weights come first, as in timm's own validation.
_WEIGHT_KEYS = ("state_dict_ema", "model_ema", "state_dict", "model_state_dict", "model")
_WRAPPER_PREFIXES = ("module.", "_orig_mod.", "model.")  # of DataParallel, torch.compile and Lightning


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    weights: dict[str, Tensor]
    architecture: str | None  # as timm's training script stores it
    settings: dict[str, Any]  # that script's arguments

    def load_into(self, model: nn.Module, name: str) -> None:
        """A weight that is missing, left over or of another shape is an error."""
        wanted = model.state_dict()
        counters = {key for key in wanted.keys() | self.weights.keys() if key.endswith("num_batches_tracked")}
        shared = wanted.keys() & self.weights.keys()
        problems = {
            "it lacks": wanted.keys() - shared - counters,
            "it has no place for": self.weights.keys() - shared - counters,
            "it has another shape for": {key for key in shared if wanted[key].shape != self.weights[key].shape},
        }
        for problem, keys in problems.items():
            if keys:
                raise InputError(f"{self.path} does not hold the weights of {name}: {problem} {some(sorted(keys), 3)}")
        model.load_state_dict({key: self.weights[key] for key in shared}, strict=False)


def read_checkpoint(file: PathLike) -> Checkpoint:
    path = Path(file).expanduser()
    content = _read(path)
    if not isinstance(content, Mapping):
        raise InputError(f"{path} holds a {type(content).__name__}, not a dictionary of weights")
    nested = next((content[key] for key in _WEIGHT_KEYS if isinstance(content.get(key), Mapping)), content)
    weights = {str(key): value for key, value in nested.items() if isinstance(value, Tensor) and key != "n_averaged"}
    if not weights:
        raise InputError(f"{path} holds no weights under any of the usual keys, only {some(map(str, content))}")
    for prefix in _WRAPPER_PREFIXES * 2:  # wrappers nest in either order
        if all(key.startswith(prefix) for key in weights):
            weights = {key.removeprefix(prefix): value for key, value in weights.items()}
    arguments = content.get("args")
    settings = vars(arguments) if isinstance(arguments, argparse.Namespace) else {}
    architecture = settings.get("model") or content.get("arch")  # the first keeps the name of the starting weights
    return Checkpoint(path, weights, architecture if isinstance(architecture, str) else None, settings)


def _read(path: Path) -> Any:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        with torch.serialization.safe_globals([argparse.Namespace]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged archive can raise almost anything
        if not isinstance(error, pickle.UnpicklingError) and "TorchScript" not in str(error):
            raise InputError(f"cannot read the checkpoint {path}: {first_line(error)}") from None
    raise InputError(
        f"{path} is damaged, or holds Python objects that cannot be opened without running code. "
        "Save the model's state_dict(), export it to ONNX, or load it in a package.module:function of your own"
    )
