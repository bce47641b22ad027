"""What a learned detector reads: the three cues and plain slopes at several scales, and the picture itself."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from hueproof.boundaries.label_maps import LabelMap
from hueproof.boundaries.local_edges import slopes, smooth
from hueproof.color import ACTIONS, rgb_to_lab, rgb_to_linear

MEASURED = 24  # planes, which those of the picture follow
PLANES = MEASURED + 3
FINE_SLOPES = slice(18, 20)

_RADII = (3, 6, 12)
_SIGMAS = (0.0, 1.5)
_LIGHT_SAMPLE = 200_000  # pixels


def brightened(image: Tensor) -> Tensor:
    """A dim picture (3, H, W) with its exposure raised until its highlights are nearly white, by up to 4 stops."""
    step = math.ceil(math.sqrt(image[0].numel() / _LIGHT_SAMPLE))
    highlight = rgb_to_linear(image[:, ::step, ::step]).amax(0).quantile(0.995)
    stops = float((0.8 / highlight).log2().clamp(0, 4))
    return ACTIONS["exposure"](image, stops) if stops else image


def cues(part: Tensor, maps: Sequence[LabelMap]) -> Tensor:
    """(27, H, W) in [0, 1]. None depends on the picture's orientation, so they can be flipped and turned to augment.

    For each map and radius: the strongest orientation, and the mean of all. For each blur: the slopes of lightness and
    of chroma. Then come lightness and chroma themselves, and last red, green and blue.
    """
    planes = []
    for label_map, radius in itertools.product(maps, _RADII):
        oriented = label_map.gradients(radius)
        planes += [oriented.amax(0), oriented.mean(0)]
    lab = rgb_to_lab(part) / 100
    for sigma in _SIGMAS:
        down, across = slopes(smooth(lab, sigma) if sigma else lab)
        squares = down * down + across * across
        for energy in (squares[0], 4 * squares[1:].sum(0)):
            planes.append((energy.sqrt() * 2 * (1 + sigma)).sqrt())
    return torch.stack([*planes, lab[0], torch.hypot(lab[1], lab[2]), *part]).clamp_(0, 1)
