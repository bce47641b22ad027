"""Finding out what a network that does not describe itself gives, by showing it a few made-up pictures."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hueproof.models.model import device_of
from hueproof.models.outputs import Activation, TaskName, are_class_numbers, is_bounded, sums_to_one
from hueproof.nn.check import evaluating

USUAL_SIZES = tuple((side, side) for side in (64, 224, 32, 28, 96, 128, 256))
_ROUNDED_SUM = 0.05  # how far probabilities in eight bits may be from a sum of 1
_OVERDRIVE = 1000


@dataclass(frozen=True)
class Findings:
    task: TaskName
    activation: Activation | None = None


def made_up_pictures(count: int, height: int, width: int) -> Tensor:
    """Smooth and colourful pictures (count, 3, height, width), which are the same each time."""
    patches = torch.rand(count, 3, 4, 4, generator=torch.Generator().manual_seed(0))
    return F.interpolate(patches, (height, width), mode="bilinear")


@contextlib.contextmanager
def unobserved(network: nn.Module) -> Iterator[torch.device]:
    """Run a network without changing it or PyTorch's random generator. It gives the device for the pictures."""
    with evaluating(network), torch.random.fork_rng([]):
        yield device_of(network) or torch.device("cpu")


def try_on(network: nn.Module, images: Tensor) -> Any:
    """The outputs, or None if the network fails. Real pictures will show that failure with its cause."""
    with unobserved(network) as device, contextlib.suppress(Exception):  # the user's own code may raise anything
        return network(images.to(device))
    return None


def probe(network: nn.Module, sizes: Sequence[tuple[int, int]] = USUAL_SIZES) -> Findings | None:
    """What the network gives at the first of the sizes that it takes, or None if it takes none."""
    for size in sizes:
        images = made_up_pictures(2, *size)
        outputs = try_on(network, images)
        if isinstance(outputs, list) and outputs and isinstance(outputs[0], Mapping):
            return Findings("detection")
        if isinstance(outputs, Tensor) and outputs.shape[:1] == (len(images),):
            scores = _with_classes(outputs)
            is_map = scores.ndim == 4 and scores.shape[2:] != (1, 1)
            task: TaskName = "segmentation" if is_map else "classification"
            return Findings(task, _activation(network, images, scores))
    return None


def _with_classes(outputs: Tensor) -> Tensor:
    lacks_the_axis = outputs.ndim == 1 or (outputs.ndim == 3 and are_class_numbers(outputs))
    return outputs[:, None] if lacks_the_axis else outputs


def _activation(network: nn.Module, images: Tensor, scores: Tensor) -> Activation:
    """Logits may lie in [0, 1] by chance, but only probabilities stay there when the input is driven far too hard."""
    if not is_bounded(scores):
        return "none"
    corners = torch.cartesian_prod(*[torch.tensor([0.0, 1.0])] * 3).view(8, 3, 1, 1).expand(-1, -1, *images.shape[2:])
    seen = [scores]
    for harder in (corners.contiguous(), (images - 0.5) * _OVERDRIVE, (0.5 - images) * _OVERDRIVE):
        outputs = try_on(network, harder)
        if isinstance(outputs, Tensor) and outputs.isfinite().all():
            seen.append(_with_classes(outputs))
    if not all(map(is_bounded, seen)):
        return "none"
    return "softmax" if all(sums_to_one(each, _ROUNDED_SUM) for each in seen) else "sigmoid"
