"""How well colours are told: accuracy, ROC curves, the error in Lab, and confusions."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hueproof.color import ciede2000, delta_e76
from hueproof.data import Splits
from hueproof.object_colors import truth
from hueproof.object_colors.answers import SURE_FROM
from hueproof.object_colors.candidates import Candidates, ColorReader
from hueproof.object_colors.losses import multi_hot
from hueproof.object_colors.objects import Objects
from hueproof.object_colors.recogniser import PRESENT_FROM, ColorModel
from hueproof.tasks.statistics import calibration_error, confusions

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
    """How well colours were told on a split of a data set. An answer is right if its first colour is the object's.

    Attributes:
        all_colors_accuracy: The share of objects for which every colour was found, and no other.
        unsure: The share of answers with a confidence under 0.5.
        auc: The area under `roc`, over all pairs of an object and a class.
        coarse_auc: The same for the uncalibrated outputs at 200 even thresholds, as TensorFlow measures it. It cannot
            tell apart probabilities below 0.005.
        lab_error: None unless the objects have colour boxes, or the palette needs them.
        confusions: Rows of (true, predicted, count).
        thresholded_confusions: The same for every class whose probability reaches 0.55.
        roc: Pairs of a false and a true positive rate.
    """

    data: str
    split: str
    objects: int
    accuracy: float
    all_colors_accuracy: float
    unsure: float
    accuracy_when_sure: float | None
    calibration_error: float
    auc: float
    coarse_auc: float
    lab_error: LabError | None
    recall: dict[str, float]
    classes: list[str]
    confusions: list[list[int]]
    thresholded_confusions: list[list[int]]
    roc: list[tuple[float, float]]
    notes: list[str]


class _Roc:
    """Counts of wrong and of right pairs at each level of score, so that memory does not grow with the objects."""

    def __init__(self, levels: int) -> None:
        self.counts = torch.zeros(2, levels, dtype=torch.long)

    def add(self, fractions: Tensor, is_true: Tensor) -> None:
        levels = self.counts.shape[1]
        index = (fractions * levels).long().clamp(0, levels - 1) + levels * is_true.long()
        self.counts += index.flatten().bincount(minlength=2 * levels).view(2, -1)

    def curve(self) -> np.ndarray:
        """The false and the true positive rates, (2, levels + 1)."""
        reached = np.pad(self.counts.flip(1).cumsum(1).numpy(), ((0, 0), (1, 0)))
        return reached / reached[:, -1:].clip(1)

    def area(self) -> float:
        false, true = self.curve()
        return float(np.trapezoid(true, false))


class _Tally:
    """What is kept of each batch of candidates."""

    def __init__(self, model: ColorModel | None) -> None:
        self.model = model
        self.fine = _Roc(levels=1 << 16)
        self.coarse = _Roc(levels=200)
        self.firsts: list[tuple[Tensor, Tensor, Tensor]] = []  # class, confidence and shade
        self.complete: list[Tensor] = []
        self.passing_pairs: list[Tensor] = []  # (2, M) of a true class, and one that reached the threshold

    def _uncalibrated(self, batch: Candidates) -> Tensor:
        if self.model is None or batch.logits is None:
            return batch.probabilities
        scale, shift = self.model.classifier.network.get_buffer("calibration").cpu()
        return self.model.probabilities((batch.logits - shift) / scale)

    def add(self, batch: Candidates, labels: Tensor) -> None:
        classes = batch.probabilities.shape[1]
        is_true = multi_hot(labels, classes).bool()
        # Levels that are even in the logit tell apart the tiny probabilities of most classes.
        logits = batch.probabilities.double().logit().clamp(-_WIDEST_LOGIT, _WIDEST_LOGIT)
        self.fine.add(logits / (2 * _WIDEST_LOGIT) + 0.5, is_true)
        self.coarse.add(self._uncalibrated(batch), is_true)
        self.firsts.append((batch.classes[:, 0], batch.confidence[:, 0], batch.lab[:, 0]))
        is_answered = multi_hot(batch.classes.where(batch.present, batch.classes[:, :1]), classes)
        self.complete.append((is_answered == is_true).all(1))
        owners, passing = (batch.probabilities >= PRESENT_FROM).nonzero().T
        which, true = is_true[owners].nonzero().T
        self.passing_pairs.append(torch.stack([true, passing[which]]))


def _lab_error(found: Tensor, true: Tensor) -> LabError:
    errors = delta_e76(found[:, None], true).amin(1).numpy()
    counts, _ = np.histogram(errors.clip(max=_ERROR_EDGES[-1]), _ERROR_EDGES)
    return LabError(
        mean=float(errors.mean()),
        median=float(np.median(errors)),
        mean_ciede2000=float(ciede2000(found[:, None], true).amin(1).mean()),
        shares=(counts / len(errors)).tolist(),
    )


def _known(objects: Objects, reader: ColorReader) -> truth.Truth:
    goes_by_name = reader.model.labelled_by_name if reader.model else objects.names() is not None
    if reader.palette.has_words and goes_by_name:
        return truth.Truth(truth.by_name(objects, reader.palette.names).labels, truth.measured(objects))
    return truth.by_color_boxes(objects, reader.palette)


def evaluate(reader: ColorReader, data: Splits[Objects], split: str | None) -> ColorScore:
    """By default the test split is scored, or else validation."""
    split, objects = data.pick(split)
    known = _known(objects, reader)
    tally = _Tally(reader.model)
    done = 0
    for batch in reader.read(objects):
        tally.add(batch, known.labels[done : done + len(batch.classes)])
        done += len(batch.classes)

    answers, confidence, shades = map(torch.cat, zip(*tally.firsts, strict=True))
    is_right = (answers[:, None] == known.labels).any(1).numpy()
    is_sure = (confidence >= SURE_FROM).numpy()
    true = np.where(is_right, answers.numpy(), known.labels[:, 0].numpy())  # of several, the one that was found
    names = reader.palette.names
    notes = data.notes() + truth.derived_notes(known.derived)
    if split == "train" and reader.model is not None:
        notes.append("These are training objects.")
    return ColorScore(
        data=data.name,
        split=split,
        objects=len(objects),
        accuracy=float(is_right.mean()),
        all_colors_accuracy=float(torch.cat(tally.complete).double().mean()),
        unsure=float(1 - is_sure.mean()),
        accuracy_when_sure=float(is_right[is_sure].mean()) if is_sure.any() else None,
        calibration_error=calibration_error(confidence.numpy(), is_right),
        auc=tally.fine.area(),
        coarse_auc=tally.coarse.area(),
        lab_error=None if known.lab is None else _lab_error(shades, known.lab),
        recall={names[label]: float(is_right[true == label].mean()) for label in np.unique(true)},
        classes=list(names),
        confusions=confusions(true, answers.numpy()),
        thresholded_confusions=confusions(*torch.cat(tally.passing_pairs, 1).numpy()),
        roc=[(x, y) for x, y in np.unique(tally.fine.curve().round(3).T, axis=0).tolist()],
        notes=notes,
    )
