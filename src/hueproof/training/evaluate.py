"""Scoring a network on decoded pictures: directly, by nearest neighbours, and by a linear probe."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hueproof import processes
from hueproof.data import Decoded
from hueproof.models.running import batch_size_for
from hueproof.training.views import centre_crop

_SIMILARITIES = 1 << 24  # held at once


@torch.no_grad()
def apply_to(function: Callable[[Tensor], Tensor], pictures: Decoded, side: int, device: torch.device) -> Tensor:
    """`function` of every picture, in order, on the CPU. Processes share the work, and each gets the whole result."""
    mine, size = np.arange(len(pictures))[processes.my_part(len(pictures))], batch_size_for(side, side, device)
    batches = (pictures[mine[start : start + size]] for start in range(0, len(mine), size))
    outputs = [function(centre_crop(pixels.to(device), side)).cpu() for pixels in batches]
    return torch.cat([output for share in processes.gather(outputs) for output in share])


def confusions(labels: np.ndarray, predictions: np.ndarray) -> list[list[int]]:
    """Rows of (true class, predicted class, count). Unlike a matrix, they stay small for thousands of classes."""
    pairs, counts = np.unique(np.stack([labels, predictions], 1), axis=0, return_counts=True)
    return np.column_stack([pairs, counts]).tolist()


def calibration_error(confidence: np.ndarray, hits: np.ndarray, bins: int = 15) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width."""
    index = np.clip(np.ceil(confidence * bins).astype(int) - 1, 0, bins - 1)
    return float(np.abs(np.bincount(index, confidence - hits, bins)).sum() / len(hits))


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


def minimise(loss: Callable[[], Tensor], parameters: Iterable[Tensor], steps: int = 200) -> None:
    """Fit a small, smooth model in place, with L-BFGS."""
    optimizer = torch.optim.LBFGS(parameters, max_iter=steps, history_size=20, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        value = loss()
        value.backward()
        return value.detach()

    optimizer.step(evaluate)


def fit_linear(features: Tensor, labels: Tensor, classes: int, decay: float = 1e-3) -> nn.Linear:
    """Logistic regression on standardised features, as one layer that reads the raw ones."""
    mean, std = features.mean(0), features.std(0) + 1e-5
    standardised, layer = (features - mean) / std, nn.Linear(features.shape[1], classes)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    minimise(
        lambda: F.cross_entropy(layer(standardised), labels) + decay / 2 * layer.weight.square().sum(),
        layer.parameters(),
    )
    with torch.no_grad():
        layer.weight.div_(std)
        layer.bias.sub_(layer.weight @ mean)
    return layer
