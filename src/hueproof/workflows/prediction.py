"""`hueproof.predict`."""

import os
from dataclasses import dataclass

import torch

from hueproof.data import DataLike, load_data, to_float
from hueproof.data.pictures import WHOLE
from hueproof.errors import InputError
from hueproof.models import ModelLike, load
from hueproof.models.model import probabilities
from hueproof.models.running import batch_size_for, running
from hueproof.progress import log, task


@dataclass
class Prediction:
    picture: str
    label: str
    probability: float
    top: list[tuple[str, float]]  # the likeliest classes, the label first


def predict(model: ModelLike, images: DataLike, *, top: int = 1) -> list[Prediction]:
    """Classify pictures: a path, a list of files and folders, a table, or tensors."""
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}")
    folder = isinstance(images, str | os.PathLike) and os.path.isdir(images)  # noqa: PTH112
    dataset = load_data([images] if folder else images)
    pictures, classifier = dataset.pick(None, (WHOLE, "test"))[1], load(model)
    if classifier.embeds_only:
        raise InputError(f"{classifier.name} gives embeddings, not classes; audit it, or train from it with --start")
    for note in (*dataset.notes(), *classifier.assumptions):
        log.info(note)
    framing, predictions = classifier.framing or pictures.natural_framing(), list[Prediction]()
    with running(classifier) as device, task("Predicting", len(pictures)) as advance:
        for pixels in pictures.batches(framing, batch_size_for(*framing.size, device)):
            shares = probabilities(classifier.checked(to_float(torch.from_numpy(pixels).to(device))))
            names = classifier.classes or [str(index) for index in range(shares.shape[1])]
            for values, indices in zip(*(part.tolist() for part in shares.topk(min(top, len(names)))), strict=True):
                ranked = [(names[index], value) for index, value in zip(indices, values, strict=True)]
                predictions.append(Prediction(pictures.name(len(predictions)), *ranked[0], ranked))
            advance(len(pixels))
    return predictions
