"""An audit's options, checked before any work is done."""

from dataclasses import dataclass

import torch

from hueproof.auditing.probes import Probes
from hueproof.errors import InputError
from hueproof.files import PathLike
from hueproof.tasks.class_matching import ClassMap


@dataclass(frozen=True, kw_only=True)
class Options:
    """The arguments of `audit` that have the same names."""

    probes: Probes
    by: str | None = None
    fail_under: float | None = None
    limit: int | None = None
    split: str | None = None
    seed: int = 0
    class_map: ClassMap | None = None
    restrict: bool = False
    masks: PathLike | None = None
    segmenter: str | None = None
    device: str | torch.device | None = None

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise InputError(f"seed must not be negative, as {self.seed} is")
        if self.limit is not None and self.limit < 1:
            raise InputError(f"limit must be at least 1, not {self.limit}")
        if self.fail_under is not None and not 0 <= self.fail_under <= 1:
            raise InputError(f"--fail-under is a fraction from 0 to 1, not {self.fail_under:g}")
        if self.masks is not None and self.segmenter is not None:
            raise InputError("give masks or a segmenter, not both")

    @property
    def has_masks(self) -> bool:
        return self.masks is not None or self.segmenter is not None
