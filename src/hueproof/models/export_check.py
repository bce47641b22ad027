"""Comparing an exported file with its model, on pictures that need resizing."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from hueproof.errors import InputError
from hueproof.models.adapters.onnx import open_file
from hueproof.models.model import Model
from hueproof.models.options import Options
from hueproof.models.outputs import Detections
from hueproof.models.probing import made_up_pictures
from hueproof.progress import log

_TOLERANCE = 0.01  # relative; a faithful export is near 1e-5
_EVEN_SIZES = ((96, 128), (160, 96), (64, 192))  # which networks that halve and double their maps all take
_ODD_SIZES = ((127, 129), (101, 75))  # one side of the first stays odd however often it is halved, down or up
_SUREST_BOXES = 20
_TIED = 1e-5  # scores that are nearer than this may come in either order


@dataclass(frozen=True)
class Trials:
    """Pictures to export with, and others with the model's outputs for them.

    A network may take a branch only for sizes that it cannot halve, and an export holds only the branches that its
    example took. So an example of an odd size comes first, if the model takes one.
    """

    examples: list[Tensor]
    pictures: list[Tensor]
    outputs: list[Any]

    @classmethod
    @torch.no_grad()
    def of(cls, model: Model, batch: int | None) -> Trials:
        """`batch` is the batch size, if the file's will be fixed."""
        sizes = list(_EVEN_SIZES)
        if model.framing is not None:
            height, width = model.framing.size
            sizes = [
                (height + 37, width + 60),
                (height, width),
                (2 * height + 9, width + 21),
                (height - height // 3, width),
            ]
        counts = (2, 3, 1, 1)
        example, *pictures = (
            _pictures(model, batch or count, *size) for count, size in zip(counts, sizes, strict=False)
        )
        examples = [example]
        outputs = [model.checked(images) for images in pictures]
        if model.framing is None:
            odd_example, odd = (_pictures(model, batch or 2, *size) for size in _ODD_SIZES)
            with contextlib.suppress(InputError):
                outputs.append(model.checked(odd))
                pictures.append(odd)
                examples.insert(0, odd_example)
        if model.task == "detection" and not any(len(found[0]["scores"]) for found in outputs):
            log.warning(
                f"{model.name} finds nothing in the trial pictures, so check the file on a picture of your own."
            )
        return cls(examples, pictures, outputs)

    def difference(self, path: Path) -> str | None:
        """How the file differs from the model, or None if it does not."""
        try:
            exported = open_file(path, Options()).replace(framing=None)
            outputs = [exported.checked(images) for images in self.pictures]
        except InputError as error:
            return " ".join(str(error).split())[:300]
        for images, wanted, found in zip(self.pictures, self.outputs, outputs, strict=True):
            if isinstance(wanted, Tensor):
                miss = _scores_miss(wanted, found)
            else:
                miss = _boxes_miss(wanted[0], found[0], side=max(images.shape[2:]))
            if not miss < _TOLERANCE:
                return f"the ONNX file differs from it by {miss:.1%} on pictures shaped {tuple(images.shape)}"
        return None


def _pictures(model: Model, count: int, height: int, width: int) -> Tensor:
    """They have grain, since smooth ones would hide a wrong resize. A detector gets a portrait, to find something."""
    grain = torch.rand(count, 3, height, width, generator=torch.Generator().manual_seed(0))
    if model.task != "detection":
        return torch.lerp(made_up_pictures(count, height, width), grain, 0.3)
    from matplotlib.cbook import get_sample_data

    with Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)) as portrait:
        pixels = torch.from_numpy(np.array(portrait.resize((width, height)))).permute(2, 0, 1) / 255
    return torch.lerp(pixels.expand_as(grain), grain, 0.05)


def _scores_miss(wanted: Tensor, found: Tensor) -> float:
    if found.shape != wanted.shape:
        return 1.0
    wanted, found = (scores.nan_to_num(neginf=0) for scores in (wanted, found))
    return float((found - wanted).norm() / wanted.norm().clamp_min(1e-6))


def _boxes_miss(wanted: Detections, found: Detections, side: int) -> float:
    """How far the best score is off, or the surest boxes are from their twins.

    Which of several boxes with one score survives suppression is chance. So tied boxes are left out, and since their
    fate touches a few others, the median counts.
    """
    scores = wanted["scores"]
    if not len(scores) or not len(found["scores"]):
        return float(len(scores) != len(found["scores"]))
    score_miss = float((scores.max() - found["scores"].max()).abs())
    surest = scores.argsort(descending=True)[:_SUREST_BOXES]
    untied = surest[((scores[surest, None] - scores).abs() < _TIED).sum(1) == 1]
    if not len(untied):
        return score_miss
    ours, theirs = (
        torch.cat([each["boxes"] / side, each["labels"][:, None], each["scores"][:, None]], 1)
        for each in (wanted, found)
    )
    return max(score_miss, float(torch.cdist(ours[untied], theirs, p=torch.inf).amin(1).median()))
