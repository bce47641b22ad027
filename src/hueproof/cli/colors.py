import dataclasses
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from hueproof.cli.options import Json, Typed, typed
from hueproof.cli.output import note, percent, say, say_json, say_table
from hueproof.cli.train import Out, Resume, say_run
from hueproof.settings import ColorSettings

app = App(name="colors", help="Tell the colours of objects, such as vehicles.")

Objects = Annotated[str, Parameter(help="Folders named after colours, any other data set, or COCO, YOLO or CSV boxes.")]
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


@app.command(sort_key=0)
def predict(
    images: list[Path],
    /,
    *,
    model: Path | None = None,
    boxes: Path | None = None,
    palette: PaletteName = None,
    method: Method = None,
    unsure_below: float | None = None,
    out: Path | None = None,
    annotate: Annotated[bool, Parameter(negative="--no-annotate")] = True,
    json: Json = False,
) -> None:
    """Name the colours of each picture or box. It needs no trained model.

    Args:
        images: Pictures or folders of them; or COCO, YOLO or CSV boxes that lie with their pictures.
        model: A folder that `colors train` wrote.
        boxes: A COCO or CSV file, or a folder of YOLO labels, for these pictures.
        unsure_below: The confidence under which the answer is unsure. By default 0.5, or 0 for a grid of bins.
        out: A folder for colors.json and colors.csv.
        annotate: With --out, also write each picture with its colours drawn on it.
    """
    from hueproof import colors

    results = colors.predict(
        images,
        model,
        boxes=boxes,
        palette=palette,
        method=method,
        unsure_below=unsure_below,
        out=out,
        annotate=annotate,
    )
    if json:
        say_json([dataclasses.asdict(each) for each in results])
    elif out is not None:
        say(f"Wrote the colours of {len(results):,} object{'s' * (len(results) > 1)} to {out}")
    else:
        rows = (
            [
                each.picture + (" {},{} to {},{}".format(*each.box) if each.box else ""),
                each.answer,
                " ".join(color.hex for color in each.colors),
                percent(each.colors[0].confidence),
            ]
            for each in results
        )
        say_table(["object", "colour", "hex", "confidence"], rows, left=3)


@app.command(sort_key=1)
def train(
    data: Objects, /, *, out: Out, resume: Resume = False, json: Json = False, settings: _Settings | None = None
) -> None:
    """Learn colour names, or the bins of a palette."""
    from hueproof import colors

    say_run(colors.train(data, out, resume=resume, **typed(settings)), json)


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
    json: Json = False,
) -> None:
    """Measure accuracy, the ROC curve and the error in Lab.

    Args:
        run: A folder that `colors train` wrote, or none for the measurement that needs no model.
        split: By default test, or else validation.
        out: A folder for score.html and score.json.
    """
    from hueproof import colors

    result = colors.score(None if run == "none" else run, data, split=split, palette=palette, method=method)
    page = out and colors.write_score(result, out)
    for line in result.notes:
        note(line)
    if json:
        say_json(dataclasses.asdict(result))
        return
    say(f"Accuracy {percent(result.accuracy)} and AUC {result.auc:.3f} on {result.objects:,} objects ({result.split})")
    say(f"Unsure of {percent(result.unsure)}; the others are {percent(result.accuracy_when_sure)} right")
    if result.lab_error:
        say(f"Distance in Lab: median {result.lab_error.median:.1f}, mean {result.lab_error.mean:.1f}")
    if page:
        say(f"Report: {page}")
