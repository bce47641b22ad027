"""timm models as the body of a network, and timm ResNets converted to a colour group."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import timm
import torch
from torch import Tensor, nn

from hueproof.color import ColorGroup
from hueproof.errors import InputError
from hueproof.models.layers import Body
from hueproof.models.timm_models import create_timm
from hueproof.nn import GroupAvgPool2d, GroupBatchNorm, GroupConv2d, GroupMaxPool2d, LiftConv2d, Standardize

if TYPE_CHECKING:
    from hueproof.models.network import Architecture


class _FeatureMaps(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model.forward_features(images)


def timm_body(architecture: "Architecture", pretrained: bool) -> tuple[Body, nn.Linear | None]:
    """The body, and the model's own head if that is a pretrained linear layer."""
    if fixed := [field for field in ("width", "stages", "norm", "stem") if getattr(architecture, field) is not None]:
        raise InputError(f"a timm model's {fixed[0]} is fixed by its name")
    model = create_timm(architecture.name.removeprefix("timm:"), pretrained, architecture.size)
    head = model.get_classifier()
    head = head if pretrained and isinstance(head, nn.Linear) else None
    model.reset_classifier(0)
    mean, std = architecture.mean or model.pretrained_cfg["mean"], architecture.std or model.pretrained_cfg["std"]
    if (group := architecture.group) is None:
        channels = getattr(model, "head_hidden_size", None) or model.num_features
        return Body(nn.Sequential(Standardize(mean, std), model), channels), head
    if not isinstance(model, timm.models.ResNet) or group.space != "rgb" or group.lift != "image":
        raise InputError(
            f"{architecture.name} cannot take {group.name}: only timm's ResNets convert, to groups that shift the "
            "sRGB picture. symmetry='hue' works with every model"
        )
    model.global_pool = nn.Identity()
    _convert(model, group, architecture.separable, mean, std)
    return Body(nn.Sequential(_FeatureMaps(model)), model.num_features), head


@torch.no_grad()
def _convert(model: nn.Module, group: ColorGroup, separable: bool, mean: Sequence[float], std: Sequence[float]) -> None:
    """Each element starts as the original network on its own copy of the picture; training then lets them mix."""
    first = next(layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
    for name, layer in list(model.named_modules()):
        new: nn.Module
        if isinstance(layer, nn.Conv2d):
            shape: Any = layer.in_channels, layer.out_channels, layer.kernel_size, layer.stride, layer.padding
            shape = *shape, layer.dilation, layer.groups, layer.bias is not None
            if layer is first:
                new = LiftConv2d(group, *shape, mean=mean, std=std)
                new.weight.copy_(layer.weight)
            else:
                new = GroupConv2d(group, *shape, separable=separable)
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
