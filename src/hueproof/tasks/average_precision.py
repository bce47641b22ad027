"""COCO's average precision. pycocotools matches the boxes; the averaging here also takes weights, for intervals."""

from dataclasses import dataclass

import numpy as np
from pycocotools.cocoeval import COCOeval

from hueproof.data.annotations import Boxes

_RECALL_STEPS = np.linspace(0, 1, 101)
_MOST_DETECTIONS = 100  # of a class in a picture
_ANY_AREA = [0, float("inf")]
_MOST_CELLS = 1 << 22  # of weights by detections, held at once


@dataclass(frozen=True)
class Detections:
    """What a detector found in one picture."""

    corners: np.ndarray  # (N, 4) as left, top, right and bottom, in px
    labels: np.ndarray
    scores: np.ndarray

    def take(self, chosen: np.ndarray) -> Detections:
        return Detections(self.corners[chosen], self.labels[chosen], self.scores[chosen])


@dataclass(frozen=True)
class Matches:
    """One picture's detections, each right, wrong or ignored at each of COCO's ten thresholds of overlap."""

    labels: np.ndarray
    scores: np.ndarray
    right: np.ndarray  # (N, thresholds)
    wrong: np.ndarray
    wanted: np.ndarray  # the class of each labelled object that is no crowd


def _annotations(corners: np.ndarray, **columns: np.ndarray) -> list[dict[str, object]]:
    extents = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).tolist()
    return [
        {"id": row + 1, "bbox": box, "area": 1, **{name: values[row] for name, values in columns.items()}}
        for row, box in enumerate(extents)
    ]


def match(found: Detections, truth: Boxes) -> Matches:
    evaluator = COCOeval(iouType="bbox")
    order = np.argsort(-found.scores, kind="stable")
    right = np.zeros((len(order), len(evaluator.params.iouThrs)), bool)
    wrong = np.zeros_like(right)
    for label in np.unique(found.labels):
        rows = order[found.labels[order] == label][:_MOST_DETECTIONS]
        objects = truth.labels == label
        if not objects.any():
            wrong[rows] = True
            continue
        crowds = truth.crowds[objects].astype(int)
        evaluator._gts[0, label] = _annotations(truth.corners[objects], iscrowd=crowds, ignore=crowds)
        evaluator._dts[0, label] = _annotations(found.corners[rows], score=found.scores[rows])
        evaluator.ious = {(0, label): evaluator.computeIoU(0, label)}
        outcome = evaluator.evaluateImg(0, label, _ANY_AREA, _MOST_DETECTIONS)
        counted = ~outcome["dtIgnore"].T.astype(bool)
        right[rows] = counted & (outcome["dtMatches"].T > 0)
        wrong[rows] = counted & (outcome["dtMatches"].T == 0)
    return Matches(found.labels, found.scores, right, wrong, truth.labels[~truth.crowds.astype(bool)])


def _average_precision(right: np.ndarray, wrong: np.ndarray, weights: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """AP (R, thresholds) of ranked detections (N, thresholds), with weights (R, N) and so many objects (R,) to find."""
    found = (weights[:, None] * right.T).cumsum(2)
    mistaken = (weights[:, None] * wrong.T).cumsum(2)
    precision = found / np.maximum(found + mistaken, 1e-30)
    best_from_here = np.maximum.accumulate(precision[..., ::-1], 2)[..., ::-1]
    steps_reached = np.searchsorted(_RECALL_STEPS, found / objects[:, None, None], side="right")
    return (best_from_here * np.diff(steps_reached, axis=2, prepend=0)).sum(2) / len(_RECALL_STEPS)


def average_precisions(pictures: np.ndarray, weights: np.ndarray) -> dict[int, np.ndarray]:
    """AP (R, thresholds) of each class that has objects, from each picture's `Matches` and weights (R, pictures)."""
    labels, scores, right, wrong, wanted = (
        np.concatenate([getattr(matches, column) for matches in pictures])
        for column in ("labels", "scores", "right", "wrong", "wanted")
    )
    found_in = np.repeat(np.arange(len(pictures)), [len(matches.labels) for matches in pictures])
    wanted_in = np.repeat(np.arange(len(pictures)), [len(matches.wanted) for matches in pictures])
    ranking = np.argsort(-scores, kind="stable")
    results = {}
    for label in np.unique(wanted).tolist():
        rows = ranking[labels[ranking] == label]
        rows = rows[: np.flatnonzero(right[rows].any(1)).max(initial=-1) + 1]  # later ones change nothing
        parts = np.array_split(weights.astype(float), 1 + len(weights) * right[rows].size // _MOST_CELLS)
        objects = wanted_in[wanted == label]
        results[label] = np.concatenate(
            [
                _average_precision(right[rows], wrong[rows], part[:, found_in[rows]], part[:, objects].sum(1))
                for part in parts
            ]
        )
    return results
