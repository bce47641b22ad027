"""Old names, until their last users have moved to `hueproof.ops`."""

from torch import Tensor

from hueproof.ops.layout import channels_last, each_element  # noqa: F401


def to_planes(features: Tensor) -> Tensor:
    return features.movedim(1, -1)


def from_planes(planes: Tensor) -> Tensor:
    return planes.movedim(-1, 1)
