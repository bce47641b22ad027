import dataclasses
from pathlib import Path
from typing import Literal

from cyclopts import App

from hueproof.cli.options import Json
from hueproof.cli.output import say, say_json

app = App(name="boundaries", help="Find boundaries from brightness, colour and texture.")


@app.command
def detect(
    images: list[Path],
    /,
    *,
    out: Path,
    method: Literal["learned", "pb-lite", "canny", "sobel"] = "learned",
    space: Literal["lab", "oklab", "rgb", "hsv", "ycbcr"] = "lab",
    model: Path | None = None,
    report: bool = False,
    json: Json = False,
) -> None:
    """Write a map of boundaries for each picture.

    Args:
        images: Pictures, or folders of them.
        out: The folder for the maps, each named STEM.png.
        method: The detector.
        space: Where pb-lite clusters colours.
        model: A folder that `boundaries fit` wrote, in place of the shipped weights.
        report: Also write stages.html, which shows each stage for the first twelve pictures.
    """
    from hueproof import boundaries

    written, page = boundaries.detect_files(images, out, method, space=space, model=model), None
    if report:
        from hueproof.reporting.boundaries import write_stages

        page = write_stages(written, out, space=space, model=model)
    if json:
        say_json(
            {"maps": {str(picture): str(target) for picture, target in written.items()}, "report": page and str(page)}
        )
    else:
        say(f"Wrote {len(written)} map{'s' * (len(written) > 1)} to {out}", *([f"Report: {page}"] if page else []))


@app.command
def score(maps: Path, truth: Path, /, *, thresholds: int = 99, out: Path | None = None, json: Json = False) -> None:
    """Run the BSDS benchmark.

    Args:
        maps: A folder of maps, white on black.
        truth: A folder of .mat files or PNG masks with the same names.
        thresholds: How many to try.
        out: A folder for score.html, with the precision-recall curve.
    """
    from hueproof import boundaries

    result = boundaries.score(maps, truth, thresholds)
    if json:
        say_json(dataclasses.asdict(result))
    else:
        say(f"ODS {result.ods:.3f}  OIS {result.ois:.3f}  AP {result.ap:.3f}  on {result.pictures} pictures")
    if out is not None:
        from hueproof.reporting.boundaries import write_score

        write_score(result, out)


@app.command
def fit(data: Path, /, *, out: Path, epochs: int = 30, seed: int = 0, json: Json = False) -> None:
    """Learn a detector from people's boundaries.

    Args:
        data: A folder like BSDS500, with images beside groundTruth. Only its train split is used.
        out: A new folder for the detector.
        epochs: Passes over the pictures.
        seed: Fixes the first weights and the order of patches.
    """
    from hueproof import boundaries

    result = boundaries.fit(data, out, epochs=epochs, seed=seed)
    if json:
        say_json(dataclasses.asdict(result) | {"folder": str(result.folder)})
    else:
        say(f"Fitted on {result.pictures} pictures. Use it with: hueproof boundaries detect --model {out}")
