"""DenseNet-BC (Huang et al., 2017)."""

from collections.abc import Sequence

from torch import Tensor, nn

from hueproof.models.layers import Backbone, Layers
from hueproof.models.resnet import Stem, make_stem
from hueproof.nn import GroupAvgPool2d
from hueproof.ops.layout import concatenate_channels


class Grow(nn.Sequential):
    """Appends the channels that its layers make to those that they read."""

    def forward(self, features: Tensor) -> Tensor:
        return concatenate_channels([features, super().forward(features)])


def densenet(layers: Layers, width: float, stem: Stem, *, depths: Sequence[int]) -> Backbone:
    """`width` is that of the stem, and twice the growth rate."""
    channels = int(width)
    growth = max(1, round(width / 2))
    parts = {"stem": make_stem(layers, channels, stem)}
    for stage, depth in enumerate(depths):
        modules: list[nn.Module] = []
        for _ in range(depth):
            squeeze = layers.norm(channels), nn.ReLU(), layers.unit(channels, 4 * growth, 1)
            modules.append(Grow(*squeeze, layers.conv(4 * growth, growth, 3)))
            channels += growth
        modules += [layers.norm(channels), nn.ReLU()]
        last = stage + 1 == len(depths)
        if not last:
            # Pooling and a 1x1 convolution commute, and this order is four times cheaper.
            modules += [GroupAvgPool2d(2), layers.conv(channels, channels // 2, 1)]
            channels //= 2
        parts[f"stage{stage + 1}"] = layers.end_stage(*modules, channels=channels, halvings=0 if last else 1, last=last)
    return layers.backbone(parts)
