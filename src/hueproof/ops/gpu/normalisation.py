"""Batch norm of group features in training, with the residual and ReLU in the same passes over memory."""

from typing import Any

import torch
from torch import Tensor

from hueproof.ops.arguments import BatchNorm
from hueproof.ops.dispatch import dispatch
from hueproof.ops.eligibility import MOST_GPU_VALUES, takes_norm
from hueproof.ops.gpu.launch import blocks, channels_last, launch
from hueproof.ops.reference import normalisation as reference

_HEIGHT = 32  # rows in a program's tile
_WIDTH = 64  # channels
_ADDING_PROGRAMS = 1024  # enough to fill a large GPU
_FEWEST_VALUES = 0  # for fewer, PyTorch's kernels win, because they take less time to start


def _run(name: str, features: Tensor, programs: int | None, *arguments: Any) -> None:
    """So many programs share the rows. With None, each takes one tile."""
    channels = features.shape[1]
    count = features.numel() // channels
    grid = programs or blocks(count, _HEIGHT), blocks(channels, _WIDTH)
    launch(f"normalisation.{name}", grid, features, count, channels, _HEIGHT, _WIDTH, *arguments)


def _add_up(name: str, features: Tensor, *arguments: Any) -> Tensor:
    """A kernel's two sums for each channel, shaped (2, C)."""
    channels = features.shape[1]
    programs = min(blocks(features.numel() // channels, _HEIGHT), blocks(_ADDING_PROGRAMS * _WIDTH, channels))
    parts = features.new_empty((programs, 2, channels), dtype=torch.float32)
    _run(name, features, programs, parts, *arguments)
    return parts.sum(0)


def _backward_by_autograd(
    gradient: Tensor, features: Tensor, result: Tensor | None, norm: BatchNorm, sums: Tensor
) -> tuple[Tensor | None, ...]:
    return reference.gradients(gradient, features, result, norm)


def _backward_by_kernels(
    gradient: Tensor, features: Tensor, result: Tensor | None, norm: BatchNorm, sums: Tensor
) -> tuple[Tensor | None, ...]:
    if torch.is_grad_enabled():  # for gradients of gradients
        return NotImplemented
    known = sums, norm.weight, norm.bias, norm.eps, norm.relu, result, channels_last(gradient)
    gradient_sums = _add_up("add_gradients", features, *known)
    of_features = torch.empty_like(features)
    of_residual = None if result is None else torch.empty_like(features)
    _run("pass_gradient_back", features, None, *known, gradient_sums, of_features, of_residual)
    of_bias, of_weight = gradient_sums
    return of_features, of_weight, of_bias, gradient if of_residual is None else of_residual


_backward = dispatch(_backward_by_autograd, gpu=_backward_by_kernels)


class _BatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor | None, bias: Tensor | None, residual: Tensor | None, norm: BatchNorm
    ) -> Tensor:
        """The norm's tensors come as arguments too, since autograd does not look inside a tuple."""
        sums = _add_up("add_features", features)
        result = torch.empty_like(features)
        running = norm.running_mean, norm.running_var, float(norm.momentum)
        _run("normalise", features, None, sums, weight, bias, norm.eps, norm.relu, residual, result, *running)
        ctx.save_for_backward(features, weight, bias, result if norm.relu and residual is not None else None, sums)
        ctx.norm = norm._replace(running_mean=None, running_var=None, weight=None, bias=None, residual=None)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, bias, result, sums = ctx.saved_tensors
        found = _backward(gradient, features, result, ctx.norm._replace(weight=weight, bias=bias), sums)
        return *(each if wanted else None for each, wanted in zip(found, ctx.needs_input_grad, strict=False)), None


def batch_norm(features: Tensor, norm: BatchNorm) -> Tensor:
    if not (norm.training and features.ndim == 5 and _FEWEST_VALUES <= features.numel() <= MOST_GPU_VALUES):
        return NotImplemented
    if not takes_norm(features.shape, features.dtype, norm, features.device):
        return NotImplemented
    residual = None if norm.residual is None else channels_last(norm.residual)
    return _BatchNorm.apply(channels_last(features), norm.weight, norm.bias, residual, norm)
