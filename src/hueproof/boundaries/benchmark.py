"""The Berkeley boundary benchmark (Martin et al., 2004; Arbelaez et al., 2011)."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from hueproof.boundaries.human_boundaries import blur_notes, find_truth, read_truth
from hueproof.boundaries.map_reading import Encoding, Polarity, find_maps
from hueproof.errors import InputError, some
from hueproof.files import PathLike
from hueproof.ops.boundaries import pair_pixels, thin
from hueproof.progress import log, task

BSDS_TOLERANCE = 0.0075  # of the diagonal

_WIDEST_TOLERANCE = 0.05


@dataclass
class BoundaryScore:
    """How well a detector's maps agree with the boundaries that people drew.

    Attributes:
        ods: The F-measure at `best_threshold`, which is the best one for the whole set.
        ois: The F-measure when each picture has its own best threshold.
        ap: Average precision, the area under the curve of `precision` against `recall`.
        tolerance: How far apart a pair of pixels could lie, as a share of the picture's diagonal.
        notes: What was left out, and what was assumed about the files.
    """

    ods: float
    ois: float
    ap: float
    best_threshold: float
    pictures: int
    thresholds: list[float]
    precision: list[float]
    recall: list[float]
    tolerance: float = BSDS_TOLERANCE
    notes: list[str] = field(default_factory=list)


def _count_pairs(
    strength: np.ndarray, people: list[np.ndarray], thresholds: np.ndarray, tolerance: float
) -> np.ndarray:
    """For each threshold: people's pixels that are paired, all of theirs, the map's that are paired, all of its."""
    points = [np.ascontiguousarray(np.argwhere(person)) for person in people]
    reach = tolerance * math.hypot(*strength.shape)
    counts = []
    last_count = -1
    for threshold in thresholds:
        binary = strength >= threshold
        count = np.count_nonzero(binary)
        if count != last_count:  # as many pixels are the same pixels
            paired = pair_pixels(thin(binary), points, reach) >= 0
            last_count = int(count)
        counts.append((paired.sum(), sum(map(len, points)), paired.any(0).sum(), paired.shape[1]))
    return np.array(counts)


def _recall_precision(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return counts[..., 0] / counts[..., 1].clip(1), counts[..., 2] / counts[..., 3].clip(1)


def _f_measure(recall: np.ndarray, precision: np.ndarray) -> np.ndarray:
    return 2 * recall * precision / (recall + precision).clip(1e-12)


def _average_precision(recall: np.ndarray, precision: np.ndarray) -> float:
    recalls, first = np.unique(recall, return_index=True)
    if len(recalls) == 1:
        return 0.0
    sampled = np.interp(np.arange(101) / 100, recalls, precision[first], left=0, right=0)
    return min(float(sampled.sum()) / 100, 1.0)


def _summarise(counts: np.ndarray, thresholds: np.ndarray, tolerance: float, notes: list[str]) -> BoundaryScore:
    """From the counts (pictures, thresholds, 4) of `_count_pairs`."""
    recall, precision = _recall_precision(counts.sum(0))
    fine_thresholds = np.linspace(thresholds[0], thresholds[-1], 99 * (len(thresholds) - 1) + 1)
    curve = _f_measure(*(np.interp(fine_thresholds, thresholds, values) for values in (recall, precision)))
    best_for_each = _f_measure(*_recall_precision(counts)).argmax(1)
    counts_at_best = counts[np.arange(len(counts)), best_for_each]
    return BoundaryScore(
        ods=float(curve.max()),
        ois=float(_f_measure(*_recall_precision(counts_at_best.sum(0)))),
        ap=_average_precision(recall, precision),
        best_threshold=float(fine_thresholds[curve.argmax()]),
        pictures=len(counts),
        thresholds=thresholds.tolist(),
        precision=precision.tolist(),
        recall=recall.tolist(),
        tolerance=tolerance,
        notes=notes,
    )


def score(
    maps: PathLike,
    truth: PathLike,
    thresholds: int = 99,
    *,
    tolerance: float = BSDS_TOLERANCE,
    polarity: Polarity | None = None,
) -> BoundaryScore:
    """Score a detector's maps against the boundaries that people drew, as the Berkeley benchmark does.

    Args:
        maps: A folder of pictures, `.mat` files or `.npy` files.
        truth: A folder of BSDS `.mat` files or PNG masks, with the same names.
        thresholds: How many to try.
        tolerance: How far a pixel may lie from its partner, as a share of the diagonal. NYUD is scored at 0.011.
        polarity: `white-on-black` or `black-on-white`. By default it is told from the maps' ground.
    """
    if not 1 <= thresholds <= 255:
        raise InputError(f"thresholds must be from 1 to 255, not {thresholds}")
    if not 0 < tolerance <= _WIDEST_TOLERANCE:
        raise InputError(
            f"tolerance is a share of the diagonal, above 0 and up to {_WIDEST_TOLERANCE}, not {tolerance:g}; "
            "BSDS500 uses 0.0075, and NYUD 0.011"
        )
    map_files = find_maps(Path(maps).expanduser())
    truth_files = find_truth(Path(truth).expanduser())
    if missing := [path.name for name, path in map_files.items() if name not in truth_files]:
        raise InputError(f"{truth} has no boundaries for {some(missing)}")
    encoding = Encoding.of(list(map_files.values()), polarity)
    levels = np.arange(1, thresholds + 1) / (thresholds + 1)

    def count(name: str) -> tuple[np.ndarray, list[Path]]:
        strength = encoding.strengths(map_files[name])
        drawn = read_truth(truth_files[name], strength.shape, str(map_files[name]))
        return _count_pairs(strength, drawn.people, levels, tolerance), drawn.blurred

    counts = []
    blurred = []
    with ThreadPoolExecutor(torch.get_num_threads()) as pool, task("Scoring", len(map_files)) as advance:
        for picture_counts, picture_blurred in pool.map(count, map_files):
            counts.append(picture_counts)
            blurred += picture_blurred
            advance()
    notes = encoding.notes + blur_notes(blurred)
    if unscored := sorted(truth_files.keys() - map_files.keys()):
        notes.append(f"Left out {len(unscored)} pictures that have no map: {some(unscored)}")
    for note in notes:
        log.info(note)
    return _summarise(np.stack(counts), levels, tolerance, notes)
