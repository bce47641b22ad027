"""The default detector: the three cues and plain slopes at three scales, weighed by a small network."""

import functools
import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hueproof.boundaries.label_maps import LabelMap
from hueproof.boundaries.local_edges import ridge_normals, ridges, slopes, smooth
from hueproof.color import ACTIONS, rgb_to_lab, rgb_to_linear
from hueproof.errors import InputError
from hueproof.models.layers import Layers
from hueproof.models.store import WEIGHTS, read_description, read_tensors

DESCRIPTION = "detector.json"
CUES = 24

_SHIPPED = Path(__file__).with_name("weights")
_RADII = (3, 6, 12)
_SIGMAS = (0.0, 1.5)
_FINE_SLOPES = slice(18, 20)  # among the cues
_LIGHT_SAMPLE = 200_000  # pixels
_WIDTHS = (16, 32, 48, 48)  # from the finest scale to the coarsest


def brightened(image: Tensor) -> Tensor:
    """A dim picture (3, H, W) with its exposure raised until its highlights are nearly white, by up to 4 stops."""
    step = math.ceil(math.sqrt(image[0].numel() / _LIGHT_SAMPLE))
    highlight = rgb_to_linear(image[:, ::step, ::step]).amax(0).quantile(0.995)
    stops = float((0.8 / highlight).log2().clamp(0, 4))
    return ACTIONS["exposure"](image, stops) if stops else image


def cues(part: Tensor, maps: Sequence[LabelMap]) -> Tensor:
    """(24, H, W) in [0, 1]. None depends on the picture's orientation, so they can be flipped and turned to augment.

    For each map and radius: the strongest orientation, and the mean of all. For each blur: the slopes of lightness and
    of chroma. Last come lightness and chroma themselves.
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
    return torch.stack([*planes, lab[0], torch.hypot(lab[1], lab[2])]).clamp_(0, 1)


class Combiner(nn.Module):
    """From cues (B, 24, H, W) to boundary logits (B, H, W), with context from three coarser scales.

    `brightens` says whether its cues are to be taken from the `brightened` picture. Those of version 0.1 were not.
    """

    def __init__(self, brightens: bool = True) -> None:
        super().__init__()
        self.brightens = brightens
        unit = Layers().unit
        finest = _WIDTHS[0]
        self.down = nn.ModuleList([unit(CUES, finest, 3)])
        for finer, coarser in itertools.pairwise(_WIDTHS):
            self.down.append(nn.Sequential(unit(finer, coarser, 3, stride=2), unit(coarser, coarser, 3)))
        self.up = nn.ModuleList(unit(coarser, finer, 1) for finer, coarser in itertools.pairwise(_WIDTHS))
        self.head = nn.Sequential(unit(finest, finest, 3), last := nn.Conv2d(finest, 1, 1))
        assert last.bias is not None
        nn.init.constant_(last.bias, -2.5)  # few pixels are boundaries
        self.to(memory_format=torch.channels_last)

    def forward(self, features: Tensor) -> Tensor:
        scales = []
        for step in self.down:
            features = step(features)
            scales.append(features)
        for step, finer in zip(reversed(self.up), reversed(scales[:-1]), strict=True):
            features = finer + F.interpolate(step(features), finer.shape[-2:], mode="bilinear")
        return self.head(features)[:, 0]

    def _mean_over_turns(self, features: Tensor) -> Tensor:
        """The logits (1, H, W), steadied by averaging them over four turns and mirrors of the cues."""

        def with_transposed(turned: Tensor) -> Tensor:
            upright = self(turned.contiguous(memory_format=torch.channels_last))
            return upright + self(turned.mT.contiguous(memory_format=torch.channels_last)).mT

        return (with_transposed(features) + with_transposed(features.flip(2, 3)).flip(1, 2)) / 4

    @torch.no_grad()
    def boundaries(self, features: Tensor) -> Tensor:
        """A thin map (H, W) from one picture's cues (24, H, W). Both are on the CPU, wherever the network is."""
        logits = self._mean_over_turns(features[None].to(next(self.parameters()).device)).cpu()
        strength = smooth(logits.sigmoid(), sigma=0.8)[0]
        steepest = F.max_pool2d(features[_FINE_SLOPES].amax(0, keepdim=True), 7, stride=1, padding=3)[0]
        return ridges(strength, ridge_normals(strength)) * (steepest > 0.02)  # a flat patch has no boundary


def read_combiner(folder: Path, device: torch.device) -> Combiner:
    """Open a folder that `fit` wrote."""
    description = read_description(folder, DESCRIPTION)
    with torch.random.fork_rng([]):
        combiner = Combiner(brightens=bool(description.get("brightens"))).eval()
    try:
        combiner.load_state_dict(read_tensors(folder / WEIGHTS)[0])
    except RuntimeError:
        raise InputError(f"{folder / WEIGHTS} does not hold a boundary detector") from None
    return combiner.to(device)


@functools.cache
def shipped_combiner(device: torch.device) -> Combiner:
    return read_combiner(_SHIPPED, device)
