"""A trained recogniser of colours, and its part of a run folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import torch
from torch import Tensor

from hueproof.errors import InputError
from hueproof.files import PathLike
from hueproof.models import Model, load
from hueproof.models.store import FORMAT, read_description
from hueproof.object_colors.palettes import Kind, Palette

RECORD = "colors.json"
PRESENT_FROM = 0.55  # the probability from which a sigmoid's colour counts


@dataclass(frozen=True)
class ColorModel:
    """A trained recogniser of colours, as `load_model` opens it.

    Attributes:
        classifier: Gives calibrated logits for crops.
        palette: What its outputs stand for.
        sigmoid: Whether an object can have several colours.
        labelled_by_name: Whether it learned from names. If not, it learned the colours of colour boxes.
    """

    classifier: Model
    palette: Palette
    sigmoid: bool
    labelled_by_name: bool

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.sigmoid else logits.softmax(1)

    def to_json(self) -> dict[str, Any]:
        """What a run stores besides the classifier."""
        return {
            "format": FORMAT,
            "sigmoid": self.sigmoid,
            "labelled_by_name": self.labelled_by_name,
            "palette": {
                "kind": self.palette.kind,
                "shades": self.palette.shades.tolist(),
                "owners": self.palette.owners.tolist(),
            },
        }


def _stored_palette(stored: dict[str, Any], names: tuple[str, ...]) -> Palette:
    shades = torch.tensor(stored["shades"], dtype=torch.float32)
    owners = torch.tensor(stored["owners"])
    if owners.unique_consecutive().tolist() != list(range(len(names))) or shades.shape != (len(owners), 3):
        raise ValueError("its palette does not fit the network")
    return Palette(names, shades, owners, stored["kind"])


def load_model(model: ColorModel | PathLike) -> ColorModel:
    """Open a run of `colors train` once, to give it to `predict` or `score` many times."""
    if isinstance(model, ColorModel):
        return model
    if not (folder := Path(model).expanduser()).is_dir():
        raise InputError(f"{folder} is not a folder")
    record = read_description(folder, RECORD)
    classifier = load(folder)
    try:
        palette = _stored_palette(record["palette"], classifier.classes or ())
        if palette.kind not in get_args(Kind) or not isinstance(record["sigmoid"], bool):
            raise ValueError("it states an unknown kind of palette or activation")
        return ColorModel(classifier, palette, record["sigmoid"], record["labelled_by_name"])
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{folder / RECORD} is damaged: {error}") from None
