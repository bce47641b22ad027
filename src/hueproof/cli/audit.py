from pathlib import Path
from typing import TYPE_CHECKING

from hueproof.cli.options import NO_LOADING, ClassMap, Data, Json, Loading, Model
from hueproof.cli.output import note, percent, say, say_json, say_table
from hueproof.errors import InputError

if TYPE_CHECKING:
    from hueproof.auditing import AuditResult


def say_scores(results: "list[AuditResult]") -> None:
    rows = [["no shift", *(percent(result.unshifted.score) for result in results)]]
    for name in results[0].sweeps:
        rows.append([f"{name}, mean", *(percent(result.sweeps[name].mean) for result in results)])
        rows.append([f"{name}, worst", *(percent(result.sweeps[name].worst) for result in results)])
    rows += [[name, *(percent(result.variants[name].score) for result in results)] for name in results[0].variants]
    say_table([results[0].metric, *(result.model for result in results)], rows)


def audit(
    model: Model,
    data: Data,
    /,
    *,
    out: Path = Path("hueproof-audit"),
    probes: str | None = None,
    limit: int | None = None,
    steps: int | None = None,
    split: str | None = None,
    seed: int = 0,
    fail_under: float | None = None,
    class_map: ClassMap = None,
    restrict: bool = False,
    masks: Path | None = None,
    segmenter: str | None = None,
    beside: list[str] | None = None,
    reference: str | None = None,
    json: Json = False,
    loading: Loading = NO_LOADING,
) -> int:
    """Measure how a model's answers change when colour shifts.

    Args:
        out: The folder for report.html and audit.json.
        probes: Names joined by commas, such as hue,wb,grey; or all. By default, those that matter most.
        limit: How many pictures to draw. By default, as many as take a few minutes.
        steps: Points in each sweep.
        split: By default test, or else validation.
        seed: Picks the sample.
        fail_under: Exit with status 1 if the model's lowest score under any probe is below this fraction.
        restrict: Let only the outputs that match the data's classes compete.
        masks: A folder of object masks, for the silhouette probe.
        segmenter: A Hugging Face segmentation model to make the masks.
        beside: Another model to audit on the same pictures. Repeat it for more.
        reference: One more model, and the pictures that it gets right and all the others get wrong alike.
    """
    if fail_under is not None and not 0 <= fail_under <= 1:
        raise InputError(f"--fail-under is a fraction from 0 to 1, not {fail_under:g}")
    import hueproof
    from hueproof.auditing.probes import expand
    from hueproof.workflows.auditing import report_folder

    expand(probes)  # a mistyped name should not wait for a download
    dataset, classifier = hueproof.load_data(data), loading.open(model)
    report_folder(out)
    result = hueproof.audit(
        classifier,
        dataset,
        probes=probes,
        limit=limit,
        steps=steps,
        split=split,
        seed=seed,
        class_map=class_map,
        restrict=restrict,
        masks=masks,
        segmenter=segmenter,
        beside=beside or (),
        reference=reference,
    )
    page, results = result.save(out), [result, *result.beside]
    for line in dict.fromkeys(line for each in results for line in each.notes):
        note(line)
    if json:
        say_json(result.to_json())
    else:
        say(*result.findings, "")
        say_scores(results)
        say("", f"Report: {page}", *(f"Next: {step}" for step in result.next_steps))
    if fail_under is not None and result.worst < fail_under:
        note(f"The lowest {result.metric}, {result.worst:.1%}, is under {fail_under:.1%}.")
        return 1
    return 0
