"""For each pixel, the plane with the highest score."""

import torch
from torch import Tensor

NEAR_TIE = 1e-6  # the earlier plane wins by this much, so that rounding cannot speckle a flat picture


def best_plane(scores: Tensor, offsets: Tensor) -> Tensor:
    """Bytes (H, W) that number the largest of `scores` (K, H, W) plus `offsets` (K,). K is at most 256."""
    best = scores.new_full(scores.shape[1:], -torch.inf)
    labels = torch.zeros_like(best, dtype=torch.uint8)
    for label, (plane, offset) in enumerate(zip(scores, offsets, strict=True)):
        score = plane + offset
        labels.masked_fill_(score > best + NEAR_TIE, label)
        best = torch.where(score > best, score, best)
    return labels
