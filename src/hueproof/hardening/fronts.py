"""The layers that hardening puts in front of a frozen model."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hueproof.color import formulas, get_action, rgb_to_hsv
from hueproof.color.canonical import HueForm, pixel_grid, series_peak
from hueproof.color.statistics import hue_tents, tents, thumbnails
from hueproof.errors import InputError
from hueproof.nn.canonical import at_least_float32, full_precision
from hueproof.ops.fourier import differences
from hueproof.ops.pixels import map_pixels

_AMOUNTS_TRIED = 49
_SIDE = 40  # of the thumbnail whose colours are counted


def _pairs(first: Tensor, second: Tensor) -> Tensor:
    return (first[:, :, None] * second[:, None]).flatten(1, 2)


class NaturalHue(nn.Module):
    """Turns each picture to the hues that look most like those of the pictures that it was fitted on.

    The picture is first made canonical, so the result is the same for every turn of it, whatever the scores. Circular
    convolutions over its hue histograms, one direct and one through a hidden layer, then score each further turn.
    """

    BINS = 36
    CELLS = 162
    HIDDEN = 96
    _differences: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Conv1d(self.CELLS, self.HIDDEN, 3, padding=1, padding_mode="circular")
        self.weight = nn.Parameter(torch.zeros(self.CELLS + self.HIDDEN, self.BINS))
        self.register_buffer("_differences", torch.from_numpy(differences([self.BINS])), persistent=False)
        self.requires_grad_(False)

    def describe(self) -> dict[str, Any]:
        return {}

    def histograms(self, images: Tensor) -> Tensor:
        """Hue histograms (B, cells, bins) of pixels sorted in several ways, none of which depends on hue.

        Sky is high, bright and smooth, and leaves are dark and busy. The fourth root lets a little skin or grass
        count beside a large wall.
        """
        small = thumbnails(images, _SIDE)
        hue, saturation, value = rgb_to_hsv(small).flatten(2).unbind(1)
        fine = thumbnails(images.amax(1, keepdim=True), 4 * _SIDE + 1)
        steps = (fine[..., 1:, 1:] - fine[..., :-1, 1:]).abs() + (fine[..., 1:, 1:] - fine[..., 1:, :-1]).abs()
        busyness = tents((6 * F.avg_pool2d(steps, 4).flatten(1)).sqrt().clamp_max(1), 3)
        down, across = pixel_grid(small)
        height = tents((down / 2 + 0.5).expand(-1, _SIDE).reshape(1, -1), 3)
        outwards = tents(torch.maximum(down.abs(), across.abs()).reshape(1, -1), 2)
        # Grey has no hue, so the first knots of chroma and of saturation are left out.
        chroma = tents((saturation * value).sqrt(), 5)[:, 1:]
        vividness = tents(saturation.sqrt(), 7)[:, 1:]
        by_value = _pairs(chroma, tents(value, 3))
        by_busyness = _pairs(chroma, busyness)
        sortings = (by_value, height), (by_value, busyness), (by_busyness, height), (by_busyness, outwards)
        hues = hue_tents(hue, self.BINS).mT / _SIDE**2
        histograms = [_pairs(*pair) @ hues for pair in (*sortings, (vividness, tents(value, 5)))]
        return (torch.cat(histograms, 1) + 1e-6).sqrt().sqrt()

    def scores(self, features: Tensor, weight: Tensor) -> Tensor:
        """Logits (B, bins) for the picture having been turned by each bin's angle, from features (B, K, bins)."""
        return (features.mT @ weight).gather(2, self._differences.T.expand(features.shape[0], -1, -1)).sum(1)

    @staticmethod
    def best_turn(scores: Tensor) -> Tensor:
        """The angle near which most of the probability lies. Between close rivals that is a compromise."""
        k = torch.arange(1, 4, device=scores.device, dtype=scores.dtype)
        phases = torch.arange(scores.shape[1], device=scores.device)[:, None] * k * (2 * math.pi / scores.shape[1])
        series = torch.stack([scores.softmax(1) @ phases.cos(), scores.softmax(1) @ phases.sin()], 1)
        return series_peak(series * torch.exp(-0.25 * k * k))

    def measure(self, images: Tensor) -> Tensor:
        """The angle in degrees by which each picture seems to have been turned."""
        with full_precision(images):
            images = at_least_float32(images.detach())
            dominant = HueForm().measure(images)[:, 0]
            histograms = self.histograms(map_pixels(formulas.turn_hue, images, -dominant))
            histograms = histograms.to(self.weight.dtype)
            features = torch.cat([histograms, F.gelu(self.hidden(histograms))], 1)
            return dominant + self.best_turn(self.scores(features, self.weight).to(images.dtype))

    def forward(self, images: Tensor) -> Tensor:
        return map_pixels(formulas.turn_hue, images, -self.measure(images))


class NearestShift(nn.Module):
    """For an action with no canonical form: the shift that brings a picture's colour statistics nearest to a target."""

    target: Tensor

    def __init__(self, action: str) -> None:
        super().__init__()
        self.action = get_action(action)
        self.register_buffer("target", torch.zeros(4))

    def describe(self) -> dict[str, Any]:
        return {"action": self.action.name}

    @staticmethod
    def measure(images: Tensor) -> Tensor:
        """Mean red, green, blue and chroma."""
        return torch.cat([images, images.amax(1, keepdim=True) - images.amin(1, keepdim=True)], 1).mean((2, 3))

    def forward(self, images: Tensor) -> Tensor:
        reach = 1 if self.action.periodic else 1.5
        amounts = images.new_tensor(self.action.sweep(_AMOUNTS_TRIED)) * reach
        few = F.interpolate(images.detach(), (32, 32), mode="nearest")
        copies = few.repeat_interleave(_AMOUNTS_TRIED, 0)
        shifted = self.action.shift(copies, amounts.repeat(few.shape[0]))
        misses = (self.measure(shifted) - self.target).norm(dim=1).view(-1, _AMOUNTS_TRIED)
        return self.action.shift(images, amounts[misses.argmin(1)])


class Orbit(nn.Module):
    """Stacks shifted copies along the batch. The classifier averages its outputs over them."""

    def __init__(self, action: str, views: int) -> None:
        super().__init__()
        if not 2 <= views <= 64:
            raise InputError(f"views must be from 2 to 64, not {views}")
        self.action = get_action(action)
        self.views = views

    def describe(self) -> dict[str, Any]:
        return {"action": self.action.name, "views": self.views}

    def forward(self, images: Tensor) -> Tensor:
        low, high = self.action.bounds
        if self.action.periodic:
            amounts = [(high - low) * view / self.views for view in range(self.views)]
        else:
            amounts = self.action.sweep(self.views)
        return torch.cat([self.action.shift(images, amount) for amount in amounts])
