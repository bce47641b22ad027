"""Running a network over decoded pictures."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from hueproof import processes
from hueproof.data import Decoded
from hueproof.models.running import batch_size_for
from hueproof.progress import task
from hueproof.training.views import centre_crop


@torch.no_grad()
def apply_to(
    function: Callable[[Tensor], Tensor],
    pictures: Decoded,
    side: int,
    device: torch.device,
    positions: np.ndarray | None = None,
) -> Tensor:
    """`function` of every picture, or of those at `positions`, in order and on the CPU.

    Processes share the work, and each gets the whole result.
    """
    positions = np.arange(len(pictures)) if positions is None else positions
    mine = positions[processes.my_part(len(positions))]
    size = batch_size_for(side, side, device)
    batches = pictures.read(mine[start : start + size] for start in range(0, len(mine), size))
    outputs = []
    with task("Scoring", len(mine)) as advance:
        for pixels, _ in batches:
            outputs.append(function(centre_crop(pixels.to(device), side)).cpu())
            advance(len(pixels))
    return torch.cat([output for share in processes.gather(outputs) for output in share])
