"""The settings of a training run. This module imports no PyTorch, so that `--help` is quick."""

import dataclasses
import functools
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from annotated_types import Ge, Gt, Interval

from hueproof.errors import InputError, unknown
from hueproof.files import PathLike, read_text

Method = Literal["simclr", "moco", "simsiam"]
Against = Literal["camera", "stain"]
Weighting = Literal["none", "a", "b", "c", "d", "e", "triple"]

Count = Annotated[int, Ge(1)]
Several = Annotated[int, Ge(2)]
Positive = Annotated[float, Gt(0)]
Seed = Annotated[int, Interval(ge=0, lt=2**32)]
HeldOutShare = Annotated[float, Interval(ge=0, le=0.5)]


@functools.cache
def _validator(kind: Any) -> Any:
    import pydantic  # here, because `--help` makes no settings

    fields: dict[str, Any] = {field.name: (field.type, ...) for field in dataclasses.fields(kind)}
    return pydantic.create_model(kind.__name__, __config__={"strict": True, "allow_inf_nan": False}, **fields)


@dataclass(frozen=True, kw_only=True)
class CheckedSettings:
    """Settings whose values are checked against their annotations, without any conversion."""

    def __post_init__(self) -> None:
        from pydantic import ValidationError

        try:
            kind: Any = type(self)
            _validator(kind).model_validate(vars(self))
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"{fault['loc'][0]}{fault['msg'].removeprefix('Input')}, not {fault['input']!r}") from None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """The settings that `given` names. A path counts as its text."""
        names = [field.name for field in dataclasses.fields(cls)]
        if wrong := [name for name in given if name not in names]:
            raise unknown("setting", wrong[0], names)
        return cls(**paths_as_text(given))


def paths_as_text(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in given.items()}


@dataclass(frozen=True, kw_only=True)
class Settings(CheckedSettings):
    """The model, the optimiser and the augmentation of a run of `train` or `pretrain`.

    Args:
        model: An architecture (see `hueproof models`), or timm:NAME. A timm name with a tag, such as
            timm:resnet18.a1_in1k, starts from those weights.
        symmetry: Such as light, wb, hue3, hue, sat or hue3+sat3. By default none, or light for a segmenter that is
            trained against camera.
        against: Train for the shifts of real cameras and light, or of stains and scanners.
        by: A column or folder level, such as slide. Validation takes whole groups of it, and each group is scored.
        balance: Make every class count alike, however few pictures it has. It is on by default only against stain.
        size: The side of the square input in px, or a segmenter's shorter side. By default it follows the pictures.
        crop: The central share of the shorter side that a classifier sees. By default 0.875, or all for a size under
            48 px, or 0.6 against stain on patches of 64 to 128 px, which are cut around what they label.
        epochs: Passes over the training pictures. By default 30. To fine-tune, it follows their number.
        batch_size: Pictures in a step, over all processes together. By default 64, or 32 to fine-tune, or 8 to segment.
        final_batch_size: Grow the batch geometrically to this size by the last epoch.
        learning_rate: The schedule's peak. By default it suits the optimiser, the model and its first weights.
        backbone_rate: The backbone's learning rate, as a share of that of the new layers on top of it.
        optimizer: SGD has Nesterov momentum 0.9. Adam adds the decay to the gradient, and AdamW to the step.
        schedule: How the learning rate changes.
        weight_decay: By default 0.05 for AdamW, 1e-5 for Adam and 5e-4 for SGD.
        label_smoothing: The share of each label that is spread over all classes.
        augment: Random crops; mirroring, which suits objects but not writing; and quarter turns, which suit tissue. By
            default crop for a classifier, crop+flip for a segmenter and `pretrain`, and crop+turn against stain.
        hue_jitter: Turn each picture's hue at random, by up to this many degrees either way. 180 is the full circle.
        jitter: Other random shifts, as ACTION=LOW..HIGH or ACTION=MOST joined by commas, such as
            sat=-0.2..0.4,exposure=1.
        standardize: Normalise by fixed values (or a timm model's own), or by the training pictures' mean and deviation.
        seed: Fixes the first weights, the order of pictures and their augmentation.
        validation_fraction: The share of training pictures to hold out when the data has no validation split. By
            default 0.1.
        limit: Train on at most this many pictures.
        score_every: Epochs between scorings of the whole training and validation sets. By default 1, and a
            third of the run to fine-tune or to segment.
        start: A run whose architecture and weights to start from, such as a pretrained one.
        precision: The arithmetic of training steps. By default float32, and bfloat16 to fine-tune a plain network
            where the hardware has it.
        tensorboard: Also write TensorBoard logs into the run.
        separable: Factor each group filter into a spatial kernel and one weight for each element.
        width: Channels in the first stage. By default, as many as keep the plain network's parameter count.
        stages: Keep the group for only this many stages.
        norm: The kind of normalisation layer; pixel is layer norm over each pixel's channels. By default the
            architecture's own.
        stem: A large stem quarters the picture's sides, and a small one keeps them.
        head: What to do with the group. max (the default) and mean ignore the colour shift; flatten can read it; and
            permute shares weights among classes such as "red seven" and "green seven".
    """

    model: str = "resnet18"
    symmetry: str = "none"
    against: Against | None = None
    by: str | int | None = None
    balance: bool | None = None
    size: Count | None = None
    crop: Annotated[float, Interval(ge=0.2, le=1)] | None = None
    epochs: Count | None = None
    batch_size: Several | None = None
    final_batch_size: Several | None = None
    learning_rate: Positive | None = None
    backbone_rate: Positive | None = None
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    schedule: Literal["one-cycle", "cosine", "step", "constant"] = "one-cycle"
    weight_decay: Annotated[float, Ge(0)] | None = None
    label_smoothing: Annotated[float, Interval(ge=0, le=0.9)] = 0.0
    augment: Literal["none", "crop", "crop+flip", "crop+turn"] | None = None
    hue_jitter: Annotated[float, Interval(ge=0, le=180)] = 0.0
    jitter: str | None = None
    standardize: Literal["fixed", "data"] = "fixed"
    seed: Seed = 0
    validation_fraction: HeldOutShare | None = None
    limit: Several | None = None
    score_every: Count | None = None
    start: str | None = None
    precision: Literal["float32", "bfloat16"] | None = None
    tensorboard: bool = False
    separable: bool = True
    width: float | None = None
    stages: int | None = None
    norm: Literal["batch", "layer", "pixel", "instance", "none"] | None = None
    stem: Literal["large", "small"] | None = None
    head: Literal["max", "mean", "flatten", "permute"] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.jitter_bounds()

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
class ColorSettings(CheckedSettings):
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
    soft_labels: Positive | None = None
    size: Annotated[int, Ge(16)] = 112
    epochs: Count = 10
    batch_size: Several = 48
    learning_rate: Positive = 0.002
    seed: Seed = 0
    validation_fraction: HeldOutShare | None = None
    limit: Several | None = None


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
