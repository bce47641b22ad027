"""A first layer that ignores how the light and the camera have bent each channel."""

import torch
from torch import Tensor, nn

from hueproof.color import check_images
from hueproof.nn.canonical import at_least_float32

RANKS = "ranks"  # as the name of a symmetry

_LEVELS = 256


class Ranks(nn.Module):
    """Replaces each value of sRGB pictures (..., 3, H, W) by the share of its channel's values that lie below it.

    That is the canonical form for all rising curves at once: exposure, contrast, gamma, and a gain for each channel. It
    is exact for 8-bit pictures, as long as a curve merges no levels. Values between levels are interpolated, so the
    layer is continuous. Gradients reach the pixels, and treat the histogram as a constant.

    >>> dark = torch.tensor([0.0, 3, 9, 20]).expand(3, 1, 4) / 255
    >>> Ranks()(dark)[0, 0].round(decimals=3)
    tensor([0.1250, 0.3750, 0.6250, 0.8750])
    """

    def forward(self, images: Tensor) -> Tensor:
        check_images(images)
        levels = at_least_float32(images).flatten(-2).clamp(0, 1) * (_LEVELS - 1)
        whole = levels.detach().floor().clamp_max(_LEVELS - 2)
        beyond = levels - whole
        below = whole.long()
        # Each pixel is shared between the level below it and the one above.
        empty = levels.new_zeros(*levels.shape[:-1], _LEVELS)
        passed_up = empty.scatter_add(-1, below, beyond.detach())
        counts = empty.scatter_add(-1, below, torch.ones_like(whole)) - passed_up + passed_up.roll(1, -1)
        ranks = (counts.cumsum(-1) - counts / 2) / levels.shape[-1]
        slopes = ranks.roll(-1, -1) - ranks
        return (ranks.gather(-1, below) + beyond * slopes.gather(-1, below)).reshape(images.shape).to(images.dtype)
