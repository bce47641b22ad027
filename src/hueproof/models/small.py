"""Small convolutional networks."""

from torch import nn

from hueproof.models.layers import Backbone, Layers
from hueproof.nn import GroupAdaptiveAvgPool2d, GroupDropout, GroupMaxPool2d


def cnn7(layers: Layers, width: float) -> Backbone:
    """Seven unpadded convolutions that take 28 px down to one (Cohen and Welling, 2016). Each is a stage."""
    channels = int(width)
    padding = None if layers.always_pads else 0
    parts = {}
    for number in range(1, 8):
        if number == 1:
            conv = layers.first(channels, 3, padding=padding, bias=True)
        else:
            size = 4 if number == 7 and not layers.always_pads else 3
            conv = layers.conv(channels, channels, size, padding=padding, bias=True)
        modules: list[nn.Module] = [layers.normed(conv, channels)]
        pools = number == 2
        if pools:
            modules.append(GroupMaxPool2d(2))
        elif number < 6:
            modules.append(GroupDropout(0.3))
        parts[f"stage{number}"] = layers.end_stage(*modules, channels=channels, halvings=int(pools), last=number == 7)
    return layers.backbone(parts)


def cnn4(layers: Layers, width: float) -> Backbone:
    """The first network improved: four convolutions with a norm each, and an average in place of the dense layer."""
    widths = [int(width * 2**stage) for stage in range(4)]
    parts = {}
    for stage, channels in enumerate(widths):
        conv = layers.conv(widths[stage - 1], channels, 3) if stage else layers.first(channels, 3)
        pooling = [GroupMaxPool2d(2)] if stage < 3 else []
        parts[f"stage{stage + 1}"] = layers.end_stage(
            layers.normed(conv, channels), *pooling, channels=channels, halvings=len(pooling), last=stage == 3
        )
    return layers.backbone(parts)


def _stack(
    layers: Layers, width: float, *, convolutions: int, grid: int, dense: tuple[int, ...], relu_first: bool = False
) -> Backbone:
    """Convolutions with pooling, then dense layers, written as convolutions that cover the whole grid.

    `dense` holds those layers' widths, as multiples of `width`. Where the maps must cover the picture, the first of
    them slides over it instead.
    """
    parts = {}
    channels = 3
    for stage in range(convolutions):
        outputs = int(width * 2**stage)
        conv = layers.conv(channels, outputs, 3, bias=True) if stage else layers.first(outputs, 3, bias=True)
        channels = outputs
        unit = [conv, nn.ReLU(), layers.norm(channels)] if relu_first else [layers.normed(conv, channels)]
        parts[f"stage{stage + 1}"] = layers.end_stage(*unit, GroupMaxPool2d(2), channels=channels, halvings=1)
    modules: list[nn.Module] = [] if layers.always_pads else [GroupAdaptiveAvgPool2d(grid)]
    size = 3 if layers.always_pads else grid
    for multiple in dense:
        outputs = int(width * multiple)
        modules += [layers.conv(channels, outputs, size, padding=None if layers.always_pads else 0, bias=True)]
        modules += [nn.ReLU()]
        channels = outputs
        size = 1
    parts["dense"] = layers.end_stage(*modules, channels=channels, last=True)
    return layers.backbone(parts)


def cnn2(layers: Layers, width: float) -> Backbone:
    """A first network: two convolutions and a dense layer."""
    return _stack(layers, width, convolutions=2, grid=4, dense=(8,))


def vgg(layers: Layers, width: float, relu_first: bool = False) -> Backbone:
    """Three convolutions and two dense layers in the manner of VGG, with about 1.5M parameters."""
    return _stack(layers, width, convolutions=3, grid=3, dense=(32, 8), relu_first=relu_first)
