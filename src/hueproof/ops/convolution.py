"""Group convolution, alone and with the batch norm that follows it."""

from torch import Tensor

from hueproof.errors import InputError
from hueproof.ops.arguments import BatchNorm, GroupFilters, Method, Window
from hueproof.ops.cpu import convolution as cpu
from hueproof.ops.dispatch import compiling_is_on, dispatch, loops_may_read
from hueproof.ops.normalisation import batch_norm
from hueproof.ops.reference import convolution as reference

dense_filters = reference.dense_filters
conv2d = reference.conv2d

_group_conv = dispatch(reference.group_conv, cpu.group_conv)


def _one_after_the_other(
    features: Tensor, filters: GroupFilters, window: Window, method: Method, norm: BatchNorm
) -> Tensor:
    return batch_norm(_group_conv(features, filters, window, method), norm)


_group_conv_norm = dispatch(_one_after_the_other, cpu.group_conv_norm)


def convolution_method(features: Tensor, filters: GroupFilters, window: Window, wanted: Method = "auto") -> Method:
    """The method that `group_conv` uses. One that cannot be had is refused, unless all compiled loops are off."""
    if wanted in ("dense", "fourier"):
        return wanted
    if wanted == "winograd" and not window.suits_winograd:
        raise InputError("method='winograd' needs a 3x3 kernel with stride and dilation 1")
    if loops_may_read(features, filters) and cpu.takes(features, filters, window):
        return cpu.best_method(features, filters, window) if wanted == "auto" else wanted
    if wanted != "auto" and features.numel() > 0 and compiling_is_on():
        raise InputError(f"method={wanted!r} needs eager float32 weights on a CPU, and groups=1")
    return reference.best_method(features, filters, window)


def group_conv(
    features: Tensor, filters: GroupFilters, window: Window, method: Method = "auto", norm: BatchNorm | None = None
) -> Tensor:
    """`y[k] = sum_r w[r - k] * x[r]`, from (B, C, G, H, W) to (B, C', G, H', W'), and then the norm if there is one."""
    if method != "auto":
        method = convolution_method(features, filters, window, method)
    if norm is None:
        return _group_conv(features, filters, window, method)
    return _group_conv_norm(features, filters, window, method, norm)
