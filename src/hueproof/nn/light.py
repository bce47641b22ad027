"""First layers that ignore how the light and the camera have bent each channel."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hueproof.color import check_images
from hueproof.nn.canonical import at_least_float32

_LEVELS = 256
_CELL = 8  # px
_WINDOW = 5  # cells, over which the light is taken to be even
_FLOOR = 0.06  # of a channel's mean, under the logarithm
_LEAST_DEVIATION = 0.02
# The mean and deviation of photographs' values, which pretrained networks expect.
_USUAL_MEAN = 0.45
_USUAL_DEVIATION = 0.225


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


def local_contrast(images: Tensor) -> Tensor:
    """Log sRGB (..., 3, H, W) less its mean over 40 px, with a deviation of about 1 in each picture.

    A gain is an offset in the logarithm. So this ignores a gain for each channel, and light that varies slowly.
    """
    pixels = at_least_float32(images).reshape(-1, *images.shape[-3:])
    logs = (pixels + _FLOOR * pixels.mean((2, 3), keepdim=True) + 1e-8).log()
    cells = F.avg_pool2d(F.pad(logs, (0, _CELL - 1, 0, _CELL - 1), mode="replicate"), _CELL)
    light = F.avg_pool2d(cells, _WINDOW, stride=1, padding=_WINDOW // 2, count_include_pad=False)
    contrast = logs - F.interpolate(light, logs.shape[2:], mode="bilinear")
    variance = contrast.square().mean((1, 2, 3), keepdim=True)
    return (contrast * (variance + _LEAST_DEVIATION**2).rsqrt()).reshape(images.shape)


class Light(nn.Module):
    """The mean of `Ranks` and of local contrast, for sRGB pictures (..., 3, H, W) of whole scenes.

    Ranks keep what is bright or dark in the scene, but they stretch a large even area into blotches. Local contrast
    keeps such an area even, and an object's look the same in sun and shade. Both ignore a gain for each channel.

    >>> image = torch.rand(3, 32, 32)
    >>> torch.allclose(Light()(image * torch.tensor([0.9, 0.7, 0.5]).view(3, 1, 1)), Light()(image), atol=0.01)
    True
    """

    def __init__(self) -> None:
        super().__init__()
        self.ranks = Ranks()

    def forward(self, images: Tensor) -> Tensor:
        ranks = self.ranks(images)
        return ((ranks + _USUAL_MEAN + _USUAL_DEVIATION * local_contrast(images)) / 2).clamp(0, 1).to(images.dtype)


LIGHT = "light"
# By their names as symmetries. Neither can be joined with another.
LIGHT_LAYERS: dict[str, type[nn.Module]] = {"ranks": Ranks, LIGHT: Light}
