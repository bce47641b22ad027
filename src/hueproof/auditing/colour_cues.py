"""How far colour alone explains a data set's labels, and a model's embeddings."""

import numpy as np
import torch
from torch import Tensor

from hueproof.auditing.results import EmbeddingBias, Shortcuts, wilson
from hueproof.color.statistics import color_histogram, hue_distance, hue_histogram, thumbnails
from hueproof.models import Model
from hueproof.tasks.linear_probe import fit_linear
from hueproof.tasks.neighbours import knn_predict, nearest_neighbours

NEIGHBOURS = 4

_FOLDS = 5
_RANDOM_PARTNERS = 32


def has_repeats(labels: np.ndarray | None) -> bool:
    """Whether there are several classes, and most pictures share theirs with enough others to learn from."""
    if labels is None:
        return False
    counts = np.bincount(labels)
    return bool(np.count_nonzero(counts) > 1 and (counts[labels] >= 3).mean() >= 0.5)


def observe_colours(images: Tensor, positions: np.ndarray) -> dict[str, Tensor]:
    return {"colours": color_histogram(thumbnails(images, 32))}


def shortcuts(colours: Tensor, labels: np.ndarray) -> Shortcuts:
    present, targets = torch.from_numpy(labels).unique(return_inverse=True)
    folds = torch.empty_like(targets)
    folds[targets.argsort(stable=True)] = torch.arange(len(targets)) % _FOLDS
    hits = torch.empty(len(targets), dtype=torch.bool)
    for fold in range(_FOLDS):
        held = folds == fold
        probe = fit_linear(colours[~held], targets[~held], len(present), decay=0.03).requires_grad_(False)
        hits[held] = probe(colours[held]).argmax(1) == targets[held]
    return Shortcuts(
        float(hits.numpy().mean()), wilson(hits.numpy()), int(targets.bincount().max()) / len(hits), len(hits)
    )


def observe_embeddings(model: Model, images: Tensor, positions: np.ndarray) -> dict[str, Tensor]:
    return {
        "embeddings": model.embed(images.clone()).flatten(1).float(),
        "hues": hue_histogram(images),
        "pixel hues": hue_histogram(images, by_chroma=False),
    }


def embedding_bias(rows: dict[str, Tensor], labels: np.ndarray | None) -> EmbeddingBias:
    embeddings, count = rows["embeddings"], len(rows["embeddings"])
    nearest = nearest_neighbours(embeddings, embeddings, NEIGHBOURS, skip_own=True)[1]
    offsets = torch.randint(1, count, (count, _RANDOM_PARTNERS), generator=torch.Generator().manual_seed(0))
    strangers = (torch.arange(count)[:, None] + offsets) % count
    distances = [
        float(np.mean([hue_distance(rows[key], rows[key][column], circular).mean() for column in partners.T]))
        for key, circular in (("hues", True), ("pixel hues", False))
        for partners in (nearest, strangers)
    ]
    accuracy = None
    if has_repeats(labels):
        targets = torch.as_tensor(labels)
        accuracy = (
            int((knn_predict(embeddings, embeddings, targets, NEIGHBOURS, skip_own=True) == targets).sum()) / count
        )
    return EmbeddingBias(nearest.shape[1], accuracy, *distances)
