"""How much more the light varies from picture to picture in the target than in the source."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import levene
from torch import Tensor

# Brightness, red against blue, and green against both, as gains in log sRGB.
_DIRECTIONS = torch.tensor([[1.0, 1, 1], [0.5, 0, -0.5], [-1 / 3, 2 / 3, -1 / 3]])
_READINGS = torch.linalg.inv(_DIRECTIONS)
_P_VALUE = 0.01
_CLEARLY_WIDER = 2.0  # times the variance
_SMALLEST = (0.12, 0.08, 0.05)  # deviations that are worth simulating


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
        return (images * ((draws @ _DIRECTIONS).to(images)[..., None, None] * amount).exp()).clamp(0, 1)


def _lights(colours: Tensor) -> np.ndarray:
    """Each picture's highlights (pictures, directions), which follow the light more than the subject."""
    highlights = colours.double().pow(4).mean(2) ** 0.25
    return ((highlights + 1 / 255).log().float() @ _READINGS).numpy()


def fit_spread(given: Tensor, wanted: Tensor) -> Spread:
    """From two sets' colours (pictures, 3, pixels), which are alike on average."""
    deviations = []
    for before, after, smallest in zip(_lights(given).T, _lights(wanted).T, _SMALLEST, strict=True):
        added = np.sqrt(max(0.0, after.var() - before.var()))
        is_wider = added >= smallest and after.var() > _CLEARLY_WIDER * before.var()
        deviations.append(float(added) if is_wider and levene(before, after).pvalue < _P_VALUE else 0.0)
    return Spread(tuple(deviations))
