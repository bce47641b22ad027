"""Turning a set of pictures into the batches that a model would meet in use."""

import itertools
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from hueproof.data import Pictures, to_float
from hueproof.framing import Framing
from hueproof.models.running import batch_size_for


def feed(pictures: Pictures, framing: Framing | None, device: torch.device) -> Iterator[Tensor]:
    """Batches (B, 3, H, W) in order. Without a framing pictures stay whole, and those of one size share a batch."""
    if framing is not None:
        for pixels in pictures.batches(framing, batch_size_for(*framing.size, device)):
            yield to_float(torch.from_numpy(pixels).to(device))
        return
    whole = pictures.map(lambda _, image: np.asarray(image))
    for (height, width, _), alike in itertools.groupby(whole, key=np.shape):
        while batch := list(itertools.islice(alike, batch_size_for(height, width, device))):
            yield to_float(torch.from_numpy(np.stack(batch)).to(device))
