"""The colours of objects: `predict`, `train` and `score`."""

from hueproof.data import DataLike
from hueproof.files import PathLike
from hueproof.object_colors import fitting
from hueproof.object_colors.boxes import Box
from hueproof.object_colors.loading import load_objects
from hueproof.object_colors.measure import average_color, box_colors, with_color_boxes
from hueproof.object_colors.model import ColorModel, load_model
from hueproof.object_colors.objects import Object, Objects
from hueproof.object_colors.palettes import Palette, PaletteLike, load_palette
from hueproof.object_colors.prediction import Color, Method, ObjectColors, predict_objects
from hueproof.object_colors.scoring import ColorScore, score
from hueproof.progress import log
from hueproof.reporting import colors as reports
from hueproof.reporting.colors import write_score
from hueproof.settings import ColorSettings
from hueproof.workflows.joining import then
from hueproof.workflows.training import with_report

__all__ = [
    "Box",
    "Color",
    "ColorModel",
    "ColorScore",
    "ColorSettings",
    "Object",
    "ObjectColors",
    "Objects",
    "Palette",
    "average_color",
    "box_colors",
    "load_model",
    "load_objects",
    "load_palette",
    "predict",
    "score",
    "train",
    "with_color_boxes",
    "write_score",
]

train = then(fitting.train, with_report)


def predict(
    images: DataLike,
    model: ColorModel | PathLike | None = None,
    *,
    boxes: PathLike | None = None,
    palette: Palette | PaletteLike | None = None,
    method: Method | None = None,
    unsure_below: float | None = None,
    out: PathLike | None = None,
    annotate: bool = True,
) -> list[ObjectColors]:
    """Tell the colours of each picture, or of each box.

    Args:
        images: Pictures or folders of them, tensors, or anything else that `load_objects` opens.
        model: A run of `colors train`. Without one, colours are measured from the pixels.
        boxes: A COCO or CSV file, or a folder of YOLO labels, for these pictures.
        palette: Without a model, the names to choose from. By default `basic`.
        method: Without a model: the object's `commonest` colour, or the `median` or `mean` of all its pixels.
        unsure_below: The confidence under which the answer is `unsure`. By default 0.5, or 0 for a grid of bins.
        out: A folder for `colors.json` and `colors.csv`.
        annotate: With `out`, also write each picture with its colours drawn on it.
    """
    data = load_objects(images, boxes, labelled=False)
    parts, trained = list(data.splits.values()), None if model is None else load_model(model)
    pictures = [part.pictures for part in parts]
    folder = None if out is None else reports.colors_folder(out, pictures)
    for note in data.notes():
        log.info(note)
    results = predict_objects(parts, trained, palette, method, unsure_below)
    if folder is not None:
        reports.write_colors(results, folder)
        if annotate:
            reports.write_annotated(results, pictures, [len(x) for part in parts for x in part.inside], folder)
    return results
