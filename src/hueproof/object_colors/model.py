"""A trained recogniser of colours, and its part of a run folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hueproof.errors import InputError
from hueproof.files import PathLike
from hueproof.models import Model, load
from hueproof.models.store import FORMAT, read_description
from hueproof.object_colors.palettes import Palette

RECORD = "colors.json"
PRESENT_FROM = 0.55  # the probability from which a sigmoid's colour counts


@dataclass(frozen=True)
class ColorModel:
    """`classifier` gives calibrated logits for crops. Without `labelled_by_name`, its truth is that of colour boxes."""

    classifier: Model
    palette: Palette
    sigmoid: bool
    labelled_by_name: bool

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.sigmoid else logits.softmax(1)

    def to_json(self) -> dict[str, Any]:
        palette = {
            "kind": self.palette.kind,
            "shades": self.palette.shades.tolist(),
            "owners": self.palette.owners.tolist(),
        }
        return {
            "format": FORMAT,
            "sigmoid": self.sigmoid,
            "labelled_by_name": self.labelled_by_name,
            "palette": palette,
        }


def load_model(model: ColorModel | PathLike) -> ColorModel:
    """Open a run of `colors train`."""
    if isinstance(model, ColorModel):
        return model
    if not (folder := Path(model).expanduser()).is_dir():
        raise InputError(f"{folder} is not a folder")
    record, classifier = read_description(folder, RECORD), load(folder)
    try:
        stored, names = record["palette"], classifier.classes or ()
        palette = Palette(names, torch.tensor(stored["shades"]), torch.tensor(stored["owners"]), stored["kind"])
        if palette.owners.unique_consecutive().tolist() != list(range(len(names))) or palette.shades.shape != (
            len(palette.owners),
            3,
        ):
            raise ValueError("its palette does not fit the network")
        return ColorModel(classifier, palette, record["sigmoid"], record["labelled_by_name"])
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{folder / RECORD} is damaged: {error}") from None
