"""`hueproof.predict`."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from hueproof import processes
from hueproof.data import Data, DataLike, Pictures, load_target
from hueproof.errors import InputError
from hueproof.file_names import distinct_stems
from hueproof.files import PathLike, replacing, write_csv, write_json, write_text
from hueproof.models import Model, ModelLike, load
from hueproof.models.running import running
from hueproof.outputs import output_folder
from hueproof.progress import log, task
from hueproof.tasks.feeding import feed
from hueproof.tasks.predictions import Answer, PredictedMask, Prediction, Wishes, answer_type
from hueproof.tasks.segmentation import class_colour

__all__ = ["Prediction", "predict"]

_MOST_IN_A_PALETTE = 255  # the next number means unlabelled


def predict(
    model: ModelLike,
    images: DataLike,
    *,
    top: int = 1,
    threshold: float | None = None,
    out: PathLike | None = None,
    device: str | torch.device | None = None,
) -> list[Any]:
    """Tell the class, the labels, the boxes or the mask of each picture.

    A classifier gives a `Prediction` for each picture, with `label`, `probability` and `top`. For several labels the
    result has `labels`, for a detector `boxes`, `labels` and `scores`, and for a segmenter `mask` and `shares`.

    Args:
        model: Anything that `load` opens.
        images: A path, a list of files and folders, a table, or tensors. Every split is read, except that the name
            of a standard set means its test split.
        top: How many classes a classifier gives for each picture.
        threshold: The score from which a box, or one of several labels, counts. By default 0.5.
        out: A folder for the answers as JSON and CSV, for masks, and for the pictures with their answers drawn on.
        device: Such as `cpu` or `cuda:1`. By default a GPU, if there is one.

    >>> strongest = load(lambda images: images.mean((2, 3)), classes=["red", "green", "blue"])
    >>> predict(strongest, torch.eye(3).view(3, 3, 1, 1))[2].label
    'blue'
    """
    wishes = _checked_wishes(top, threshold)
    dataset = load_target(images)
    pictures = _pictures_of(dataset, images)
    loaded = load(model).named_after(pictures)
    kind = answer_type(loaded)
    given = {"top": top != 1, "threshold": threshold is not None}
    if idle := [name for name, is_given in given.items() if is_given and name not in kind.options]:
        raise InputError(f"{idle[0]} does not apply to {loaded.name}, which is a model for {loaded.task}")
    for note in (*dataset.notes(), *loaded.assumptions):
        log.info(note)

    inputs = [loaded.spec, *map(loaded.load_options.get, ("classes", "weights", "prompts")), *dataset.paths]
    with contextlib.nullcontext() if out is None else output_folder(out, "predict", inputs) as folder:
        with processes.on_device(device):
            mine = list(_answers(loaded, pictures, kind, wishes))
        answers = [answer for share in processes.gather(mine) for answer in share]
        if folder is not None:
            processes.on_main(lambda: _write(answers, pictures, folder))
    return answers


def _checked_wishes(top: int, threshold: float | None) -> Wishes:
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}")
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"threshold must be from 0 to 1, not {threshold}")
    return Wishes(top) if threshold is None else Wishes(top, threshold)


def _pictures_of(dataset: Data, given: DataLike) -> Pictures:
    is_standard_set = isinstance(given, str) and not os.path.exists(os.path.expanduser(given))  # noqa: PTH110, PTH111
    return dataset.pick(None)[1] if is_standard_set else dataset.whole()


def _answers(model: Model, pictures: Pictures, kind: type[Answer], wishes: Wishes) -> Iterator[Answer]:
    """For this process's share of the pictures."""
    framing = model.framing_for(pictures)
    with running(model) as device, task("Predicting", len(pictures)) as advance:
        mine = pictures.take(processes.my_part(len(pictures)))
        names = map(mine.name, range(len(mine)))
        for images in feed(mine, framing, device) if len(mine) else ():
            size = images.shape[2], images.shape[3]
            for output in model.checked(images):
                yield kind.of(next(names), output, size, model.classes, wishes)
            advance(len(images) * processes.count())


def _write(answers: Sequence[Answer], pictures: Pictures, folder: Path) -> None:
    kind = type(answers[0])
    write_json(folder / "predictions.json", [answer.to_json() for answer in answers])
    rows = ((answer.picture, *row) for answer in answers for row in answer.rows() or [("",) * len(kind.columns)])
    write_csv(folder / "predictions.csv", ("picture", *kind.columns), rows)
    if kind.draw is Answer.draw:
        return
    stems = distinct_stems(answer.picture for answer in answers)

    def write_pictures(position: int, image: Image.Image) -> None:
        answer = answers[position]
        drawn = answer.draw(np.asarray(image))
        assert drawn is not None
        with replacing(folder / "annotated" / f"{stems[position]}.jpg") as temporary:
            Image.fromarray(drawn).save(temporary, quality=90, subsampling=0)
        if isinstance(answer, PredictedMask):
            with replacing(folder / "masks" / f"{stems[position]}.png") as temporary:
                _mask_picture(answer).save(temporary)

    with task("Drawing", len(answers)) as advance:
        for _ in pictures.map(write_pictures):
            advance()
    if isinstance(answers[0], PredictedMask):
        write_text(folder / "classes.txt", "".join(f"{' '.join(name.split())}\n" for name in answers[0].classes))


def _mask_picture(answer: PredictedMask) -> Image.Image:
    """Each pixel's value is its class's number. A palette makes it visible as well."""
    if len(answer.classes) > _MOST_IN_A_PALETTE:
        return Image.fromarray(answer.mask.astype(np.uint16))
    picture = Image.fromarray(answer.mask.astype(np.uint8))
    picture.putpalette([level for label in range(len(answer.classes)) for level in class_colour(label)])
    return picture
