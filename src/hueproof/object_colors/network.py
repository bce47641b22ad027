"""A network that tells an object's colours: a backbone finds the painted surface, and its pixels say what it is."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hueproof.color import check_images, rgb_to_hsv, rgb_to_lab
from hueproof.errors import InputError
from hueproof.models.network import create_model
from hueproof.nn import Canonical, Standardize

_LOOKS = 4  # attention maps
_PIXEL_FEATURES, _FEATURES = 64, 256
_CELL = 4  # px along the side of a cell whose colour is read


@dataclass(frozen=True)
class PaintDesign:
    model: str
    num_classes: int
    head: Literal["plain", "equivariant"] = "plain"


class _TimmMaps(nn.Module):
    """A timm model up to its last stage of stride 16. Later ones cost as much again, and have lost sight of colour."""

    def __init__(self, name: str, pretrained: bool) -> None:
        from hueproof.models.timm_models import create_timm, timm_config

        super().__init__()
        config = timm_config(name)
        if config["fixed_input_size"]:
            raise InputError(f"timm:{name} reads only one size of picture; choose a convolutional backbone")
        strides = create_timm(name, False, features_only=True).feature_info.reduction()
        last = max(0, sum(stride <= 16 for stride in strides) - 1)
        self.standardize = Standardize(config["mean"], config["std"])
        self.model = create_timm(name, pretrained, features_only=True, out_indices=[last])
        self.num_features = self.model.to(memory_format=torch.channels_last).feature_info.channels()[0]

    def forward(self, images: Tensor) -> Tensor:
        return self.model(self.standardize(images))[0]


def cone(images: Tensor) -> Tensor:
    """(B, 4, H, W): value, chroma, and a vector as long as the chroma, which a hue turn rotates."""
    hue, saturation, value = rgb_to_hsv(images).unbind(1)
    chroma, angle = saturation * value, hue * (math.pi / 180)
    return torch.stack([value, chroma, chroma * angle.cos(), chroma * angle.sin()], 1)


class EquivariantHead(nn.Module):
    """Scores each class by how near the object's paint is to the class's own place in the colour cone.

    The features do not depend on hue, so turning a picture and all the classes' hues alike changes no score. All that
    finds and judges paint is therefore shared, and a class needs only its place. What it may learn beyond that is
    scaled by `trust`, which is near 0 for a class with few pictures.
    """

    places: Tensor  # value, root of chroma, and hue in radians
    trust: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.correction, self.own = nn.Linear(_FEATURES, 2), nn.Linear(_FEATURES, 3 * classes)
        self.sharpness, self.own_shape = nn.Parameter(torch.zeros(2, 3)), nn.Parameter(torch.zeros(classes, 6))
        self.register_buffer("places", torch.zeros(classes, 3))
        self.register_buffer("trust", torch.ones(classes))

    @staticmethod
    def place_of(paints: Tensor) -> Tensor:
        value, chroma, x, y = paints.unbind(-1)
        return torch.stack([value, (chroma + 1e-3).sqrt(), torch.atan2(y, x + 1e-9)], -1)

    def forward(self, features: Tensor, paints: Tensor) -> Tensor:
        """`paints` (B, 4) are in the coordinates of `cone`."""
        shapes = self.own_shape * self.trust[:, None]
        value, vividness, hue = (self.places + 0.3 * shapes[:, :3]).unbind(1)
        seen = torch.stack([paints[:, 0], (paints[:, 1] + 1e-3).sqrt()], 1)
        levels = seen + 0.1 * self.correction(features)
        x, y = (paints[:, 2:] * (paints[:, 2:].square().sum(1, keepdim=True) + 1e-5).rsqrt()).split(1, 1)
        along, sideways = x * hue.cos() + y * hue.sin(), y * hue.cos() - x * hue.sin()
        misses = (levels[:, :1] - value).square(), (levels[:, 1:] - vividness).square(), 1 - along
        # Vivid paints vary much in value and little in hue, and greys the other way round.
        sharpness = self.sharpness[0] + self.sharpness[1] * self.places[:, 1:2] + shapes[:, 3:]
        usual = torch.stack([40 * torch.exp(-3 * self.places[:, 1])] * 2 + [30 * self.places[:, 1].square()], 1)
        distances = (torch.stack(misses, 2) * usual * (4 * sharpness).exp()).sum(2)
        own = self.own(features).unflatten(1, (3, -1))
        return self.trust * (own[:, 0] + own[:, 1] * along + own[:, 2] * sideways) - 4 * distances.log1p()


class PaintNetwork(nn.Module):
    """From sRGB crops (B, 3, H, W) in [0, 1] to logits, which `calibration` scales and shifts."""

    calibration: Tensor

    def __init__(self, design: PaintDesign, pretrained: bool = False) -> None:
        super().__init__()
        self.design, name = design, design.model
        whole = _TimmMaps(name.removeprefix("timm:"), pretrained) if name.startswith("timm:") else create_model(name, 0)
        self.backbone = whole if isinstance(whole, _TimmMaps) else whole.body
        channels, equivariant = whole.num_features, design.head == "equivariant"
        self.canonical = Canonical("hue") if equivariant else nn.Identity()
        self.pixels = nn.Sequential(nn.Linear(4, 32), nn.GELU(), nn.Linear(32, _PIXEL_FEATURES), nn.GELU())
        self.by_place, self.by_colour = nn.Conv2d(channels, _LOOKS, 1), nn.Linear(_PIXEL_FEATURES, _LOOKS)
        seen = channels + _LOOKS * _PIXEL_FEATURES
        self.mix = nn.Sequential(
            nn.BatchNorm1d(seen), nn.Dropout(0.2), nn.Linear(seen, _FEATURES), nn.GELU(), nn.Dropout(0.2)
        )
        self.head = EquivariantHead(design.num_classes) if equivariant else nn.Linear(_FEATURES, design.num_classes)
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    def _look(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Features (B, D), and the attention (B, looks, cells) that gathered them."""
        check_images(images)
        images = self.canonical(images)
        maps, lab = self.backbone(images), rgb_to_lab(F.avg_pool2d(images, _CELL))
        lightness, ab = lab.flatten(2).mT.split([1, 2], 2)
        pixels = self.pixels(torch.cat([(lightness - 50) / 15, ab / 12, ab.norm(dim=2, keepdim=True).log1p() - 2], 2))
        coarse = self.by_place(maps)
        fine = F.interpolate(coarse, lab.shape[-2:], mode="bilinear").flatten(2) + self.by_colour(pixels).mT
        context, attention = (maps.flatten(2) * coarse[:, :1].flatten(2).softmax(2)).sum(2), fine.softmax(2)
        return self.mix(torch.cat([context, (attention @ pixels).flatten(1)], 1)), attention

    def embed(self, images: Tensor) -> Tensor:
        return self._look(images)[0]

    def forward(self, images: Tensor) -> Tensor:
        features, attention = self._look(images)
        if isinstance(self.head, EquivariantHead):
            logits = self.head(features, (F.avg_pool2d(cone(images), _CELL).flatten(2) * attention[:, :1]).sum(2))
        else:
            logits = self.head(features)
        return logits * self.calibration[0] + self.calibration[1]


def rebuild(**design: Any) -> PaintNetwork:
    return PaintNetwork(PaintDesign(**design))
