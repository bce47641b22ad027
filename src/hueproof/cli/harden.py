from pathlib import Path

from hueproof.cli.options import NO_LOADING, ClassMap, Data, Json, Loading, Model
from hueproof.cli.output import note, say, say_json


def harden(
    model: Model,
    data: Data,
    /,
    *,
    out: Path,
    against: str = "hue",
    orbit: int | None = None,
    finetune: int = 0,
    limit: int | None = None,
    class_map: ClassMap = None,
    json: Json = False,
    loading: Loading = NO_LOADING,
) -> None:
    """Make a model invariant to colour shifts, from unlabelled pictures.

    Args:
        out: A new run folder for the hardened model and its report.
        against: hue, exposure, wb, sat or any colour action, joined by commas.
        orbit: Average the outputs over this many shifted copies instead. It costs that many passes.
        finetune: Epochs in which the network learns to give its original answers again.
        limit: How many pictures to report on. By default, as many as take a few minutes.
    """
    import hueproof

    dataset = hueproof.load_data(data)
    report = hueproof.harden(
        loading.open(model),
        dataset,
        against=against,
        out=out,
        orbit=orbit,
        finetune=finetune,
        limit=limit,
        class_map=class_map,
    ).report
    for line in report.before.notes:
        note(line)
    if json:
        say_json(report.to_json())
    else:
        say(*report.verdict, "", f"Model: {out}", f"Report: {out / 'report.html'}")
