"""Runs around a user's own module or function. They hold no code, so it is given again as `base`, and checked."""

import copy
import zlib
from collections.abc import Collection, Mapping

import torch
from torch import Tensor, nn

from hueproof.models.adapters.base import Adapter
from hueproof.models.adapters.python import PythonNetwork
from hueproof.models.description import Fingerprint
from hueproof.models.model import Model
from hueproof.models.origins import CodeOrigin
from hueproof.models.probing import USUAL_SIZES, made_up_pictures, try_on

_KEPT_OUTPUTS = 32
_TOLERANCE = 0.01  # relative, which leaves room for another device's arithmetic


def checksum(tensors: Mapping[str, Tensor]) -> int:
    """A CRC-32 of the tensors' names, shapes and bytes."""
    total = 0
    for name in sorted(tensors):
        tensor = tensors[name].detach().cpu().contiguous()
        total = zlib.crc32(f"{name}{list(tensor.shape)}".encode(), total)
        total = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, total)
    return total


def fingerprint(model: Model) -> Fingerprint:
    """It is empty for a function whose outputs do not repeat."""
    if weights := _untuned_weights(model.network, model.tuned):
        return Fingerprint(weights=checksum(weights))
    outputs = None if model.tuned else _some_outputs(model)
    if outputs is None or not _are_close(outputs, _some_outputs(model)):
        return Fingerprint()
    return Fingerprint(outputs=tuple(outputs.tolist()))


def is_same_code(model: Model, stored: Fingerprint) -> bool:
    if stored.weights is not None:
        return checksum(_untuned_weights(model.network, model.tuned)) == stored.weights
    return stored.outputs is None or _are_close(torch.tensor(stored.outputs), _some_outputs(model))


def _untuned_weights(network: nn.Module, tuned: Collection[str]) -> dict[str, Tensor]:
    changed = set(tuned)
    return {
        key: value.float()
        for key, value in network.state_dict().items()
        if key not in changed and isinstance(value, Tensor) and value.is_floating_point()
    }


def _some_outputs(model: Model) -> Tensor | None:
    for size in USUAL_SIZES if model.framing is None else [model.framing.size]:
        outputs = try_on(model.network, made_up_pictures(2, *size))
        if isinstance(outputs, list):
            outputs = torch.cat([found.get("scores", torch.zeros(0)).flatten() for found in outputs])
        if isinstance(outputs, Tensor):
            values = outputs.flatten().float().cpu().nan_to_num(0, 0, 0)
            return values[:: max(1, len(values) // _KEPT_OUTPUTS)][:_KEPT_OUTPUTS]
    return None


def _are_close(wanted: Tensor, found: Tensor | None) -> bool:
    if found is None or found.shape != wanted.shape:
        return False
    return bool((found - wanted).norm() <= _TOLERANCE * wanted.norm() + 1e-6)


def network_around(base: Model, origin: CodeOrigin, is_tuned: bool) -> nn.Module:
    """`base` behind the adapter that the run had. Tuned weights go into a copy, never into the user's module."""
    network = base.network
    if not origin.is_adapted:
        if isinstance(network, Adapter) and isinstance(network.model, nn.Module):
            network = network.model
    elif isinstance(network, Adapter):
        network = network.with_pixels(origin.pixels)
    else:
        network = PythonNetwork(network, origin)
    if isinstance(network, PythonNetwork):
        network.output = origin.output
    return copy.deepcopy(network) if is_tuned else network
