"""Telling what kind of model a `MODEL` argument is, and handing it to that kind's adapter.

Adapters are imported as they are needed, because their libraries take seconds to import.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import nn

from hueproof.errors import InputError
from hueproof.models.adapters import checkpoints, python
from hueproof.models.model import Model, default_framing
from hueproof.models.options import Options


def open_spec(spec: str, options: Options) -> Model:
    """Any `MODEL` that is text or a path, except a run folder."""
    kind, _, name = spec.partition(":")
    path = Path(spec).expanduser()
    if kind == "timm" and name:
        return _open_timm(name, options)
    if kind == "torchvision" and name:
        return _open_torchvision(name, options)
    if kind == "hf" and name:
        return _open_hugging_face(name, options)
    if path.is_dir():
        return _open_hugging_face(str(path), options)
    if path.is_file() and path.suffix.lower() == ".onnx":
        from hueproof.models.adapters import onnx

        return onnx.open_file(path, options)
    if path.is_file() and path.suffix.lower() in checkpoints.SUFFIXES:
        from hueproof.models.adapters import timm

        options.allow_only(model=path.name)
        return timm.open_checkpoint(checkpoints.read_checkpoint(path), None, options)
    if re.fullmatch(r"[\w.]+:[\w.]+", spec):
        return open_callable(python.import_callable(spec), options, spec)
    raise InputError(
        f"{spec} {'is not a model' if path.exists() else 'does not exist'}. A model is a run folder, timm:NAME, "
        "torchvision:NAME, hf:OWNER/NAME, an .onnx file, a checkpoint of timm's or package.module:function"
    )


def _open_timm(name: str, options: Options) -> Model:
    from hueproof.models.adapters import timm

    is_repository = name.startswith(timm.REPOSITORIES)
    options.allow_only(*([] if is_repository else ["weights"]), model=f"timm:{name}")
    if is_repository:
        return timm.open_repository(name, f"timm:{name}")
    if options.weights is not None:
        return timm.open_checkpoint(checkpoints.read_checkpoint(options.weights), name, options)
    return timm.open_published(name)


def _open_torchvision(name: str, options: Options) -> Model:
    from hueproof.models.adapters import torchvision

    options.allow_only("weights", model=f"torchvision:{name}")
    if options.weights is not None:
        return torchvision.open_checkpoint(checkpoints.read_checkpoint(options.weights), name)
    return torchvision.open_published(name)


def _open_hugging_face(source: str, options: Options) -> Model:
    """timm keeps its models on the same hub, and reads them better itself."""
    from hueproof.models.adapters import timm, transformers

    is_folder = Path(source).expanduser().is_dir()
    source = str(Path(source).expanduser()) if is_folder else source
    config = transformers.read_config(source)
    if config.model_type != "timm_wrapper":
        return transformers.open_repository(source, config, options)
    options.allow_only(model=f"hf:{source}")
    return timm.open_repository(f"{'local-dir' if is_folder else 'hf-hub'}:{source}", f"hf:{source}")


def open_callable(function: Callable[..., Any], options: Options, name: str | None = None) -> Model:
    """The bare models of timm, torchvision and transformers get their own preprocessing. Others are given sRGB."""
    name = name or getattr(function, "__name__", None) or type(function).__name__
    model = _open_library_module(function, options, name) if options.output is None else None
    if model is None:
        options.allow_only("output", model=name)
        return python.adapt_callable(function, name, options)

    stated: dict[str, Any] = {}
    assumptions = model.assumptions
    if (classes := python.stated_classes(function)) is not None:
        stated["classes"] = classes
        assumptions = without_advice(assumptions, "classes")
    if (side := python.stated_size(function)) is not None:
        stated["framing"] = default_framing(side, model.task)
        assumptions = without_advice(assumptions, "size")
    if (options.task or python.stated_task(function)) == "embedding":  # such as a ResNet whose head was taken off
        stated |= {"task": "embedding", "classes": None}
        assumptions = without_advice(assumptions, "classes")
    return model.replace(**stated, assumptions=assumptions)


def _open_library_module(module: Any, options: Options, name: str) -> Model | None:
    """A subclass with a `forward` of its own may normalise by itself, so it counts as the user's."""
    module = getattr(module, "_orig_mod", module)  # inside torch.compile
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        module = module.module
    home = getattr(getattr(type(module), "forward", None), "__module__", None) or ""
    if home.startswith("timm.") and hasattr(module, "pretrained_cfg") and hasattr(module, "forward_head"):
        from hueproof.models.adapters import timm

        options.allow_only(model=name)
        return timm.adapt_module(module, name)
    if home.startswith("transformers.models.") and hasattr(module, "config"):
        from hueproof.models.adapters import transformers

        return transformers.adapt_module(module, name, options)
    if home.startswith("torchvision.models."):
        from hueproof.models.adapters import torchvision

        options.allow_only(model=name)
        return torchvision.adapt_module(module, home, name)
    return None


def without_advice(assumptions: tuple[str, ...], option: str) -> tuple[str, ...]:
    """Each assumption ends by naming the option that settles it. Once that is given, it no longer holds."""
    return tuple(text for text in assumptions if f"(see --{option}" not in text)
