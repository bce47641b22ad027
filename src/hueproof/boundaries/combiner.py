"""The networks that weigh the cues: a small one, and one that also sees the picture through a pretrained ResNet."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hueproof.boundaries.cues import FINE_SLOPES, MEASURED, PLANES
from hueproof.boundaries.local_edges import ridge_normals, ridges, smooth
from hueproof.models.layers import Layers
from hueproof.models.resnet import resnet
from hueproof.ops.plain_convolution import fast_convolutions

BACKBONE = "resnet18.a1_in1k"

_SMALL_WIDTHS = (16, 32, 48, 48)  # from the finest scale to the coarsest
_DEEP_WIDTHS = (16, 32, 64, 64, 64)
_BACKBONE_WIDTHS = (64, 64, 128, 256)
_BACKBONE_STRIDE = 16
_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))  # the mean and the deviation


def _head(channels: int) -> nn.Module:
    head = nn.Sequential(Layers().unit(channels, channels, 3), last := nn.Conv2d(channels, 1, 1))
    assert last.bias is not None
    nn.init.constant_(last.bias, -2.5)  # few pixels are boundaries
    return head


class Combiner(nn.Module):
    """From cues (B, 27, H, W) to boundary logits (B, H, W).

    `brightens` says whether the cues are to be taken from the `brightened` picture. Those of version 0.1 were not.
    """

    brightens = True

    def _mean_over_turns(self, features: Tensor) -> Tensor:
        """The logits (1, H, W), steadied by averaging them over four turns and mirrors of the cues."""

        def with_transposed(turned: Tensor) -> Tensor:
            upright = self(turned.contiguous(memory_format=torch.channels_last))
            return upright + self(turned.mT.contiguous(memory_format=torch.channels_last)).mT

        return (with_transposed(features) + with_transposed(features.flip(2, 3)).flip(1, 2)) / 4

    @torch.no_grad()
    def boundaries(self, features: Tensor) -> Tensor:
        """A thin map (H, W) from one picture's cues (27, H, W). Both are on the CPU, wherever the network is."""
        with fast_convolutions(self):
            logits = self._mean_over_turns(features[None].to(next(self.parameters()).device)).cpu()
        strength = smooth(logits.sigmoid(), sigma=0.8)[0]
        steepest = F.max_pool2d(features[FINE_SLOPES].amax(0, keepdim=True), 7, stride=1, padding=3)[0]
        return ridges(strength, ridge_normals(strength)) * (steepest > 0.02)  # a flat patch has no boundary


class SmallCombiner(Combiner):
    """Reads the measured cues alone, with context from three coarser scales."""

    def __init__(self) -> None:
        super().__init__()
        unit = Layers().unit
        self.down = nn.ModuleList([unit(MEASURED, _SMALL_WIDTHS[0], 3)])
        for finer, coarser in itertools.pairwise(_SMALL_WIDTHS):
            self.down.append(nn.Sequential(unit(finer, coarser, 3, stride=2), unit(coarser, coarser, 3)))
        self.up = nn.ModuleList(unit(coarser, finer, 1) for finer, coarser in itertools.pairwise(_SMALL_WIDTHS))
        self.head = _head(_SMALL_WIDTHS[0])
        self.to(memory_format=torch.channels_last)

    def forward(self, features: Tensor) -> Tensor:
        features = features[:, :MEASURED]
        scales = []
        for step in self.down:
            features = step(features)
            scales.append(features)
        for step, finer in zip(reversed(self.up), reversed(scales[:-1]), strict=True):
            features = finer + F.interpolate(step(features), finer.shape[-2:], mode="bilinear")
        return self.head(features)[:, 0]


class DeepCombiner(Combiner):
    """Three stages of ResNet-18 tell an object's outline from its texture, and the cues place that outline.

    Sides must be one more than a multiple of 16. Then every scale has a place on each corner, and all line up.
    """

    def __init__(self) -> None:
        super().__init__()
        unit = Layers().unit
        finest, second, *_ = _DEEP_WIDTHS
        self.backbone = resnet(Layers(normalisation=_IMAGENET), 64, "large", depths=(2, 2, 2)).body
        self.fine = unit(PLANES, finest, 3)
        self.halve = unit(finest, second, 3, stride=2)
        widths = zip(_BACKBONE_WIDTHS, _DEEP_WIDTHS[1:], strict=True)
        self.laterals = nn.ModuleList(unit(inputs, outputs, 1) for inputs, outputs in widths)
        self.up = nn.ModuleList(unit(coarser, finer, 3) for finer, coarser in itertools.pairwise(_DEEP_WIDTHS))
        self.head = _head(finest)
        self.to(memory_format=torch.channels_last)

    def load_published_backbone(self) -> None:
        from hueproof.models.timm_models import create_timm  # timm takes seconds to import

        # Both list their layers in the same order, and timm's go on to a fourth stage.
        published = create_timm(BACKBONE, pretrained=True).state_dict().values()
        self.backbone.load_state_dict(dict(zip(self.backbone.state_dict(), published, strict=False)))

    def backbone_maps(self, images: Tensor) -> list[Tensor]:
        """At strides 2, 4, 8 and 16."""
        stem, *stages = self.backbone
        first_layer, pool = stem.children()
        maps = [first_layer(images)]
        features = pool(maps[0])
        for stage in stages:
            features = stage(features)
            maps.append(features)
        return maps

    def forward(self, features: Tensor) -> Tensor:
        maps = self.backbone_maps(features[:, MEASURED:])
        scales = [self.fine(features), *(lateral(each) for lateral, each in zip(self.laterals, maps, strict=True))]
        scales[1] = scales[1] + self.halve(scales[0])
        joined = scales.pop()
        for step, finer in zip(reversed(self.up), reversed(scales), strict=True):
            joined = finer + F.interpolate(step(joined), finer.shape[-2:], mode="bilinear", align_corners=True)
        return self.head(joined)[:, 0]

    def _mean_over_turns(self, features: Tensor) -> Tensor:
        height, width = features.shape[2:]
        padding = 0, (1 - width) % _BACKBONE_STRIDE, 0, (1 - height) % _BACKBONE_STRIDE
        return super()._mean_over_turns(F.pad(features, padding, mode="replicate"))[:, :height, :width]
