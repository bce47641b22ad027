"""Max pooling."""

from torch import Tensor
from torch.nn import functional as F

from hueproof.ops.arguments import Window


def max_pool(images: Tensor, window: Window, ceil_mode: bool = False) -> Tensor:
    """The largest value in each window of (B, C, H, W)."""
    return F.max_pool2d(images, window.size, window.stride, window.padding, window.dilation, ceil_mode=ceil_mode)
