"""The settings of a training run. This module imports no PyTorch, so that `--help` is quick."""

import dataclasses
import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from hueproof.errors import InputError, unknown
from hueproof.files import PathLike, read_text

Method = Literal["simclr", "moco", "simsiam"]
Weighting = Literal["none", "a", "b", "c", "d", "e", "triple"]

_LOWEST = {
    "size": 1, "epochs": 1, "batch_size": 2, "final_batch_size": 2, "score_every": 1, "limit": 2, "weight_decay": 0,
    "hue_jitter": 0, "seed": 0, "validation_fraction": 0, "label_smoothing": 0,
}  # fmt: skip
_HIGHEST = {"hue_jitter": 180, "validation_fraction": 0.5, "label_smoothing": 0.9, "seed": 2**32 - 1}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to train.

    Args:
        model: An architecture (see `hueproof models`), or timm:NAME. A timm name with a tag, such as
            timm:resnet18.a1_in1k, starts from those weights.
        symmetry: Such as none, hue3, hue, sat, wb or hue3+sat3.
        size: The side of the square input in px. By default, the pictures' usual shorter side, up to 224.
        epochs: Passes over the training pictures.
        batch_size: Pictures in a step, over all processes together.
        final_batch_size: Grow the batch geometrically to this size by the last epoch.
        learning_rate: The schedule's peak. By default 0.002 for Adam, 0.1 for SGD, and a tenth of that for a
            pretrained start.
        optimizer: SGD has Nesterov momentum 0.9. Adam adds the decay to the gradient, and AdamW to the step.
        schedule: How the learning rate changes.
        weight_decay: By default 0.05 for AdamW, 1e-5 for Adam and 5e-4 for SGD.
        label_smoothing: The share of each label that is spread over all classes.
        augment: Random crops, and mirroring, which suits objects but not writing. By default crop for `train`, and
            crop+flip for `pretrain`.
        hue_jitter: Turn each picture's hue at random, by up to this many degrees either way. 180 is the full circle.
        jitter: Other random shifts, as ACTION=LOW..HIGH or ACTION=MOST joined by commas, such as
            sat=-0.2..0.4,exposure=1.
        standardize: Normalise by fixed values (or a timm model's own), or by the training pictures' mean and deviation.
        seed: Fixes the first weights, the order of pictures and their augmentation.
        validation_fraction: The share of training pictures to hold out when the data has no validation split. By
            default 0.1.
        limit: Train on at most this many pictures.
        score_every: Epochs between scorings of the whole training and validation sets.
        start: A run whose architecture and weights to start from, such as a pretrained one.
        precision: The arithmetic of the forward pass.
        tensorboard: Also write TensorBoard logs into the run.
        separable: Factor each group filter into a spatial kernel and one weight for each element.
        width: Channels in the first stage. By default, as many as keep the plain network's parameter count.
        stages: Keep the group for only this many stages.
        norm: The kind of normalisation layer. By default the architecture's own.
        stem: A large stem quarters the picture's sides, and a small one keeps them.
        head: What to do with the group. max (the default) and mean ignore the colour shift; flatten can read it; and
            permute shares weights among classes such as "red seven" and "green seven".
    """

    model: str = "resnet18"
    symmetry: str = "none"
    size: int | None = None
    epochs: int = 30
    batch_size: int = 64
    final_batch_size: int | None = None
    learning_rate: float | None = None
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    schedule: Literal["one-cycle", "cosine", "step", "constant"] = "one-cycle"
    weight_decay: float | None = None
    label_smoothing: float = 0.0
    augment: Literal["none", "crop", "crop+flip"] | None = None
    hue_jitter: float = 0.0
    jitter: str | None = None
    standardize: Literal["fixed", "data"] = "fixed"
    seed: int = 0
    validation_fraction: float | None = None
    limit: int | None = None
    score_every: int = 1
    start: str | None = None
    precision: Literal["float32", "bfloat16"] = "float32"
    tensorboard: bool = False
    separable: bool = True
    width: float | None = None
    stages: int | None = None
    norm: Literal["batch", "layer", "instance", "none"] | None = None
    stem: Literal["large", "small"] | None = None
    head: Literal["max", "mean", "flatten", "permute"] | None = None

    def __post_init__(self) -> None:
        _check_fields(self, Settings)
        self.jitter_bounds()

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Settings":
        _check_names(cls, given)
        return cls(**given)

    def jitter_bounds(self) -> dict[str, tuple[float, float]]:
        bounds = {"hue": (-self.hue_jitter, self.hue_jitter)} if self.hue_jitter else {}
        for term in self.jitter.split(",") if self.jitter else ():
            name, _, amounts = term.strip().partition("=")
            low, dots, high = amounts.partition("..")
            if name.strip() in bounds:
                raise InputError(f"jitter for {name} is given twice")
            try:
                bounds[name.strip()] = (float(low), float(high)) if dots else (-float(low), float(low))
            except ValueError:
                raise InputError(f"jitter {term!r} should look like sat=0.3 or sat=-0.2..0.4") from None
        return bounds


@dataclass(frozen=True, kw_only=True)
class ColorSettings:
    """How to train a recogniser of colours.

    Args:
        model: The backbone: an architecture such as resnet10, or timm:NAME. A timm name with a tag downloads its
            pretrained weights.
        palette: basic, rgb8, lab810, ab81, or a CSV or JSON file of names and hex values. By default, the names in the
            data.
        head: An equivariant head shares what it learns among all hues, which helps where some paints are rare.
        balance: Answer a rare name as readily as a common one. An equivariant head always does.
        activation: softmax tells one colour, and sigmoid several. By default, sigmoid if any object has several.
        weighting: Weights for the sigmoid's loss, by each class's distance from the truth.
        soft_labels: Spread each label over its neighbours, with this deviation in Lab, such as 20.9.
        size: Crops are squashed to a square with this side in px.
        epochs: Passes over the training objects.
        batch_size: Objects in a step.
        learning_rate: The schedule's peak. A pretrained backbone gets a quarter of it.
        seed: Fixes the first weights, the order of objects and their augmentation.
        validation_fraction: The share of pictures that calibrates the confidence, when the data has no validation
            split. By default 0.05.
        limit: Train on at most this many pictures.
    """

    model: str = "timm:convnext_atto.d2_in1k"
    palette: str | None = None
    head: Literal["plain", "equivariant"] = "plain"
    balance: bool = False
    activation: Literal["softmax", "sigmoid"] | None = None
    weighting: Weighting = "none"
    soft_labels: float | None = None
    size: int = 112
    epochs: int = 10
    batch_size: int = 48
    learning_rate: float = 0.002
    seed: int = 0
    validation_fraction: float | None = None
    limit: int | None = None

    def __post_init__(self) -> None:
        _check_fields(self, ColorSettings)
        if self.size < 16:
            raise InputError(f"size must be at least 16, not {self.size}")

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "ColorSettings":
        _check_names(cls, given)
        return cls(**given)


def _check_names(kind: Any, given: Mapping[str, Any]) -> None:
    names = [field.name for field in dataclasses.fields(kind)]
    if wrong := [name for name in given if name not in names]:
        raise unknown("setting", wrong[0], names)


def _check_fields(settings: object, kind: Any) -> None:
    for field in dataclasses.fields(kind):
        name, value = field.name, getattr(settings, field.name)
        _check_type(name, value, field.type)
        if value is not None and name in _LOWEST and not _LOWEST[name] <= value <= _HIGHEST.get(name, math.inf):
            limits = f"from {_LOWEST[name]} to {_HIGHEST[name]}" if name in _HIGHEST else f"at least {_LOWEST[name]}"
            raise InputError(f"{name} must be {limits}, not {value}")
        if value is not None and name in ("learning_rate", "soft_labels") and value <= 0:
            raise InputError(f"{name} must be above 0, not {value}")


def _check_type(name: str, value: Any, annotation: Any) -> None:
    kinds = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    if value is None and NoneType in kinds:
        return
    if get_origin(kinds[0]) is Literal:
        if value not in get_args(kinds[0]):
            raise unknown(name, str(value), get_args(kinds[0]))
    elif not (
        isinstance(value, int | float) and math.isfinite(value) if kinds[0] is float else isinstance(value, kinds[0])
    ) or isinstance(value, bool) != (kinds[0] is bool):
        wanted = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}[kinds[0]]
        raise InputError(f"{name} must be {wanted}, not {value!r}")


def read_settings(path: PathLike) -> dict[str, Any]:
    """The settings in a TOML file, checked. Keys may be spelled with hyphens, as on the command line."""
    try:
        document = tomllib.loads(read_text(Path(path).expanduser()))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    given = {key.replace("-", "_"): value for key, value in document.items()}
    try:
        if len(given) < len(document):
            raise InputError("a setting is given twice")
        Settings.of(given)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return given
