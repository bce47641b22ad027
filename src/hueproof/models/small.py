"""Small convolutional networks."""

from collections import OrderedDict

from torch import nn

from hueproof.models.layers import Body, Layers
from hueproof.nn import GroupAdaptiveAvgPool2d, GroupDropout, GroupMaxPool2d


def cnn7(layers: Layers, width: float) -> Body:
    """Seven unpadded convolutions that take 28 px down to one (Cohen and Welling, 2016). Each is a stage."""
    channels, parts = int(width), OrderedDict[str, nn.Module]()
    for number in range(1, 8):
        if number == 1:
            conv = layers.first(channels, 3, padding=0, bias=True)
        else:
            conv = layers.conv(channels, channels, 4 if number == 7 else 3, padding=0, bias=True)
        modules: list[nn.Module] = [layers.normed(conv, channels)]
        if number == 2:
            modules.append(GroupMaxPool2d(2))
        elif number < 6:
            modules.append(GroupDropout(0.3))
        parts[f"stage{number}"] = layers.end_stage(*modules, last=number == 7)
    return Body(nn.Sequential(parts), channels)


def cnn4(layers: Layers, width: float) -> Body:
    """The first network improved: four convolutions with a norm each, and an average in place of the dense layer."""
    widths = [int(width * 2**stage) for stage in range(4)]
    parts = OrderedDict[str, nn.Module]()
    for stage, channels in enumerate(widths):
        conv = layers.conv(widths[stage - 1], channels, 3) if stage else layers.first(channels, 3)
        pooling = [GroupMaxPool2d(2)] if stage < 3 else []
        parts[f"stage{stage + 1}"] = layers.end_stage(layers.normed(conv, channels), *pooling, last=stage == 3)
    return Body(nn.Sequential(parts), widths[-1])


def _stack(layers: Layers, width: float, convolutions: int, grid: int, dense: tuple[int, ...]) -> Body:
    """Convolutions with pooling, then dense layers, written as convolutions that cover the whole grid."""
    parts, channels = OrderedDict[str, nn.Module](), 3
    for stage in range(convolutions):
        inputs, channels = channels, int(width * 2**stage)
        conv = layers.conv(inputs, channels, 3, bias=True) if stage else layers.first(channels, 3, bias=True)
        parts[f"stage{stage + 1}"] = layers.end_stage(layers.normed(conv, channels), GroupMaxPool2d(2))
    modules: list[nn.Module] = [GroupAdaptiveAvgPool2d(grid)]
    for index, multiple in enumerate(dense):
        inputs, channels = channels, int(width * multiple)
        modules += [layers.conv(inputs, channels, 1 if index else grid, padding=0, bias=True), nn.ReLU()]
    parts["dense"] = layers.end_stage(*modules, last=True)
    return Body(nn.Sequential(parts), channels)


def cnn2(layers: Layers, width: float) -> Body:
    """A first network: two convolutions and a dense layer."""
    return _stack(layers, width, 2, 4, (8,))


def vgg(layers: Layers, width: float) -> Body:
    """Three convolutions and two dense layers in the manner of VGG, with about 1.5M parameters."""
    return _stack(layers, width, 3, 3, (32, 8))
