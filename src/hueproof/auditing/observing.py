"""A pass over the unshifted pictures for the studies, which look at more than a model's answers."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from hueproof import processes
from hueproof.models.running import running
from hueproof.progress import task as show_progress
from hueproof.tasks import Exam

Observer = Callable[[Tensor], Mapping[str, Tensor]]  # named rows of measurements on a batch of pictures


def observe(exam: Exam, observer: Observer, title: str, positions: np.ndarray | None = None) -> dict[str, Tensor]:
    """The rows of all pictures, or of those at ascending `positions`, gathered from every process."""
    positions = np.arange(len(exam)) if positions is None else positions
    mine = []
    with running(exam.model) as device, show_progress(title, len(positions)) as advance:
        for images, _ in exam.batches(positions, device):
            mine.append({name: rows.cpu() for name, rows in observer(images).items()})
            advance(len(images) * processes.count())
    batches = [batch for share in processes.gather(mine) for batch in share]
    names = [name for name in batches[0] if all(name in batch for batch in batches)]
    return {name: torch.cat([batch[name] for batch in batches]) for name in names}
