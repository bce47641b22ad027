"""A learned detector's folder: its weights, and what kind of network they belong to."""

import functools
from collections.abc import Mapping
from pathlib import Path

import torch

from hueproof.boundaries.combiner import BACKBONE, Combiner, DeepCombiner, SmallCombiner
from hueproof.errors import InputError
from hueproof.files import write_json
from hueproof.models.store import FORMAT, WEIGHTS, read_description, read_tensors, write_tensors

_DESCRIPTION = "detector.json"
_SHIPPED = Path(__file__).with_name("weights")


def write_combiner(folder: Path, combiner: Combiner, history: Mapping[str, object]) -> None:
    """`history` says how it was fitted. The backbone's filters are stored in half precision, which halves the file."""
    tensors = {
        name: tensor.half() if name.startswith("backbone.") and tensor.ndim == 4 else tensor
        for name, tensor in combiner.state_dict().items()
    }
    write_tensors(folder / WEIGHTS, tensors)
    backbone = BACKBONE if isinstance(combiner, DeepCombiner) else None
    kind = {"format": FORMAT, "backbone": backbone, "brightens": combiner.brightens}
    write_json(folder / _DESCRIPTION, kind | dict(history))


def read_combiner(folder: Path, device: torch.device) -> Combiner:
    """Open a folder that `fit` wrote."""
    description = read_description(folder, _DESCRIPTION)
    with torch.random.fork_rng([]):
        combiner = DeepCombiner() if description.get("backbone") else SmallCombiner()
    combiner.brightens = bool(description.get("brightens"))
    try:
        combiner.load_state_dict(read_tensors(folder / WEIGHTS)[0])
    except RuntimeError:
        raise InputError(f"{folder / WEIGHTS} does not hold a boundary detector") from None
    return combiner.eval().to(device)


@functools.cache
def shipped_combiner(device: torch.device) -> Combiner:
    return read_combiner(_SHIPPED, device)
