"""One pass over the sample: each batch is decoded once, and shown to the model under every condition."""

import heapq
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof import processes
from hueproof.auditing.probes import Condition
from hueproof.data import Pictures, to_bytes, to_float
from hueproof.framing import Framing
from hueproof.models.model import Model, probabilities
from hueproof.models.running import batch_size_for
from hueproof.progress import task
from hueproof.tasks.class_matching import Matching

Observer = Callable[[Tensor, np.ndarray], Mapping[str, Tensor]]  # rows of measurements on unshifted pictures

_KEPT_FLIPS = 24


@dataclass(order=True)
class Suspect:
    """A picture whose answer a colour shift changed most firmly."""

    severity: float
    position: int
    condition: int
    images: np.ndarray = field(compare=False)  # unshifted and shifted


@dataclass
class Observations:
    """Rows for each picture: `answers` and `confidence` or else embeddings as `outputs`, and those of observers."""

    rows: dict[str, Tensor]
    suspects: list[Suspect]
    model_seconds: float


def observe(
    model: Model,
    pictures: Pictures,
    framing: Framing,
    conditions: Sequence[Condition],
    matching: Matching,
    observers: Sequence[Observer],
    device: torch.device,
) -> Observations:
    """The first condition is the unshifted one."""
    part = processes.my_part(len(pictures))
    mine, start, model_seconds = pictures.take(part), part.start, 0.0
    rows, suspects = defaultdict(list), list[Suspect]()
    is_colour = torch.tensor([condition.is_colour for condition in conditions])
    with task(f"Auditing {model.name}", len(mine) * len(conditions)) as advance:
        for pixels in mine.batches(framing, batch_size_for(*framing.size, device)):
            images, positions = to_float(torch.from_numpy(pixels).to(device)), np.arange(start, start + len(pixels))
            start += len(pixels)
            outputs = []
            for condition in conditions:
                shifted = condition.change(images, positions)
                shifted = shifted.clone() if shifted is images else shifted  # a user's model may write to its input
                began = time.perf_counter()
                output = model.checked(shifted).cpu()
                model_seconds += time.perf_counter() - began
                outputs.append(F.normalize(output, dim=1) if model.embeds_only else probabilities(output))
                advance(len(pixels))
            stacked = torch.stack(outputs, 1)
            if model.embeds_only:
                rows["outputs"].append(stacked.half())
                severity = 1 - (stacked * stacked[:, :1]).sum(2)
            else:
                decided = matching.decide(stacked.flatten(0, 1), len(pictures.classes))
                answers, confidence = (values.view(stacked.shape[:2]) for values in decided)
                rows["answers"].append(answers.int())
                rows["confidence"].append(confidence)
                severity = (answers != answers[:, :1]) * confidence * confidence[:, :1]
                if matching.outputs and pictures.labels is not None:
                    severity *= answers[:, :1] == torch.from_numpy(pictures.labels[positions, None])
            for index, (worst, column) in enumerate(zip(*(severity * is_colour).max(1), strict=True)):
                if worst > (suspects[0].severity if len(suspects) == _KEPT_FLIPS else 1e-4):
                    one = images[index, None]
                    pair = to_bytes(torch.cat([one, conditions[column].change(one, positions[index, None])]))
                    heapq.heappush(suspects, Suspect(float(worst), int(positions[index]), int(column), pair))
                    if len(suspects) > _KEPT_FLIPS:
                        heapq.heappop(suspects)
            for observer in observers:
                for name, values in observer(images, positions).items():
                    rows[name].append(values.cpu())
    shares = processes.gather((dict(rows), suspects))
    names = dict.fromkeys(name for share, _ in shares for name in share)
    return Observations(
        {name: torch.cat([values for share, _ in shares for values in share.get(name, [])]) for name in names},
        heapq.nlargest(_KEPT_FLIPS, (suspect for _, found in shares for suspect in found)),
        model_seconds,
    )
