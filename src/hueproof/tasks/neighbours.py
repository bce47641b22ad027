"""Nearest neighbours among embeddings, and their vote."""

import torch
from torch import Tensor
from torch.nn import functional as F

_SIMILARITIES = 1 << 24  # held at once


def nearest_neighbours(queries: Tensor, keys: Tensor, count: int, skip_own: bool = False) -> tuple[Tensor, Tensor]:
    """Cosine similarities and indices (Q, count), nearest first. With `skip_own`, query i passes over key i."""
    keys, step = F.normalize(keys.float(), dim=1), max(1, _SIMILARITIES // len(keys))
    found = []
    for start in range(0, len(queries), step):
        similarities = F.normalize(queries[start : start + step].float(), dim=1) @ keys.T
        if skip_own:
            similarities.diagonal(start).fill_(-2)
        found.append(similarities.topk(min(count, len(keys) - skip_own)))
    return torch.cat([part.values for part in found]), torch.cat([part.indices for part in found])


def knn_predict(queries: Tensor, keys: Tensor, labels: Tensor, count: int = 20, skip_own: bool = False) -> Tensor:
    """Neighbours vote with the weight `exp(similarity / 0.1)`, as in Wu et al. (2018)."""
    similarities, indices = nearest_neighbours(queries, keys, count, skip_own)
    candidates, weights = labels[indices], (similarities / 0.1).exp()
    votes = torch.stack([(weights * (candidates == one[:, None])).sum(1) for one in candidates.T], 1)
    return candidates.gather(1, votes.argmax(1, keepdim=True))[:, 0]
