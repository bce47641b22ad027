"""Plain callables and users' own modules."""

import importlib
import inspect
import sys
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from torch import Tensor, nn

from hueproof.errors import InputError, some
from hueproof.framing import Framing
from hueproof.models.adapters.base import Adapter, first_line
from hueproof.models.model import Model, default_framing, make_model
from hueproof.models.options import Options
from hueproof.models.origins import CodeOrigin, ForeignOrigin
from hueproof.models.outputs import Detections, TaskName
from hueproof.models.probing import USUAL_SIZES, Findings, probe

_USUAL_KEYS = ("logits", "out")  # Hugging Face's, and that of torchvision's segmenters


class PythonNetwork(Adapter):
    """Takes the outputs out of whatever the callable puts them in.

    Attributes:
        output: Which of several outputs to read, by key or by position.
        takes_list: Whether the callable wants a list of pictures, as torchvision's detectors do.
    """

    def __init__(self, model: Any, origin: ForeignOrigin, output: str | None = None, takes_list: bool = False) -> None:
        super().__init__(model, origin)
        self.output = output
        self.takes_list = takes_list

    def forward(self, images: Tensor) -> Tensor | list[Detections]:
        pixels = self.encode(images)
        outputs = self._chosen(self.model(list(pixels) if self.takes_list else pixels))
        if _are_detections(outputs):
            return [_as_tensors(found, images.device) for found in outputs]
        scores = _as_tensor(outputs, images.device)
        is_bare_mask = scores.ndim == 3 and scores.is_floating_point() and scores.shape[1:] == images.shape[2:]
        return scores[:, None] if is_bare_mask else scores

    def _chosen(self, outputs: Any) -> Any:
        several = _by_name(outputs)
        if self.output is not None:
            if self.output not in several:
                raise InputError(f"the model has no output {self.output!r}; it has {some(several) or 'only one'}")
            return several[self.output]
        if not several:
            return getattr(outputs, "logits", outputs)
        if len(several) == 1:
            return next(iter(several.values()))
        if usual := [key for key in _USUAL_KEYS if key in several]:
            return several[usual[0]]
        raise InputError(f"the model has several outputs ({some(several)}); choose one with --output")


def _are_detections(outputs: Any) -> bool:
    return isinstance(outputs, list | tuple) and len(outputs) > 0 and isinstance(outputs[0], Mapping)


def _as_tensor(values: Any, device: torch.device) -> Tensor:
    """Arrays and lists become float32 unless they are whole numbers, since not every device has float64."""
    if isinstance(values, Tensor):
        return values
    tensor = torch.as_tensor(np.asarray(values))
    return (tensor.float() if tensor.is_floating_point() else tensor).to(device)


def _as_tensors(found: Mapping[str, Any], device: torch.device) -> Detections:
    """Entries that are no numbers, such as names, are left out."""
    tensors = {key: value for key, value in found.items() if isinstance(value, Tensor)}
    for key in {"boxes", "labels", "scores"} & found.keys() - tensors.keys():
        tensors[key] = _as_tensor(found[key], device)
    if "boxes" in tensors and tensors["boxes"].shape == (0,):
        tensors["boxes"] = tensors["boxes"].view(0, 4)
    return tensors


def _by_name(outputs: Any) -> dict[str, Any]:
    """The parts of a dictionary, a tuple or a list. One array, or the detections of a batch, has none."""
    if isinstance(outputs, Mapping):
        return {str(key): value for key, value in outputs.items()}
    are_batches = isinstance(outputs, list) and all(isinstance(part, Tensor) and part.ndim > 1 for part in outputs)
    if not (isinstance(outputs, tuple) or are_batches) or _are_detections(outputs):
        return {}
    return dict(zip(getattr(outputs, "_fields", map(str, range(len(outputs)))), outputs, strict=True))


def stated_classes(function: Any) -> Sequence[str] | None:
    """The attribute `classes`, unless it is something else, such as their number."""
    classes = getattr(function, "classes", None)
    if isinstance(classes, Mapping) and set(classes) == set(range(len(classes))):
        classes = [classes[index] for index in range(len(classes))]
    return [str(name) for name in classes] if isinstance(classes, list | tuple | np.ndarray) else None


def stated_size(function: Any) -> int | None:
    side = getattr(function, "input_size", None)
    return side if isinstance(side, int) else None


def stated_task(function: Any) -> TaskName | None:
    """Other libraries have an attribute `task` too, with words of their own."""
    task = getattr(function, "task", None)
    if isinstance(task, str) and task in get_args(TaskName):
        return task  # type: ignore[return-value]
    return "embedding" if getattr(function, "embeds_only", False) else None


def adapt_callable(function: Callable[[Tensor], Any], name: str, options: Options) -> Model:
    """A callable may say more about itself through the attributes `classes`, `input_size`, `task` and `embeds_only`."""
    origin = CodeOrigin(guessed=("normalisation", "channels"), output=options.output)
    network = PythonNetwork(function, origin, options.output)
    task = options.task or stated_task(function)
    side = stated_size(function)
    findings = Findings("embedding") if task == "embedding" else _examine(network, options, side or options.size)
    task = task or findings.task
    framing: Framing | None = None if side is None else default_framing(side, task)
    classes = None if task == "embedding" else stated_classes(function)
    return make_model(network, framing, classes, task=task, activation=findings.activation, name=name, origin=origin)


def _examine(network: PythonNetwork, options: Options, side: int | None) -> Findings:
    """Also finds out whether the callable takes a list. One that takes none of the usual sizes is a classifier."""
    sizes = USUAL_SIZES if side is None else [(side, side)]
    trial = network.with_pixels(options.pixels(network.pixels))
    if findings := probe(trial, sizes):
        return findings
    trial.takes_list = True
    findings = probe(trial, sizes[:1])
    network.takes_list = findings is not None
    return findings or Findings("classification")


def import_callable(spec: str) -> Callable[[Tensor], Any]:
    """`package.module:name` is a model, or something that returns one when it is called without arguments."""
    module, _, attribute = spec.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        target: Any = importlib.import_module(module)
        for part in attribute.split("."):
            target = getattr(target, part)
        if callable(target) and not isinstance(target, nn.Module) and _needs_no_arguments(target):
            target = target()
    except Exception as error:  # the user's own code
        raise InputError(f"cannot load {spec}: {type(error).__name__}: {first_line(error)}") from error
    if not callable(target):
        raise InputError(f"{spec} gives a {type(target).__name__}, which is not a model")
    return target


def _needs_no_arguments(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function, annotation_format=Format.FORWARDREF).bind()
    except TypeError:
        return False
    return True
