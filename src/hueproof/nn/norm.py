"""Norms for group features. Each shares its statistics and weights along the group, which keeps the symmetry."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.modules import module as module_globals
from torch.nn.modules.batchnorm import _BatchNorm

from hueproof.errors import InputError
from hueproof.nn.base import Device, GroupConvBase
from hueproof.ops import is_eager
from hueproof.ops.arguments import BatchNorm
from hueproof.ops.normalisation import add_and_rectify, batch_norm
from hueproof.processes import add_up

_KINDS_OF_HOOK = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


class GroupBatchNorm(_BatchNorm):
    """Batch norm for (B, C, G, H, W) or (B, C, H, W), with `BatchNorm2d`'s arguments.

    `forward` can add a residual and apply ReLU, which on a CPU happens in the same pass over memory. Set `synchronised`
    to take statistics over all processes of a distributed run.

    >>> GroupBatchNorm(8)(torch.rand(2, 8, 3, 5, 5), relu=True).shape
    torch.Size([2, 8, 3, 5, 5])
    """

    synchronised = False

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: torch.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype)
        if not bias:
            self.register_parameter("bias", None)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        if self.weight is not None:
            nn.init.ones_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def _check_input_dim(self, features: Tensor) -> None:
        if features.ndim not in (4, 5) or features.shape[1] != self.num_features:
            expected = f"(B, {self.num_features}, [G,] H, W)"
            raise InputError(f"expected features shaped {expected}, got {tuple(features.shape)}")

    def forward(self, features: Tensor, residual: Tensor | None = None, relu: bool = False) -> Tensor:
        self._check_input_dim(features)
        if self.training and self.synchronised and distributed.is_initialized():
            return add_and_rectify(self._across_processes(features), residual, relu)
        return batch_norm(features, self.next_call(residual, relu))

    def next_call(self, residual: Tensor | None, relu: bool) -> BatchNorm:
        """What the norm does to the next batch. In training, this counts that batch."""
        momentum = self.momentum or 0.0
        if self.training and self.track_running_stats and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
            if self.momentum is None:
                momentum = 1 / float(self.num_batches_tracked)
        uses_running_statistics = self.track_running_stats or not self.training
        return BatchNorm(
            running_mean=self.running_mean if uses_running_statistics else None,
            running_var=self.running_var if uses_running_statistics else None,
            weight=self.weight,
            bias=self.bias,
            training=self.training or (self.running_mean is None and self.running_var is None),
            momentum=momentum,
            eps=self.eps,
            residual=residual,
            relu=relu,
        )

    def _across_processes(self, features: Tensor) -> Tensor:
        norm = self.next_call(residual=None, relu=False)
        rows = features.movedim(1, -1).to(torch.promote_types(features.dtype, torch.float32))
        axes = tuple(range(rows.ndim - 1))
        totals = add_up(torch.cat([rows.sum(axes), rows.new_tensor([rows.numel() / self.num_features])]))
        count = totals[-1].detach()
        mean = totals[:-1] / count
        variance = add_up((rows - mean).square().sum(axes)) / count
        if norm.running_mean is not None and norm.running_var is not None:
            unbiased = variance.detach() * count / (count - 1)
            norm.running_mean.lerp_(mean.detach().to(norm.running_mean), norm.momentum)
            norm.running_var.lerp_(unbiased.to(norm.running_var), norm.momentum)
        rows = (rows - mean) * (variance + self.eps).rsqrt()
        if self.weight is not None:
            rows = rows * self.weight
        if self.bias is not None:
            rows = rows + self.bias
        return rows.movedim(-1, 1).to(features.dtype)


class _GroupNorm(nn.GroupNorm):
    def forward(self, features: Tensor) -> Tensor:
        # With the channels last, PyTorch's variance loses digits, and the symmetry would be off by as much.
        return super().forward(features.contiguous() if features.ndim == 5 else features)


class GroupLayerNorm(_GroupNorm):
    """Normalises each picture's features over channels, group and space together."""

    def __init__(self, num_features: int, **options: Any) -> None:
        super().__init__(1, num_features, **options)


class GroupInstanceNorm(_GroupNorm):
    """Normalises each channel of each picture over group and space."""

    def __init__(self, num_features: int, **options: Any) -> None:
        super().__init__(num_features, num_features, **options)


class GroupPixelNorm(nn.LayerNorm):
    """Normalises the channels of each pixel and group element, as layer norm does in Keras and in ConvNeXt."""

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.movedim(1, -1)).movedim(-1, 1)


def _only_runs(module: nn.Module, forward: Callable[..., Tensor]) -> bool:
    """Whether calling the module would run this `forward` and nothing else: no hook, subclass or wrapper."""
    return (
        is_eager()
        and getattr(module.forward, "__func__", None) is forward
        and type(module).__call__ is nn.Module.__call__
        and not any(getattr(module, kind, True) for kind in _KINDS_OF_HOOK)
        and not any(getattr(module_globals, f"_global{kind}", True) for kind in _KINDS_OF_HOOK)
    )


class ConvNorm(nn.Module):
    """`relu(norm(conv(features)) + residual)`.

    With a `GroupBatchNorm`, the steps share their passes over memory. A part that has hooks is called by itself, so the
    hooks see what the equation says.

    >>> from hueproof.nn import GroupConv2d
    >>> unit = ConvNorm(GroupConv2d("hue3", 8, 8, 3, padding=1), GroupBatchNorm(8))
    >>> features = torch.rand(2, 8, 3, 5, 5)
    >>> unit(features, residual=features).shape
    torch.Size([2, 8, 3, 5, 5])
    """

    def __init__(self, conv: nn.Module, norm: nn.Module, relu: bool = True) -> None:
        super().__init__()
        self.conv = conv
        self.norm = norm
        self.relu = relu

    def forward(self, features: Tensor, residual: Tensor | None = None) -> Tensor:
        if isinstance(self.conv, GroupConvBase) and features.ndim == self.conv.unbatched_ndim:
            return self._forward_batch(features[None], None if residual is None else residual[None])[0]
        return self._forward_batch(features, residual)

    def _forward_batch(self, features: Tensor, residual: Tensor | None) -> Tensor:
        conv = self.conv
        norm = self.norm
        if not (isinstance(norm, GroupBatchNorm) and _only_runs(norm, GroupBatchNorm.forward)):
            return add_and_rectify(norm(conv(features)), residual, self.relu)
        if (
            isinstance(conv, GroupConvBase)
            and _only_runs(conv, GroupConvBase.forward)
            and conv.out_channels == norm.num_features
            and not norm.training
        ):
            return conv.convolve(features, norm.next_call(residual, self.relu))
        return norm(conv(features), residual, self.relu)

    def extra_repr(self) -> str:
        return f"relu={self.relu}"
