"""Handing a compiled backward pass over to the reference."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def gradients_by_autograd(
    function: Callable[..., Tensor], inputs: Sequence[Tensor | None], gradient: Tensor
) -> list[Tensor | None]:
    """The gradients of `function(*inputs)`. Inside a backward pass that builds a graph, they are differentiable."""
    builds_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views stop the search at these inputs, where one of them was computed from another.
        views = [tensor if tensor is None else tensor.view_as(tensor) for tensor in inputs]
        wanted = [tensor for tensor in views if tensor is not None and tensor.requires_grad]
        found = iter(
            torch.autograd.grad(function(*views), wanted, gradient, create_graph=builds_graph) if wanted else ()
        )
    return [next(found) if tensor is not None and tensor.requires_grad else None for tensor in views]
