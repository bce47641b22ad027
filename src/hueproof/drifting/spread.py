"""How much more the light varies from picture to picture in the target than in the source."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import levene
from torch import Tensor

# Brightness, red against blue, and green against both, as gains in log sRGB.
DIRECTIONS = torch.tensor([[1.0, 1, 1], [0.5, 0, -0.5], [-1 / 3, 2 / 3, -1 / 3]])
READINGS = torch.linalg.inv(DIRECTIONS)
_P_VALUE = 0.01
_HIGHLIGHT = 0.99  # a quantile
_CLEARLY_WIDER = 1.4  # times the variance
_SMALLEST = (0.2, 0.1, 0.06)  # deviations that are worth simulating


@dataclass(frozen=True)
class Spread:
    """The deviation of each picture's own gain along each direction."""

    deviations: tuple[float, ...] = (0.0, 0.0, 0.0)

    def __bool__(self) -> bool:
        return any(self.deviations)

    def __call__(
        self, images: Tensor, amount: float | Tensor = 1.0, generator: torch.Generator | None = None
    ) -> Tensor:
        """Pictures (B, 3, H, W), each under a random gain."""
        draws = torch.randn(len(images), 3, generator=generator).clamp(-2.5, 2.5) * torch.tensor(self.deviations)
        return (images * ((draws @ DIRECTIONS).to(images)[..., None, None] * amount).exp()).clamp(0, 1)


def _lights(levels: Tensor) -> np.ndarray:
    """From each picture's level in each channel to its place (directions, pictures)."""
    return ((levels + 1 / 255).log() @ READINGS).numpy().T


def _added_deviations(source: Tensor, target: Tensor) -> np.ndarray:
    """From two sets' colours (pictures, 3, pixels). A gain that all pictures share makes no difference here.

    A picture's own gain moves its highlights and its mean alike. Highlights show it best, since subjects change them
    little. But they also spread where the source's were burnt out, so the means must bear them out.
    """
    highlights = [
        _lights(colours.kthvalue(round(_HIGHLIGHT * colours.shape[2])).values) for colours in (source, target)
    ]
    means = [_lights(colours.mean(2)) for colours in (source, target)]
    added = np.minimum(*(after.var(1) - before.var(1) for before, after in (highlights, means))).clip(0) ** 0.5
    with np.errstate(invalid="ignore", divide="ignore"):  # blank pictures do not vary at all
        is_wider = levene(*highlights, axis=1).pvalue < _P_VALUE
    is_wider &= means[1].var(1) > _CLEARLY_WIDER * means[0].var(1)
    return added * (is_wider & (added >= _SMALLEST))


def fit_spread(source: Tensor, simulated: Tensor, target: Tensor) -> Spread:
    """`simulated` is the source under one colour map. A cast that clips a channel spreads the colours by itself."""
    deviations = _added_deviations(source, target)
    deviations[1:] = np.minimum(deviations, _added_deviations(simulated, target))[1:]
    return Spread(tuple(deviations.tolist()))
