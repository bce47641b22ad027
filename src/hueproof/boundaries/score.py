"""The Berkeley boundary benchmark (Martin et al., 2004; Arbelaez et al., 2011)."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from hueproof.boundaries.matching import match, thin
from hueproof.boundaries.truth import find_truth, read_truth
from hueproof.data.folders import is_picture, visible
from hueproof.data.image import decode
from hueproof.errors import InputError, some
from hueproof.files import PathLike
from hueproof.progress import log, task

_TOLERANCE = 0.0075  # of the diagonal
_MOST_PIXELS = 4_000_000  # the tolerance grows with the picture, and the work with its square


@dataclass
class BoundaryScore:
    """F-measures at the best threshold for the set (ODS) and for each picture (OIS), and average precision."""

    ods: float
    ois: float
    ap: float
    best_threshold: float
    pictures: int
    thresholds: list[float]
    precision: list[float]
    recall: list[float]


def count_matches(strength: np.ndarray, people: list[np.ndarray], thresholds: np.ndarray) -> np.ndarray:
    """For each threshold: people's pixels that are matched, all of theirs, our pixels that are matched, all of ours."""
    points, tolerance = (
        [np.ascontiguousarray(np.argwhere(person)) for person in people],
        _TOLERANCE * math.hypot(*strength.shape),
    )
    counts, last = [], -1
    for threshold in thresholds:
        binary = strength >= threshold
        if (above := int(np.count_nonzero(binary))) != last:
            matched, last = match(thin(binary), points, tolerance), above
        counts.append((matched.sum(), sum(map(len, points)), matched.any(0).sum(), matched.shape[1]))
    return np.array(counts)


def _recall_precision(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return counts[..., 0] / counts[..., 1].clip(1), counts[..., 2] / counts[..., 3].clip(1)


def _f_measure(recall: np.ndarray, precision: np.ndarray) -> np.ndarray:
    return 2 * recall * precision / (recall + precision).clip(1e-12)


def summarise(counts: np.ndarray, thresholds: np.ndarray) -> BoundaryScore:
    """From the counts (pictures, thresholds, 4) of `count_matches`."""
    recall, precision = _recall_precision(counts.sum(0))
    between = np.linspace(thresholds[0], thresholds[-1], 99 * (len(thresholds) - 1) + 1)
    curve = _f_measure(np.interp(between, thresholds, recall), np.interp(between, thresholds, precision))
    each_best = counts[np.arange(len(counts)), _f_measure(*_recall_precision(counts)).argmax(1)]
    recalls, first = np.unique(recall, return_index=True)
    area = np.interp(np.arange(101) / 100, recalls, precision[first], 0, 0).sum() / 100 if len(recalls) > 1 else 0
    scores = curve.max(), _f_measure(*_recall_precision(each_best.sum(0))), min(area, 1), between[curve.argmax()]
    return BoundaryScore(*map(float, scores), len(counts), thresholds.tolist(), precision.tolist(), recall.tolist())  # type: ignore[call-arg,arg-type]


def _count_file(path: Path, truth: list[Path], thresholds: np.ndarray) -> np.ndarray:
    pixels = np.asarray(decode(path, str(path)))
    if (pixels[..., 0] != pixels[..., 2]).mean() > 0.5:
        raise InputError(f"{path} is a colour picture, not a map of boundaries; run `boundaries detect` on it first")
    if pixels[..., 0].size > _MOST_PIXELS:
        raise InputError(f"{path} has more than {_MOST_PIXELS // 10**6} megapixels, which is the limit for scoring")
    strength = pixels[..., 1] / 255
    return count_matches(strength, read_truth(truth, strength.shape, str(path)), thresholds)


def score(maps: PathLike, truth: PathLike, thresholds: int = 99) -> BoundaryScore:
    """Score a folder of maps, white on black, against a folder of `.mat` files or PNG masks with the same names."""
    if not 1 <= thresholds <= 255:
        raise InputError(f"thresholds must be from 1 to 255, not {thresholds}")
    paths, known = (
        [path for path in visible(Path(maps).expanduser()) if is_picture(path)],
        find_truth(Path(truth).expanduser()),
    )
    if not paths:
        raise InputError(f"{maps} holds no maps")
    if missing := [path.name for path in paths if path.stem not in known]:
        raise InputError(f"{truth} has no boundaries for {some(missing)}")
    if len(names := {path.stem for path in paths}) < len(paths):
        raise InputError(f"{maps} has two maps for one picture, with different suffixes")
    if unscored := sorted(set(known) - names):
        log.info(f"Left out {len(unscored)} pictures that have no map: {some(unscored)}")
    levels, counts = np.arange(1, thresholds + 1) / (thresholds + 1), []
    with ThreadPoolExecutor(torch.get_num_threads()) as pool, task("Scoring", len(paths)) as advance:
        for counted in pool.map(lambda path: _count_file(path, known[path.stem], levels), paths):
            counts.append(counted)
            advance()
    return summarise(np.stack(counts), levels)
