"""Checking what a network gives, and bringing it to the one form that its task has."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.errors import InputError

TaskName = Literal["classification", "multilabel", "embedding", "segmentation", "detection"]
Activation = Literal["none", "softmax", "sigmoid"]
Detections = dict[str, Tensor]  # of one picture: `boxes` (N, 4) as corners in px, `labels` (N,) and `scores` (N,)

DETECTION_KEYS = ("boxes", "labels", "scores")
_SUM_TOLERANCE = 4e-3  # probabilities that were once float16 miss 1 by up to about a quarter of this
_LEAST_PROBABILITY = 1e-30
_SURE_LOGIT = 20.0
_LEAST_SIGMOID = 1e-7  # float32 cannot come nearer to 1


def describe(outputs: Any) -> str:
    return str(tuple(outputs.shape)) if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"


def is_bounded(scores: Tensor) -> bool:
    return bool(((scores >= 0) & (scores <= 1)).all())


def sums_to_one(scores: Tensor, tolerance: float = _SUM_TOLERANCE) -> bool:
    """Whether scores (B, K, ...) are the probabilities of classes that exclude each other."""
    if scores.shape[1] == 1 or not (scores >= 0).all():
        return False
    return bool(((scores.float().sum(1) - 1).abs() < tolerance).all())


def are_class_numbers(outputs: Any) -> bool:
    """Whether a network has chosen already: whole numbers (B,) or (B, h, w), perhaps with an axis for one class."""
    if not isinstance(outputs, Tensor) or outputs.is_floating_point() or outputs.dtype == torch.bool:
        return False
    return outputs.ndim in (1, 3) or (outputs.ndim in (2, 4) and outputs.shape[1] == 1)


def logits_of_numbers(numbers: Tensor, classes: Sequence[str] | None) -> Tensor:
    """Logits that are sure of the given classes. The error's message follows the model's name."""
    if classes is None:
        raise InputError("gives the numbers of classes and no scores, so it needs their names; pass --classes")
    if numbers.numel() and not 0 <= numbers.min() <= numbers.max() < len(classes):
        raise InputError(f"gave the classes {int(numbers.min())} to {int(numbers.max())}, but has {len(classes)} names")
    numbers = numbers[:, 0] if numbers.ndim in (2, 4) else numbers
    return F.one_hot(numbers.long(), len(classes)).movedim(-1, 1) * _SURE_LOGIT


def checked_scores(outputs: Any, pictures: int, task: TaskName) -> Tensor:
    """Float32 (B, K), or (B, K, h, w) for segmentation. The error's message follows the model's name."""
    is_batch = isinstance(outputs, Tensor) and outputs.shape[:1] == (pictures,)
    if task == "segmentation":
        if not is_batch or outputs.ndim != 4:
            raise InputError(f"must give a map of scores (B, K, h, w) for each picture, not {describe(outputs)}")
    elif not is_batch or any(side != 1 for side in outputs.shape[2:]):
        raise InputError(
            f"must give one row of scores for each picture, not {describe(outputs)}. "
            "If it is a segmenter or a detector, say so with --task"
        )
    else:
        outputs = outputs[:, None] if outputs.ndim == 1 else outputs.flatten(1)
    if outputs.isnan().any() or outputs.isposinf().any():
        raise InputError("gave scores that are not finite")
    return outputs.float()


def as_logits(scores: Tensor, task: TaskName, activation: Activation | None) -> Tensor:
    """Undo the network's last activation. A single yes-or-no score becomes the logits of no and of yes."""
    is_yes_or_no = scores.shape[1] == 1 or task == "multilabel"
    if activation is None and is_yes_or_no:
        activation = "sigmoid" if is_bounded(scores) else "none"
    elif activation is None:
        activation = "softmax" if sums_to_one(scores) else "none"

    if activation == "softmax" and (scores >= 0).all():
        scores = scores.clamp_min(_LEAST_PROBABILITY).log()
    elif activation == "sigmoid" and is_bounded(scores):
        scores = scores.logit(_LEAST_SIGMOID)
    elif activation != "none" and is_yes_or_no:
        raise InputError("was taken to give probabilities, but gave a score outside [0, 1]; pass --activation none")

    if scores.shape[1] == 1 and task != "multilabel":
        return torch.cat([torch.zeros_like(scores), scores], 1)
    return scores


def checked_detections(outputs: Any, pictures: int, classes: Sequence[str] | None) -> list[Detections]:
    """Only `boxes`, `labels` and `scores`, in float32 and int64. The error's message follows the model's name."""
    if not isinstance(outputs, list | tuple) or len(outputs) != pictures:
        raise InputError(f"must give a list with the detections of each picture, not {describe(outputs)}")
    return [_checked_picture(found, classes) for found in outputs]


def _checked_picture(found: Any, classes: Sequence[str] | None) -> Detections:
    if not isinstance(found, Mapping) or not all(isinstance(found.get(key), Tensor) for key in DETECTION_KEYS):
        raise InputError("must give a dictionary of the tensors boxes, labels and scores for each picture")
    boxes, labels, scores = (found[key] for key in DETECTION_KEYS)
    if boxes.numel() == 0:
        boxes = boxes.reshape(0, 4)
    if boxes.shape[1:] != (4,) or not labels.shape == scores.shape == boxes.shape[:1]:
        shapes = ", ".join(describe(found[key]) for key in DETECTION_KEYS)
        raise InputError(f"must give boxes (N, 4), labels (N,) and scores (N,), not {shapes}")
    if not (boxes.isfinite().all() and scores.isfinite().all()):
        raise InputError("gave boxes or scores that are not finite")
    if len(labels) and labels.min() < 0:
        raise InputError(f"gave the label {int(labels.min())}, and labels start at 0")
    if len(labels) and classes is not None and labels.max() >= len(classes):
        raise InputError(
            f"gave the label {int(labels.max())} but has {len(classes)} class names. "
            "The first name is that of label 0, which is the background in torchvision's detectors"
        )
    return {"boxes": boxes.float(), "labels": labels.long(), "scores": scores.float()}
