"""A short fine-tune without labels: the hardened model learns to give the original's unshifted answers."""

import copy
import tempfile
from pathlib import Path
from typing import Self

from torch import Tensor
from torch.nn import functional as F

from hueproof.color import Jitter
from hueproof.data import Decoded
from hueproof.errors import InputError
from hueproof.models import Model
from hueproof.settings import Settings
from hueproof.training.loop import Loop
from hueproof.training.objectives import OnViews
from hueproof.training.views import Batch, Views


class Distillation(OnViews):
    def __init__(self, student: Model, teacher: Model, views: Views) -> None:
        super().__init__(student, views)
        self.teacher = teacher.requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        """A few hundred pictures would spoil the norms' statistics, so they stay as they are."""
        return super().train(False)

    def forward(self, batch: Batch) -> Tensor:
        images = self.views(batch)
        outputs, wanted = self.network(images), self.teacher(images)
        if self.teacher.embeds_only:
            return 1 - F.cosine_similarity(outputs, wanted).mean()
        return F.kl_div(outputs.log_softmax(1), wanted.softmax(1), reduction="batchmean")


def check_tunable(model: Model) -> None:
    if model.origin["kind"] in ("onnx", "callable"):
        raise InputError(f"{model.name} cannot be fine-tuned: that needs a run, a timm model or a Hugging Face one")


def finetune(hardened: Model, original: Model, pictures: Decoded, side: int, epochs: int, seed: int = 0) -> Model:
    """A tuned copy of `hardened`. Neither given model changes."""
    check_tunable(original)
    student = copy.deepcopy(hardened)
    student.network.requires_grad_(True)
    objective = Distillation(student, copy.deepcopy(original), Views(side, Jitter({}), (0.5, 1.0)))
    settings = Settings(
        epochs=epochs, batch_size=16, learning_rate=2e-5, weight_decay=0.0, schedule="cosine", seed=seed
    )
    with tempfile.TemporaryDirectory() as folder:
        Loop(objective, pictures, settings, Path(folder), score=dict).run(on_epoch=lambda record: None)
    return student.to(original.device)
