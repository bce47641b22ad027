"""ResNet (He et al., 2016) and ResNeXt (Xie et al., 2017)."""

from collections.abc import Sequence
from typing import Literal

from torch import Tensor, nn

from hueproof.models.layers import Backbone, Layers
from hueproof.nn import ConvNorm, GroupMaxPool2d

Stem = Literal["large", "small"]


class Residual(nn.Module):
    """Units in a row. The shortcut joins before the last ReLU."""

    def __init__(self, units: Sequence[ConvNorm], shortcut: nn.Module) -> None:
        super().__init__()
        self.units = nn.Sequential(*units[:-1])
        self.last = units[-1]
        self.shortcut = shortcut

    def forward(self, features: Tensor) -> Tensor:
        return self.last(self.units(features), self.shortcut(features))


def make_stem(layers: Layers, channels: int, stem: Stem) -> nn.Module:
    """The large stem quarters the picture's sides; the small one keeps them, for pictures of up to about 64 px."""
    layers.list_stage(channels, halvings=0 if stem == "small" else 2)
    if stem == "small":
        return layers.normed(layers.first(channels, 3), channels)
    return nn.Sequential(layers.normed(layers.first(channels, 7, 2), channels), GroupMaxPool2d(3, 2, 1))


def _block(
    layers: Layers, inputs: int, width: int, stride: int, bottleneck: bool, cardinality: int
) -> tuple[Residual, int]:
    if bottleneck:
        inner = width if cardinality == 1 else max(1, round(2 * width / cardinality)) * cardinality
        outputs = 4 * width
        units = [
            layers.unit(inputs, inner, 1),
            layers.unit(inner, inner, 3, stride, cardinality),
            layers.unit(inner, outputs, 1),
        ]
    else:
        outputs = width
        units = [layers.unit(inputs, width, 3, stride), layers.unit(width, width, 3)]
    keeps_shape = stride == 1 and inputs == outputs
    shortcut = nn.Identity() if keeps_shape else layers.unit(inputs, outputs, 1, stride, relu=False)
    return Residual(units, shortcut), outputs


def resnet(
    layers: Layers, width: float, stem: Stem, *, depths: Sequence[int], bottleneck: bool = False, cardinality: int = 1
) -> Backbone:
    channels = int(width)
    parts = {"stem": make_stem(layers, channels, stem)}
    for stage, depth in enumerate(depths):
        blocks = []
        for index in range(depth):
            stride = 2 if stage and not index else 1
            block, channels = _block(layers, channels, int(width * 2**stage), stride, bottleneck, cardinality)
            blocks.append(block)
        parts[f"stage{stage + 1}"] = layers.end_stage(
            *blocks, channels=channels, halvings=min(stage, 1), last=stage + 1 == len(depths)
        )
    return layers.backbone(parts)
