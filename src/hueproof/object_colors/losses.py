"""Labels and weights over a palette, as in Lapin's study of car colours.

The study draws its weights and gives no formulas, so these are our reading of them.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.settings import Weighting

# Deviations in Lab.
_WIDE = 41.9
_NARROW = 10.5

_PEAK_AT_TRUTH = {"a": 0.0, "c": 0.5, "d": 1.0}


def _bell(distances: Tensor, sigma: float) -> Tensor:
    return torch.exp(-0.5 * (distances / sigma).square())


def class_weights(distances: Tensor, between: Tensor, weighting: Weighting) -> Tensor:
    """Each class's weight (B, N), from its distance to the nearest true class, and those `between` classes (N, N)."""
    near = _bell(distances, _WIDE)
    if weighting in _PEAK_AT_TRUTH:
        return 1 - near + _PEAK_AT_TRUTH[weighting] * _bell(distances, _NARROW)
    if weighting == "b":
        return near
    if weighting == "e":
        return near + 0.1 * _bell(distances.amax(1, keepdim=True) - distances, _WIDE)
    if weighting == "triple":
        furthest_pair = list(divmod(int(between.argmax()), len(between)))
        away = distances[:, furthest_pair]
        heights = 0.8 * away / away.amax(1, keepdim=True).clamp_min(1e-6)
        return near + heights @ _bell(between[furthest_pair], _WIDE)
    return torch.ones_like(distances)


def multi_hot(labels: Tensor, classes: int) -> Tensor:
    """(B, classes) from rows (B, K) of class numbers. An object with fewer than K colours repeats one."""
    return torch.zeros(len(labels), classes, device=labels.device).scatter_(1, labels, 1.0)


@dataclass(frozen=True)
class ColorLoss:
    """Cross-entropy over a palette, from logits (B, N) and labels (B, K)."""

    between: Tensor  # distances (N, N) in Lab between the classes
    sigmoid: bool
    weighting: Weighting = "none"
    soft_labels: float | None = None  # their deviation in Lab
    smoothing: float = 0.0

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        between = self.between.to(logits.device)
        distances = between[labels].amin(1)
        targets = _bell(distances, self.soft_labels) if self.soft_labels else multi_hot(labels, len(between))
        if not self.sigmoid:
            return F.cross_entropy(logits, F.normalize(targets, p=1), label_smoothing=self.smoothing)
        weights = class_weights(distances, between, self.weighting)
        return F.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum") / len(logits)
