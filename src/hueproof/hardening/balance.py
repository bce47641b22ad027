"""A small network that looks at each picture and undoes the camera: its white balance, exposure and tone."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hueproof.ops.arithmetic import Value, clip, formula, maximum, power
from hueproof.ops.pixels import map_pixels

SIDE = 24  # of the thumbnail that is looked at
_SHARES = (0.0, 0.03, 0.15, 0.35, 0.6, 0.85, 0.97, 1.0)  # of the pixels, for quantiles
_CLUES = 10  # of each pixel
_FEATURES = 24
_HIDDEN = 128
_SETTINGS = 14  # three gains, an exponent, a lift, three offsets and six leaks
_DARKEST = 1e-4
_FLOOR = 0.01  # under logarithms, so that black is not infinitely far from everything


@formula
def _channel(own: Value, first: Value, second: Value, first_leak: Value, second_leak: Value, offset: Value) -> Value:
    return clip(own + (first - own) * first_leak + (second - own) * second_leak + offset, 0.0, 1.0)


@formula
def _rebalance(
    r: Value,
    g: Value,
    b: Value,
    red_gain: Value,
    green_gain: Value,
    blue_gain: Value,
    exponent: Value,
    red_offset: Value,
    green_offset: Value,
    blue_offset: Value,
    green_to_red: Value,
    blue_to_red: Value,
    red_to_green: Value,
    blue_to_green: Value,
    red_to_blue: Value,
    green_to_blue: Value,
) -> tuple[Value, Value, Value]:
    r = power(maximum(r * red_gain, _DARKEST), exponent)
    g = power(maximum(g * green_gain, _DARKEST), exponent)
    b = power(maximum(b * blue_gain, _DARKEST), exponent)
    return (
        _channel(r, g, b, green_to_red, blue_to_red, red_offset),
        _channel(g, r, b, red_to_green, blue_to_green, green_offset),
        _channel(b, r, g, red_to_blue, green_to_blue, blue_offset),
    )


def thumbnail(images: Tensor) -> Tensor:
    """Each pixel is the mean of sixteen, which evens out noise, and costs the same for a picture of any size."""
    return F.avg_pool2d(F.interpolate(images.float(), (4 * SIDE, 4 * SIDE), mode="nearest"), 4)


class AutoBalance(nn.Module):
    """Brings each picture (B, 3, H, W) to the colours of those that it was fitted on. Unfitted, it changes nothing."""

    _ranks: Tensor

    def __init__(self) -> None:
        super().__init__()
        histogram = 5 * len(_SHARES)
        ranks = (torch.tensor(_SHARES) * (SIDE**2 - 1)).round().long()
        self.register_buffer("_ranks", ranks, persistent=False)
        self.direct = nn.Linear(histogram, _SETTINGS)
        self.pixels = nn.Sequential(nn.Linear(_CLUES, _FEATURES), nn.ReLU(), nn.Linear(_FEATURES, _FEATURES))
        self.judge = nn.Sequential(
            nn.Linear(2 * _FEATURES + histogram, _HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, _SETTINGS),
        )
        for parameter in (*self.judge[-1].parameters(), *self.direct.parameters()):
            nn.init.zeros_(parameter)

    def describe(self) -> dict[str, Any]:
        return {}

    def settings(self, small: Tensor) -> Tensor:
        """The correction (B, settings) for thumbnails."""
        logs = (small + _FLOOR).log()
        level = logs.mean((1, 2, 3), keepdim=True)
        brightness = logs.mean(1, keepdim=True)
        corner = logs[..., 1:, 1:]
        edges = (corner - logs[..., :-1, 1:]).abs() + (corner - logs[..., 1:, :-1]).abs()
        clues = torch.cat(
            [torch.cat([3 * (logs - brightness), brightness - level, 2 * small - 1], 1)[..., 1:, 1:], 2 * edges], 1
        )
        features = self.pixels(clues.flatten(2).mT)
        quantiles = logs.flatten(2).sort(2).values[..., self._ranks]
        levels = quantiles.mean(1, keepdim=True)
        histogram = torch.cat([levels + 1, 2 * levels.exp() - 1, 4 * (quantiles - levels)], 1).flatten(1)
        summary = torch.cat([features.relu().mean(1), features.amax(1), histogram], 1)
        return self.judge(summary) + 0.3 * self.direct(histogram)

    @staticmethod
    def correct(images: Tensor, settings: Tensor) -> Tensor:
        level, casts, exponent, lift, rest = settings.split([1, 3, 1, 1, 8], 1)
        gains = (2 * level + 0.3 * casts).exp()
        offsets = 0.05 * lift + 0.03 * torch.cat([rest[:, :2], -rest[:, :2].sum(1, keepdim=True)], 1)
        amounts = torch.cat([gains, (0.3 * exponent).exp(), offsets, 0.2 * rest[:, 2:]], 1)
        return map_pixels(_rebalance, images, *amounts.unbind(1))

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            return self.correct(images, self.settings(thumbnail(images.detach())))
