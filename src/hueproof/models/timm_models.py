"""Finding and building timm's models by name."""

import math
from typing import Any

import timm

from hueproof.errors import InputError
from hueproof.framing import Framing


def timm_config(name: str) -> dict[str, Any]:
    if ":" in name or not timm.is_model(name):
        near = timm.list_models(f"{name.split('.')[0][:6]}*")[:5]
        raise InputError(f"timm has no model {name!r}" + (f"; similar names are {', '.join(near)}" if near else ""))
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError:
        tags = timm.list_pretrained(f"{name.split('.')[0]}.*")
        raise InputError(f"timm has no weights {name!r}; it has {', '.join(tags) or 'none for this model'}") from None
    return (config or timm.models.PretrainedCfg()).to_dict()


def timm_framing(config: dict[str, Any], side: int | None = None) -> Framing:
    height, width = (side, side) if side else config["input_size"][1:]
    resized = math.floor(height / config["crop_pct"]), math.floor(width / config["crop_pct"])
    squash = config["crop_mode"] == "squash"
    return Framing((height, width), resized if squash else min(resized), config["interpolation"])


def create_timm(name: str, pretrained: bool, side: int | None = None, **options: Any) -> Any:
    fixed = {"img_size": side} if timm_config(name)["fixed_input_size"] and side else {}
    try:
        return timm.create_model(name, pretrained=pretrained, **fixed, **options)
    except Exception as error:  # the hub's client raises its own kinds, and those of its HTTP library
        raise InputError(f"cannot get timm:{name}: {str(error).strip().splitlines()[0]}") from error
