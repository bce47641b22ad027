"""Norms for group features. Each shares its statistics and weights along the group, which keeps the symmetry."""

import math
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.modules.batchnorm import _BatchNorm

from hueproof.errors import InputError
from hueproof.nn.conv import GroupConv2d
from hueproof.nn.fused_norm import Epilogue, FusedBatchNorm, mean_and_variance, normalising
from hueproof.nn.layout import from_planes, to_planes
from hueproof.nn.lift import LiftConv2d
from hueproof.ops.launch import can_launch, needs_gradient
from hueproof.processes import add_up


class GroupBatchNorm(_BatchNorm):
    """Batch norm for (B, C, G, H, W) or (B, C, H, W), with `BatchNorm2d`'s arguments.

    `forward` can add a residual and apply ReLU, which on a CPU happens in the same pass over memory. Set `synchronised`
    to take statistics over all processes of a distributed run.
    """

    synchronised = False

    def _check_input_dim(self, features: Tensor) -> None:
        if features.ndim not in (4, 5) or features.shape[1] != self.num_features:
            raise InputError(
                f"expected features shaped (B, {self.num_features}, [G,] H, W), got {tuple(features.shape)}"
            )

    def is_compiled(self, features: Tensor) -> bool:
        return self.affine and self.track_running_stats and can_launch(features) and can_launch(self.weight)

    def epilogue(self, residual: Tensor | None, relu: bool) -> Epilogue:
        assert self.running_mean is not None and self.running_var is not None
        affine = normalising(self.running_mean, self.running_var, self.weight, self.bias, self.eps)
        return Epilogue(
            affine, None if residual is None else to_planes(residual).contiguous(), 0.0 if relu else -math.inf
        )

    def forward(self, features: Tensor, residual: Tensor | None = None, relu: bool = False) -> Tensor:
        self._check_input_dim(features)
        if residual is not None and (residual.shape, residual.dtype) != (features.shape, features.dtype):
            result = self.forward(features) + residual
            return result.relu() if relu else result
        if self.training and self.synchronised and distributed.is_initialized():
            result = self._across_processes(features)
        elif self.is_compiled(features) and self.training and features.numel() > self.num_features:
            planes = to_planes(features).contiguous()
            statistics = mean_and_variance(planes)
            self._track(*statistics, planes.numel() // self.num_features)
            addend = None if residual is None else to_planes(residual).contiguous()
            return from_planes(FusedBatchNorm.apply(planes, self.weight, self.bias, addend, statistics, self.eps, relu))
        elif self.is_compiled(features) and not (
            self.training or needs_gradient(features, residual, self.weight, self.bias)
        ):
            return from_planes(self.epilogue(residual, relu)(to_planes(features).contiguous()))
        elif features.ndim == 5 and features.stride(1) == 1:
            # With the group in the batch's place, this is the channels-last order that PyTorch's kernels want.
            result = super().forward(features.transpose(0, 2)).transpose(0, 2)
        else:
            result = super().forward(features)
        if residual is not None:
            result = result + residual
        return result.relu() if relu else result

    def _across_processes(self, features: Tensor) -> Tensor:
        rows = features.movedim(1, -1).float()
        axes = tuple(range(rows.ndim - 1))
        totals = add_up(torch.cat([rows.sum(axes), rows.new_tensor([rows.numel() / self.num_features])]))
        count = totals[-1].detach()
        mean = totals[:-1] / count
        variance = add_up((rows - mean).square().sum(axes)) / count
        self._track(mean, variance, count)
        rows = (rows - mean) * (variance + self.eps).rsqrt()
        return (rows * self.weight + self.bias if self.affine else rows).movedim(-1, 1).to(features.dtype)

    @torch.no_grad()
    def _track(self, mean: Tensor, variance: Tensor, count: int | Tensor) -> None:
        if self.running_mean is None or self.running_var is None or self.num_batches_tracked is None:
            return
        self.num_batches_tracked += 1
        momentum = 1 / float(self.num_batches_tracked) if self.momentum is None else self.momentum
        self.running_mean.lerp_(mean, momentum)
        self.running_var.lerp_(variance * (count / (count - 1)), momentum)


class GroupLayerNorm(nn.GroupNorm):
    """Normalises each picture's features over channels, group and space together."""

    def __init__(self, num_features: int, **options: Any) -> None:
        super().__init__(1, num_features, **options)


class GroupInstanceNorm(nn.GroupNorm):
    """Normalises each channel of each picture over group and space."""

    def __init__(self, num_features: int, **options: Any) -> None:
        super().__init__(num_features, num_features, **options)


class ConvNorm(nn.Module):
    """A convolution, a norm, an optional residual and ReLU. At inference on a CPU, one pass writes the result."""

    def __init__(self, conv: nn.Module, norm: nn.Module, relu: bool = True) -> None:
        super().__init__()
        self.conv, self.norm, self.relu = conv, norm, relu

    def forward(self, features: Tensor, residual: Tensor | None = None) -> Tensor:
        conv, norm = self.conv, self.norm
        if not isinstance(norm, GroupBatchNorm):
            result = norm(conv(features)) if residual is None else norm(conv(features)) + residual
            return result.relu() if self.relu else result
        if (
            isinstance(conv, GroupConv2d | LiftConv2d)
            and norm.is_compiled(features)
            and not (norm.training or torch.is_grad_enabled() or conv._forward_hooks or norm._forward_hooks)
            and conv.can_fuse(features)
        ):
            shape = len(features), conv.out_channels, conv.group.order, *conv.output_size(*features.shape[-2:])
            if residual is None or (residual.shape == shape and can_launch(residual)):
                return conv(features, norm.epilogue(residual, self.relu))
        return norm(conv(features), residual, self.relu)

    def extra_repr(self) -> str:
        return f"relu={self.relu}"
