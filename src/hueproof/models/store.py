"""Run folders: a JSON description and safetensors weights. Opening one never unpickles or runs code."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from hueproof.errors import InputError
from hueproof.extras import import_extra
from hueproof.files import PathLike, prepare_folder, read_json, replacing, write_json
from hueproof.framing import Framing
from hueproof.models import foreign
from hueproof.models.model import Classifier, Model
from hueproof.models.network import Architecture, Network
from hueproof.nn import Standardize
from hueproof.stored_kinds import build_layer, describe_layer

FORMAT = 1
DESCRIPTION, WEIGHTS, CHECKPOINT, ONNX_COPY = "model.json", "model.safetensors", "checkpoint.safetensors", "base.onnx"


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    copies = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()
    }
    try:
        with replacing(path) as temporary:
            save_file(copies, temporary, metadata)
            temporary.chmod(path.parent.stat().st_mode & 0o666)
    except (SafetensorError, OSError) as error:
        raise InputError(f"cannot write {path}: {error}. Whatever was saved there before is untouched") from None


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is missing or damaged: {error}") from None


def new_run_folder(path: PathLike) -> Path:
    folder = prepare_folder(path)
    if any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise InputError(f"{folder} is not empty, and a run is never written over; choose another folder")
    return folder


def wrap_network(network: Network, framing: Framing | None, classes: Any = None, name: str | None = None) -> Model:
    architecture = network.architecture
    origin = {"kind": "hueproof", **dataclasses.asdict(architecture)}
    embeds_only = not architecture.num_classes
    return Classifier(network, framing, classes, name=name or architecture.name, origin=origin, embeds_only=embeds_only)


def _own_tensors(model: Model) -> dict[str, Tensor]:
    return {
        key: x
        for key, x in model.state_dict().items()
        if model.origin["kind"] != "callable" or key.startswith("front.")
    }


def write_model(model: Model, folder: Path) -> None:
    """The description goes last, so a folder that has one is whole."""
    for part in model.network.modules():
        if isinstance(part, foreign.Onnx):
            onnx = import_extra("onnx", "onnx")
            with replacing(folder / ONNX_COPY) as temporary:
                onnx.save(onnx.load(part.path), temporary)  # which also takes in weights kept beside the file
    write_tensors(folder / WEIGHTS, _own_tensors(model))
    description = {
        "format": FORMAT,
        "network": model.origin,
        "front": [describe_layer(layer) for layer in model.front],
        "framing": None if model.framing is None else dataclasses.asdict(model.framing),
        "embeds_only": model.embeds_only,
        "assumptions": model.assumptions,
        "classes": model.classes,
    }
    write_json(folder / DESCRIPTION, description)


def read_description(folder: Path, name: str = DESCRIPTION) -> dict[str, Any]:
    if not (folder / name).is_file():
        if (folder / CHECKPOINT).exists():
            raise InputError(f"{folder} has not finished training; continue it with --resume")
        raise InputError(f"{folder} is not a run of this kind: it has no {name}")
    description = read_json(folder / name)
    if not isinstance(description, dict) or not isinstance(description.get("format"), int):
        raise InputError(f"{folder / name} is damaged: it states no format version")
    if description["format"] > FORMAT:
        raise InputError(f"{folder} has format {description['format']}, from a later hueproof; upgrade to open it")
    return description


def with_normalisation(network: nn.Module, origin: dict[str, Any]) -> nn.Module:
    """Only ONNX files and callables have a normalisation that the user gives."""
    given = origin.get("normalisation")
    return nn.Sequential(Standardize(*given), network) if given else network


def _rebuild(folder: Path, origin: dict[str, Any], base: Model | None) -> nn.Module:
    kind = origin["kind"]
    if kind == "callable" and base is None:
        raise InputError(f"{folder} hardens a Python callable, and a run holds no code; name it again with --base")
    if base is not None:
        if kind != "callable":
            raise InputError(f"{folder} holds its own model, so it takes no base")
        return with_normalisation(base.network, origin)
    if kind == "hueproof":
        return Network(Architecture(**{key: value for key, value in origin.items() if key != "kind"}))
    if kind == "paint":
        return build_layer(origin)
    if kind == "timm":
        return foreign.from_timm(origin["name"], pretrained=False).network
    if kind == "transformers":
        return foreign.rebuild_transformers(origin)
    if kind == "onnx":
        return with_normalisation(foreign.Onnx(folder / ONNX_COPY), origin)
    raise ValueError(f"unknown kind of network {kind!r}")


def read_model(folder: Path, base: Model | None = None) -> Model:
    description = read_description(folder)
    tensors, _ = read_tensors(folder / WEIGHTS)
    try:
        with torch.random.fork_rng([]):
            network = _rebuild(folder, description["network"], base)
        classes, expected = description["classes"], description["network"].get("num_classes")
        if classes is not None and (not isinstance(classes, list) or expected not in (None, len(classes))):
            raise ValueError("its class names do not fit the network")
        model = Classifier(
            network,
            description["framing"] and Framing.from_json(description["framing"]),
            classes,
            name=folder.resolve().name,
            origin=description["network"],
            embeds_only=description["embeds_only"],
            front=[build_layer(layer) for layer in description["front"]],
            assumptions=description["assumptions"],
        )
        if differing := sorted(set(tensors) ^ set(_own_tensors(model))):
            raise ValueError(f"its weights do not fit it, starting at {differing[0]}")
        model.load_state_dict(tensors, strict=False)
    except (AttributeError, KeyError, TypeError, ValueError, RuntimeError) as error:
        if isinstance(error, InputError) and str(folder) in str(error):
            raise
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:300]
        raise InputError(f"{folder / DESCRIPTION} cannot be used: {cause}") from None
    return model
