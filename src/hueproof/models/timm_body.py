"""timm models as backbones, and timm ResNets converted to a colour group."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from torch import Tensor, nn

from hueproof.color import ColorGroup
from hueproof.errors import InputError
from hueproof.models.architecture import Architecture
from hueproof.models.layers import Backbone, Body, Stage
from hueproof.models.timm_models import create_timm
from hueproof.nn import GroupAvgPool2d, GroupBatchNorm, GroupConv2d, GroupMaxPool2d, LiftConv2d, Standardize


def _listed_stages(model: Any) -> list[dict[str, Any]]:
    """timm's own list: each stage's `module`, `num_chs` and `reduction`."""
    listed = getattr(model, "feature_info", [])
    return list(getattr(listed, "info", listed))


def _stage_maps(model: Any, images: Tensor) -> list[Tensor]:
    if hasattr(model, "forward_intermediates"):  # which also turns a transformer's tokens into maps
        return model.forward_intermediates(images, intermediates_only=True)
    maps: list[Tensor] = []
    stages = [model.get_submodule(stage["module"]) for stage in _listed_stages(model)]
    hooks = [stage.register_forward_hook(lambda _, __, output: maps.append(output.clone())) for stage in stages]
    try:
        model.forward_features(images)
    finally:
        for hook in hooks:
            hook.remove()
    return maps


class _Plain(Body):
    """The normalisation and the model, which pools its last maps in its own way."""

    def stage_maps(self, images: Tensor) -> list[Tensor]:
        standardize, model = self
        return _stage_maps(model, standardize(images))


class _FeatureMaps(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model.forward_features(images)


class _Converted(Body):
    """A ResNet of group layers, whose first layer normalises."""

    def stage_maps(self, images: Tensor) -> list[Tensor]:
        return _stage_maps(self[0].model, images)


def timm_backbone(architecture: Architecture, pretrained: bool) -> Backbone:
    """A timm model without its classifier, converted if the architecture has a group."""
    if fixed := [field for field in ("width", "stages", "norm", "stem") if getattr(architecture, field) is not None]:
        raise InputError(f"a timm model's {fixed[0]} is fixed by its name")
    assert architecture.timm_name is not None
    model = create_timm(architecture.timm_name, pretrained, architecture.size)
    classifier = model.get_classifier()
    published_head = classifier if pretrained and isinstance(classifier, nn.Linear) else None
    model.reset_classifier(0)
    mean = architecture.mean or model.pretrained_cfg["mean"]
    std = architecture.std or model.pretrained_cfg["std"]
    group = architecture.group
    stages = tuple(Stage(stage["num_chs"], stage["reduction"], group) for stage in _listed_stages(model))
    if group is None:
        channels = getattr(model, "head_hidden_size", None) or model.num_features
        return Backbone(_Plain(Standardize(mean, std), model), channels, stages, published_head)
    if not isinstance(model, timm.models.ResNet) or group.space != "rgb" or group.lift != "image":
        raise InputError(
            f"{architecture.name} cannot take {group.name}: only timm's ResNets convert, to groups that shift the "
            "sRGB picture. Canonical forms, such as 'wb' or 'hue', work with every model"
        )
    model.global_pool = nn.Identity()
    _convert(model, group, architecture.separable, mean, std)
    return Backbone(_Converted(_FeatureMaps(model)), model.num_features, stages, published_head)


@torch.no_grad()
def _convert(model: nn.Module, group: ColorGroup, separable: bool, mean: Sequence[float], std: Sequence[float]) -> None:
    """Each element starts as the original network on its own copy of the picture; training then lets them mix."""
    first = next(layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
    for name, layer in list(model.named_modules()):
        new: nn.Module
        if isinstance(layer, nn.Conv2d):
            names = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups")
            shape: dict[str, Any] = {name: getattr(layer, name) for name in names}
            shape["bias"] = layer.bias is not None
            if layer is first:
                new = LiftConv2d(group, **shape, mean=mean, std=std)
                new.weight.copy_(layer.weight)
            else:
                new = GroupConv2d(group, **shape, separable=separable)
                new.copy_plain(layer.weight)
            new.bias = None if layer.bias is None else nn.Parameter(layer.bias)
        elif type(layer) is nn.BatchNorm2d:
            new = GroupBatchNorm(layer.num_features, layer.eps, layer.momentum)
            new.load_state_dict(layer.state_dict())
        elif type(layer) is nn.MaxPool2d:
            new = GroupMaxPool2d(layer.kernel_size, layer.stride, layer.padding)
        elif type(layer) is nn.AvgPool2d:
            new = GroupAvgPool2d(
                layer.kernel_size, layer.stride, layer.padding, layer.ceil_mode, layer.count_include_pad
            )
        elif (
            isinstance(layer, nn.ReLU | nn.SiLU | nn.Identity | nn.Sequential)
            or type(layer).__module__ == type(model).__module__
        ):
            continue
        else:
            raise InputError(f"this ResNet's {name} ({type(layer).__name__}) has no equivariant form here")
        model.set_submodule(name, new)
