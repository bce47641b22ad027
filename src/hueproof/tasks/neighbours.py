"""Nearest neighbours among embeddings, and their vote."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

VOTERS = 20
_SIMILARITIES = 1 << 24  # held at once


def has_repeats(labels: np.ndarray | None) -> bool:
    """Whether there are several classes, and most pictures share theirs with enough others to learn from."""
    if labels is None or labels.ndim != 1:
        return False
    counts = np.bincount(labels)
    return bool(np.count_nonzero(counts) > 1 and (counts[labels] >= 3).mean() >= 0.5)


def nearest_neighbours(
    queries: Tensor, keys: Tensor, count: int, skip_own: bool | Tensor = False
) -> tuple[Tensor, Tensor]:
    """Cosine similarities and indices (Q, count), nearest first.

    With `skip_own`, each query passes over its own picture: the key listed, or else the one in its place.
    """
    own = torch.arange(len(queries)) if skip_own is True else None if skip_own is False else skip_own
    keys = F.normalize(keys.float(), dim=1)
    count = min(count, len(keys) - (own is not None))
    found = []
    for rows in torch.arange(len(queries)).split(max(1, _SIMILARITIES // len(keys))):
        similarities = F.normalize(queries[rows].float(), dim=1) @ keys.T
        if own is not None:
            similarities[torch.arange(len(rows)), own[rows]] = -2
        found.append(similarities.topk(count))
    return torch.cat([part.values for part in found]), torch.cat([part.indices for part in found])


def vote(similarities: Tensor, labels: Tensor) -> Tensor:
    """Neighbours (Q, count) vote for their labels with the weight `exp(similarity / 0.1)`, as in Wu et al. (2018)."""
    weights = (similarities / 0.1).exp()
    votes = torch.stack([(weights * (labels == candidate[:, None])).sum(1) for candidate in labels.T], 1)
    return labels.gather(1, votes.argmax(1, keepdim=True))[:, 0]


def knn_predict(queries: Tensor, keys: Tensor, labels: Tensor, count: int = VOTERS, skip_own: bool = False) -> Tensor:
    """The label that each query's nearest keys vote for."""
    similarities, indices = nearest_neighbours(queries, keys, count, skip_own)
    return vote(similarities, labels[indices])
