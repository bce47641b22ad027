"""The settings that a user left open, chosen to suit the data, the model and the machine."""

import dataclasses
import math
import re
from collections.abc import Mapping
from typing import Any

import torch

from hueproof import processes
from hueproof.data import Pictures
from hueproof.errors import InputError
from hueproof.models import Model, Network
from hueproof.nn import GroupBatchNorm
from hueproof.nn.invariant import group_and_forms
from hueproof.nn.light import LIGHT
from hueproof.settings import Settings
from hueproof.training.setup import LAYER_OPTIONS, has_published_weights, network_of, timm_config_of

_USUAL_EPOCHS = 30
_FEWEST_EPOCHS = 5
_FINE_TUNING_STEPS = 1200
_SEGMENTERS_WORK = 4 / 3  # times as many steps, because its pyramid starts from scratch
_LARGEST_SIDE = 224  # px, for a classifier from scratch
_LARGEST_SEGMENTED_SIDE = 512
_SMALLEST_BFLOAT16_SIDE = 64  # px, which keeps clear of what `check_precision` refuses
_CELL_PATCH_SIDES = (64, 128)
_CELL_CROP = 0.6
_ENLARGEMENT = 4 / 3  # of small pictures, for a backbone that was trained on larger ones
_CELL_ENLARGEMENT = 2  # a cell is told by its fine detail
_LEARNING_RATES = {"adamw": 0.002, "adam": 0.002, "sgd": 0.1}
# The rate for a pretrained backbone, as a share of its weights' usual size.
_RATE_WITH_BATCH_NORM = 0.012
_RATE_WITHOUT_BATCH_NORM = 0.005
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


def _crop(settings: Settings, train: Pictures) -> float | None:
    """A small patch of tissue is cut around the cell that it labels, and the cells beside that one only distract."""
    if settings.against != "stain" or train.masks is not None:
        return None
    smallest, largest = _CELL_PATCH_SIDES
    return _CELL_CROP if smallest <= train.typical_side() <= largest else None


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
    seen = train.typical_side() * (settings.crop or 1)
    if config:
        is_cell = settings.against == "stain" and settings.crop == _CELL_CROP
        enlarged = 32 * math.ceil(seen * (_CELL_ENLARGEMENT if is_cell else _ENLARGEMENT) / 32)
        return min(config["input_size"][1], enlarged)
    return min(_LARGEST_SIDE, max(1, round(seen)))


def _augmentation(settings: Settings, train: Pictures, contrastive: bool) -> str:
    if settings.against == "stain":
        return "crop+turn"  # tissue has no upright
    tells_sides = any(re.search("left|right", name, re.IGNORECASE) for name in train.classes)
    return "crop+flip" if contrastive or (train.masks is not None and not tells_sides) else "crop"


def _schedule(settings: Settings, train: Pictures, fine_tunes: bool) -> dict[str, Any]:
    segments = train.masks is not None
    batch_size = settings.batch_size or max(8 if segments else 32 if fine_tunes else 64, 2 * processes.count())
    epochs = _USUAL_EPOCHS
    if fine_tunes:
        work = _SEGMENTERS_WORK if segments else 1
        wanted = round(work * _FINE_TUNING_STEPS * batch_size / len(train))
        epochs = min(round(work * _USUAL_EPOCHS), max(_FEWEST_EPOCHS, wanted))
    epochs = settings.epochs or epochs
    is_large = (settings.size or 0) >= _SMALLEST_BFLOAT16_SIDE
    is_plain = group_and_forms(settings.symmetry).group is None
    suits_bfloat16 = is_large and is_plain and processes.has_fast_bfloat16(processes.start())
    return {
        "batch_size": batch_size,
        "epochs": epochs,
        "score_every": math.ceil(epochs / 3) if fine_tunes or segments else 1,
        "weight_decay": _WEIGHT_DECAYS[settings.optimizer],
        "precision": "bfloat16" if fine_tunes and suits_bfloat16 else "float32",
    }


def resolve(given: Mapping[str, Any], train: Pictures, start: Model | None, contrastive: bool) -> Settings:
    """The settings with every default filled in but for the learning rates, which `with_rates` adds."""
    settings = Settings.of(given)
    if start is not None:
        settings = _inherit(settings, given, start)
    elif "symmetry" not in given and settings.against == "camera" and train.masks is not None:
        # A whole scene has a steady histogram. A picture of one object has not, and ranks would take its colour away.
        settings = dataclasses.replace(settings, symmetry=LIGHT)
    if settings.crop is None and not contrastive:
        settings = dataclasses.replace(settings, crop=_crop(settings, train))
    settings = dataclasses.replace(settings, size=settings.size or _size(settings, train, start))
    fine_tunes = not contrastive and (start is not None or has_published_weights(settings))
    defaults = {
        "augment": _augmentation(settings, train, contrastive),
        "balance": settings.against == "stain" and not contrastive and train.masks is None,
        **_schedule(settings, train, fine_tunes),
    }
    left_open = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    return dataclasses.replace(settings, **left_open)


def _fine_tuning_rate(network: Network) -> float:
    """Adam's steps are as large as its rate, and published weights differ tenfold in size from recipe to recipe."""
    sizes = [weights.detach().square().mean().sqrt() for weights in network.body.parameters() if weights.ndim in (2, 4)]
    has_batch_norm = any(isinstance(layer, torch.nn.BatchNorm2d | GroupBatchNorm) for layer in network.body.modules())
    share = _RATE_WITH_BATCH_NORM if has_batch_norm else _RATE_WITHOUT_BATCH_NORM
    return share * float(torch.stack(sizes).median())


def with_rates(settings: Settings, network: Network) -> Settings:
    """The settings with learning rates that suit the network's first weights. A given rate is for every layer."""
    if settings.learning_rate is not None:
        return settings
    rate = _LEARNING_RATES[settings.optimizer]
    if not settings.model.startswith("timm:") or not (settings.start or has_published_weights(settings)):
        return dataclasses.replace(settings, learning_rate=rate)
    factor = float(f"{_fine_tuning_rate(network) / _LEARNING_RATES['adamw']:.2g}")
    if settings.optimizer == "sgd":
        return dataclasses.replace(settings, learning_rate=rate * min(1.0, factor))
    return dataclasses.replace(
        settings, learning_rate=rate * max(1.0, factor), backbone_rate=settings.backbone_rate or min(1.0, factor)
    )
