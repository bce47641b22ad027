"""From one model's marks to its result: first the figures, and then what they mean."""

from hueproof.auditing import scoring, verdicts
from hueproof.auditing.advice import advise
from hueproof.auditing.doubts import find_doubt
from hueproof.auditing.examples import flips
from hueproof.auditing.findings import findings
from hueproof.auditing.plan import UNSHIFTED
from hueproof.auditing.request import Request
from hueproof.auditing.results import AuditResult
from hueproof.auditing.sitting import Sitting
from hueproof.auditing.studies import add_studies
from hueproof.auditing.subject import Subject
from hueproof.auditing.target import forecast
from hueproof.auditing.worst import measure_worst
from hueproof.data import Data
from hueproof.tasks import Exam


def measure(subject: Subject, sitting: Sitting, finalists: list[str], target: Data | None) -> AuditResult:
    """All figures, as yet without a verdict. The worst condition is among the `finalists`."""
    exam = subject.exam
    plan = subject.plan
    task = exam.task
    outcomes = scoring.outcomes(subject)
    score = outcomes[UNSHIFTED].score
    summary = exam.summary()

    worst = worst_balanced = None
    if finalists:
        worst = measure_worst(subject, finalists, sitting.order)
        if subject.is_imbalanced:
            worst_balanced = measure_worst(subject, finalists, sitting.order, balanced=True)
    worst_key = None if worst is None else worst.key
    by_harm = sorted(plan.conditions, key=lambda key: (key != worst_key, key not in plan.judged, outcomes[key].score))

    names = task.names
    marks = exam.unshifted
    result = AuditResult(
        model=exam.model.name,
        task=task.name,
        data=sitting.data,
        split=sitting.split,
        pictures=len(exam),
        available=sitting.available,
        size=None if exam.framing is None else exam.framing.size,
        metric=task.metric,
        score=score,
        accuracy=score if task.metric == "accuracy" else None,
        balanced_accuracy=summary.get("balanced accuracy"),
        majority_baseline=summary.get("majority baseline"),
        summary=summary,
        worst=min([score, *(outcomes[key].score for key in finalists)]),
        worst_case=worst,
        worst_balanced=worst_balanced,
        searched=any(len(subject.marks[key]) < len(exam) for key in plan.judged),
        unshifted=outcomes[UNSHIFTED],
        sweeps={name: scoring.sweep(name, plan, outcomes) for name in plan.sweeps},
        variants={key: outcomes[key] for key in plan.variants},
        stress_tests=plan.stress_tests,
        grid=scoring.grid(plan, outcomes),
        classes=scoring.class_scores(subject, finalists, worst_key),
        groups=[] if sitting.groups is None else scoring.group_scores(subject, sitting.groups, worst_key),
        flips=flips(subject, by_harm, sitting.effort.examples),
        notes=_notes(exam) + sitting.notes,
        answers=[names[answer] for answer in marks["answer"]] if "answer" in marks.table else [],
        hits=marks["quality"] == 1,
    )
    add_studies(result, sitting.probes, exam)
    if target is not None:
        result.target = forecast(exam, target.whole())
        result.notes += target.notes()
    return result


def conclude(result: AuditResult, subject: Subject, request: Request) -> None:
    """Add the verdict, the gate, the findings and the next steps."""
    doubt = find_doubt(subject)
    result.verdict = verdicts.verdict(result, doubt)
    if (fail_under := request.options.fail_under) is not None:
        result.gate = verdicts.gate(result, doubt, fail_under)
    advice, result.next_steps = advise(result, doubt, request)
    result.findings = findings(result, doubt, advice)


def _notes(exam: Exam) -> list[str]:
    notes = [*exam.model.assumptions, *exam.task.notes]
    if exam.model.framing is None and exam.framing is not None:
        height, width = exam.framing.size
        notes.append(f"The model states no input size, so it was given {height} by {width} px (see --size).")
    if not exam.task.labelled:
        if exam.pictures.is_labelled and not exam.task.matching.problem:
            notes.append(f"The data's labels do not serve for {exam.task.name}, so they are not used.")
        notes.append(f"Agreement is {exam.task.unlabelled_meaning}.")
    return notes
