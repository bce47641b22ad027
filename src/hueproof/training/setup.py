"""From settings and data to the splits and the network of a run."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from hueproof.color import Symmetry
from hueproof.data import Data, Pictures, to_float
from hueproof.data.pictures import WHOLE
from hueproof.errors import InputError, some
from hueproof.framing import Framing
from hueproof.models import Model, Network, create_model, load
from hueproof.models.slots import slots_from_names
from hueproof.settings import Settings
from hueproof.training.schedule import default_rates

_LARGEST_DEFAULT_SIDE = 224
_CROPPED_FROM = 48  # px; smaller pictures are used whole
_LAYER_OPTIONS = ("separable", "width", "stages", "norm", "stem", "head")


def choose_splits(data: Data, settings: Settings, needs_labels: bool) -> tuple[dict[str, Pictures], list[str]]:
    """The train, validation and test pictures that there are, and notes on them. Test pictures never guide anything."""
    if "train" not in data.splits and WHOLE not in data.splits:
        raise InputError(f"{data.name} has no training pictures, only {' and '.join(data.splits)}")
    train, notes = data.pick(None, ("train", WHOLE))[1], data.notes()
    if needs_labels and train.labels is None:
        raise InputError(
            f"{data.name} has no labels; put each class in a folder of its own, or give a CSV file with labels"
        )
    present = [] if train.labels is None else np.unique(train.labels).tolist()
    if needs_labels and len(present) < 2:
        raise InputError(f"{data.name} has only one class, {train.classes[present[0]]!r}; training needs at least two")
    if len(present) == 1:  # unlabelled pictures that happen to lie in a subfolder
        train = dataclasses.replace(train, labels=None, classes=())
    splits = {"train": train}
    for name in ("validation", "test"):
        if name in data.splits and (train.labels is None or data.splits[name].labels is None):
            notes.append(f"The {name} split is not scored, for want of labels.")
        elif name in data.splits:
            splits[name] = data.splits[name]
    fraction = settings.validation_fraction
    if fraction is not None and ("validation" in splits or (fraction and train.labels is None)):
        raise InputError(f"{data.name} has a validation split, or no labels; leave validation_fraction out")
    if "validation" not in splits and train.labels is not None:
        rest, held = train.hold_out(round(len(train) * (0.1 if fraction is None else fraction)))
        if len(held):
            splits |= {"train": rest, "validation": held}
            notes.append(f"{len(held)} of the {len(train)} training pictures are held out for validation.")
    splits["train"] = splits["train"].sample(settings.limit)
    if (labels := splits["train"].labels) is not None and (
        unseen := np.setdiff1d(np.arange(len(train.classes)), labels)
    ).size:
        notes.append(f"These classes have no training pictures: {some(train.classes[index] for index in unseen)}.")
    return splits, notes


def load_start(settings: Settings) -> Model | None:
    if settings.start is None:
        return None
    start = load(settings.start)
    if not isinstance(start.network, Network) or len(start.front):
        raise InputError("start must be a run of train or pretrain; for a timm model, give it as the model")
    return start


def _timm_name(settings: Settings) -> str | None:
    return settings.model.removeprefix("timm:") if settings.model.startswith("timm:") else None


def resolve(given: Mapping[str, Any], train: Pictures, start: Model | None, contrastive: bool) -> Settings:
    """The settings with every default filled in, as the run stores them."""
    settings = Settings.of(given)
    if start is not None:
        inherited = {"model": start.origin["name"], **{key: start.origin[key] for key in ("symmetry", *_LAYER_OPTIONS)}}
        for name, value in inherited.items():
            if given.get(name) not in (None, value):
                raise InputError(
                    f"{settings.start} has {name}={value}, so a run that starts from it cannot have {given[name]}"
                )
        if settings.standardize == "data":
            raise InputError(f"{settings.start} has its own normalisation; leave standardize out")
        settings = dataclasses.replace(settings, **inherited)
    size, timm_name = settings.size, _timm_name(settings)
    if size is None and start is not None and start.framing is not None:
        size = start.framing.size[0]
    elif size is None and timm_name:
        from hueproof.models.timm_models import timm_config

        size = timm_config(timm_name)["input_size"][1]
    rate, decay = default_rates(settings.optimizer, pretrained=start is not None or "." in (timm_name or ""))
    return dataclasses.replace(
        settings,
        size=size or min(_LARGEST_DEFAULT_SIDE, train.typical_side()),
        learning_rate=settings.learning_rate or rate,
        weight_decay=decay if settings.weight_decay is None else settings.weight_decay,
        augment=settings.augment or ("crop+flip" if contrastive else "crop"),
    )


def framing_for(side: int) -> Framing:
    return Framing((side, side), round(side / 0.875) if side >= _CROPPED_FROM else side)


def _statistics(train: Pictures, symmetry: Symmetry, side: int) -> dict[str, list[float]]:
    images = to_float(np.concatenate(list(train.sample(512).batches(Framing.square(min(side, 64)), 64, draft=True))))
    if symmetry.group is not None:  # what the filters read: every shifted copy
        images = symmetry.group.shift_images(images[:: symmetry.group.order]).flatten(0, 1)
    std, mean = torch.std_mean(images.double(), (0, 2, 3))
    return {"mean": mean.round(decimals=5).tolist(), "std": std.clamp_min(0.01).round(decimals=5).tolist()}


def build_network(settings: Settings, train: Pictures, classes: tuple[str, ...], start: Model | None) -> Network:
    """The network with its first weights, which depend only on the seed and the architecture."""
    symmetry, timm_name = Symmetry.of(settings.symmetry), _timm_name(settings)
    options = {name: getattr(settings, name) for name in _LAYER_OPTIONS}
    options["size"] = settings.size if timm_name else None
    if start is not None:
        options |= {"mean": start.origin["mean"], "std": start.origin["std"]}
    elif settings.standardize == "data":
        options |= _statistics(train, symmetry, settings.size or 64)
    if settings.head == "permute" and symmetry.group and classes:
        options["slots"] = slots_from_names(classes, symmetry.group)
    torch.manual_seed(settings.seed)
    pretrained = start is None and "." in (timm_name or "")
    network = create_model(settings.model, len(classes), symmetry, pretrained=pretrained, **options)
    if start is not None:
        keeps_head = start.classes == classes
        weights = {key: x for key, x in start.network.state_dict().items() if keeps_head or not key.startswith("head.")}
        try:
            network.load_state_dict(weights, strict=False)
        except RuntimeError:
            raise InputError(f"the weights of {settings.start} do not fit a size of {settings.size} px") from None
    elif pretrained and isinstance(network.head, torch.nn.Linear):
        network.head.reset_parameters()  # the published head's classes are in another order, even if as many
    return network


def describe_invariance(settings: Settings) -> list[str]:
    """Invariance ruins a task where colour is the label, so a run says when it has some."""
    symmetry = Symmetry.of(settings.symmetry)
    ignored = [form for form in symmetry.forms if not (form == "hue" and symmetry.keeps_angle)]
    notes = [f"The model cannot tell pictures apart by {form} shifts alone." for form in ignored]
    if symmetry.group and settings.head in (None, "max", "mean"):
        notes.append(
            f"The model pools over {symmetry.group.name}. If colour is the label, use the head flatten or permute."
        )
    return notes
