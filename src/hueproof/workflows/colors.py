"""The functions behind `colors predict`, `colors train` and `colors score`."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hueproof import models, processes
from hueproof.data import DataLike, Splits
from hueproof.data.reading import leave_out
from hueproof.errors import InputError
from hueproof.files import PathLike
from hueproof.models import ModelLike
from hueproof.object_colors.answers import ObjectColors, answers, sure_from
from hueproof.object_colors.candidates import ColorReader, Method
from hueproof.object_colors.evaluation import ColorScore, evaluate
from hueproof.object_colors.from_data import load_objects
from hueproof.object_colors.from_detector import DETECT_ABOVE, detect_objects
from hueproof.object_colors.objects import Objects
from hueproof.object_colors.palettes import Palette, PaletteLike
from hueproof.object_colors.recogniser import ColorModel
from hueproof.object_colors.train_recogniser import train_recogniser
from hueproof.outputs import output_folder
from hueproof.progress import log
from hueproof.reporting import color_score, colors
from hueproof.training import Run
from hueproof.workflows.training import with_report

_WHOLE_PICTURES = (
    "There are no boxes, so each whole picture was named as one object. For the objects in a scene, give --boxes or "
    "--detector."
)


def _open(images: DataLike, boxes: PathLike | None, is_detected: bool, reading: dict[str, Any]) -> Splits[Objects]:
    if is_detected:
        if boxes is not None or "labels" in reading:
            raise InputError("a detector finds the boxes itself; give either --detector or --boxes")
        reading = reading | {"labels": "none"}
    return load_objects(images, boxes, labelled=False, **reading)


def _detected(data: Splits[Objects], detector: ModelLike, lowest_score: float) -> Splits[Objects]:
    """The objects that the detector finds in the data's pictures."""
    model = models.load(detector)
    left_out = {reason: list(names) for reason, names in data.left_out.items()}
    splits = {}
    for split, whole in data.splits.items():
        splits[split] = detect_objects(model, whole.pictures, lowest_score)
        occupied = set(splits[split].picture_names())
        empty = (name for name in whole.picture_names() if name not in occupied)
        leave_out(left_out, f"pictures in which the detector finds nothing with a score of {lowest_score:g}", empty)
    return dataclasses.replace(data, splits=splits, left_out=left_out)


@contextlib.contextmanager
def _stage(out: PathLike | None, command: str, data: Splits[Objects], *inputs: object) -> Iterator[Path | None]:
    """The folder to write into, if the user named one. It is checked and locked before the work."""
    if out is None:
        yield None
        return
    with output_folder(out, command, [*data.paths, *inputs]) as stage:
        yield stage


def _check_device(device: str | None, runs_a_model: bool) -> None:
    if device not in (None, "cpu") and not runs_a_model:
        raise InputError("without a model, colours are measured on the CPU; leave device out")


def predict(
    images: DataLike,
    model: ColorModel | PathLike | None = None,
    *,
    boxes: PathLike | None = None,
    detector: ModelLike | None = None,
    detect_above: float | None = None,
    palette: Palette | PaletteLike | None = None,
    method: Method | None = None,
    unsure_below: float | None = None,
    out: PathLike | None = None,
    annotate: bool = True,
    device: str | None = None,
    **reading: Any,
) -> list[ObjectColors]:
    """Name the colours of objects: of each box, of whatever a detector finds, or else of each whole picture.

    Args:
        images: Pictures or folders of them, tensors, or anything else that `load_objects` opens.
        model: A run of `colors train`. Without one, colours are measured from the pixels.
        boxes: The file or folder of boxes for these pictures, such as COCO, YOLO, VOC or CSV.
        detector: A model that finds the objects, in any form that `hueproof.load` opens.
        detect_above: The score from which the detector's boxes count. By default 0.5.
        palette: Without a model, the names to choose from. By default `basic`.
        method: Without a model: the object's `commonest` colour, or the `median` or `mean` of all its pixels.
        unsure_below: The confidence under which the answer is `unsure`. By default 0.5, or 0 for a grid of bins.
        out: A folder for `colors.json` and `colors.csv`. It is new, empty, or holds earlier results, which go.
        annotate: With `out`, also write each picture with its colours drawn on it.
        device: Where the model and the detector run. By default a GPU, if there is one.
        **reading: The options of `load_data`, such as `bits`.

    >>> from PIL import Image
    >>> (found,) = predict([Image.new("RGB", (32, 32), "navy")])
    >>> found.answer, found.colors[0].hex
    ('blue', '#000080')
    """
    if detect_above is not None and detector is None:
        raise InputError("detect_above is for a detector's scores, and no detector was given")
    lowest_score = DETECT_ABOVE if detect_above is None else detect_above
    if not 0 <= lowest_score <= 1:
        raise InputError(f"detect_above is a fraction from 0 to 1, not {lowest_score:g}")
    _check_device(device, runs_a_model=model is not None or detector is not None)
    reader = ColorReader.of(model, palette, method)
    least_confidence = sure_from(unsure_below, reader.palette)
    data = _open(images, boxes, detector is not None, reading)

    with processes.on_device(device), _stage(out, "colors predict", data, model, palette, detector) as stage:
        if detector is not None:
            data = _detected(data, detector, lowest_score)
        parts = [objects for objects in data.splits.values() if len(objects)]
        for note in data.notes():
            log.info(note)
        results = [answer for objects in parts for answer in answers(objects, reader, least_confidence)]
        if results and not any(each.box for each in results):
            log.info(_WHOLE_PICTURES)
        if stage is not None:
            colors.write_tables(results, stage)
            if annotate:
                colors.write_annotated(results, parts, stage)
    return results


def train(data: DataLike, out: PathLike, *, resume: bool = False, device: str | None = None, **settings: Any) -> Run:
    """Train a recogniser of colours on labelled objects, or on the bins of a palette.

    Args:
        data: Anything that `load_objects` opens, or what it returned.
        out: The run's folder, which must be new or empty.
        resume: Go on with an interrupted run, with its stored settings.
        device: By default a GPU, if there is one.
        **settings: The fields of `ColorSettings`.
    """
    with processes.on_device(device):
        return with_report(train_recogniser(load_objects(data), out, resume, settings))


def score(
    model: ColorModel | PathLike | None,
    data: DataLike,
    *,
    split: str | None = None,
    palette: Palette | PaletteLike | None = None,
    method: Method | None = None,
    out: PathLike | None = None,
    device: str | None = None,
) -> ColorScore:
    """Measure how well a run of `colors train` tells colours, or with None, how well they are told without a model.

    Args:
        model: A run of `colors train`, or None.
        data: Anything that `load_objects` opens, or what it returned.
        split: By default test, or else validation.
        palette: Without a model, as for `predict`.
        method: Without a model, as for `predict`.
        out: A folder for `score.html` and `score.json`.
        device: Where the model runs. By default a GPU, if there is one.

    >>> from PIL import Image
    >>> names = ["red", "green", "blue"]
    >>> score(None, ([Image.new("RGB", (32, 32), name) for name in names], names)).accuracy
    1.0
    """
    _check_device(device, runs_a_model=model is not None)
    reader = ColorReader.of(model, palette, method)
    objects = load_objects(data)
    with processes.on_device(device), _stage(out, "colors score", objects, model, palette) as stage:
        result = evaluate(reader, objects, split)
        if stage is not None:
            color_score.write_score(result, stage)
    return result


def write_score(score: ColorScore, out: PathLike) -> Path:
    """Write what `score` returned as `score.html` and `score.json`, and return the page's path."""
    with output_folder(out, "colors score", [score.data]) as stage:
        color_score.write_score(score, stage)
    return Path(out).expanduser() / color_score.PAGE
