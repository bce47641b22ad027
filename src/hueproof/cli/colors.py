import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from hueproof.cli.options import NO_LOADING, Device, Json, Loading, Typed, typed
from hueproof.cli.output import note, percent, say, say_json, say_table
from hueproof.cli.reading import NO_READING, Reading
from hueproof.cli.train import Out, Resume, say_run
from hueproof.errors import InputError
from hueproof.settings import ColorSettings

if TYPE_CHECKING:
    from hueproof.colors import ObjectColors

app = App(name="colors", help="Tell the colours of objects, such as vehicles.")

Objects = Annotated[
    str, Parameter(help="Folders named after colours, any other data set, or boxes such as COCO, YOLO, VOC or CSV.")
]
PaletteName = Annotated[
    str | None, Parameter(help="Without a model: basic (the default), rgb8, lab810, ab81, or a CSV or JSON file.")
]
Method = Annotated[
    Literal["commonest", "median", "mean"] | None,
    Parameter(help="Without a model: the object's commonest colour (the default), or an average of all its pixels."),
]


@Parameter(name="*", group="Settings")
@dataclasses.dataclass(frozen=True, kw_only=True)
class _Settings(ColorSettings, Typed):
    __doc__ = ColorSettings.__doc__


def _say_colors(results: list[ObjectColors]) -> None:
    has_classes = any(each.label for each in results)
    rows = (
        [
            each.picture + (" {},{} to {},{}".format(*each.box) if each.box else ""),
            *[each.label or ""] * has_classes,
            each.answer,
            " ".join(color.hex for color in each.colors),
            percent(each.colors[0].confidence),
        ]
        for each in results
    )
    header = ["object", *["class"] * has_classes, "colour", "hex", "confidence"]
    say_table(header, rows, left=len(header) - 1)


@app.command(sort_key=0)
def predict(
    images: list[Path],
    /,
    *,
    model: Path | None = None,
    boxes: Path | None = None,
    detector: str | None = None,
    detect_above: float | None = None,
    palette: PaletteName = None,
    method: Method = None,
    unsure_below: float | None = None,
    out: Path | None = None,
    annotate: Annotated[bool, Parameter(negative="--no-annotate")] = True,
    device: Device = None,
    json: Json = False,
    reading: Reading = NO_READING,
    loading: Loading = NO_LOADING,
) -> None:
    """Name the colours of boxes, of what a detector finds, or of whole pictures. It needs no trained model.

    Args:
        images: Pictures or folders of them; or boxes, such as COCO, YOLO, VOC or CSV, that lie with their pictures.
        model: A folder that `colors train` wrote.
        boxes: The file or folder of boxes for these pictures.
        detector: A model that finds the objects, such as hf:facebook/detr-resnet-50 or an .onnx file.
        detect_above: The score from which the detector's boxes count. By default 0.5.
        unsure_below: The confidence under which the answer is unsure. By default 0.5, or 0 for a grid of bins.
        out: A folder for colors.json and colors.csv. It is new, empty, or holds earlier results, which go.
        annotate: With --out, also write each picture with its colours drawn on it.
    """
    from hueproof import colors

    if detector is None and loading != NO_LOADING:
        given = next(name for name, value in dataclasses.asdict(loading).items() if value is not None)
        raise InputError(f"--{given} describes a detector, and no --detector was given")
    results = colors.predict(
        images,
        model,
        boxes=boxes,
        detector=detector if detector is None or loading == NO_LOADING else loading.open(detector),
        detect_above=detect_above,
        palette=palette,
        method=method,
        unsure_below=unsure_below,
        out=out,
        annotate=annotate,
        device=device,
        **reading.keywords(),
    )
    if json:
        say_json([dataclasses.asdict(each) for each in results])
    elif out is not None:
        things = "whole picture" if results and not any(each.box for each in results) else "object"
        say(f"Wrote the colours of {len(results):,} {things}{'s' * (len(results) != 1)} to {out}")
    elif results:
        _say_colors(results)
    else:
        say("The detector found no object.")


@app.command(sort_key=1)
def train(
    data: Objects,
    /,
    *,
    out: Out,
    resume: Resume = False,
    device: Device = None,
    json: Json = False,
    settings: _Settings | None = None,
    reading: Reading = NO_READING,
) -> None:
    """Learn colour names, or the bins of a palette."""
    from hueproof import colors

    objects = colors.load_objects(data, **reading.keywords())
    say_run(colors.train(objects, out, resume=resume, device=device, **typed(settings)), json)


@app.command(sort_key=2)
def score(
    run: str,
    data: Objects,
    /,
    *,
    split: str | None = None,
    palette: PaletteName = None,
    method: Method = None,
    out: Path | None = None,
    device: Device = None,
    json: Json = False,
    reading: Reading = NO_READING,
) -> None:
    """Measure accuracy, the ROC curve and the error in Lab.

    Args:
        run: A folder that `colors train` wrote, or none for the measurement that needs no model.
        split: By default test, or else validation.
        out: A folder for score.html and score.json.
    """
    from hueproof import colors

    model = None if run == "none" else run
    objects = colors.load_objects(data, **reading.keywords())
    result = colors.score(model, objects, split=split, palette=palette, method=method, out=out, device=device)
    for line in result.notes:
        note(line)
    if json:
        say_json(dataclasses.asdict(result))
        return
    say(f"Accuracy {percent(result.accuracy)} and AUC {result.auc:.3f} on {result.objects:,} objects ({result.split})")
    say(f"Unsure of {percent(result.unsure)}; the others are {percent(result.accuracy_when_sure)} right")
    if result.lab_error:
        say(f"Distance in Lab: median {result.lab_error.median:.1f}, mean {result.lab_error.mean:.1f}")
    if out is not None:
        say(f"Report: {out / 'score.html'}")
