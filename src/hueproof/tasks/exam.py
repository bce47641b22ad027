"""A model sits an exam: it answers for the same pictures, unshifted and under any changes, and is marked."""

import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hueproof import processes
from hueproof.data import Pictures, to_bytes
from hueproof.framing import Framing
from hueproof.models import Model, cost
from hueproof.models.running import running
from hueproof.ops.plain_convolution import fast_convolutions
from hueproof.progress import task as show_progress
from hueproof.tasks.class_matching import ClassMap
from hueproof.tasks.feeding import feed
from hueproof.tasks.marks import Marks
from hueproof.tasks.registry import task_of_model
from hueproof.tasks.table import Table
from hueproof.tasks.task import Task

Change = Callable[[Tensor, np.ndarray], Tensor]  # of pictures (B, 3, H, W), given their positions in the exam

_TRIAL_PICTURES = 40  # that tell which of several orders of classes is meant
_MARKED_AT_ONCE = 32
ACCELERATOR_SPEED = 30  # times that of a CPU
_OPAQUE_PIXEL = 36_000  # multiply-adds; a model whose work cannot be counted is taken for a ResNet-18
_HANDLING_PIXEL = 1000
_HANDLING_PICTURE = 2e6


def unchanged(images: Tensor, positions: np.ndarray) -> Tensor:
    return images


@dataclass(frozen=True)
class Illustration:
    """One picture before and after a change, as bytes (H, W, 3) with the answers drawn on, and those in words."""

    before: np.ndarray
    after: np.ndarray
    answer_before: str
    answer_after: str


@dataclass(eq=False)
class Exam:
    """Runs a model on pictures, in one process or many, and marks it. The unshifted pass is run only once.

    Attributes:
        framing: How the pictures are framed before they are changed, or None if the model gets them whole.
        model_seconds: The time spent inside models so far.
    """

    model: Model
    pictures: Pictures
    framing: Framing | None
    setup: Task  # before it has seen the unshifted answers; `task` is the one to use
    model_seconds: float = 0.0

    @classmethod
    def of(cls, model: Model, pictures: Pictures, *, class_map: ClassMap | None = None, restrict: bool = False) -> Exam:
        """Find the task and match the classes. Pictures of classes that `class_map` leaves out are dropped."""
        framing = model.framing_for(pictures)
        with running(model) as device:
            outputs = model.checked(next(feed(pictures.take(slice(0, 1)), framing, device)))
        candidates = task_of_model(model, pictures).candidates(model.classes, outputs, pictures, class_map, restrict)
        exams = [cls(model, task.usable(pictures), framing, task) for task in candidates]
        if len(exams) == 1:
            return exams[0]
        trial = pictures.sample(_TRIAL_PICTURES)
        scores = _trial_scores(model, trial, framing, candidates)
        return exams[int(np.argmax(scores))]

    def on(self, pictures: Pictures) -> Exam:
        """The same model and matching on other pictures with the same classes, such as a sample."""
        return Exam(self.model, pictures, self.framing, self.setup)

    def of_model(self, model: Model) -> Exam:
        """The same pictures and matching for another model with the same outputs, such as a hardened one."""
        return Exam(model, self.pictures, model.framing_for(self.pictures), self.setup)

    def with_other_labels(self, pictures: Pictures) -> Exam | None:
        """The same model on another data set, or None if its labels cannot be scored as this exam's are."""
        if not self.task.labelled or self.setup.classes_present(pictures) is None:
            return None
        if set(pictures.classes) <= set(self.pictures.classes):  # then the same matching holds, a class map included
            exam = self.on(self.setup.usable(pictures.with_classes(self.pictures.classes)))
        else:
            exam = Exam.of(self.model, pictures)
        return exam if exam.task.metric == self.task.metric else None

    def without_labels(self) -> Exam:
        """The same exam, marked by agreement with the unshifted answers."""
        return Exam.of(self.model, self.pictures.without_labels())

    def __len__(self) -> int:
        return len(self.pictures)

    @functools.cached_property
    def call_cost(self) -> float:
        """The work of one picture, in multiply-adds of a CPU. Budgets rest on it, so that none depends on a clock."""
        if self.framing is None:
            few = self.pictures.sample(9)
            sizes = sorted((few.size_of(position) for position in range(len(few))), key=math.prod)
            width, height = sizes[len(sizes) // 2]
        else:
            height, width = self.framing.size
        with running(self.model) as device:
            counted = 0 if self.model.device is None else cost(self.model, (height, width)).multiply_adds
        network_pixels = math.prod(self.model.framing.size) if self.model.framing else height * width
        work = (counted or _OPAQUE_PIXEL * network_pixels) + _HANDLING_PIXEL * height * width
        return work / (1 if device.type == "cpu" else ACCELERATOR_SPEED) + _HANDLING_PICTURE

    def affordable(self, multiply_adds: float, fewest: int, most: float = math.inf) -> int:
        """How many pictures one pass can take for so much work."""
        return int(np.clip(multiply_adds / self.call_cost, fewest, most))

    def batches(
        self, positions: np.ndarray, device: torch.device, model: Model | None = None
    ) -> Iterator[tuple[Tensor, np.ndarray]]:
        """This process's share of the pictures at ascending positions, with each batch's positions."""
        mine = positions[processes.my_part(len(positions))]
        framing = self.framing if model is None else model.framing_for(self.pictures)
        start = 0
        for images in feed(self.pictures.take(mine), framing, device) if len(mine) else ():
            yield images, mine[start : start + len(images)]
            start += len(images)

    def _answer(self, model: Model, images: Tensor, positions: np.ndarray, bfloat16: bool = False) -> Table:
        began = time.perf_counter()
        with torch.autocast(images.device.type, torch.bfloat16, enabled=bfloat16), fast_convolutions(model):
            outputs = model.checked(images)
        self.model_seconds += time.perf_counter() - began
        return Table(self.setup.decode(outputs, (images.shape[2], images.shape[3])), position=positions)

    @functools.cached_property
    def answers(self) -> Table:
        """The unshifted answers."""
        parts = []
        with running(self.model) as device, show_progress(f"Running {self.model.name}", len(self)) as advance:
            for images, positions in self.batches(np.arange(len(self)), device):
                parts.append(self._answer(self.model, images, positions))
                advance(len(images) * processes.count())
        return _gather(parts)

    @functools.cached_property
    def task(self) -> Task:
        return self.setup.knowing(self.answers, self.pictures)

    def _truth(self, positions: np.ndarray) -> Table:
        if self.task.labelled:
            return self.task.truth(self.pictures, positions)
        return self.task.as_truth(self.answers.take(positions), positions)

    def _mark(self, answers: Table, truth: Table) -> Table:
        positions = answers["position"]
        marks = self.task.mark(answers, truth)
        agreement = marks["quality"]
        if self.task.labelled:
            agreement = self.task.agreement(answers, self.answers.take(positions), positions)
        return Table(marks, position=positions, agreement=agreement)

    @functools.cached_property
    def unshifted(self) -> Marks:
        groups = np.array_split(np.arange(len(self)), -(-len(self) // _MARKED_AT_ONCE))
        tables = [self._mark(self.answers.take(positions), self._truth(positions)) for positions in groups]
        return Marks(self.task, Table.join(tables))

    def summary(self) -> dict[str, float]:
        """Other figures for the unshifted pictures by their names, such as balanced accuracy. Empty without labels."""
        return self.task.summary(self.answers, self.unshifted.table)

    def run(
        self,
        changes: Sequence[Change],
        positions: np.ndarray | None = None,
        *,
        model: Model | None = None,
        bfloat16: bool = False,
        title: str = "Measuring",
    ) -> list[Marks]:
        """Marks under each change, in ascending order of position. Each picture is decoded once for all of them.

        Args:
            changes: `unchanged` is the one that does nothing.
            positions: Which pictures to use. By default, all.
            model: Another model with the same outputs, such as a hardened one. Without labels, it too is marked
                against the unshifted answers of the exam's own model.
            bfloat16: Run the model under autocast, which is enough to rank changes.
            title: What the progress bar says.
        """
        positions = np.arange(len(self)) if positions is None else np.sort(positions)
        task = self.task
        parts: list[list[Table]] = [[] for _ in changes]
        sitting = self.model if model is None else model
        with running(sitting) as device, show_progress(title, len(positions) * len(changes)) as advance:
            for images, places in self.batches(positions, device, model):
                truth = self._truth(places)
                for change, tables in zip(changes, parts, strict=True):
                    changed = change(images, places)
                    changed = changed.clone() if changed is images else changed  # a model may write to its input
                    tables.append(self._mark(self._answer(sitting, changed, places, bfloat16), truth))
                    advance(len(images) * processes.count())
        return [Marks(task, _gather(tables)) for tables in parts]

    def illustrate(self, position: int, change: Change, model: Model | None = None) -> Illustration:
        """One picture with its unshifted answer, and changed with the answer to that. No process waits for another.

        Another `model`, such as a hardened one, answers for the changed picture, which is shown with its corrections.
        """
        positions = np.array([position])
        sitting = self.model if model is None else model
        before = self.answers.row(position)
        with running(sitting) as device:
            original = next(feed(self.pictures.take(positions), self.framing, device))
            changed = change(original, positions)
            after = self._answer(sitting, changed.clone(), positions)
            shown = changed if model is None else model.corrections(changed)
        return Illustration(
            before=self.task.draw(to_bytes(original[0]), before),
            after=self.task.draw(to_bytes(shown[0]), after, before),
            answer_before=self.task.describe(before),
            answer_after=self.task.describe(after, before),
        )


def _gather(parts: list[Table]) -> Table:
    return Table.join([part for share in processes.gather(parts) for part in share])


def _trial_scores(model: Model, pictures: Pictures, framing: Framing | None, tasks: Sequence[Task]) -> list[float]:
    """The score under each matching, from one pass."""
    parts: list[list[Table]] = [[] for _ in tasks]
    with running(model) as device:
        for images, positions in Exam(model, pictures, framing, tasks[0]).batches(np.arange(len(pictures)), device):
            outputs = model.checked(images)
            for task, tables in zip(tasks, parts, strict=True):
                answers = task.decode(outputs, (images.shape[2], images.shape[3]))
                tables.append(Table(task.mark(answers, task.truth(pictures, positions)), position=positions))
    return [Marks(task, _gather(tables)).score for task, tables in zip(tasks, parts, strict=True)]
