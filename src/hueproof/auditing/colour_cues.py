"""How far colour alone explains a data set's labels and a model's embeddings, and texture its answers."""

import numpy as np
import torch
from torch import Tensor

from hueproof.auditing.observing import observe
from hueproof.auditing.results import EmbeddingBias, ShapeBias, Shortcuts
from hueproof.color.statistics import color_histogram, hue_distance, hue_histogram, thumbnails
from hueproof.data import Pictures
from hueproof.tasks import Exam
from hueproof.tasks.linear_probe import fit_linear
from hueproof.tasks.neighbours import has_repeats, knn_predict, nearest_neighbours
from hueproof.tasks.statistics import wilson_interval

NEIGHBOURS = 4

_FOLDS = 5
_RANDOM_PARTNERS = 32
_THUMBNAIL_SIDE = 32


def has_classes_to_learn(pictures: Pictures) -> bool:
    return pictures.labels is not None and pictures.labels.ndim == 1 and has_repeats(pictures.labels)


def shortcuts(exam: Exam) -> Shortcuts:
    def histograms(images: Tensor) -> dict[str, Tensor]:
        return {"colours": color_histogram(thumbnails(images, _THUMBNAIL_SIDE))}

    colours = observe(exam, histograms, "Reading colours")["colours"]
    present, targets = torch.as_tensor(exam.pictures.labels).unique(return_inverse=True)
    folds = torch.empty_like(targets)
    folds[targets.argsort(stable=True)] = torch.arange(len(targets)) % _FOLDS
    hits = np.empty(len(targets), bool)
    for fold in range(_FOLDS):
        held = folds == fold
        probe = fit_linear(colours[~held], targets[~held], len(present), decay=0.03).requires_grad_(False)
        hits[held.numpy()] = (probe(colours[held]).argmax(1) == targets[held]).numpy()
    return Shortcuts(
        accuracy=float(hits.mean()),
        interval=wilson_interval(hits),
        chance=int(targets.bincount().max()) / len(hits),
        pictures=len(hits),
    )


def embedding_bias(exam: Exam) -> EmbeddingBias:
    def measure(images: Tensor) -> dict[str, Tensor]:
        return {
            "hues": hue_histogram(images),
            "pixel hues": hue_histogram(images, by_chroma=False),
            "embeddings": exam.model.embed(images).flatten(1).float(),  # last, as a model may write to its input
        }

    rows = observe(exam, measure, "Reading embeddings")
    embeddings = rows["embeddings"]
    count = len(embeddings)
    nearest = nearest_neighbours(embeddings, embeddings, NEIGHBOURS, skip_own=True)[1]
    offsets = torch.randint(1, count, (count, _RANDOM_PARTNERS), generator=torch.Generator().manual_seed(0))
    strangers = (torch.arange(count)[:, None] + offsets) % count

    def mean_distance(partners: Tensor, *, circular: bool) -> float:
        hues = rows["hues" if circular else "pixel hues"]
        return float(np.mean([hue_distance(hues, hues[column], circular).mean() for column in partners.T]))

    accuracy = None
    if has_classes_to_learn(exam.pictures):
        targets = torch.as_tensor(exam.pictures.labels)
        votes = knn_predict(embeddings, embeddings, targets, NEIGHBOURS, skip_own=True)
        accuracy = int((votes == targets).sum()) / count
    return EmbeddingBias(
        neighbours=nearest.shape[1],
        knn_accuracy=accuracy,
        hue_distance=mean_distance(nearest, circular=True),
        random_hue_distance=mean_distance(strangers, circular=True),
        linear_hue_distance=mean_distance(nearest, circular=False),
        random_linear_hue_distance=mean_distance(strangers, circular=False),
    )


def shape_bias(exam: Exam) -> ShapeBias:
    """On pictures that have one class's shape and another's texture (Geirhos et al., 2019)."""
    answers = exam.unshifted["answer"]
    shapes = exam.unshifted["truth"]
    textures = np.asarray(exam.pictures.textures)
    conflicting = textures != shapes
    by_shape = int((conflicting & (answers == shapes)).sum())
    by_texture = int((conflicting & (answers == textures)).sum())
    count = max(1, int(conflicting.sum()))
    return ShapeBias(
        shape=by_shape / count,
        texture=by_texture / count,
        shape_bias=by_shape / (by_shape + by_texture) if by_shape + by_texture else None,
    )
