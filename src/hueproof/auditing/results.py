"""What an audit finds. Scores are fractions, and intervals are 95% ones."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hueproof.auditing.target import Forecast
from hueproof.auditing.thresholds import Verdict
from hueproof.tasks import Interval


@dataclass
class Outcome:
    """The model under one condition. Confidence and calibration are None where there is nothing to average."""

    title: str
    pictures: int  # on which it was run
    score: float
    interval: Interval
    drop: float  # from the unshifted score
    drop_interval: Interval
    agreement: float  # with the unshifted answers
    confidence_right: float | None
    confidence_wrong: float | None
    calibration_error: float | None


@dataclass
class Worst:
    """The most harmful condition, measured on pictures that took no part in picking it."""

    key: str
    probe: str
    title: str
    metric: str
    pictures: int
    unshifted: float
    score: float
    interval: Interval
    drop: float
    drop_interval: Interval
    confidence_wrong: float | None


@dataclass
class Gate:
    """Whether there is evidence that the score stays at `fail_under` or above."""

    fail_under: float
    passed: bool
    reason: str


@dataclass
class Sweep:
    title: str
    unit: str
    amounts: list[float]
    scores: list[float]
    mean: float
    worst: float
    worst_amount: float
    outcomes: list[Outcome]
    range: tuple[float, float] | None  # the amounts that are met in practice


@dataclass
class Grid:
    """Scores for each added saturation (rows) and hue turn (columns)."""

    degrees: list[float]
    saturations: list[float]
    scores: list[list[float]]


@dataclass
class ClassScore:
    """One class's recall, IoU, F1 or AP. A figure is None if no picture of the class met those conditions."""

    name: str
    pictures: int
    score: float
    shifted: float | None  # the mean over the colour shifts
    worst: float | None  # under the worst condition


@dataclass
class GroupScore:
    """The pictures of one site, camera or other group."""

    name: str
    pictures: int
    score: float
    interval: Interval
    balanced_accuracy: float | None
    worst: Outcome | None  # under the condition that is worst for all groups together


@dataclass
class Flip:
    """A picture whose answer a shift changes. The pixels (H, W, 3) have any boxes or masks drawn on."""

    picture: str
    shift: str
    before: str
    after: str
    original: np.ndarray = field(repr=False, compare=False)
    shifted: np.ndarray = field(repr=False, compare=False)


@dataclass
class LayerSelectivity:
    name: str
    neurons: int
    mean: float
    selective_share: float  # of neurons above 0.25
    top_neuron: int
    top_selectivity: float
    patches: list[np.ndarray] = field(repr=False, compare=False)


@dataclass
class EmbeddingBias:
    """Hue distances are in degrees, from each picture to its nearest neighbours and to all others."""

    neighbours: int
    knn_accuracy: float | None
    hue_distance: float
    random_hue_distance: float
    linear_hue_distance: float
    random_linear_hue_distance: float


@dataclass
class ShapeBias:
    shape: float
    texture: float
    shape_bias: float | None  # the share of shape among the answers that follow either


@dataclass
class Shortcuts:
    """How well a colour histogram alone predicts the label, by cross-validation."""

    accuracy: float
    interval: Interval
    chance: float  # of always naming the commonest class
    pictures: int


@dataclass
class GapPicture:
    picture: str
    label: str
    answer: str
    image: np.ndarray | None = field(repr=False, compare=False)


@dataclass
class GapSet:
    """Pictures that all the other models get wrong in the same way, and the reference gets right."""

    reference: str
    all_wrong: int
    same_wrong: int
    pictures: list[GapPicture]
    positions: list[int]  # of those pictures in the audited split, for its `take`


@dataclass(kw_only=True)
class AuditResult:
    """One model's audit.

    Attributes:
        verdict: Whether the shifts harm the model, or with a target, whether that does.
        findings: The result in sentences. The first gives the verdict, and says what to do.
        next_steps: Shell commands that do it.
        metric: What the scores are: accuracy, mAP, mIoU or F1; or agreement with the model's own unshifted answers.
        score: The unshifted score.
        accuracy: The same, if it is an accuracy.
        majority_baseline: The score of always naming the commonest class.
        summary: Other unshifted figures by their names, such as AUC.
        worst: The lowest score that was seen under any condition that counts for the verdict.
        worst_case: That condition, measured on other pictures than those that picked it. The verdict rests on it.
        worst_balanced: The same for balanced accuracy, on imbalanced data.
        searched: Whether some conditions that count for the verdict met only a part of the pictures.
        stress_tests: The sweeps and variants that count for neither the verdict nor the gate.
        inputs: The paths that were read, over which the report may not be written.
        answers: The unshifted answers, where each is one class or picture.
        hits: Which unshifted answers are wholly right.
    """

    verdict: Verdict = "cannot tell"
    findings: list[str] = field(default_factory=list)
    next_steps: list[str] = field(default_factory=list)
    gate: Gate | None = None
    model: str
    task: str
    data: str
    split: str
    pictures: int
    available: int
    size: tuple[int, int] | None  # None if the pictures stay whole
    metric: str
    score: float
    accuracy: float | None
    balanced_accuracy: float | None
    majority_baseline: float | None
    summary: dict[str, float]
    worst: float
    worst_case: Worst | None
    worst_balanced: Worst | None
    searched: bool
    unshifted: Outcome
    sweeps: dict[str, Sweep]
    variants: dict[str, Outcome]
    stress_tests: list[str]
    grid: Grid | None
    classes: list[ClassScore]
    groups: list[GroupScore]
    flips: list[Flip]
    target: Forecast | None = None
    selectivity: list[LayerSelectivity] | None = None
    embeddings: EmbeddingBias | None = None
    shape: ShapeBias | None = None
    shortcuts: Shortcuts | None = None
    beside: list[AuditResult] = field(default_factory=list)
    gap: GapSet | None = None
    notes: list[str]
    seconds: float = 0.0
    model_seconds: float = 0.0
    inputs: list[object] = field(default_factory=list, repr=False, compare=False)
    answers: list[str] = field(repr=False, compare=False)
    hits: np.ndarray = field(repr=False, compare=False)

    def worst_of_each_probe(self) -> dict[str, Outcome]:
        """Each sweep's lowest shifted point, and each variant, from the largest loss down."""
        lowest = {}
        for name, sweep in self.sweeps.items():
            shifted = [outcome for amount, outcome in zip(sweep.amounts, sweep.outcomes, strict=True) if amount]
            if shifted:
                lowest[name] = min(shifted, key=lambda outcome: outcome.score)
        return dict(sorted((lowest | self.variants).items(), key=lambda item: item[1].score))

    def to_json(self) -> dict[str, Any]:
        return to_json(self)


def to_json(value: Any) -> Any:
    """A result without the fields that its repr leaves out: pictures, and the rows for each picture."""
    if dataclasses.is_dataclass(value):
        return {part.name: to_json(getattr(value, part.name)) for part in dataclasses.fields(value) if part.repr}
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    return [to_json(item) for item in value] if isinstance(value, list | tuple) else value
