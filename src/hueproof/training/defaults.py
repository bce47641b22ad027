"""The settings that a user left open, chosen to suit the data, the model and the machine."""

import dataclasses
import math
import re
from collections.abc import Mapping
from typing import Any

import torch

from hueproof import processes
from hueproof.color import Symmetry
from hueproof.data import Pictures
from hueproof.errors import InputError
from hueproof.models import Model
from hueproof.settings import Settings
from hueproof.training.setup import LAYER_OPTIONS, has_published_weights, network_of, timm_config_of

_USUAL_EPOCHS = 30
_FEWEST_EPOCHS = 5
_FINE_TUNING_STEPS = 1200
_LARGEST_SIDE = 224  # px, for a classifier from scratch
_LARGEST_SEGMENTED_SIDE = 512
_ENLARGEMENT = 4 / 3  # of small pictures, for a backbone that was trained on larger ones
_LEARNING_RATES = {"adamw": 0.002, "adam": 0.002, "sgd": 0.1}
_WEIGHT_DECAYS = {"adamw": 0.05, "adam": 1e-5, "sgd": 5e-4}


def _inherit(settings: Settings, given: Mapping[str, Any], start: Model) -> Settings:
    architecture = network_of(start).architecture
    inherited = {name: getattr(architecture, name) for name in ("symmetry", *LAYER_OPTIONS)}
    inherited["model"] = architecture.name
    for name, value in inherited.items():
        if given.get(name) not in (None, value):
            raise InputError(
                f"{settings.start} has {name}={value}, so a run that starts from it cannot have {given[name]}"
            )
    if settings.standardize == "data":
        raise InputError(f"{settings.start} has its own normalisation; leave standardize out")
    return dataclasses.replace(settings, **inherited)


def _size(settings: Settings, train: Pictures, start: Model | None) -> int:
    segments = train.masks is not None
    if start is not None and start.framing is not None:
        architecture = network_of(start).architecture
        if architecture.labels_pixels == segments or timm_config_of(settings).get("fixed_input_size"):
            return min(start.framing.size)
    config = timm_config_of(settings)
    if config.get("fixed_input_size"):
        return config["input_size"][1]
    if segments:
        return min(_LARGEST_SEGMENTED_SIDE, train.typical_side())
    if config:
        enlarged = 32 * math.ceil(train.typical_side() * _ENLARGEMENT / 32)
        return min(config["input_size"][1], enlarged)
    return min(_LARGEST_SIDE, train.typical_side())


def _augmentation(settings: Settings, train: Pictures, contrastive: bool) -> str:
    if settings.against == "stain":
        return "crop+turn"  # tissue has no upright
    tells_sides = any(re.search("left|right", name, re.IGNORECASE) for name in train.classes)
    return "crop+flip" if contrastive or (train.masks is not None and not tells_sides) else "crop"


def _has_fast_bfloat16() -> bool:
    device = processes.start()
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _schedule(settings: Settings, train: Pictures, fine_tunes: bool) -> dict[str, Any]:
    segments = train.masks is not None
    batch_size = settings.batch_size or max(8 if segments else 32 if fine_tunes else 64, 2 * processes.count())
    epochs = _USUAL_EPOCHS
    if fine_tunes:
        epochs = min(epochs, max(_FEWEST_EPOCHS, round(_FINE_TUNING_STEPS * batch_size / len(train))))
    epochs = settings.epochs or epochs
    is_plain = Symmetry.of(settings.symmetry).group is None
    return {
        "batch_size": batch_size,
        "epochs": epochs,
        "score_every": math.ceil(epochs / 3) if fine_tunes or segments else 1,
        "learning_rate": _LEARNING_RATES[settings.optimizer],
        "weight_decay": _WEIGHT_DECAYS[settings.optimizer],
        "precision": "bfloat16" if fine_tunes and is_plain and _has_fast_bfloat16() else "float32",
    }


def resolve(given: Mapping[str, Any], train: Pictures, start: Model | None, contrastive: bool) -> Settings:
    """The settings with every default filled in, as the run stores them."""
    settings = Settings.of(given)
    if start is not None:
        settings = _inherit(settings, given, start)
    fine_tunes = not contrastive and (start is not None or has_published_weights(settings))
    defaults = {
        "size": settings.size or _size(settings, train, start),
        "augment": _augmentation(settings, train, contrastive),
        "balance": settings.against == "stain" and not contrastive and train.masks is None,
        **_schedule(settings, train, fine_tunes),
    }
    left_open = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    return dataclasses.replace(settings, **left_open)
