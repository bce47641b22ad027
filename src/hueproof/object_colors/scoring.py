"""How well colours are told: accuracy, ROC curves, the error in Lab, and confusions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hueproof.color import ciede2000, delta_e76
from hueproof.data import DataLike
from hueproof.files import PathLike
from hueproof.object_colors import truth
from hueproof.object_colors.loading import load_objects
from hueproof.object_colors.losses import multi_hot
from hueproof.object_colors.model import PRESENT_FROM, ColorModel, load_model
from hueproof.object_colors.palettes import Palette, PaletteLike
from hueproof.object_colors.prediction import Method, read_colors
from hueproof.tasks.statistics import calibration_error, confusions

_FINE_LEVELS, _COARSE_LEVELS = 1 << 16, 200
_WIDEST_LOGIT = 64.0
_ERROR_EDGES = np.arange(0, 105, 5)


@dataclass
class LabError:
    """From the first answer to the nearest true colour. `shares` are of objects, in steps of 5; the last is open."""

    mean: float
    median: float
    mean_ciede2000: float
    shares: list[float]


@dataclass
class ColorScore:
    """An answer is right if its first colour is one of the object's.

    `auc` is over all pairs of an object and a class. `coarse_auc` takes the uncalibrated outputs at 200 evenly spaced
    thresholds, as TensorFlow does, and so cannot tell apart probabilities below 0.005.
    """

    data: str
    split: str
    objects: int
    accuracy: float
    all_colors_accuracy: float  # every colour found, and no other
    unsure: float  # the share with a confidence under 0.5
    accuracy_when_sure: float | None
    calibration_error: float
    auc: float
    coarse_auc: float
    lab_error: LabError | None
    recall: dict[str, float]
    classes: list[str]
    confusions: list[list[int]]  # rows of (true, predicted, count)
    thresholded_confusions: list[list[int]]  # likewise, for every class whose probability reaches 0.55
    roc: list[tuple[float, float]]  # false and true positive rates
    notes: list[str]


class _Roc:
    """Counts of wrong and of right pairs at each level of score, so that memory does not grow with the objects."""

    def __init__(self, levels: int) -> None:
        self.counts = torch.zeros(2, levels, dtype=torch.long)

    def add(self, fractions: Tensor, hits: Tensor) -> None:
        levels = self.counts.shape[1]
        index = (fractions * levels).long().clamp(0, levels - 1) + levels * hits.long()
        self.counts += index.flatten().bincount(minlength=2 * levels).view(2, -1)

    def curve(self) -> np.ndarray:
        reached = np.pad(self.counts.flip(1).cumsum(1).numpy(), ((0, 0), (1, 0)))
        return reached / reached[:, -1:].clip(1)

    def area(self) -> float:
        false, true = self.curve()
        return float(np.trapezoid(true, false))


def _lab_error(found: Tensor, true: Tensor) -> LabError:
    errors = delta_e76(found[:, None], true).amin(1).numpy()
    shares = np.histogram(errors.clip(max=_ERROR_EDGES[-1]), _ERROR_EDGES)[0] / len(errors)
    perceived = float(ciede2000(found[:, None], true).amin(1).mean())
    return LabError(float(errors.mean()), float(np.median(errors)), perceived, shares.tolist())


def score(
    model: ColorModel | PathLike | None,
    data: DataLike,
    *,
    split: str | None = None,
    palette: Palette | PaletteLike | None = None,
    method: Method | None = None,
) -> ColorScore:
    """Score a run of `colors train`, or with None, the measurement that `palette` and `method` describe.

    By default the test split is used, and then validation.
    """
    dataset, trained = load_objects(data), None if model is None else load_model(model)
    split, objects = dataset.pick(split)
    names, readings = read_colors(objects, trained, palette, method)
    named = names.kind == "named" and (trained.labelled_by_name if trained else objects.names() is not None)
    known = truth.by_name(objects, names.names) if named else truth.by_color_boxes(objects, names)
    fine, coarse, rows, above, done = _Roc(_FINE_LEVELS), _Roc(_COARSE_LEVELS), list[Any](), [], 0
    for reading in readings:
        hits = multi_hot(known.labels[done : done + len(reading.classes)], len(names.names)).bool()
        raw = reading.probabilities
        if trained and reading.logits is not None:
            scale, shift = trained.classifier.network.get_buffer("calibration").cpu()
            raw = trained.probabilities((reading.logits - shift) / scale)
        fine.add(
            reading.probabilities.double().logit().clamp(-_WIDEST_LOGIT, _WIDEST_LOGIT) / (2 * _WIDEST_LOGIT) + 0.5,
            hits,
        )
        coarse.add(raw, hits)
        complete = (
            multi_hot(reading.classes.where(reading.present, reading.classes[:, :1]), hits.shape[1]) == hits
        ).all(1)
        rows.append((reading.classes[:, 0], reading.confidence[:, 0], reading.lab[:, 0], complete))
        owners, passing = (reading.probabilities >= PRESENT_FROM).nonzero().T
        pairs = hits[owners].nonzero()
        above.append(torch.stack([pairs[:, 1], passing[pairs[:, 0]]]))
        done += len(hits)
    answers, confidence, lab, complete = map(torch.cat, zip(*rows, strict=True))
    right, sure = (answers[:, None] == known.labels).any(1).numpy(), (confidence >= 0.5).numpy()
    true = torch.where(torch.from_numpy(right), answers, known.labels[:, 0]).numpy()
    curve = np.unique(fine.curve().round(3).T, axis=0)
    return ColorScore(
        data=dataset.name,
        split=split,
        objects=len(objects),
        accuracy=float(right.mean()),
        all_colors_accuracy=float(complete.double().mean()),
        unsure=float(1 - sure.mean()),
        accuracy_when_sure=float(right[sure].mean()) if sure.any() else None,
        calibration_error=calibration_error(confidence.numpy(), right),
        auc=fine.area(),
        coarse_auc=coarse.area(),
        lab_error=None if known.lab is None else _lab_error(lab, known.lab),
        recall={names.names[label]: float(right[true == label].mean()) for label in np.unique(true)},
        classes=list(names.names),
        confusions=confusions(true, answers.numpy()),
        thresholded_confusions=confusions(*torch.cat(above, 1).numpy()),
        roc=[(x, y) for x, y in curve.tolist()],
        notes=dataset.notes()
        + truth.derived_note(known.derived)
        + ["These are training objects."] * (split == "train" and trained is not None),
    )
