"""The layers that a run folder may name. Opening a run builds these classes and no others, so it runs no foreign code.

Each class takes the entries of its stored description as keyword arguments, and gives them back from `describe()`.
"""

import pkgutil
from collections.abc import Mapping
from typing import Any

from hueproof.errors import InputError, unknown

_CLASSES = {
    "auto-balance": "hueproof.hardening.balance:AutoBalance",
    "canonical": "hueproof.nn.canonical:Canonical",
    "color-map": "hueproof.color.maps:ColorMap",
    "leveller": "hueproof.hardening.leveller:Leveller",
    "macenko": "hueproof.transforms.macenko:Macenko",
    "natural-hue": "hueproof.hardening.fronts:NaturalHue",
    "nearest-shift": "hueproof.hardening.fronts:NearestShift",
    "orbit": "hueproof.hardening.fronts:Orbit",
    "paint": "hueproof.object_colors.network:rebuild",
    "reinhard": "hueproof.transforms.reinhard:Reinhard",
    "vahadane": "hueproof.transforms.vahadane:Vahadane",
}


def describe_layer(layer: Any) -> dict[str, Any]:
    """What `build_layer` needs to make the same layer again, without its weights."""
    kinds = {path: kind for kind, path in _CLASSES.items()}
    path = f"{type(layer).__module__}:{type(layer).__name__}"
    if path not in kinds:
        raise InputError(f"a layer of the class {type(layer).__name__} cannot be stored in a run")
    return {"kind": kinds[path], **layer.describe()}


def build_layer(description: Mapping[str, Any]) -> Any:
    arguments = dict(description)
    kind = arguments.pop("kind")
    if kind not in _CLASSES:
        raise unknown("kind of layer", kind, _CLASSES)
    return pkgutil.resolve_name(_CLASSES[kind])(**arguments)
