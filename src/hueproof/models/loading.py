"""From any `MODEL` argument to a model, and back to a run folder."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hueproof.errors import InputError
from hueproof.files import PathLike
from hueproof.models import store
from hueproof.models.adapters.base import Adapter
from hueproof.models.adapters.python import PythonNetwork
from hueproof.models.model import Model, default_framing
from hueproof.models.network import Network
from hueproof.models.options import Options, Prompts
from hueproof.models.origins import CodeOrigin, ForeignOrigin, Guess, OnnxOrigin
from hueproof.models.outputs import Activation, TaskName
from hueproof.models.preprocessing import Channels
from hueproof.models.sources import open_callable, open_spec, without_advice
from hueproof.outputs import output_folder

ModelLike = PathLike | Callable[[Tensor], Any]

_LABELLING_TASKS = {"classification", "multilabel"}  # which read the same outputs


def load(
    model: ModelLike,
    *,
    size: int | None = None,
    mean: Sequence[float] | float | None = None,
    std: Sequence[float] | float | None = None,
    classes: Sequence[str] | PathLike | None = None,
    base: ModelLike | None = None,
    task: TaskName | None = None,
    channels: Channels | None = None,
    activation: Activation | None = None,
    output: str | None = None,
    weights: PathLike | None = None,
    prompts: Prompts | None = None,
) -> Model:
    """Open a model as a module that reads sRGB pictures (B, 3, H, W) in [0, 1], of any size.

    The options are for what a model does not state. One that contradicts the model is refused.

    Args:
        model: A run folder, `timm:NAME`, `torchvision:NAME`, `hf:OWNER/NAME`, an `.onnx` file, a checkpoint of timm's,
            `package.module:function`, or a callable.
        size: The input's side.
        mean: With `std`, the normalisation that it expects, in the order of its own channels.
        std: See `mean`.
        classes: The names of the outputs, or a file that lists them. CLIP and SigLIP become classifiers of these.
        base: The callable behind a hardened run, which cannot store code.
        task: `classification`, `multilabel`, `embedding`, `segmentation` or `detection`, where the outputs mislead.
        channels: `rgb`, `bgr` or `grey`.
        activation: What it has done to its logits already: `none`, `softmax` or `sigmoid`.
        output: Which of several outputs to read, by name or by position.
        weights: A checkpoint of your own for `timm:NAME` or `torchvision:NAME`.
        prompts: For CLIP and SigLIP, a text with `{}` for the class's name, several such texts, or a mapping from
            each class to its own texts.

    >>> model = load(torch.nn.Conv2d(3, 2, 1), classes=["ground", "sky"])
    >>> model.task
    'segmentation'
    """
    given: dict[str, Any] = {
        "size": size,
        "mean": mean,
        "std": std,
        "classes": classes,
        "base": base,
        "task": task,
        "channels": channels,
        "activation": activation,
        "output": output,
        "weights": weights,
        "prompts": prompts,
    }
    given = {name: value for name, value in given.items() if value is not None}
    if isinstance(model, Model) and not given:
        return model
    names, counts_from_one = _class_names(classes)
    fields = {name: value for name, value in given.items() if name not in ("base", "classes")}
    options = Options(**fields, classes=names)

    with torch.random.fork_rng([]):  # layers draw their first weights, which are then replaced
        loaded = _open(model, base, options)
    for settle in (_with_task, _with_size, _with_pixels):
        loaded = settle(loaded, options)
    if names is not None:
        has_background = counts_from_one and loaded.task == "detection" and not _is_letterboxed(loaded)
        loaded = _with_classes(loaded, ["background", *names] if has_background else names)
    loaded = loaded.replace(activation=activation or loaded.activation)  # a copy, so the caller's model stays as it is
    if isinstance(model, Model):
        loaded.spec = model.spec
        loaded.load_options = {**model.load_options, **given}
    else:
        loaded.spec = os.fspath(model) if isinstance(model, str | os.PathLike) else None
        loaded.load_options = given
    return loaded


def _class_names(classes: Sequence[str] | PathLike | None) -> tuple[list[str] | None, bool]:
    """The names, and whether a file numbers them from 1."""
    if not isinstance(classes, str | os.PathLike):
        return None if classes is None else [str(name) for name in classes], False
    from hueproof.class_lists import read_class_list

    listed = read_class_list(classes)
    ids = listed.ids or [""] * len(listed.names)
    # A WordNet id stays in front of its name, so that folders named by either find their output.
    names = [
        name if wordnet in ("", name) else f"{wordnet} {name}" for wordnet, name in zip(ids, listed.names, strict=True)
    ]
    return names, listed.first_number == 1


def _is_run(path: Path) -> bool:
    """Any folder, unless it is one of Hugging Face's or timm's."""
    return path.is_dir() and ((path / store.DESCRIPTION).exists() or not (path / "config.json").exists())


def _open(model: ModelLike, base: ModelLike | None, options: Options) -> Model:
    if isinstance(model, str | os.PathLike) and _is_run(folder := Path(model).expanduser()):
        options.allow_only(model=str(model))
        return store.read_model(folder, None if base is None else lambda task: _open_base(base, task)).eval()
    if base is not None:
        raise InputError("base is only for a run that hardens a Python callable")
    if isinstance(model, str | os.PathLike):
        return open_spec(os.fspath(model), options).eval()
    if isinstance(model, Model | Network):
        options.allow_only(model="one of hueproof's own models")
        return model if isinstance(model, Model) else store.wrap_network(model, None)
    if callable(model):
        return open_callable(model, options)
    raise InputError(f"a model is a name, a path or a callable, not a {type(model).__name__}")


def _open_base(base: ModelLike, task: TaskName) -> Model:
    return _open(base, None, Options(task=task))


def _is_guess(model: Model, what: Guess) -> bool:
    return isinstance(model.origin, ForeignOrigin) and what in model.origin.guessed


def _is_letterboxed(model: Model) -> bool:
    return isinstance(model.origin, OnnxOrigin) and model.origin.letterbox is not None


def _settled(model: Model, what: Guess, option: str, **changes: Any) -> Model:
    """The model with the changes, and without the guess that they replace."""
    origin = changes.pop("origin", model.origin)
    if isinstance(origin, ForeignOrigin):
        origin = origin.model_copy(update={"guessed": tuple(each for each in origin.guessed if each != what)})
    return model.replace(**changes, origin=origin, assumptions=without_advice(model.assumptions, option))


def _with_task(model: Model, options: Options) -> Model:
    if options.task in (None, model.task):
        return model
    if not {options.task, model.task} <= _LABELLING_TASKS:
        raise InputError(f"{model.name} is a model for {model.task}, so it cannot be used for {options.task}")
    return model.replace(task=options.task)


def _with_size(model: Model, options: Options) -> Model:
    if options.size is None:
        return model
    size = options.size, options.size
    own_size = model.framing.size if model.framing else getattr(model.origin, "letterbox", None)
    resizes_itself = isinstance(model.origin, ForeignOrigin) and model.origin.sizes_pictures
    if own_size == size:
        return _settled(model, "size", "size")
    if resizes_itself or (own_size is not None and not _is_guess(model, "size")):
        raise InputError(f"{model.name} states its own input size{f', {own_size}' if own_size else ''}; leave size out")
    return _settled(model, "size", "size", framing=default_framing(options.size, model.task))


def _with_pixels(model: Model, options: Options) -> Model:
    if options.mean is None and options.channels is None:
        return model
    origin = model.origin
    if options.mean is not None and not _is_guess(model, "normalisation"):
        raise InputError(f"{model.name} normalises pictures itself; leave mean and std out")
    own_channels = origin.pixels.channels if isinstance(origin, ForeignOrigin) else "rgb"
    if options.channels not in (None, own_channels) and not _is_guess(model, "channels"):
        raise InputError(f"{model.name} reads its channels as {own_channels}; leave channels out")
    if not isinstance(origin, ForeignOrigin):
        return model

    pixels = options.pixels(origin.pixels)
    origin = origin.model_copy(update={"pixels": pixels})
    if isinstance(model.network, Adapter):
        model = model.replace(network=model.network.with_pixels(pixels), origin=origin)
    else:
        origin = origin.model_copy(update={"is_adapted": True})
        tuned = [f"model.{key}" for key in model.tuned]
        model = model.replace(network=PythonNetwork(model.network, origin), origin=origin, tuned=tuned)
    if options.mean is not None:
        model = _settled(model, "normalisation", "mean")
    return model if options.channels is None else _settled(model, "channels", "channels")


def _with_classes(model: Model, names: list[str]) -> Model:
    if model.task == "embedding":
        raise InputError(f"{model.name} has no classes; leave the names out")
    if not names:
        raise InputError("the list of class names is empty")
    if model.classes not in (None, tuple(names)) and not _is_guess(model, "classes"):
        raise InputError(f"{model.name} has its own classes; leave the names out")
    return _settled(model, "classes", "classes", classes=names)


def save(model: Model | Network, folder: PathLike) -> Path:
    """Write a model as a run folder, which must be new or empty.

    >>> import tempfile, hueproof
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     load(save(hueproof.create_model("cnn4", num_classes=3), folder)).task
    'classification'
    """
    loaded = load(model)
    if isinstance(loaded.origin, CodeOrigin) and not loaded.is_hardened:
        raise InputError(
            f"{loaded.name} is Python code, which a run cannot hold. Give it as package.module:function, write it as "
            "ONNX with hueproof.export, or save its state_dict() for --weights if it is timm's or torchvision's"
        )
    with output_folder(folder, "save", inputs=[loaded.spec], replace=False) as stage:
        store.write_model(loaded, stage)
    return Path(folder).expanduser()
