"""Intervals for scores, and summaries of right and wrong answers."""

import math
from statistics import NormalDist

import numpy as np
from scipy.special import stdtrit

Interval = tuple[float, float]
_RESAMPLES = 200


def _normal_quantile(level: float) -> float:
    return NormalDist().inv_cdf(0.5 + level / 2)


def wilson_interval(hits: np.ndarray, weights: np.ndarray | None = None, level: float = 0.95) -> Interval:
    """For the share of hits (Wilson, 1927). Uneven weights make the sample count as a smaller one."""
    weights = np.ones(len(hits)) if weights is None else weights
    count = float(weights.sum() ** 2 / np.square(weights).sum())
    share = float(np.average(hits, weights=weights))
    z = _normal_quantile(level)
    centre = (share + z**2 / (2 * count)) / (1 + z**2 / count)
    half = z * math.sqrt(share * (1 - share) / count + z**2 / (4 * count**2)) / (1 + z**2 / count)
    return max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half))


def paired_hits_interval(
    before: np.ndarray, after: np.ndarray, weights: np.ndarray | None = None, level: float = 0.95
) -> Interval:
    """For the drop from one set of hits to another on the same pictures.

    As in Agresti and Min (2005), half a loss, half a gain and one tie are added, so that a few pictures prove nothing.
    """
    weights = np.ones(len(before)) if weights is None else weights
    drops = np.concatenate([before.astype(float) - after, [1, -1, 0]])
    counts = np.concatenate([np.ones(len(before)), [0.5, 0.5, 1]])
    weights = np.concatenate([weights, np.full(3, weights.max())])
    total = counts @ weights
    mean = float(counts @ (weights * drops) / total)
    half = _normal_quantile(level) * math.sqrt(counts @ np.square(weights * (drops - mean))) / float(total)
    return max(-1.0, mean - half), min(1.0, mean + half)


def resampling_weights(pictures: int) -> np.ndarray:
    """Weights (resamples, pictures) of the Bayesian bootstrap. Unlike redrawing, they never lose a rare class."""
    return np.random.default_rng(0).standard_exponential((_RESAMPLES, pictures), np.float32)


def resampled_half_width(resampled: np.ndarray, pictures: int, at_stake: float, level: float = 0.95) -> float:
    """Half of an interval, from a figure's values over the resamples.

    Resampling cannot show a kind of picture that the sample lacks, so one more that loses `at_stake` is allowed for.
    """
    if pictures < 2:
        return 1.0
    deviation = float(resampled.std()) * math.sqrt((pictures + 1) / (pictures - 1))
    return float(stdtrit(pictures - 1, 0.5 + level / 2)) * math.hypot(deviation, at_stake / (pictures + 2))


def confusions(labels: np.ndarray, predictions: np.ndarray) -> list[list[int]]:
    """Rows of (true class, predicted class, count). Unlike a matrix, they stay small for thousands of classes."""
    pairs, counts = np.unique(np.stack([labels, predictions], 1), axis=0, return_counts=True)
    return np.column_stack([pairs, counts]).tolist()


def calibration_error(confidence: np.ndarray, hits: np.ndarray, bins: int = 15) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width."""
    index = np.clip(np.ceil(confidence * bins).astype(int) - 1, 0, bins - 1)
    return float(np.abs(np.bincount(index, confidence - hits, bins)).sum() / len(hits))
