"""One model under audit, and the marks that it has earned so far."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hueproof import processes
from hueproof.auditing.plan import Plan
from hueproof.errors import InputError
from hueproof.models.running import device_for
from hueproof.tasks import Exam, Marks, unchanged

_IMBALANCED = 2  # the commonest class against the rarest
_TRIAL_PICTURES = 4
_BFLOAT16_ERROR = 0.02  # the most by which it may move the belief in the truth, on average


@dataclass
class Subject:
    """`marks` has each condition's marks by its key, on whichever pictures it was run."""

    exam: Exam
    plan: Plan
    marks: dict[str, Marks] = field(default_factory=dict)

    def sit(self, keys: Sequence[str], positions: np.ndarray, *, title: str, bfloat16: bool = False) -> None:
        """Run these conditions on these pictures, and add the marks to those that they have."""
        if not keys:
            return
        changes = [self.plan.conditions[key].change for key in keys]
        earned = self.exam.run(changes, positions, bfloat16=bfloat16, title=f"{title} {self.exam.model.name}")
        for key, marks in zip(keys, earned, strict=True):
            self.marks[key] = Marks.join([self.marks[key], marks]) if key in self.marks else marks

    @property
    def is_imbalanced(self) -> bool:
        """Whether a harm to a rare class could hide in the score."""
        task = self.exam.task
        weights = task.balancing_weights(self.exam.unshifted.table) if task.labelled else None
        return weights is not None and weights.max() >= _IMBALANCED * weights.min()

    def bears_bfloat16(self) -> bool:
        """Whether the device is quick in bfloat16, and the model gives nearly the same answers in it."""
        model = self.exam.model
        if not (model.is_tunable and processes.has_fast_bfloat16(device_for(model))):
            return False
        exact = self.exam.unshifted.take(slice(max(_TRIAL_PICTURES, processes.count())))
        try:
            rough = self.exam.run([unchanged], exact.positions, bfloat16=True, title="Trying bfloat16")[0]
        except InputError:  # it ran in float32, so one of its operations lacks the type
            return False
        return bool(np.abs(rough["belief"] - exact["belief"]).mean() <= _BFLOAT16_ERROR)
