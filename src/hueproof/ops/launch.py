"""Old names, until their last users have moved to `hueproof.ops` and `hueproof.ops.cpu`."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from hueproof.ops.cpu.compiling import compiled  # noqa: F401
from hueproof.ops.cpu.launch import Kernel, flat, share, subroutine  # noqa: F401
from hueproof.ops.dispatch import is_eager, loops_may_read, needs_gradient  # noqa: F401


def can_launch(tensor: Tensor, dtypes: Sequence[torch.dtype] = (torch.float32,)) -> bool:
    return loops_may_read(tensor) and tensor.dtype in dtypes and not torch.is_autocast_enabled("cpu")


def needs_reference(gradient: Tensor) -> bool:
    return torch.is_grad_enabled() or not can_launch(gradient)


def reference_gradients(
    reference: Callable[..., Tensor], inputs: Sequence[Tensor | None], gradient: Tensor
) -> list[Tensor | None]:
    """The gradients of `reference(*inputs)`, by autograd."""
    again = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views stop the search at these inputs, where one of them was computed from another.
        views = [tensor if tensor is None else tensor.view_as(tensor) for tensor in inputs]
        wanted = [tensor for tensor in views if tensor is not None and tensor.requires_grad]
        found = iter(torch.autograd.grad(reference(*views), wanted, gradient, create_graph=again))
    return [next(found) if tensor is not None and tensor.requires_grad else None for tensor in views]
