"""The colours of objects: `predict`, `train` and `score`."""

from hueproof.api.joining import then
from hueproof.api.training import with_report
from hueproof.data import DataLike
from hueproof.files import PathLike
from hueproof.progress import log
from hueproof.recognition import fitting
from hueproof.recognition.boxes import Box
from hueproof.recognition.loading import load_objects
from hueproof.recognition.measure import average_color, box_colors, with_color_boxes
from hueproof.recognition.model import ColorModel, load_model
from hueproof.recognition.objects import Object, Objects
from hueproof.recognition.palettes import Palette, PaletteLike, load_palette
from hueproof.recognition.prediction import Color, Method, ObjectColors, predict_objects
from hueproof.recognition.scoring import ColorScore, score
from hueproof.reporting import colors as reports
from hueproof.reporting.colors import write_score
from hueproof.settings import ColorSettings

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
