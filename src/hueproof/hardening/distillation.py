"""Early distillation: a copy of the first layers learns to see a shifted picture as the original sees the clean one.

It needs no labels and no head, so it serves every task, and it adds nothing to the time of inference.
"""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hueproof.hardening.early_layers import EarlyLayers, channel_axis, early_features, find_early_layers
from hueproof.hardening.shelf import Shelf
from hueproof.models import Model
from hueproof.models.running import running
from hueproof.ops.plain_convolution import fast_convolutions
from hueproof.processes import has_fast_bfloat16
from hueproof.progress import task
from hueproof.tasks.exam import ACCELERATOR_SPEED

RandomShift = Callable[[Tensor, torch.Generator], Tensor]

_MULTIPLY_ADDS = 4e12  # for a network like ResNet-18: about 40 s on two cores
_USUAL_NETWORK = 1.8e9  # larger ones get more and smaller ones less, by the root of their size
_UNCROPPED_WORK = 3e9  # where crops cannot be used, the early layers end after this many multiply-adds
_PASSES = 4  # the teacher's forward pass, and the student's forward and backward ones
_CROP = 72  # px. Early layers see no further, and many small crops teach more than a few large ones
_CROPS = 24  # in a step
_MOST_PICTURES = 12  # in a step
_MOST_PIXELS = 600_000
_FEWEST_STEPS = 30
_MOST_STEPS = 1500
_MOST_VISITS = 40  # of each picture
_SMALL_MISS = 1e-2
_RATE = 0.012  # as a share of each weight's usual size, so that one rate suits every network


def _cropper(random: np.random.Generator) -> Callable[[Tensor], Tensor]:
    """Takes the same random crops of whatever batch it is given."""
    places = random.random((_CROPS, 2))

    def crop(images: Tensor) -> Tensor:
        height, width = (min(_CROP, side) for side in images.shape[2:])
        corners = (places * (images.shape[2] - height + 1, images.shape[3] - width + 1)).astype(int)
        crops = [
            images[number % len(images), :, top : top + height, left : left + width]
            for number, (top, left) in enumerate(corners)
        ]
        return torch.stack(crops).contiguous(memory_format=torch.channels_last)

    return crop


def _choose_layers(network: nn.Module, example: Tensor) -> tuple[EarlyLayers | None, bool]:
    """The early layers, and whether they take crops. A transformer with learned positions does not."""
    layers = find_early_layers(network, example)
    if layers is not None and layers.stem_size is not None and max(layers.stem_size) > _CROP:
        try:
            with torch.no_grad():
                early_features(network, layers, example, _cropper(np.random.default_rng(0)))
        except RuntimeError, ValueError, AssertionError:
            pass
        else:
            return layers, True
    return find_early_layers(network, example, most=_UNCROPPED_WORK), False


def _optimizer(parameters: Sequence[Tensor]) -> torch.optim.Optimizer:
    by_octave = defaultdict(list)
    for parameter in parameters:
        size = max(0.01, float(parameter.detach().square().mean().sqrt()))
        by_octave[round(math.log2(size))].append(parameter)
    groups = [{"params": members, "lr": _RATE * 2.0**octave} for octave, members in by_octave.items()]
    return torch.optim.Adam(groups, betas=(0.9, 0.99))


def _variances(features: Tensor) -> Tensor:
    """Of each channel, so that a few loud ones do not decide. The mean is added, so that silent ones do not either."""
    channels = channel_axis(features)
    variances = features.float().var([axis for axis in range(features.ndim) if axis != channels], keepdim=True)
    return variances + variances.mean() + 1e-12


def _loss(misses: Sequence[Tensor]) -> Tensor:
    """From each tap's squared errors for each crop. The last tap counts most, since the rest of the network reads it.

    The root keeps small errors on clean pictures from being traded for large ones on hopeless pictures.
    """
    if len({len(errors) for errors in misses}) > 1:  # a transformer may cut pictures into windows
        misses = [errors.mean() for errors in misses]
    return (torch.stack(list(misses)).mean(0) + misses[-1] + _SMALL_MISS).sqrt().mean()


def distil(original: Model, fixed: Model, shelf: Shelf, shift: RandomShift, seed: int = 0) -> Model | None:
    """`fixed` with a tuned copy of the network behind its corrections, or None if no early layers can be tuned."""
    if not original.is_tunable:
        return None
    random = np.random.default_rng(seed)
    generator = torch.Generator().manual_seed(seed)
    with running(original) as device:
        teacher = original.network
        layers, takes_crops = _choose_layers(teacher, shelf.draw(1, random, device))
        if layers is None:
            return None
        student = copy.deepcopy(teacher).requires_grad_(False)
        corrections = copy.deepcopy(fixed.corrections).to(device)
        parameters = dict.fromkeys(x for name in layers.blocks for x in student.get_submodule(name).parameters())
        learning = [parameter.requires_grad_() for parameter in parameters if parameter.is_floating_point()]

        pictures = int(np.clip(_MOST_PIXELS // shelf.pixels_each, 2, _MOST_PICTURES))
        seen = pictures * 1.0
        if takes_crops and layers.stem_size is not None:
            seen = _CROPS * _CROP**2 / math.prod(layers.stem_size)
        bfloat16 = has_fast_bfloat16(device)
        budget = _MULTIPLY_ADDS * np.clip(math.sqrt(layers.total_multiply_adds / _USUAL_NETWORK), 0.05, 3)
        budget *= ACCELERATOR_SPEED if device.type != "cpu" else 1.5 if bfloat16 else 1
        worthwhile = min(_MOST_STEPS, _MOST_VISITS * len(shelf) / min(pictures, 2 * seen))
        steps = int(max(_FEWEST_STEPS, min(worthwhile, budget / (_PASSES * layers.multiply_adds * seen))))

        optimizer = _optimizer(learning)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(10 * (step + 1), steps - step) / steps)
        variances: list[Tensor] = []
        with task("Distilling the early layers", steps) as advance:
            for _ in range(steps):
                clean = shelf.draw(pictures, random, device)
                clean = clean.flip(-1) if random.random() < 0.5 else clean
                shifted = corrections(shift(clean, generator))
                crop = _cropper(random) if takes_crops else None
                with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16), fast_convolutions(teacher):
                    wanted = early_features(teacher, layers, clean, crop)
                    with torch.enable_grad():
                        given = early_features(student, layers, shifted, crop)
                variances = variances or [_variances(features) for features in wanted]
                with torch.enable_grad():
                    misses = [
                        ((own.float() - right.float()).square() / variance).flatten(1).mean(1)
                        for own, right, variance in zip(given, wanted, variances, strict=True)
                    ]
                    loss = _loss(misses)
                if not loss.requires_grad:  # the network turns gradients off by itself
                    return None
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
                advance()
    if not all(parameter.isfinite().all() for parameter in learning):
        return None
    tuned = [name for name, parameter in student.named_parameters(remove_duplicate=False) if parameter.requires_grad]
    return fixed.replace(network=student.to(original.device), tuned=tuned)
