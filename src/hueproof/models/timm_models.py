"""Finding and building timm's models by name."""

import math
from typing import Any

import timm

from hueproof.errors import InputError
from hueproof.framing import Framing

_BLACK = (0, 0, 0)


def timm_config(name: str) -> dict[str, Any]:
    """The input size, normalisation and other settings of a model's published weights."""
    architecture = name.split(".")[0]
    if ":" in name or not timm.is_model(name):
        similar = timm.list_models(f"{architecture[:6]}*")[:5]
        hint = f"; similar names are {', '.join(similar)}" if similar else ""
        raise InputError(f"timm has no model {name!r}{hint}")
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError:
        tags = timm.list_pretrained(f"{architecture}.*")
        raise InputError(f"timm has no weights {name!r}; it has {', '.join(tags) or 'none for this model'}") from None
    return (config or timm.models.PretrainedCfg()).to_dict()


def timm_framing(config: dict[str, Any], side: int | None = None) -> Framing:
    """The geometry of timm's evaluation transform, at the configuration's own size or at `side`."""
    height, width = (side, side) if side else config["input_size"][1:]
    size = height, width
    resized = math.floor(height / config["crop_pct"]), math.floor(width / config["crop_pct"])
    interpolation = config["interpolation"]
    if config["crop_mode"] == "border":
        mean = tuple(config["mean"]) * (3 // len(config["mean"]))
        red, green, blue = (round(255 * value) for value in mean)
        return Framing(size, resized, interpolation, fit="inside", fill=(red, green, blue))
    fill = _BLACK if config["crop_pct"] > 1 else None
    if config["crop_mode"] == "squash":
        return Framing(size, resized, interpolation, fill=fill)
    if resized[0] == resized[1]:
        return Framing(size, resized[0], interpolation, fill=fill)
    return Framing(size, resized, interpolation, fit="cover", fill=fill)


def create_timm(name: str, pretrained: bool, side: int | None = None, **options: Any) -> Any:
    fixed = {"img_size": side} if timm_config(name)["fixed_input_size"] and side else {}
    try:
        return timm.create_model(name, pretrained=pretrained, **fixed, **options)
    except Exception as error:  # the hub's client raises its own kinds, and those of its HTTP library
        raise InputError(f"cannot get timm:{name}: {str(error).strip().splitlines()[0]}") from error
