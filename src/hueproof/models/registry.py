"""The architectures by name."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from hueproof.errors import unknown
from hueproof.models import small
from hueproof.models.densenet import densenet
from hueproof.models.layers import Backbone, Norm
from hueproof.models.resnet import Stem, resnet


@dataclass(frozen=True)
class Family:
    """An architecture's builder and defaults. Those without a choice of stem have `stem=None`."""

    build: Callable[..., Backbone]
    width: int
    summary: str
    stem: Stem | None = None
    norm: Norm = "batch"
    smallest_side: int = 1


def _resnet(*depths: int, **options: int) -> Callable[..., Backbone]:
    return functools.partial(resnet, depths=depths, **options)  # type: ignore[arg-type]


FAMILIES = {
    "cnn2": Family(small.cnn2, 16, "a first small network", norm="none", smallest_side=4),
    "cnn4": Family(small.cnn4, 32, "the small network, improved", smallest_side=8),
    "cnn7": Family(small.cnn7, 20, "seven unpadded layers, for 28 px digits", smallest_side=28),
    "vgg": Family(small.vgg, 32, "three convolutions and two dense layers", smallest_side=8),
    "vgg-keras": Family(
        functools.partial(small.vgg, relu_first=True), 32, "vgg with each norm after its ReLU", smallest_side=8
    ),
    "resnet10": Family(_resnet(1, 1, 1, 1), 64, "ResNet-10", "large"),
    "resnet18": Family(_resnet(2, 2, 2, 2), 64, "ResNet-18", "large"),
    "resnet34": Family(_resnet(3, 4, 6, 3), 64, "ResNet-34", "large"),
    "resnet44": Family(_resnet(7, 7, 7), 32, "ResNet-44, for 32 px pictures", "small"),
    "resnet50": Family(_resnet(3, 4, 6, 3, bottleneck=True), 64, "ResNet-50", "large"),
    "resnext29": Family(
        _resnet(3, 3, 3, bottleneck=True, cardinality=4), 32, "ResNeXt-29 (4x16d), for 32 px pictures", "small"
    ),
    "resnext50": Family(_resnet(3, 4, 6, 3, bottleneck=True, cardinality=32), 64, "ResNeXt-50 (32x4d)", "large"),
    "densenet40": Family(
        functools.partial(densenet, depths=(6, 6, 6)),
        24,
        "DenseNet-BC-40, for 32 px pictures",
        "small",
        smallest_side=4,
    ),
    "densenet121": Family(
        functools.partial(densenet, depths=(6, 12, 24, 16)), 64, "DenseNet-121", "large", smallest_side=29
    ),
}


def list_models() -> list[str]:
    """The names that `create_model` takes, besides `timm:NAME`."""
    return list(FAMILIES)


def get_family(name: str) -> Family:
    if name not in FAMILIES:
        raise unknown("model", name, [*FAMILIES, "timm:NAME"])
    return FAMILIES[name]
