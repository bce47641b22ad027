"""The layers that architectures are written with, so that each is written once for every symmetry."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from torch import Tensor, nn

from hueproof.color import ColorGroup
from hueproof.errors import InputError
from hueproof.nn import (
    ConvNorm,
    GroupBatchNorm,
    GroupConv2d,
    GroupInstanceNorm,
    GroupLayerNorm,
    GroupPixelNorm,
    GroupPool,
    LiftConv2d,
    Standardize,
)
from hueproof.ops.arguments import Window
from hueproof.ops.convolution import conv2d

Norm = Literal["batch", "layer", "pixel", "instance", "none"]

NORMS = {
    "batch": GroupBatchNorm,
    "layer": GroupLayerNorm,
    "pixel": GroupPixelNorm,
    "instance": GroupInstanceNorm,
    "none": nn.Identity,
}
# The mean and deviation of each colour space. Equal over the channels that a rotation mixes, they suit every lift.
_NORMALISATION = {
    "rgb": ((0.45, 0.45, 0.45), (0.25, 0.25, 0.25)),
    "lab": ((50.0, 0.0, 0.0), (25.0, 25.0, 25.0)),
    "hsv": ((0.0, 0.0, 0.0), (1.0, 1.0, 1.0)),
}


class _Conv2d(nn.Conv2d):
    def forward(self, images: Tensor) -> Tensor:
        window: Any = (self.kernel_size, self.stride, self.padding, self.dilation)
        return conv2d(images, self.weight, self.bias, Window(*window), self.groups)


@dataclass(frozen=True)
class Stage:
    """The feature maps that one stage of a backbone gives."""

    channels: int
    stride: int  # px of the picture from one place in the maps to the next
    group: ColorGroup | None = None  # with one the maps are (B, C, G, H, W), and otherwise (B, C, H, W)


class Body(nn.Sequential):
    """The layers of a backbone. They read sRGB pictures, and give the last features."""

    def stage_maps(self, images: Tensor) -> list[Tensor]:
        """The maps of every stage that the backbone lists."""
        raise NotImplementedError


class _Stages(Body):
    def stage_maps(self, images: Tensor) -> list[Tensor]:
        maps = [images]
        for stage in self:
            maps.append(stage(maps[-1]))
        return maps[1:]


@dataclass(frozen=True)
class Backbone:
    """An architecture without its head."""

    body: Body
    channels: int  # of the last features
    stages: tuple[Stage, ...]
    published_head: nn.Linear | None = None  # the classifier that came with pretrained weights


@dataclass
class Layers:
    """Makes plain layers, or equivariant ones while `group` is set.

    An architecture calls `end_stage` after each of its stages. Once `equivariant_stages` have ended, the group is
    pooled away and the layers are plain.
    """

    group: ColorGroup | None = None
    separable: bool = True
    norm_kind: Norm = "batch"
    equivariant_stages: int | None = None
    group_pool: Literal["max", "mean"] = "max"
    normalisation: tuple[Sequence[float], Sequence[float]] | None = None
    always_pads: bool = False  # for maps that must cover the whole picture
    ended_stages: int = field(default=0, init=False)
    stages: list[Stage] = field(default_factory=list, init=False)

    def first(
        self, outputs: int, size: int, stride: int = 1, padding: int | None = None, bias: bool = False
    ) -> nn.Module:
        """The convolution that reads sRGB pictures."""
        padding = size // 2 if padding is None else padding
        mean, std = self.normalisation or _NORMALISATION[self.group.space if self.group else "rgb"]
        if self.group is None:
            return nn.Sequential(Standardize(mean, std), nn.Conv2d(3, outputs, size, stride, padding, bias=bias))
        return LiftConv2d(self.group, 3, outputs, size, stride, padding, bias=bias, mean=mean, std=std)

    def conv(
        self,
        inputs: int,
        outputs: int,
        size: int,
        stride: int = 1,
        padding: int | None = None,
        groups: int = 1,
        bias: bool = False,
    ) -> nn.Module:
        padding = size // 2 if padding is None else padding
        if self.group is None:
            return _Conv2d(inputs, outputs, size, stride, padding, groups=groups, bias=bias)
        return GroupConv2d(
            self.group, inputs, outputs, size, stride, padding, groups=groups, bias=bias, separable=self.separable
        )

    def norm(self, channels: int) -> nn.Module:
        return NORMS[self.norm_kind](channels)

    def normed(self, conv: nn.Module, channels: int, relu: bool = True) -> ConvNorm:
        return ConvNorm(conv, self.norm(channels), relu)

    def unit(
        self, inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1, relu: bool = True
    ) -> ConvNorm:
        """A padded convolution, a norm and ReLU."""
        return self.normed(self.conv(inputs, outputs, size, stride, groups=groups), outputs, relu)

    def list_stage(self, channels: int, halvings: int) -> None:
        """Note the maps of the body's next part, which halves their sides `halvings` times."""
        stride = (self.stages[-1].stride if self.stages else 1) * 2**halvings
        self.stages.append(Stage(channels, stride, self.group))

    def end_stage(self, *modules: nn.Module, channels: int, halvings: int = 0, last: bool = False) -> nn.Sequential:
        """The modules as one stage, which gives `channels` maps. The group is pooled here if its stages are over."""
        self.ended_stages += 1
        if last and (self.equivariant_stages or 0) > self.ended_stages:
            raise InputError(f"stages is {self.equivariant_stages}, but this architecture has {self.ended_stages}")
        stage = nn.Sequential(*modules)
        if self.ended_stages == self.equivariant_stages and not last:
            self.group = None
            stage.append(GroupPool(self.group_pool))
        self.list_stage(channels, halvings)
        return stage

    def backbone(self, parts: Mapping[str, nn.Module]) -> Backbone:
        """The finished backbone, with one part for each stage that was listed."""
        return Backbone(_Stages(OrderedDict(parts)), self.stages[-1].channels, tuple(self.stages))
