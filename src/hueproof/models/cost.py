"""What a model costs: parameters and multiply-adds."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from hueproof.nn import GroupConv2d
from hueproof.nn.check import evaluating
from hueproof.ops.fourier import fourier_basis


@dataclass(frozen=True)
class Cost:
    """Multiply-adds are for one picture, with group convolutions in the Fourier domain, and as dense convolutions."""

    parameters: int
    multiply_adds: int
    dense_multiply_adds: int

    def __str__(self) -> str:
        return f"{short_number(self.parameters)} parameters, {short_number(self.multiply_adds)} multiply-adds"


def short_number(count: float) -> str:
    """11390000 as `11.4M`."""
    thousands = min(4, int(math.log10(max(float(f"{count:.3g}"), 1))) // 3)
    return f"{count / 1000**thousands:.3g}{' kMGT'[thousands]}".strip()


@torch.no_grad()
def cost(model: nn.Module, size: int | tuple[int, int]) -> Cost:
    """Count a model's parameters, and the multiply-adds of its convolutions and matrix products at this input size."""
    counter = FlopCounterMode(display=False)
    started = seen = fourier = dense = 0

    def before(layer: nn.Module, inputs: Any) -> None:
        nonlocal started
        started = counter.get_total_flops()

    def after(layer: Any, inputs: Any, output: Tensor) -> None:
        nonlocal seen, fourier, dense
        seen += counter.get_total_flops() - started
        one = output[:, :, 0].numel() * layer.in_channels // layer.groups * math.prod(layer.kernel_size)
        fourier += one * len(fourier_basis(layer.group.shape).inputs)
        dense += one * layer.group.order**2

    layers = [layer for layer in model.modules() if isinstance(layer, GroupConv2d)]
    hooks = [layer.register_forward_pre_hook(before) for layer in layers]
    hooks += [layer.register_forward_hook(after) for layer in layers]
    like = next(model.parameters(), torch.empty(0)).detach()
    try:
        with evaluating(model), counter:
            model(like.new_full((1, 3, *((size, size) if isinstance(size, int) else size)), 0.5))
    finally:
        for hook in hooks:
            hook.remove()
    rest = (counter.get_total_flops() - seen) // 2
    return Cost(sum(parameter.numel() for parameter in model.parameters()), rest + fourier, rest + dense)
