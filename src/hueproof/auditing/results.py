"""What an audit finds. Scores are fractions, and intervals are 95% ones."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

Interval = tuple[float, float]

_Z = 1.96


def wilson(successes: np.ndarray) -> Interval:
    count, share = len(successes), float(successes.mean())
    centre = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
    half = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2)) / (1 + _Z**2 / count)
    return max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half))


def paired_interval(before: np.ndarray, after: np.ndarray) -> Interval:
    """For the drop from one set of hits to another on the same pictures (Agresti and Min, 2005)."""
    count, lost, gained = len(before) + 2, (before & ~after).sum() + 0.5, (~before & after).sum() + 0.5
    half = _Z * math.sqrt(lost + gained - (lost - gained) ** 2 / count) / count
    return max(-1.0, float((lost - gained) / count - half)), min(1.0, float((lost - gained) / count + half))


@dataclass
class Outcome:
    """The model under one condition. Confidence and calibration are None where there is nothing to average."""

    title: str
    score: float
    interval: Interval
    drop: float  # from the unshifted score
    drop_interval: Interval
    agreement: float  # with the unshifted answers
    confidence_right: float | None
    confidence_wrong: float | None
    calibration_error: float | None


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


@dataclass
class Grid:
    """Scores for each added saturation (rows) and hue turn (columns)."""

    degrees: list[float]
    saturations: list[float]
    scores: list[list[float]]


@dataclass
class ClassScore:
    name: str
    pictures: int
    score: float
    shifted: float  # the mean over all colour shifts


@dataclass
class Flip:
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


@dataclass
class AuditResult:
    """`metric` says what the scores are: accuracy, or agreement with the model's own unshifted answers."""

    model: str
    data: str
    split: str
    pictures: int
    available: int
    size: tuple[int, int]
    metric: Literal["accuracy", "agreement"]
    accuracy: float | None
    worst: float  # the lowest score under any condition
    unshifted: Outcome
    sweeps: dict[str, Sweep]
    variants: dict[str, Outcome]
    classes: list[ClassScore]
    flips: list[Flip]
    seconds: float
    model_seconds: float
    notes: list[str]
    answers: list[str] = field(repr=False, compare=False)  # on the unshifted pictures
    hits: np.ndarray = field(repr=False, compare=False)
    findings: list[str] = field(default_factory=list)
    next_steps: list[str] = field(default_factory=list)
    grid: Grid | None = None
    selectivity: list[LayerSelectivity] | None = None
    embeddings: EmbeddingBias | None = None
    shape: ShapeBias | None = None
    shortcuts: Shortcuts | None = None
    beside: list["AuditResult"] = field(default_factory=list)
    gap: GapSet | None = None

    def to_json(self) -> dict[str, Any]:
        return to_json(self)


def to_json(value: Any) -> Any:
    """A result without the fields that its repr leaves out: pictures, and the rows for each picture."""
    if dataclasses.is_dataclass(value):
        return {part.name: to_json(getattr(value, part.name)) for part in dataclasses.fields(value) if part.repr}
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    return [to_json(item) for item in value] if isinstance(value, list | tuple) else value
