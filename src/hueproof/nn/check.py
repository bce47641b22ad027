"""Measuring equivariance the only way that counts: by shifting pictures."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

import torch
from torch import Tensor, nn

from hueproof.color import ColorAction, ColorGroup, get_action
from hueproof.errors import InputError, unknown

Output = Literal["auto", "equivariant", "invariant"]
Function = Callable[[Tensor], Tensor]


@contextlib.contextmanager
def evaluating(model: object) -> Iterator[None]:
    """Evaluation mode without gradients. Afterwards each part of a module is in the mode that it was in."""
    modes = {part: part.training for part in model.modules()} if isinstance(model, nn.Module) else {}
    try:
        for part in modes:
            part.training = False
        with torch.no_grad():
            yield
    finally:
        for part, training in modes.items():
            part.training = training


def _relative_error(module: Function, images: Tensor, shifts: Iterable[tuple[Tensor, Function]]) -> float:
    with evaluating(module):
        original = module(images).cpu().double()  # some devices have no float64
        scale = original.norm().clamp_min(torch.finfo(torch.float64).tiny)
        errors = [(module(shifted).cpu() - expected(original)).norm() / scale for shifted, expected in shifts]
    return float(torch.stack(errors).max())


def equivariance_error(module: Function, group: ColorGroup | str, images: Tensor, output: Output = "auto") -> float:
    """The worst relative error, over the group's elements, between shifting `images` and permuting the output.

    `"equivariant"` outputs have the group on axis 2, or are logits in orbit order; `"invariant"` ones should not
    change. `"auto"` takes (B, C, G) and (B, C, G, H, W) as equivariant. Modules are measured in evaluation mode.

    >>> from hueproof.nn import LiftConv2d
    >>> equivariance_error(LiftConv2d("hue5", 3, 8, 3), "hue5", torch.rand(2, 3, 16, 16)) < 1e-5
    True
    """
    elements = ColorGroup.of(group)
    if output not in (choices := ("auto", "equivariant", "invariant")):
        raise unknown("output", output, choices)

    def expected(original: Tensor, element: int) -> Tensor:
        if output == "invariant" or (output == "auto" and original.ndim not in (3, 5)):
            return original
        grouped = original.unflatten(1, (-1, elements.order)) if original.ndim == 2 else original
        if grouped.shape[2] != elements.order:
            raise InputError(f"axis 2 of the output {tuple(original.shape)} is not the group {elements.name}")
        return elements.permute(grouped, element).reshape(original.shape)

    shifts = ((elements.act(images, k), lambda original, k=k: expected(original, k)) for k in range(elements.order))
    return _relative_error(module, images, shifts)


def invariance_error(
    module: Function, action: ColorAction | str, images: Tensor, amounts: Iterable[float | Tensor]
) -> float:
    """The worst relative change of the output when `images` are shifted by each of `amounts`.

    >>> from hueproof.nn import Canonical
    >>> invariance_error(Canonical("sat-power"), "sat-power", torch.rand(2, 3, 16, 16), [-0.5, 0.5]) < 1e-4
    True
    """
    shifts = ((get_action(action)(images, amount), lambda original: original) for amount in amounts)
    return _relative_error(module, images, shifts)
