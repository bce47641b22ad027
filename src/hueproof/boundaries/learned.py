"""The default detector: the three cues and plain slopes at three scales, weighed by a small network."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hueproof.boundaries.edges import ridge_normals, ridges, slopes, smooth
from hueproof.boundaries.gradients import chi_square
from hueproof.boundaries.maps import COLOURS, LEVELS, TEXTONS
from hueproof.color import rgb_to_lab
from hueproof.errors import InputError
from hueproof.models.layers import Layers
from hueproof.models.store import WEIGHTS, read_description, read_tensors

DESCRIPTION = "detector.json"
SHIPPED = Path(__file__).with_name("weights")
CUES = 24

_RADII, _SIGMAS = (3, 6, 12), (0.0, 1.5)


def cues(part: Tensor, maps: Sequence[Tensor]) -> Tensor:
    """(24, H, W) in [0, 1]. None depends on the picture's orientation, so they can be flipped and turned to augment.

    For each map and radius: the strongest orientation, and the mean of all. For each blur: the slopes of lightness and
    of chroma. Last come lightness and chroma themselves.
    """
    planes = []
    for labels, bins in zip(maps, (TEXTONS, LEVELS, COLOURS), strict=True):
        for radius in _RADII:
            oriented = chi_square(labels, bins, radius)
            planes += [oriented.amax(0), oriented.mean(0)]
    lab = rgb_to_lab(part) / 100
    for sigma in _SIGMAS:
        down, across = slopes(smooth(lab, sigma) if sigma else lab)
        squares = down * down + across * across
        planes += [(energy.sqrt() * 2 * (1 + sigma)).sqrt() for energy in (squares[0], 4 * squares[1:].sum(0))]
    return torch.stack([*planes, lab[0], torch.hypot(lab[1], lab[2])]).clamp_(0, 1)


class Combiner(nn.Module):
    """From cues (B, 24, H, W) to boundary logits (B, H, W), with context from three coarser scales."""

    def __init__(self) -> None:
        super().__init__()
        layers, widths = Layers(), (16, 32, 48, 48)
        coarser = (nn.Sequential(layers.unit(a, b, 3, 2), layers.unit(b, b, 3)) for a, b in itertools.pairwise(widths))
        self.down = nn.ModuleList([layers.unit(CUES, widths[0], 3), *coarser])
        self.up = nn.ModuleList(layers.unit(b, a, 1) for a, b in itertools.pairwise(widths))
        self.head = nn.Sequential(layers.unit(widths[0], widths[0], 3), nn.Conv2d(widths[0], 1, 1))
        nn.init.constant_(self.head[1].bias, -2.5)  # type: ignore[arg-type]
        self.to(memory_format=torch.channels_last)

    def forward(self, features: Tensor) -> Tensor:
        scales = []
        for step in self.down:
            scales.append(features := step(features))
        for step, finer in zip(reversed(self.up), reversed(scales[:-1]), strict=True):
            features = finer + F.interpolate(step(features), finer.shape[-2:], mode="bilinear")
        return self.head(features)[:, 0]

    @torch.no_grad()
    def boundaries(self, features: Tensor) -> Tensor:
        """A thin map from one picture's cues. The mean over four turns of the cues steadies it."""
        features = features[None].contiguous(memory_format=torch.channels_last)
        turned = [(features, ()), (features.flip(2, 3), (1, 2))]
        logits = [
            self(x).flip(axes) + self(x.mT.contiguous(memory_format=torch.channels_last)).mT.flip(axes)
            for x, axes in turned
        ]
        strength = smooth((sum(logits) / 4).sigmoid(), 0.8)[0]  # type: ignore[union-attr]
        has_edge = F.max_pool2d(features[:, -6:-4].amax(1), 7, 1, 3)[0] > 0.02  # a flat patch has no boundary
        return ridges(strength, ridge_normals(strength)) * has_edge


def read_combiner(folder: Path) -> Combiner:
    read_description(folder, DESCRIPTION)
    with torch.random.fork_rng([]):
        combiner = Combiner().eval()
    try:
        combiner.load_state_dict(read_tensors(folder / WEIGHTS)[0])
    except RuntimeError:
        raise InputError(f"{folder / WEIGHTS} does not hold a boundary detector") from None
    return combiner


@functools.cache
def shipped_combiner() -> Combiner:
    return read_combiner(SHIPPED)
