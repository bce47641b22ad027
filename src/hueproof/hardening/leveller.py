"""Evening out light that varies from picture to picture, so that one colour map can serve them all."""

from typing import Any

import torch
from torch import Tensor, nn

from hueproof.drifting import Drift
from hueproof.drifting.spread import DIRECTIONS, READINGS
from hueproof.hardening.balance import SIDE, thumbnail

_BRIGHTEST = SIDE**2 // 100  # pixels of a thumbnail
_MOST_GAIN = 2.5  # as a logarithm, so that a black frame is not turned into noise


def _highlights(images: Tensor) -> Tensor:
    """The logarithm (B, 3) of each channel's 99th percentile."""
    return (thumbnail(images).flatten(2).topk(_BRIGHTEST).values[..., -1] + 1 / 255).log()


class Leveller(nn.Module):
    """Scales each picture (B, 3, H, W) towards the usual highlights. A colour map must follow, which clips them."""

    usual: Tensor  # (3,), as `_highlights` gives them
    trust: Tensor  # (3, 3), how much of a picture's difference from those is put down to its light

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("usual", torch.zeros(3))
        self.register_buffer("trust", torch.zeros(3, 3))

    def describe(self) -> dict[str, Any]:
        return {}

    def forward(self, images: Tensor) -> Tensor:
        differences = self.usual - _highlights(images.detach())
        gains = (differences[..., None] * self.trust).sum(1).clamp(-_MOST_GAIN, _MOST_GAIN).exp()
        return images * gains[..., None, None].to(images.dtype)


def fit_leveller(drift: Drift) -> Leveller:
    """Subjects change the highlights too. So each direction is trusted by the light's share of its variance."""
    highlights = _highlights(drift.target.thumbnails)
    shares = torch.tensor(drift.spread.deviations).square() / ((highlights @ READINGS).var(0) + 1e-6)
    leveller = Leveller()
    leveller.usual = highlights.median(0).values
    leveller.trust = READINGS * shares.clamp_max(0.9) @ DIRECTIONS
    return leveller
