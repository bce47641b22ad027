"""A short fine-tune without labels: the hardened model learns to give the original's unshifted answers."""

import copy
import tempfile
from pathlib import Path
from typing import Self

from torch import Tensor

from hueproof.color import Jitter
from hueproof.data import Decoded
from hueproof.models import Model
from hueproof.settings import Settings
from hueproof.tasks import Task
from hueproof.training.loop import Loop
from hueproof.training.objectives import OnViews
from hueproof.training.views import Batch, Views


class _SameAnswers(OnViews):
    def __init__(self, student: Model, teacher: Model, task: Task, views: Views) -> None:
        super().__init__(student, views)
        self.student = student
        self.teacher = teacher.requires_grad_(False)
        self.task = task

    def train(self, mode: bool = True) -> Self:
        """A few hundred pictures would spoil the norms' statistics, so they stay as they are."""
        return super().train(False)

    def forward(self, batch: Batch) -> Tensor:
        images = self.views(batch)
        return self.task.distillation_loss(self.student.checked(images), self.teacher.checked(images))


def finetune(
    hardened: Model, original: Model, task: Task, pictures: Decoded, side: int, epochs: int, seed: int
) -> Model:
    """A tuned copy of `hardened`. Neither given model changes."""
    student = copy.deepcopy(hardened)
    student.network.requires_grad_(True)
    objective = _SameAnswers(student, copy.deepcopy(original), task, Views(side, Jitter({}), areas=(0.5, 1.0)))
    settings = Settings(
        epochs=epochs, batch_size=16, learning_rate=2e-5, weight_decay=0.0, schedule="cosine", seed=seed
    )
    with tempfile.TemporaryDirectory() as folder:
        Loop(objective, pictures, settings, Path(folder), score=dict).run()
    tuned = [name for name, _ in student.network.named_parameters(remove_duplicate=False)]
    return student.to(original.device).replace(tuned=tuned)
