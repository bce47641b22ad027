"""The audit of one model, or of several side by side."""

import time
from collections.abc import Iterable, Sequence

import torch

from hueproof import processes
from hueproof.auditing.assembly import conclude, measure
from hueproof.auditing.examples import gap_set
from hueproof.auditing.options import Options
from hueproof.auditing.probes import Probes
from hueproof.auditing.request import Request
from hueproof.auditing.results import AuditResult
from hueproof.auditing.sitting import prepare, run
from hueproof.color.ranges import Ranges
from hueproof.data import DataLike, load_data, load_target
from hueproof.errors import InputError
from hueproof.files import PathLike
from hueproof.models import ModelLike, load
from hueproof.tasks import Exam
from hueproof.tasks.class_matching import ClassMap


def audit(
    model: ModelLike,
    data: DataLike,
    *,
    to: DataLike | None = None,
    by: str | None = None,
    probes: str | Iterable[str] | None = None,
    ranges: Ranges | None = None,
    fail_under: float | None = None,
    limit: int | None = None,
    steps: int | None = None,
    split: str | None = None,
    seed: int = 0,
    class_map: ClassMap | None = None,
    restrict: bool = False,
    masks: PathLike | None = None,
    segmenter: str | None = None,
    beside: Sequence[ModelLike] = (),
    reference: ModelLike | None = None,
    device: str | torch.device | None = None,
) -> AuditResult:
    """Measure how a model's answers change when colour shifts, and say whether that harms it.

    Args:
        model: Anything that `load` opens, or a callable on sRGB (B, 3, H, W) in [0, 1].
        data: Anything that `load_data` opens. Without labels, the scores are agreement with the model itself.
        to: Pictures from where the model will be used, which need no labels. The verdict is then about them.
        by: A column or a folder level, such as a site or a camera. Each group gets scores of its own.
        probes: Names, or `"all"`. By default, what cameras do, or for H&E what stains and scanners do.
        ranges: The amounts that some shifts take where the model is used, such as `"exposure=-2..1"`.
        fail_under: The result's `gate` passes only on evidence that the score stays at this fraction or above.
        limit: How many pictures to draw. By default, as many as take a few minutes at most.
        steps: Points in each sweep.
        split: By default test, or else validation.
        seed: Picks the sample.
        class_map: From the data's class names to the model's names or numbers: a mapping, or a JSON or CSV file.
        restrict: Let only the matched outputs compete.
        masks: A folder of object masks, for the silhouette probe.
        segmenter: A Hugging Face segmentation model to make the masks.
        beside: More models to audit on the same pictures.
        reference: One more model, and the gap set: pictures that it gets right and all others get wrong alike.
        device: Such as `"cpu"` or `"cuda:1"`. By default a GPU, if there is one.

    >>> images = torch.rand(100, 3, 1, 1, generator=torch.Generator().manual_seed(0)).expand(-1, -1, 8, 8)
    >>> strongest_channel = images[:, :, 0, 0].argmax(1)
    >>> result = audit(lambda batch: batch.mean((2, 3)), (images, strongest_channel), probes="white-balance")
    >>> result.metric, result.verdict
    ('accuracy', 'harm')
    """
    began = time.perf_counter()
    options = Options(
        probes=Probes.of(probes, ranges, steps),
        by=by,
        fail_under=fail_under,
        limit=limit,
        split=split,
        seed=seed,
        class_map=class_map,
        restrict=restrict,
        masks=masks,
        segmenter=segmenter,
        device=device,
    )
    dataset = load_data(data)
    target = None if to is None else load_target(to)
    _, pictures = dataset.pick(split)
    if by is not None:
        pictures.groups(by)  # a mistyped name should not wait for a download

    results: list[AuditResult] = []
    with processes.on_device(device):
        given = [model, *beside] if reference is None else [model, *beside, reference]
        models = [load(each).named_after(pictures) for each in given]
        exams = [Exam.of(each, pictures, class_map=class_map, restrict=restrict) for each in models]
        if fail_under is not None:
            _refuse_to_gate_on_another_score(exams[0])
        if reference is not None and any(exam.setup.metric != "accuracy" for exam in exams):
            raise InputError("a reference needs one label for each picture, which matches every model's classes")

        sitting = prepare(exams, dataset, options, has_target=target is not None)
        finalists = run(sitting)
        for subject in sitting.subjects:
            result = measure(subject, sitting, finalists, target)
            if any(result.model == earlier.model for earlier in results):
                result.model += f" ({len(results) + 1})"
            conclude(result, subject, Request.of(subject.exam.model, data, to, options))
            result.model_seconds = subject.exam.model_seconds
            result.seconds = time.perf_counter() - began
            results.append(result)

    first = results[0]
    first.beside = results[1:]
    first.inputs = [*dataset.paths, *(target.paths if target else ()), class_map, masks]
    first.inputs += [each.spec for each in models]
    if reference is not None:
        first.gap = gap_set(results[:-1], results[-1], sitting.subjects[0].exam, pictures)
    return first


def _refuse_to_gate_on_another_score(exam: Exam) -> None:
    """Someone who gives labels means the score against them, and agreement would flatter the model."""
    task = exam.setup
    if task.matching.problem:
        raise InputError(
            f"{task.matching.problem} So there is no score to gate on; mend the names, or give --class-map"
        )
    if exam.pictures.is_labelled and not task.labelled:
        raise InputError(
            f"the data's labels do not serve for {task.name}, so there is no score to gate on. "
            "To gate on the model's agreement with itself, give --labels none"
        )
