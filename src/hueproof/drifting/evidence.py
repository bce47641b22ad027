"""Whether two sets differ by more than chance, and whether a camera or their subjects made them differ.

A camera changes every picture in the same way, down to its whites, blacks and greys. Other subjects change the colours
on average, but leave many pictures that could belong to either set.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from scipy.stats import mannwhitneyu
from torch import Tensor

from hueproof.color.maps import ColorMap

Cause = Literal["chance", "subject", "camera"]

_SHARES = np.array([0.005, 0.05, 0.25, 0.5, 0.75, 0.95, 0.995])
_SHUFFLES = 999
_SIGNIFICANT = 0.01
_MOST_COMPARED = 400
_APART = 0.97  # a separation that other subjects hardly reach
_MOSTLY_APART = 0.8  # enough, if the pictures also move as the colour map predicts
_AS_PREDICTED = 0.8


@dataclass(frozen=True)
class Evidence:
    cause: Cause
    p_value: float  # of so large a difference, if both sets were drawn from one
    separation: float  # the chance that a target picture looks more shifted than a source picture; 0.5 is a tie
    strength: float  # how far the target has moved, as a share of what the colour map predicts


def signatures(thumbnails: Tensor) -> np.ndarray:
    """For each picture, the statistics that estimators of the light rest on: levels, casts, edges and near-greys."""
    logs = (thumbnails + 0.02).log().flatten(2)
    quantiles = np.quantile(logs.numpy(), _SHARES, axis=2).transpose(1, 2, 0)
    levels = quantiles.mean(1, keepdims=True)

    corner = thumbnails[..., 1:, 1:]
    steps = ((corner - thumbnails[..., :-1, 1:]).abs() + (corner - thumbnails[..., 1:, :-1]).abs()).flatten(2)
    edges = (torch.stack([steps.mean(2), steps.square().square().mean(2) ** 0.25], 2) + 1e-3).log().numpy()
    edge_levels = edges.mean(1, keepdims=True)

    casts = logs - logs.mean(1, keepdim=True)
    colourfulness = casts.square().sum(1, keepdim=True)
    saturations = np.quantile(np.log(colourfulness[:, 0].sqrt().numpy() + 0.01), _SHARES[:5], axis=1).T
    greyness = (-colourfulness / 0.02).clamp_min(-30).exp() + 1e-6
    near_grey = ((casts * greyness).sum(2) / greyness.sum(2)).numpy()

    # Green's cast follows from red's and blue's, so it is left out.
    parts = (
        levels,
        (quantiles - levels)[:, ::2],
        edge_levels,
        (edges - edge_levels)[:, ::2],
        saturations,
        near_grey[:, ::2],
    )
    return np.hstack([part.reshape(len(thumbnails), -1) for part in parts]).astype(float)


def whitening(rows: np.ndarray) -> np.ndarray:
    """The matrix that decorrelates centred rows. With few rows, their correlations are trusted less."""
    count, size = rows.shape
    deviations = rows.std(0) + 1e-3
    correlations = (rows / deviations).T @ (rows / deviations) / count
    doubt = 0.02 + 0.5 * size / (size + count) ** 1.2
    values, vectors = np.linalg.eigh((1 - doubt) * correlations + doubt * np.eye(size))
    return vectors / np.sqrt(values) / deviations[:, None]


def _p_value(source: np.ndarray, target: np.ndarray) -> float:
    """By dealing the pictures out at random, and comparing the Mahalanobis distances between the means."""
    rows = np.vstack([target, source])
    rows -= rows.mean(0)
    rows = rows @ whitening(rows)
    is_target = np.arange(len(rows)) < len(target)
    deals = np.random.default_rng(0).permuted(np.tile(is_target, (_SHUFFLES, 1)), axis=1)
    distances = np.square(np.vstack([is_target, deals]) @ rows).sum(1)
    return float(np.mean(distances >= distances[0] - 1e-9))


def weigh_evidence(source: Tensor, target: Tensor, color_map: ColorMap) -> Evidence:
    """From thumbnails, and the map that gives the source the target's colours.

    A linear judge learns to tell source pictures from the same pictures after the map. Their subjects are alike, so it
    learns what the map does and discounts what subjects do. Then it is shown the real target.
    """
    source = source[:_MOST_COMPARED]
    plain = signatures(source)
    shifted = signatures(color_map(source))
    real = signatures(target[:_MOST_COMPARED])
    separations = []
    strengths = []
    for learned, judged in ((slice(0, None, 2), slice(1, None, 2)), (slice(1, None, 2), slice(0, None, 2))):
        decorrelating = whitening(np.vstack([rows[learned] - rows[learned].mean(0) for rows in (plain, shifted)]))
        direction = decorrelating @ decorrelating.T @ (shifted - plain)[learned].mean(0)
        before = plain[judged] @ direction
        separations.append(mannwhitneyu(real @ direction, before).statistic / (len(real) * len(before)))
        predicted = (shifted[judged] @ direction - before).mean()
        strengths.append(((real @ direction).mean() - before.mean()) / max(predicted, 1e-9))
    separation = float(np.mean(separations))
    strength = float(np.mean(strengths))
    p_value = _p_value(plain, real)
    is_camera = separation >= _APART or (separation >= _MOSTLY_APART and strength >= _AS_PREDICTED)
    cause: Cause = "chance" if p_value > _SIGNIFICANT else "camera" if is_camera else "subject"
    return Evidence(cause, p_value, separation, strength)
