"""Optical density, in which stains add up, and the small algebra of two stains."""

import math
from typing import Any

import torch
from torch import Tensor

from hueproof.ops.arithmetic import Value, formula, maximum
from hueproof.ops.whole_pixels import clamp, exp2, log2

# With less tissue than this, a patch's stains cannot be measured.
LEAST_TISSUE_SHARE = 0.01
# Two stains that are closer than 2° are one, as in a grey picture.
_GREATEST_COSINE = math.cos(math.radians(2))
_LEAST_STRENGTH = 0.02


@formula
def to_density(value: Value, background: float) -> Value:
    """`-ln((level + 1) / background)`, for a value in [0, 1] and a background level out of 255."""
    return log2(clamp(value, 0.0, None) * (255 / background) + 1 / background) * -math.log(2)


@formula
def from_density(density: Value, background: float) -> Value:
    return clamp(exp2(clamp(density, -1.0, None) * (-1 / math.log(2))) * (background / 255), None, 1.0)


def to_unit_length(vectors: Tensor, dim: int | tuple[int, ...] = 2) -> Tensor:
    """Vectors of no length stay as they are."""
    return vectors / torch.linalg.vector_norm(vectors, dim=dim, keepdim=True).clamp_min(1e-18)


def top_hundredth(count: Tensor) -> Tensor:
    """How many of `count` values lie above their 99th percentile."""
    return (count * 0.01 + 0.49).floor()


def haematoxylin_first(stains: Tensor) -> Tensor:
    """Stains (B, 2, 3) in the order haematoxylin, eosin. Haematoxylin absorbs more red."""
    return torch.where(stains[:, :1, :1] >= stains[:, 1:, :1], stains, stains.flip(1))


def cosine_between(stains: Tensor) -> Tensor:
    """For stains (B, 2, 3) of unit length, shaped (B, 1, 1)."""
    return stains.prod(1, keepdim=True).sum(2, keepdim=True)


def share_out(alone: Tensor, stains: Tensor) -> Tensor:
    """The amounts (B, 2, N) of both stains together by least squares, from the amounts that each would have alone."""
    cosine = cosine_between(stains).clamp_max(_GREATEST_COSINE)
    return (alone - cosine * alone.flip(1)) / (1 - cosine * cosine)


def are_two_stains(stains: Tensor, strengths: Tensor) -> Tensor:
    """Whether stains (B, 2, 3) differ in colour, and are both present by their `strengths` (B, 2)."""
    return (cosine_between(stains).flatten() < _GREATEST_COSINE) & (strengths.amin(1) > _LEAST_STRENGTH)


@formula
def _cross(first: Any, second: Any) -> Any:
    return (
        first[1] * second[2] - first[2] * second[1],
        first[2] * second[0] - first[0] * second[2],
        first[0] * second[1] - first[1] * second[0],
    )


@formula
def unmixing_matrix(stains: Any) -> Any:
    """From a density to the amounts of two stains, which are the first six numbers. The third row is spare."""
    x, y, z = _cross(stains[0:3], stains[3:6])
    scale = 1.0 / maximum(x * x + y * y + z * z, 1 - _GREATEST_COSINE**2)
    normal = x * scale, y * scale, z * scale
    second = _cross(normal, stains[0:3])
    return _cross(stains[3:6], normal), second, second


@formula
def mixing_matrix(stains: Any) -> Any:
    """From the amounts of two stains to their density."""
    nothing = stains[0] * 0.0
    return (stains[0], stains[3], nothing), (stains[1], stains[4], nothing), (stains[2], stains[5], nothing)
