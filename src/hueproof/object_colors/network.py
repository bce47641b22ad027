"""A network that tells an object's colours: a backbone finds the painted surface, and its pixels say what it is."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hueproof.color import check_images, rgb_to_lab
from hueproof.errors import InputError
from hueproof.models.network import create_model
from hueproof.nn import Canonical, Standardize
from hueproof.object_colors.equivariant_head import EquivariantHead, cone
from hueproof.processes import has_fast_bfloat16

_LOOKS = 4  # attention maps
_PIXEL_FEATURES = 64
_FEATURES = 256
_CELL = 4  # px along the side of a cell whose colour is read
_COARSEST = 16  # the stride of the last stage that is used. Later ones cost as much again, and have lost the colour


@dataclass(frozen=True)
class PaintDesign:
    """What a run stores to build its network again."""

    model: str
    num_classes: int
    head: Literal["plain", "equivariant"] = "plain"
    stage: int | None = None  # the last one of a timm backbone, which is chosen when it is first built

    @property
    def timm_name(self) -> str | None:
        return self.model.removeprefix("timm:") if self.model.startswith("timm:") else None


def _last_fine_stage(name: str) -> int:
    from hueproof.models.timm_models import create_timm, timm_config  # timm takes seconds to import

    if timm_config(name)["fixed_input_size"]:
        raise InputError(f"timm:{name} reads only one size of picture; choose a convolutional backbone")
    with torch.device("meta"):  # only the list of stages is wanted, so no weights are made
        strides = create_timm(name, pretrained=False, features_only=True).feature_info.reduction()
    return max(0, sum(stride <= _COARSEST for stride in strides) - 1)


class _EarlyStages(nn.Module):
    """A timm model, cut off after one of its stages."""

    def __init__(self, name: str, stage: int, pretrained: bool) -> None:
        from hueproof.models.timm_models import create_timm, timm_config

        super().__init__()
        config = timm_config(name)
        self.standardize = Standardize(config["mean"], config["std"])
        self.model = create_timm(name, pretrained=pretrained, features_only=True, out_indices=[stage])
        self.model.to(memory_format=torch.channels_last)
        (self.channels,) = self.model.feature_info.channels()
        self.pretrained = pretrained

    def _depthwise_filters(self) -> dict[str, Tensor]:
        return {
            name: parameter.detach()
            for prefix, layer in self.model.named_modules()
            if isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels
            for name, parameter in layer.named_parameters(prefix)
        }

    def forward(self, images: Tensor) -> Tensor:
        images = self.standardize(images)
        if not (self.training and self.pretrained):
            return self.model(images)[0]
        # Published depthwise filters are left as they are, since their gradients would take a third of each step.
        with torch.autocast(images.device.type, torch.bfloat16, enabled=has_fast_bfloat16(images.device)):
            return torch.func.functional_call(self.model, self._depthwise_filters(), (images,))[0].float()


def _cell_colours(lab: Tensor) -> Tensor:
    """From Lab (B, 3, h, w) to lightness, a, b and the logarithm of chroma (B, cells, 4), each of about unit size."""
    lightness, ab = lab.flatten(2).mT.split([1, 2], 2)
    return torch.cat([(lightness - 50) / 15, ab / 12, ab.norm(dim=2, keepdim=True).log1p() - 2], 2)


class PaintNetwork(nn.Module):
    """From sRGB crops (B, 3, H, W) in [0, 1] to logits, which `calibration` scales and shifts.

    Each of a few looks attends to some cells of the crop, by their place in the backbone's maps and by their own
    colour, and gathers the colours there.
    """

    backbone: nn.Module
    calibration: Tensor

    def __init__(self, design: PaintDesign, pretrained: bool = False) -> None:
        super().__init__()
        if design.timm_name:
            stage = _last_fine_stage(design.timm_name) if design.stage is None else design.stage
            design = replace(design, stage=stage)
            self.backbone = early = _EarlyStages(design.model.removeprefix("timm:"), stage, pretrained)
            channels = early.channels
        else:
            whole = create_model(design.model, num_classes=0)
            self.backbone = whole.body
            channels = whole.num_features
        self.design = design
        is_equivariant = design.head == "equivariant"
        self.canonical = Canonical("hue") if is_equivariant else nn.Identity()
        self.pixels = nn.Sequential(nn.Linear(4, 32), nn.GELU(), nn.Linear(32, _PIXEL_FEATURES), nn.GELU())
        self.by_place = nn.Conv2d(channels, _LOOKS, 1)
        self.by_colour = nn.Linear(_PIXEL_FEATURES, _LOOKS)
        gathered = channels + _LOOKS * _PIXEL_FEATURES
        self.mix = nn.Sequential(
            nn.BatchNorm1d(gathered), nn.Dropout(0.2), nn.Linear(gathered, _FEATURES), nn.GELU(), nn.Dropout(0.2)
        )
        self.head = (EquivariantHead if is_equivariant else nn.Linear)(_FEATURES, design.num_classes)
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    def _look(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Features (B, D), and the attention (B, looks, cells) that gathered them."""
        check_images(images)
        images = self.canonical(images)
        maps = self.backbone(images)
        lab = rgb_to_lab(F.avg_pool2d(images, _CELL))
        cells = self.pixels(_cell_colours(lab))
        by_place = self.by_place(maps)
        by_cell = F.interpolate(by_place, lab.shape[-2:], mode="bilinear").flatten(2) + self.by_colour(cells).mT
        attention = by_cell.softmax(2)
        context = (maps.flatten(2) * by_place[:, :1].flatten(2).softmax(2)).sum(2)
        return self.mix(torch.cat([context, (attention @ cells).flatten(1)], 1)), attention

    def embed(self, images: Tensor) -> Tensor:
        features, _ = self._look(images)
        return features

    def forward(self, images: Tensor) -> Tensor:
        features, attention = self._look(images)
        if isinstance(self.head, EquivariantHead):
            paints = (F.avg_pool2d(cone(images), _CELL).flatten(2) * attention[:, :1]).sum(2)
            logits = self.head(features, paints)
        else:
            logits = self.head(features)
        scale, shift = self.calibration
        return logits * scale + shift


def rebuild(**design: Any) -> PaintNetwork:
    return PaintNetwork(PaintDesign(**design))
