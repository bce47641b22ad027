from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from hueproof.cli.options import NO_LOADING, ClassMap, Data, Device, Json, Loading, Model
from hueproof.cli.output import note, say, say_json
from hueproof.cli.reading import NO_READING, Reading


def harden(
    model: Model,
    data: Data,
    /,
    *,
    out: Path,
    to: str | None = None,
    against: str | None = None,
    keep_source: Annotated[bool, Parameter(show_default=False)] = False,
    method: Literal["auto", "color-map", "norms", "balance", "distil"] = "auto",
    ranges: str | None = None,
    orbit: int | None = None,
    finetune: int = 0,
    limit: int | None = None,
    class_map: ClassMap = None,
    restrict: Annotated[bool, Parameter(show_default=False)] = False,
    seed: int = 0,
    device: Device = None,
    json: Json = False,
    loading: Loading = NO_LOADING,
    reading: Reading = NO_READING,
) -> None:
    """Make a model keep working under another camera, light or scanner, without labels.

    Args:
        out: A new run folder for the hardened model and its report.
        to: Pictures from the new camera. Twenty are enough, and their labels never choose the fix.
        against: Without --to: camera (the default) or stain; or hue, exposure, wb, sat or any colour action, which are
            undone at every amount. Join several with commas.
        keep_source: With --to, keep the model working on DATA too.
        method: The kind of fix. auto tries all that apply. Only color-map exports as a .cube file.
        ranges: Other ranges for the parts of camera or stain, such as exposure=-2..1.
        orbit: Average the outputs over this many shifted copies. It costs that many passes, and implies hue.
        finetune: Epochs in which the network learns to give its original answers again. It implies hue.
        limit: How many pictures to report on. By default, as many as take under a minute.
        restrict: Let only the outputs that match the data's classes compete.
        seed: Fixes the samples and the random shifts.
    """
    import hueproof

    source = reading.open(data)
    target = None if to is None else reading.open_target(to)
    report = hueproof.harden(
        loading.open(model),
        source,
        to=target,
        against=against,
        out=out,
        keep_source=keep_source,
        method=method,
        ranges=ranges,
        orbit=orbit,
        finetune=finetune,
        limit=limit,
        class_map=class_map,
        restrict=restrict,
        seed=seed,
        device=device,
    ).report
    for line in report.notes:
        note(line)
    if json:
        say_json(report.to_json())
    else:
        say(*report.verdict, "", f"Model: {out}", f"Report: {out / 'report.html'}")
