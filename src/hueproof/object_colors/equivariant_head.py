"""A head that shares what it learns about paint among all hues."""

import math

import torch
from torch import Tensor, nn

from hueproof.color import rgb_to_hsv


def cone(images: Tensor) -> Tensor:
    """(B, 4, H, W): value, chroma, and a vector as long as the chroma, which a hue turn rotates."""
    hue, saturation, value = rgb_to_hsv(images).unbind(1)
    chroma = saturation * value
    angle = hue * (math.pi / 180)
    return torch.stack([value, chroma, chroma * angle.cos(), chroma * angle.sin()], 1)


def _vividness(chroma: Tensor) -> Tensor:
    return (chroma + 1e-3).sqrt()


class EquivariantHead(nn.Module):
    """Scores each class by how near the object's paint is to the class's own place in the colour cone.

    The features do not depend on hue, so turning a picture and all the classes' hues alike changes no score. All that
    finds and judges paint is therefore shared, and a class needs only its place. What it may learn beyond that is
    scaled by `trust`, which is near 0 for a class with few pictures.
    """

    places: Tensor  # (classes, 3): value, vividness, and hue in radians
    trust: Tensor  # (classes,)

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        # Shared by all classes: a correction of the paint's value and vividness, and how much each miss counts.
        self.correction = nn.Linear(features, 2)
        self.sharpness = nn.Parameter(torch.zeros(2, 3))
        # Each class's own: a score from the features, and changes to its place and its sharpness.
        self.own = nn.Linear(features, 3 * classes)
        self.own_shape = nn.Parameter(torch.zeros(classes, 6))
        self.register_buffer("places", torch.zeros(classes, 3))
        self.register_buffer("trust", torch.ones(classes))

    def place_at(self, colours: Tensor) -> None:
        """Set each class's place from its typical sRGB colour (classes, 3)."""
        value, chroma, x, y = cone(colours[..., None, None]).flatten(1).unbind(1)
        self.places.copy_(torch.stack([value, _vividness(chroma), torch.atan2(y, x + 1e-9)], 1))

    def _miss_weights(self, own_sharpness: Tensor) -> Tensor:
        """(classes, 3). Vivid paints vary much in value and little in hue, and greys the other way round."""
        vividness = self.places[:, 1:2]
        of_levels = 40 * torch.exp(-3 * vividness)
        usual = torch.cat([of_levels, of_levels, 30 * vividness.square()], 1)
        return usual * torch.exp(4 * (self.sharpness[0] + self.sharpness[1] * vividness + own_sharpness))

    def forward(self, features: Tensor, paints: Tensor) -> Tensor:
        """Logits (B, classes). `paints` (B, 4) are in the coordinates of `cone`."""
        own_place, own_sharpness = (self.own_shape * self.trust[:, None]).chunk(2, 1)
        value, vividness, hue = (self.places + 0.3 * own_place).unbind(1)

        levels = torch.stack([paints[:, 0], _vividness(paints[:, 1])], 1) + 0.1 * self.correction(features)
        x, y = (paints[:, 2:] * (paints[:, 2:].square().sum(1, keepdim=True) + 1e-5).rsqrt()).split(1, 1)
        # The cosine and sine of the turn from each class's hue to the paint's.
        along = x * hue.cos() + y * hue.sin()
        sideways = y * hue.cos() - x * hue.sin()
        misses = torch.stack([(levels[:, :1] - value).square(), (levels[:, 1:] - vividness).square(), 1 - along], 2)
        distances = (misses * self._miss_weights(own_sharpness)).sum(2)

        own = self.own(features).unflatten(1, (3, -1))
        return self.trust * (own[:, 0] + own[:, 1] * along + own[:, 2] * sideways) - 4 * distances.log1p()
