"""A network: canonical forms, a backbone and a head, built from a description that can be stored."""

import dataclasses
import math
from typing import Any, Literal

import torch
from torch import Tensor, nn

from hueproof.color import ColorGroup, Symmetry, check_images
from hueproof.color.canonical import HueForm
from hueproof.errors import InputError, unknown
from hueproof.models.architecture import Architecture, TrainedTask
from hueproof.models.layers import Backbone, Layers
from hueproof.models.pyramid import Pyramid
from hueproof.models.registry import get_family
from hueproof.nn import GroupConv2d, GroupPool, PermutingLinear
from hueproof.nn.canonical import at_least_float32
from hueproof.nn.invariant import canonical_layers, group_and_forms, symmetry_name


class Network(nn.Module):
    """From sRGB pictures (B, 3, H, W) in [0, 1] to logits, or to embeddings if it has no classes.

    A classifier's logits are (B, K), and a segmenter's (B, K, H, W).

    Attributes:
        stages: The channels, stride and group of each stage of the backbone. `stage_maps` gives their maps.
        num_features: The length of an embedding.

    >>> [(stage.channels, stage.stride) for stage in create_model("resnet18").stages]
    [(64, 4), (64, 4), (128, 8), (256, 16), (512, 32)]
    """

    def __init__(self, architecture: Architecture, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture = architecture
        self.symmetry = group_and_forms(architecture.symmetry)
        self.smallest_side = 1 if architecture.timm_name else get_family(architecture.name).smallest_side
        backbone = _build_backbone(architecture, pretrained)
        self.stages = backbone.stages
        group = self.stages[-1].group if self.stages else None  # None too where it was pooled early
        head = architecture.head or "max"
        keeps_elements = head in ("flatten", "permute")
        if keeps_elements and group is None:
            raise InputError(f"head={head!r} needs the group in every stage, so leave stages out")
        if head == "permute" and (self.symmetry.keeps_angle or "hue" in self.symmetry.forms):
            raise InputError("head='permute' needs to see the hue, which the canonical form removes")

        self.canonical = canonical_layers(architecture.symmetry)
        self.body = backbone.body
        self.pyramid = Pyramid(self.stages, _layers(architecture, group)) if architecture.labels_pixels else None
        self.pool = GroupPool(head) if group and head in ("max", "mean") else nn.Identity()
        channels = backbone.channels if self.pyramid is None else self.pyramid.channels
        elements = group.order if group and keeps_elements else 1
        self.num_features = channels * elements * (3 if self.symmetry.keeps_angle else 1)
        self.head = self._build_head(group, channels, backbone.published_head)
        if group is None:
            self.body.to(memory_format=torch.channels_last)

    def _build_head(self, group: ColorGroup | None, channels: int, published: nn.Linear | None) -> nn.Module:
        classes = self.architecture.num_classes
        if not classes:
            return nn.Identity()
        if group and self.architecture.head == "permute":
            linear = PermutingLinear(group, channels, self.architecture.slots or classes)
            return nn.Sequential(nn.Unflatten(1, (channels, group.order)), linear)
        if published is not None and self.pyramid is None and published.weight.shape == (classes, self.num_features):
            return published
        return nn.Linear(self.num_features, classes)

    @property
    def task(self) -> TrainedTask | Literal["embedding"]:
        return self.architecture.task if self.architecture.num_classes else "embedding"

    def _in_canonical_form(self, images: Tensor) -> Tensor:
        check_images(images)
        if images.ndim != 4:
            raise InputError(f"a network takes a batch (B, 3, H, W), not {tuple(images.shape)}; try images[None]")
        if images.shape[2] < self.smallest_side or images.shape[3] < self.smallest_side:
            raise InputError(f"{self.architecture.name} needs pictures of at least {self.smallest_side} px")
        return self.canonical(images)

    def stage_maps(self, images: Tensor) -> list[Tensor]:
        """The feature maps of each of `stages`."""
        return self.body.stage_maps(self._in_canonical_form(images))

    def features(self, images: Tensor) -> Tensor:
        """The last feature maps: (B, C, G, H, W) where the group reaches that far, or else (B, C, H, W)."""
        if self.pyramid is not None:
            return self.pyramid(self.stage_maps(images))
        return self.body(self._in_canonical_form(images))

    def _with_hue(self, features: Tensor, images: Tensor) -> Tensor:
        """Features (B, C, ...), followed by their products with the hue that the canonical form removed."""
        if not self.symmetry.keeps_angle:
            return features
        # The first moment is the hue as a vector. Unlike an angle, it shrinks to nothing as a picture turns grey.
        direction = HueForm().moments(at_least_float32(self.canonical[:-1](images).detach()))[:, :, 0]
        products = torch.einsum("bd,bc...->bdc...", direction.to(features.dtype), features)
        return torch.cat([features, products.flatten(1, 2)], 1)

    def embed(self, images: Tensor) -> Tensor:
        """What the head reads, averaged over the picture and shaped (B, num_features)."""
        features = self.pool(self.features(images))
        embeddings = features.mean((-2, -1)).flatten(1) if features.ndim > 2 else features
        return self._with_hue(embeddings, images)

    def forward(self, images: Tensor) -> Tensor:
        if self.pyramid is None:
            return self.head(self.embed(images))
        maps = self._with_hue(self.pool(self.features(images)).flatten(1, -3), images)
        places = maps.permute(0, 2, 3, 1)
        logits = self.head(places.flatten(0, 2)).unflatten(0, places.shape[:3])
        return self.pyramid.enlarge(logits.permute(0, 3, 1, 2).contiguous(), size=images.shape[-2:])


def _layers(architecture: Architecture, group: ColorGroup | None) -> Layers:
    default_norm = "batch" if architecture.timm_name else get_family(architecture.name).norm
    return Layers(
        group,
        separable=architecture.separable,
        norm_kind=architecture.norm or default_norm,
        equivariant_stages=architecture.stages,
        group_pool="mean" if architecture.head == "mean" else "max",
        normalisation=(architecture.mean, architecture.std) if architecture.mean and architecture.std else None,
        always_pads=architecture.labels_pixels,
    )


def _build_backbone(architecture: Architecture, pretrained: bool = False) -> Backbone:
    if architecture.timm_name:
        from hueproof.models.timm_body import timm_backbone  # timm takes seconds to import

        return timm_backbone(architecture, pretrained)
    family = get_family(architecture.name)
    if architecture.size is not None:
        raise InputError(f"{architecture.name} has no size to choose")
    if architecture.stem and not family.stem:
        raise InputError(f"{architecture.name} has no stem to choose")
    stem = [architecture.stem or family.stem] if family.stem else []
    return family.build(_layers(architecture, architecture.group), architecture.width or family.width, *stem)


def _matched_width(architecture: Architecture, width: float) -> float:
    """The width at which the main convolutions hold as many weights as the plain network's do at `width`.

    For 3x3 layers that is `width * sqrt(9 / (9 + n))` when separable, and `width / sqrt(n)` when not.
    """
    with torch.device("meta"):
        body = _build_backbone(dataclasses.replace(architecture, width=width)).body
    plain = actual = 0
    for name, layer in body.named_modules():
        if isinstance(layer, nn.Conv2d | GroupConv2d) and "shortcut" not in name:
            plain += layer.out_channels * layer.in_channels // layer.groups * math.prod(layer.kernel_size)
            actual += sum(weight.numel() for key, weight in layer.named_parameters() if key != "bias")
    return max(1.0, width * math.sqrt(plain / actual))


def create_model(
    name: str,
    num_classes: int = 1000,
    symmetry: str | Symmetry | ColorGroup | None = "none",
    *,
    match_width: bool = True,
    pretrained: bool = False,
    **options: Any,
) -> Network:
    """Build a network by name, with any symmetry.

    Args:
        name: One of `list_models()`, or `timm:NAME`.
        num_classes: 0 gives embeddings.
        symmetry: Such as `none`, `hue3`, `hue`, `light` or `hue3+sat3`.
        match_width: Narrow an equivariant network until it has about the plain one's parameters. An explicit `width`
            is used as it is, and so are a timm model's widths.
        pretrained: Start a timm model from its published weights. With a finite group, a ResNet is converted.
        **options: `task` (`classification`, `multilabel`, or `segmentation`, which adds a feature pyramid);
            `separable` (default true); `width`, of the first stage; `stages`, how many are equivariant before
            the group is pooled; `norm` (`batch`, `layer`, `pixel`, `instance`, `none`); `stem` (`large`, `small`);
            `head` (`max` and `mean` are invariant, `flatten` reads every element, `permute` has classes that the
            group permutes, placed by `slots`); `mean` and `std`; and `size`, for timm models of fixed input size.

    >>> create_model("resnet18", num_classes=102, symmetry="hue3")(torch.rand(2, 3, 64, 64)).shape
    torch.Size([2, 102])
    >>> create_model("resnet18", 11, "hue3", task="segmentation")(torch.rand(2, 3, 48, 64)).shape
    torch.Size([2, 11, 48, 64])
    """
    known = [field.name for field in dataclasses.fields(Architecture)]
    if wrong := [option for option in options if option not in known]:
        raise unknown("model option", wrong[0], known[3:])
    architecture = Architecture(name, num_classes, symmetry_name(symmetry), **options)
    if architecture.timm_name:
        # An average over the group keeps the scale of features that the published head expects.
        head = architecture.head or ("mean" if architecture.group else None)
        return Network(dataclasses.replace(architecture, head=head), pretrained)
    family = get_family(name)
    if pretrained:
        raise InputError(f"{name} has no pretrained weights; a timm model has, such as timm:resnet18.a1_in1k")
    width = architecture.width or family.width
    if architecture.group and match_width and architecture.width is None:
        width = _matched_width(architecture, width)
    defaults = {"norm": architecture.norm or family.norm, "stem": architecture.stem or family.stem}
    return Network(dataclasses.replace(architecture, width=width, **defaults))  # type: ignore[arg-type]
