"""A network: canonical forms, a body and a head, built from a description that can be stored."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from hueproof.color import ColorGroup, Symmetry, check_images
from hueproof.color.canonical import HueForm
from hueproof.errors import InputError, unknown
from hueproof.models.layers import Body, Layers, Norm
from hueproof.models.registry import get_family
from hueproof.models.resnet import Stem
from hueproof.nn import Canonical, GroupConv2d, GroupPool, PermutingLinear
from hueproof.nn.canonical import at_least_float32
from hueproof.nn.heads import Slot

Head = Literal["max", "mean", "flatten", "permute"]


@dataclass(frozen=True)
class Architecture:
    """Everything that fixes a network's layers. `create_model` documents the fields."""

    name: str
    num_classes: int
    symmetry: str = "none"
    separable: bool = True
    width: float | None = None
    stages: int | None = None
    norm: Norm | None = None
    stem: Stem | None = None
    head: Head | None = None
    slots: Sequence[Slot] | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    size: int | None = None

    def __post_init__(self) -> None:
        for field, kind in (("norm", Norm), ("stem", Stem), ("head", Head)):
            if (value := getattr(self, field)) is not None and value not in get_args(kind):
                raise unknown(field, value, get_args(kind))
        if self.num_classes < 0 or not 1 <= (1 if self.width is None else self.width) <= 4096:
            raise InputError("num_classes must not be negative, and width must be from 1 to 4096")
        if self.stages is not None and self.stages < 1:
            raise InputError("stages must be at least 1; symmetry='none' gives a plain network")
        if (self.mean is None) != (self.std is None):
            raise InputError("give mean and std together")
        if self.group is None and (self.stages or self.head or not self.separable):
            raise InputError(f"stages, head and separable need a finite group such as 'hue3', not {self.symmetry!r}")
        if self.slots is not None and (self.head != "permute" or len(self.slots) != self.num_classes):
            raise InputError("slots need head='permute', and one slot for each class")

    @property
    def group(self) -> ColorGroup | None:
        return Symmetry.of(self.symmetry).group


class Network(nn.Module):
    """From sRGB pictures (B, 3, H, W) in [0, 1] to logits, or to embeddings if it has no classes."""

    def __init__(self, architecture: Architecture, pretrained: bool = False) -> None:
        super().__init__()
        self.architecture, self.symmetry = architecture, Symmetry.of(architecture.symmetry)
        self.canonical = nn.Sequential(*map(Canonical, self.symmetry.forms))
        group, head, known_head = self.symmetry.group, architecture.head or "max", None
        if architecture.name.startswith("timm:"):
            from hueproof.models.timm_body import timm_body

            body, known_head = timm_body(architecture, pretrained)
            self.smallest_side = 1
        else:
            body, layers = _build_body(architecture)
            group, self.smallest_side = layers.group, get_family(architecture.name).smallest_side
        if head in ("flatten", "permute") and group is None:
            raise InputError(f"head={head!r} needs the group in every stage, so leave stages out")
        if head == "permute" and (self.symmetry.keeps_angle or "hue" in self.symmetry.forms):
            raise InputError("head='permute' needs to see the hue, which the canonical form removes")
        self.body = body.layers
        self.pool = GroupPool(head) if group and head in ("max", "mean") else nn.Identity()
        copies = group.order if group and head in ("flatten", "permute") else 1
        self.num_features = body.channels * copies * (3 if self.symmetry.keeps_angle else 1)
        self.head: nn.Module = nn.Identity()
        if group and head == "permute" and architecture.num_classes:
            linear = PermutingLinear(group, body.channels, architecture.slots or architecture.num_classes)
            self.head = nn.Sequential(nn.Unflatten(1, (body.channels, group.order)), linear)
        elif known_head is not None and known_head.weight.shape == (architecture.num_classes, self.num_features):
            self.head = known_head
        elif architecture.num_classes:
            self.head = nn.Linear(self.num_features, architecture.num_classes)
        if group is None:
            self.body.to(memory_format=torch.channels_last)

    def features(self, images: Tensor) -> Tensor:
        """The last feature maps: (B, C, G, H, W) where the group reaches that far, or else (B, C, H, W)."""
        check_images(images)
        if images.ndim != 4:
            raise InputError(f"a network takes a batch (B, 3, H, W), not {tuple(images.shape)}; try images[None]")
        if images.shape[2] < self.smallest_side or images.shape[3] < self.smallest_side:
            raise InputError(f"{self.architecture.name} needs pictures of at least {self.smallest_side} px")
        return self.body(self.canonical(images))

    def embed(self, images: Tensor) -> Tensor:
        """What the head reads, shaped (B, num_features)."""
        features = self.pool(self.features(images))
        embeddings = features.mean((-2, -1)).flatten(1) if features.ndim > 2 else features
        if not self.symmetry.keeps_angle:
            return embeddings
        # The first moment is the hue as a vector. Unlike an angle, it shrinks to nothing as a picture turns grey.
        direction = HueForm().moments(at_least_float32(self.canonical[:-1](images).detach()))[:, :, :1]
        return torch.cat([embeddings, (direction.to(embeddings.dtype) * embeddings[:, None]).flatten(1)], 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.embed(images))


def _build_body(architecture: Architecture) -> tuple[Body, Layers]:
    family = get_family(architecture.name)
    if architecture.size is not None or (architecture.stem and not family.stem):
        raise InputError(f"{architecture.name} has no {'stem' if architecture.stem else 'size'} to choose")
    layers = Layers(
        architecture.group,
        architecture.separable,
        architecture.norm or family.norm,
        architecture.stages,
        "mean" if architecture.head == "mean" else "max",
        (architecture.mean, architecture.std) if architecture.mean and architecture.std else None,
    )
    stem = [architecture.stem or family.stem] if family.stem else []
    return family.build(layers, architecture.width or family.width, *stem), layers


def _matched_width(architecture: Architecture, width: float) -> float:
    """The width at which the main convolutions hold as many weights as the plain network's do at `width`.

    For 3x3 layers that is `width * sqrt(9 / (9 + n))` when separable, and `width / sqrt(n)` when not.
    """
    with torch.device("meta"):
        body, _ = _build_body(dataclasses.replace(architecture, width=width))
    plain = actual = 0
    for name, layer in body.layers.named_modules():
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
        symmetry: Such as `none`, `hue3`, `hue` or `hue3+sat3`.
        match_width: Narrow an equivariant network until it has about the plain one's parameters. An explicit `width`
            is used as it is, and so are a timm model's widths.
        pretrained: Start a timm model from its published weights. With a finite group, a ResNet is converted.
        **options: `separable` (default true); `width`, of the first stage; `stages`, how many are equivariant before
            the group is pooled; `norm` (`batch`, `layer`, `instance`, `none`); `stem` (`large`, `small`); `head`
            (`max` and `mean` are invariant, `flatten` reads every element, `permute` has classes that the group
            permutes, placed by `slots`); `mean` and `std`; and `size`, for timm models of fixed input size.

    >>> create_model("resnet18", num_classes=102, symmetry="hue3")(torch.rand(2, 3, 64, 64)).shape
    torch.Size([2, 102])
    """
    known = [field.name for field in dataclasses.fields(Architecture)]
    if wrong := [option for option in options if option not in known]:
        raise unknown("model option", wrong[0], known[3:])
    architecture = Architecture(name, num_classes, Symmetry.of(symmetry).name, **options)
    if name.startswith("timm:"):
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
