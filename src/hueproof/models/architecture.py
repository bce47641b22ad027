"""The description of a network, which a run stores and from which the network is built again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from hueproof.color import ColorGroup
from hueproof.errors import InputError, unknown
from hueproof.models.layers import Norm
from hueproof.models.resnet import Stem
from hueproof.nn.heads import Slot
from hueproof.nn.invariant import group_and_forms

Head = Literal["max", "mean", "flatten", "permute"]
TrainedTask = Literal["classification", "multilabel", "segmentation"]

_WIDEST = 4096  # channels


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
    task: TrainedTask = "classification"

    def __post_init__(self) -> None:
        for field, kind in (("norm", Norm), ("stem", Stem), ("head", Head), ("task", TrainedTask)):
            value = getattr(self, field)
            if value is not None and value not in get_args(kind):
                raise unknown(field, value, get_args(kind))
        if self.num_classes < 0:
            raise InputError(f"num_classes must not be negative, but is {self.num_classes}")
        if self.num_classes == 0 and self.task != "classification":
            raise InputError(f"a network for {self.task} needs at least one class")
        if self.width is not None and not 1 <= self.width <= _WIDEST:
            raise InputError(f"width must be from 1 to {_WIDEST}, not {self.width}")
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
        return group_and_forms(self.symmetry).group

    @property
    def timm_name(self) -> str | None:
        """The name within timm, if this is one of its models."""
        return self.name.removeprefix("timm:") if self.name.startswith("timm:") else None

    @property
    def labels_pixels(self) -> bool:
        return self.task == "segmentation"
