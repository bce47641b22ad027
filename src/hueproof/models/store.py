"""Run folders: a JSON description and safetensors weights. Opening one never unpickles or runs code."""

import dataclasses
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from hueproof.errors import InputError, some
from hueproof.extras import import_extra
from hueproof.files import read_json, replacing, write_json
from hueproof.framing import Framing
from hueproof.models import origins, user_code
from hueproof.models.architecture import Architecture
from hueproof.models.description import MODEL_FORMAT, Description, Fingerprint, Layer, parse_description
from hueproof.models.model import Model, make_model
from hueproof.models.network import Network
from hueproof.models.outputs import TaskName
from hueproof.stored_kinds import build_layer, describe_layer

FORMAT = 1  # of the records beside a model, such as training.json
DESCRIPTION = "model.json"
WEIGHTS = "model.safetensors"
CHECKPOINT = "checkpoint.safetensors"
ONNX_COPY = "base.onnx"

_CHECKSUM_KEY = "hueproof.checksum"


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> int:
    """Write a safetensors file whole or not at all, with a checksum, which is also returned."""
    copies = {name: each.detach().cpu().clone(memory_format=torch.contiguous_format) for name, each in tensors.items()}
    checksum = user_code.checksum(copies)
    try:
        with replacing(path) as temporary:
            save_file(copies, temporary, {**(metadata or {}), _CHECKSUM_KEY: str(checksum)})
            temporary.chmod(path.parent.stat().st_mode & 0o666)
    except (SafetensorError, OSError) as error:
        raise InputError(f"cannot write {path}: {error}. Whatever was saved there before is untouched") from None
    return checksum


def read_tensors(path: Path, checksum: int | None = None) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the metadata. The file must match its own checksum if it has one, and the one that is given."""
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            metadata = dict(file.metadata() or {})
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path} is missing or damaged: {error}") from None
    wanted = {str(each) for each in (metadata.pop(_CHECKSUM_KEY, None), checksum) if each is not None}
    if wanted and wanted != {str(user_code.checksum(tensors))}:
        raise InputError(f"{path} is damaged, or comes from another run: its weights do not match their checksum")
    return tensors, metadata


def wrap_network(
    network: Network, framing: Framing | None, classes: Sequence[str] | None = None, name: str | None = None
) -> Model:
    """One of our own architectures as a model that a run can store."""
    architecture = network.architecture
    task: TaskName = network.task
    return make_model(
        network,
        framing,
        classes,
        task=task,
        activation="none",
        name=name or architecture.name,
        origin=origins.OwnOrigin(**dataclasses.asdict(architecture)),
    )


def _stored_tensors(model: Model) -> dict[str, Tensor]:
    """All of a model's state, except the weights of a user's own module that were not tuned."""
    state = model.state_dict()
    if not isinstance(model.origin, origins.CodeOrigin):
        return state
    tuned = {f"network.{key}" for key in model.tuned}
    if strangers := tuned - state.keys():
        raise InputError(f"the model has no {some(sorted(key.removeprefix('network.') for key in strangers), 3)}")
    return {key: value for key, value in state.items() if key in tuned or not key.startswith("network.")}


def write_model(model: Model, folder: Path) -> None:
    """The description goes last, so a folder that has one is whole."""
    front = [Layer(**describe_layer(layer)) for layer in model.front]
    corrections = [Layer(**describe_layer(layer)) for layer in model.corrections]
    checksums = {WEIGHTS: write_tensors(folder / WEIGHTS, _stored_tensors(model))}
    if isinstance(model.origin, origins.OnnxOrigin):
        onnx = import_extra("onnx", "onnx")
        source: Any = model.network.model
        with replacing(folder / ONNX_COPY) as temporary:
            onnx.save(onnx.load(source.path), temporary)  # which also takes in weights kept beside the file
        checksums[ONNX_COPY] = zlib.crc32((folder / ONNX_COPY).read_bytes())
    description = Description(
        task=model.task,
        activation=model.activation,
        network=model.origin,
        front=tuple(front),
        corrections=tuple(corrections),
        tuned=model.tuned,
        framing=model.framing,
        assumptions=model.assumptions,
        checksums=checksums,
        base=user_code.fingerprint(model) if isinstance(model.origin, origins.CodeOrigin) else Fingerprint(),
        classes=model.classes,
    )
    write_json(folder / DESCRIPTION, description.model_dump(mode="json"))


def read_description(folder: Path, name: str = DESCRIPTION) -> dict[str, Any]:
    """A JSON file of a run, in a format that this version can read."""
    if not (folder / name).is_file():
        if (folder / CHECKPOINT).exists():
            raise InputError(f"{folder} has not finished training; continue it with --resume")
        raise InputError(f"{folder} is not a run of this kind: it has no {name}")
    description = read_json(folder / name)
    if not isinstance(description, dict) or not isinstance(description.get("format"), int):
        raise InputError(f"{folder / name} is damaged: it states no format version")
    if description["format"] > MODEL_FORMAT:
        raise InputError(f"{folder} has format {description['format']}, from a later hueproof; upgrade to open it")
    return description


def read_model(folder: Path, open_base: Callable[[TaskName], Model] | None = None) -> Model:
    """`open_base` gives the user's own model, for a run that was built around one."""
    document = read_description(folder)
    try:
        description = parse_description(document)
    except (ValueError, TypeError, LookupError) as error:
        raise _unusable(folder, error) from None
    holds_code = isinstance(description.network, origins.CodeOrigin)
    if holds_code and open_base is None:
        raise InputError(f"{folder} is built on a Python callable, and a run holds no code; name it again with --base")
    if open_base is not None and not holds_code:
        raise InputError(f"{folder} holds its own model, so it takes no base")
    base = None if open_base is None else open_base(description.task)
    tensors, _ = read_tensors(folder / WEIGHTS, description.checksums.get(WEIGHTS))
    _check_onnx_copy(folder, description)

    try:
        model = _assemble(folder, description, base)
        is_same_code = base is None or _fits_base(model, description, tensors)
        if is_same_code:
            _load_weights(model, tensors)
    except (AttributeError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise _unusable(folder, error) from None
    if base is not None and not is_same_code:
        raise InputError(f"{base.name} is not the model that {folder} was built on, or its weights have changed since")
    return model


def _unusable(folder: Path, error: Exception) -> InputError:
    cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:300]
    return InputError(f"{folder / DESCRIPTION} cannot be used: {cause}")


def _check_onnx_copy(folder: Path, description: Description) -> None:
    path = folder / ONNX_COPY
    wanted = description.checksums.get(ONNX_COPY)
    if wanted is not None and not (path.is_file() and zlib.crc32(path.read_bytes()) == wanted):
        raise InputError(f"{path} is missing or damaged: it does not match its checksum")


def _assemble(folder: Path, description: Description, base: Model | None) -> Model:
    origin = description.network
    outputs = (origin.model_extra or {}).get("num_classes")
    named = None if description.classes is None else len(description.classes)
    if None not in (outputs, named) and outputs != named and (outputs, named) != (1, 2):
        raise ValueError("its class names do not fit the network")
    if isinstance(origin, origins.CodeOrigin):
        assert base is not None
        network = user_code.network_around(base, origin, is_tuned=bool(description.tuned))
    else:
        network = _rebuild(folder, origin)
    return make_model(
        network,
        description.framing,
        description.classes,
        task=description.task,
        activation=description.activation,
        name=folder.resolve().name,
        origin=origin,
        front=[build_layer(layer.model_dump()) for layer in description.front],
        corrections=[build_layer(layer.model_dump()) for layer in description.corrections],
        tuned=description.tuned,
        assumptions=description.assumptions,
        takes_any_size=True,
    )


def _rebuild(folder: Path, origin: origins.Origin) -> nn.Module:
    """Adapters are imported as they are needed, because their libraries take seconds to import."""
    match origin:
        case origins.OwnOrigin():
            return Network(Architecture(**(origin.model_extra or {})))
        case origins.TimmOrigin():
            from hueproof.models.adapters import timm

            return timm.rebuild(origin)
        case origins.TorchvisionOrigin():
            from hueproof.models.adapters import torchvision

            return torchvision.rebuild(origin)
        case origins.TransformersOrigin():
            from hueproof.models.adapters import transformers

            return transformers.rebuild(origin)
        case origins.OnnxOrigin():
            from hueproof.models.adapters import onnx

            return onnx.rebuild(origin, folder / ONNX_COPY)
    return build_layer(origin.model_dump())


def _fits_base(model: Model, description: Description, tensors: Mapping[str, Tensor]) -> bool:
    state = model.network.state_dict()
    for key in description.tuned:
        if key not in state or state[key].shape != tensors[f"network.{key}"].shape:
            return False
    return user_code.is_same_code(model, description.base)


def _load_weights(model: Model, tensors: Mapping[str, Tensor]) -> None:
    if differing := sorted(tensors.keys() ^ _stored_tensors(model).keys()):
        raise ValueError(f"its weights do not fit it, starting at {differing[0]}")
    model.load_state_dict(tensors, strict=False)
