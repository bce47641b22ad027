"""Fitting the layers that undo one named shift, such as a hue turn, at every amount."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from hueproof.color import ACTIONS, CANONICAL_FORMS
from hueproof.data import Decoded, to_float
from hueproof.errors import InputError
from hueproof.hardening.fronts import NearestShift, Orbit
from hueproof.hardening.natural_hue import fit_natural_hue
from hueproof.nn import Canonical


def _in_order(names: Sequence[str]) -> list[str]:
    """Hue comes first, so that it stays exact. Turns do not commute with gains, so the others are nearly exact."""
    order = ["hue", *(name for name in ACTIONS if name not in CANONICAL_FORMS), *CANONICAL_FORMS]
    return sorted(names, key=order.index)


def _measure_all(measure: Callable[[Tensor], Tensor], pictures: Decoded, before: nn.Module) -> Tensor:
    chunks = torch.arange(len(pictures)).split(16)
    return torch.cat([measure(before(to_float(pictures[chunk.numpy()]))) for chunk in chunks])


@torch.no_grad()
def fit_front(names: Sequence[str], pictures: Decoded, orbit: int | None = None) -> list[nn.Module]:
    """One layer for each shift, fitted on what the layers before it give. `orbit` averages that many views instead."""
    if orbit is not None:
        if len(names) > 1 or names[0] not in ACTIONS:
            raise InputError(f"an orbit is of one action, such as hue or exposure, not {', '.join(names)}")
        return [Orbit(names[0], orbit)]
    layers: list[nn.Module] = []
    for name in _in_order(names):
        if name == "hue":
            layers.append(fit_natural_hue(pictures))
            continue
        layer = Canonical(name) if name in CANONICAL_FORMS else NearestShift(name)
        layer.target.copy_(_measure_all(layer.measure, pictures, nn.Sequential(*layers)).median(0).values)
        layers.append(layer)
    return layers
