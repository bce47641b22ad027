"""Batch norm, a residual and ReLU."""

from torch import Tensor
from torch.nn import functional as F

from hueproof.ops.arguments import BatchNorm
from hueproof.ops.dispatch import needs_gradient


def add_and_rectify(features: Tensor, residual: Tensor | None, relu: bool) -> Tensor:
    if residual is not None:
        features = features + residual
    return features.relu() if relu else features


def batch_norm(features: Tensor, norm: BatchNorm) -> Tensor:
    """Normalise features (B, C, [G,] H, W)."""

    def normalise(values: Tensor) -> Tensor:
        statistics = norm.running_mean, norm.running_var
        return F.batch_norm(values, *statistics, norm.weight, norm.bias, norm.training, norm.momentum, norm.eps)

    # With one picture, PyTorch's CPU backward pass can misjudge the memory format of four or five axes, and then mixes
    # up the gradient's channels. Two or three axes have only one format.
    if not (features.is_cpu and needs_gradient(features, norm.weight, norm.bias)):
        result = normalise(features)
    elif features.stride(1) == 1:
        rows = features.movedim(1, -1)
        result = normalise(rows.flatten(0, -2)).view_as(rows).movedim(-1, 1)
    else:
        result = normalise(features.flatten(2)).view_as(features)
    return add_and_rectify(result, norm.residual, norm.relu)
