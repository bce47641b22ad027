"""Fitting the layers that bring any picture back to the colours that a model knows."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from hueproof.color import ACTIONS, CANONICAL_FORMS
from hueproof.data import Decoded, to_float
from hueproof.errors import InputError, unknown
from hueproof.hardening.fronts import NearestShift, Orbit
from hueproof.hardening.natural_hue import fit_natural_hue
from hueproof.nn import Canonical

_ALIASES = {"white-balance": "wb", "saturation": "sat", "value": "val"}


def parse_targets(against: str | Iterable[str]) -> list[str]:
    """Names of canonical forms or actions, in the order in which they are undone: light first, hue last."""
    parts = (
        part.strip().lower().replace("_", "-") for part in (against.split(",") if isinstance(against, str) else against)
    )
    names = {_ALIASES.get(part, part) for part in parts}
    known = dict.fromkeys([*(name for name in ACTIONS if name not in CANONICAL_FORMS), *CANONICAL_FORMS])
    if not names or (wrong := sorted(names - set(known))):
        raise unknown("shift to harden against", wrong[0] if names else "", [*known, *_ALIASES])
    return [name for name in known if name in names]


def actions_undone(targets: Sequence[str]) -> list[str]:
    listed = (CANONICAL_FORMS[name].actions if name in CANONICAL_FORMS else (name,) for name in targets)
    return list(dict.fromkeys(action for actions in listed for action in actions))


def _measure_all(measure: Callable[[Tensor], Tensor], pictures: Decoded, before: Sequence[nn.Module]) -> Tensor:
    chunks = torch.arange(len(pictures)).split(16)
    return torch.cat([measure(nn.Sequential(*before)(to_float(pictures[chunk.numpy()]))) for chunk in chunks])


@torch.no_grad()
def fit_front(targets: Sequence[str], pictures: Decoded, orbit: int | None = None) -> list[nn.Module]:
    """One layer for each target, fitted on what the layers before it give. `orbit` averages that many views instead."""
    if orbit is not None:
        if len(targets) > 1 or targets[0] not in ACTIONS:
            raise InputError(f"an orbit is of one action, such as hue or exposure, not {', '.join(targets)}")
        return [Orbit(targets[0], orbit)]
    layers: list[nn.Module] = []
    for name in targets:
        if name == "hue":
            layers.append(fit_natural_hue(pictures, nn.Sequential(*layers)))
            continue
        layer = Canonical(name) if name in CANONICAL_FORMS else NearestShift(name)
        layer.target.copy_(_measure_all(layer.measure, pictures, layers).median(0).values)
        layers.append(layer)
    return layers
