"""`hueproof audit`."""

from pathlib import Path
from typing import TYPE_CHECKING

from hueproof.cli.options import NO_LOADING, ClassMap, Data, Device, Json, Loading, Model
from hueproof.cli.output import note, percent, say, say_json, say_table
from hueproof.cli.reading import NO_READING, Reading

if TYPE_CHECKING:
    from hueproof.auditing import AuditResult

_GATE_FAILED = 1
_MOST_GROUPS = 20  # the report has them all


def say_scores(results: list[AuditResult]) -> None:
    """A row for each probe, and a column for each model."""
    first = results[0]
    lowest = [result.worst_of_each_probe() for result in results]
    is_default = bool(first.stress_tests)  # then the sweeps have too few points for a mean to say much
    rows = [["no shift", *(percent(result.score) for result in results), f"{first.pictures:,}"]]
    for name in sorted(lowest[0], key=lambda name: name in first.stress_tests):
        pictures = f"{lowest[0][name].pictures:,}"
        if name in first.sweeps and not is_default:
            rows.append([f"{name}, mean", *(percent(result.sweeps[name].mean) for result in results), pictures])
        title = name + ", worst" * (name in first.sweeps) + " (stress test)" * (name in first.stress_tests)
        rows.append([title, *(percent(outcomes[name].score) for outcomes in lowest), pictures])
    say_table([first.metric, *(result.model for result in results), "pictures"], rows)


def _say_groups(result: AuditResult) -> None:
    rows = [
        [group.name, str(group.pictures), percent(group.score), percent(group.worst.score if group.worst else None)]
        for group in result.groups[:_MOST_GROUPS]
    ]
    say("")
    say_table(["group", "pictures", result.metric, "under the worst shift"], rows)
    if len(result.groups) > len(rows):
        say(f"and {len(result.groups) - len(rows)} groups that score higher")


def audit(
    model: Model,
    data: Data,
    /,
    *,
    to: str | None = None,
    by: str | None = None,
    out: Path = Path("hueproof-audit"),
    probes: str | None = None,
    ranges: str | None = None,
    fail_under: float | None = None,
    limit: int | None = None,
    steps: int | None = None,
    split: str | None = None,
    seed: int = 0,
    class_map: ClassMap = None,
    restrict: bool = False,
    masks: Path | None = None,
    segmenter: str | None = None,
    beside: list[str] | None = None,
    reference: str | None = None,
    device: Device = None,
    json: Json = False,
    loading: Loading = NO_LOADING,
    reading: Reading = NO_READING,
) -> int:
    """Say whether colour shifts harm a model, and which does most harm.

    Args:
        to: Pictures from where the model will be used, which need no labels. The verdict is then about them.
        by: A column or a folder level, such as a site or a camera. Each group gets scores of its own.
        out: The folder for report.html and audit.json.
        probes: Names joined by commas, such as camera,hue,grey; or all. By default camera, or for H&E stain.
        ranges: The amounts that shifts take where the model is used, such as exposure=-2..1,white-balance=2800..7500K.
        fail_under: Exit with status 1 unless there is evidence that the score stays at this fraction or above.
        limit: How many pictures to draw. By default, as many as take a few minutes at most.
        steps: Points in each sweep.
        split: By default test, or else validation.
        seed: Picks the sample.
        restrict: Let only the outputs that match the data's classes compete.
        masks: A folder of object masks, for the silhouette probe.
        segmenter: A Hugging Face segmentation model to make the masks.
        beside: Another model to audit on the same pictures. Repeat it for more.
        reference: One more model, and the pictures that it gets right and all the others get wrong alike.
    """
    import hueproof
    from hueproof.auditing.options import Options
    from hueproof.auditing.probes import Probes
    from hueproof.outputs import check_folder
    from hueproof.workflows.auditing import KIND

    # A mistyped option or folder should not wait for a download.
    Options(probes=Probes.of(probes, ranges, steps), seed=seed, limit=limit, fail_under=fail_under)
    check_folder(out, KIND, [model, data, to, class_map, masks, reference, *(beside or ())])
    dataset = reading.open(data)
    target = None if to is None else reading.open_target(to)
    result = hueproof.audit(
        loading.open(model),
        dataset,
        to=target,
        by=by,
        probes=probes,
        ranges=ranges,
        fail_under=fail_under,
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
        device=device,
    )
    page = result.save(out)
    results = [result, *result.beside]
    if json:
        say_json(result.to_json())
    else:
        say(*result.findings, *(f"{each.model}. {each.findings[0]}" for each in result.beside), "")
        say_scores(results)
        if result.groups:
            _say_groups(result)
        say("", f"Report: {page}", *(f"Next: {step}" for step in result.next_steps))
    for line in dict.fromkeys(line for each in results for line in each.notes):
        note(line)
    if result.gate is None:
        return 0
    note(result.gate.reason)
    return 0 if result.gate.passed else _GATE_FAILED
