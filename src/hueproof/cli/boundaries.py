import dataclasses
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from hueproof.cli.options import Device, Json
from hueproof.cli.output import note, say, say_json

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
    device: str | None = None,
    as_stored: Annotated[bool, Parameter(show_default=False)] = False,
    bits: int | None = None,
    json: Json = False,
) -> None:
    """Write a map of boundaries for each picture.

    Args:
        images: Pictures, or folders of them.
        out: The folder for the maps, each named STEM.png. It is new, empty, or holds earlier maps.
        method: The detector. The shipped weights of learned are not for commercial use; the others have no weights.
        space: Where pb-lite clusters colours.
        model: A folder that `boundaries fit` wrote, in place of the shipped weights.
        report: Also write stages.html, which shows each stage for the first twelve pictures.
        device: Where the learned detector's network runs, such as cuda:1. By default the CPU, like the other work.
        as_stored: Take the values in the files as sRGB, whatever colour space they state.
        bits: How many bits of 16-bit pictures are in use, such as 12.
    """
    from hueproof import boundaries, load_data

    pictures = load_data(images, labels="none", as_stored=as_stored, bits=bits)
    if report:
        from hueproof.workflows.boundaries import detect_with_page

        written, page = detect_with_page(pictures, out, method, space=space, model=model, device=device)
    else:
        written = boundaries.detect_files(pictures, out, method, space=space, model=model, device=device)
        page = None
    if json:
        maps = {str(picture): str(target) for picture, target in written.items()}
        say_json({"maps": maps, "report": page and str(page)})
        return
    say(f"Wrote {len(written)} map{'s' * (len(written) > 1)} to {out}")
    if page:
        say(f"Report: {page}")


@app.command
def score(
    maps: Path,
    truth: Path,
    /,
    *,
    thresholds: int = 99,
    tolerance: float = 0.0075,
    polarity: Literal["white-on-black", "black-on-white"] | None = None,
    out: Path | None = None,
    json: Json = False,
) -> None:
    """Run the BSDS benchmark.

    Args:
        maps: A folder of maps: pictures, .mat files or .npy files.
        truth: A folder of .mat files or PNG masks with the same names.
        thresholds: How many to try.
        tolerance: How far a pixel may lie from its partner, as a share of the diagonal. NYUD is scored at 0.011.
        polarity: How the maps draw a boundary. By default it is told from their ground.
        out: A folder for score.html, with the precision-recall curve.
    """
    from hueproof import boundaries

    options: dict[str, Any] = {"thresholds": thresholds, "tolerance": tolerance, "polarity": polarity}
    if out is not None:
        from hueproof.workflows.boundaries import score_with_page

        result, page = score_with_page(maps, truth, out, **options)
    else:
        result = boundaries.score(maps, truth, **options)
        page = None
    if json:
        say_json(dataclasses.asdict(result))
        return
    pictures = f"{result.pictures} picture{'s' * (result.pictures > 1)}"
    say(f"ODS {result.ods:.3f}  OIS {result.ois:.3f}  AP {result.ap:.3f}  on {pictures}")
    if len(set(result.recall)) == 1:
        note("AP is 0 because every threshold gives the same recall, as with binary maps, so there is no curve.")
    if page:
        say(f"Report: {page}")


@app.command
def fit(
    data: Path,
    /,
    *,
    out: Path,
    backbone: Annotated[bool, Parameter(show_default=False)] = False,
    epochs: int = 30,
    seed: int = 0,
    resume: Annotated[bool, Parameter(show_default=False)] = False,
    device: Device = None,
    json: Json = False,
) -> None:
    """Learn a detector from people's boundaries.

    Args:
        data: A folder like BSDS500, with images beside groundTruth. Only its train split is used.
        out: A new folder for the detector.
        backbone: Add ResNet-18 with its ImageNet weights, which are downloaded. The shipped detector has it.
        epochs: Passes over the pictures.
        seed: Fixes the first weights and the order of patches.
        resume: Go on with an interrupted run, which must have the same options.
    """
    from hueproof import boundaries

    result = boundaries.fit(data, out, backbone=backbone, epochs=epochs, seed=seed, resume=resume, device=device)
    if json:
        say_json(dataclasses.asdict(result) | {"folder": str(result.folder)})
    else:
        say(f"Fitted on {result.pictures} pictures. Use it with: hueproof boundaries detect --model {out}")
