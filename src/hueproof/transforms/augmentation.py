"""Random changes of colour, drawn for each picture."""

import dataclasses
import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from hueproof import color
from hueproof.color.jitter import Bounds
from hueproof.color.ranges import Ranges
from hueproof.errors import InputError
from hueproof.transforms.base import ColorTransform, Draw
from hueproof.transforms.formats import through_floats


class _RealShift(ColorTransform):
    def __init__(self, family: color.ShiftFamily, p: float, seed: int | None) -> None:
        super().__init__(p, seed)
        self.family = dataclasses.replace(family, p=self.p)

    def _family_for(self, force: bool) -> color.ShiftFamily:
        # The family leaves pictures out itself, which saves copying the others out of the batch and back.
        p = 1.0 if force else self.p
        if self.family.p != p:
            self.family = dataclasses.replace(self.family, p=p)
        return self.family

    def draw(self, count: int = 1, generator: torch.Generator | None = None, *, force: bool = False) -> Draw:
        return self._family_for(force).draw(count, generator or self._generator())

    def change(self, images: Tensor, amounts: Draw) -> Tensor:
        return self.family.apply(images, amounts)

    def _change_at_random(self, images: Tensor, force: bool) -> Tensor:
        return self._family_for(force)(images, self._generator())


class Camera(_RealShift):
    """Another camera under another light: white balance, exposure, tone, contrast, channel mixing, noise and JPEG.

    `ranges` replaces some of the measured ranges of `hueproof.color.CAMERA`.

    >>> from torchvision.transforms import v2
    >>> augment = v2.Compose([v2.RandomHorizontalFlip(), Camera(p=0.8, ranges="exposure=-2..1,jpeg=0")])
    >>> augment(torch.randint(256, (8, 3, 32, 32), dtype=torch.uint8)).shape
    torch.Size([8, 3, 32, 32])
    """

    def __init__(self, p: float = 1.0, *, ranges: Ranges | None = None, seed: int | None = None) -> None:
        super().__init__(color.CAMERA.with_ranges(ranges), p, seed)


class Stain(_RealShift):
    """Another laboratory and scanner, for tissue stained with H&E: each stain's amount and colour, and the scanner's.

    `ranges` replaces some of the measured ranges of `hueproof.color.STAIN`.

    >>> import numpy as np
    >>> Stain()(image=np.full((96, 96, 3), (200, 130, 190), np.uint8))["image"].shape
    (96, 96, 3)
    """

    def __init__(self, p: float = 1.0, *, ranges: Ranges | None = None, seed: int | None = None) -> None:
        super().__init__(color.STAIN.with_ranges(ranges), p, seed)


class Jitter(ColorTransform):
    """Any colour actions in turn, by amounts drawn evenly between bounds. One number `x` stands for `(-x, x)`.

    >>> Jitter({"hue": 20, "exposure": (-2, 1)}, p=0.5)(torch.rand(8, 3, 32, 32)).shape
    torch.Size([8, 3, 32, 32])
    """

    def __init__(self, bounds: Mapping[str, Bounds] | color.Jitter, p: float = 1.0, *, seed: int | None = None) -> None:
        super().__init__(p, seed)
        self.jitter = bounds if isinstance(bounds, color.Jitter) else color.Jitter(bounds)

    def draw_amounts(self, count: int, generator: torch.Generator | None) -> Draw:
        return self.jitter.draw(count, generator)

    def change(self, images: Tensor, amounts: Draw) -> Tensor:
        return through_floats(lambda floats: self.jitter.apply(floats, amounts), images)


class Shift(ColorTransform):
    """A measured drift, or any other `action(images, amounts)`, by an amount drawn evenly from `amounts`.

    The default runs from no change to the whole drift. One number is a fixed amount. The action gets float pictures
    (B, 3, H, W) and amounts (B,) on the same device.

    >>> def fade(images, amounts):
    ...     return images * (1 - amounts.view(-1, 1, 1, 1) / 2)
    >>> Shift(fade, amounts=1.0)(torch.ones(3, 1, 1)).flatten()
    tensor([0.5000, 0.5000, 0.5000])
    """

    def __init__(
        self,
        action: str | Callable[[Tensor, Tensor], Tensor],
        amounts: float | tuple[float, float] = (0.0, 1.0),
        p: float = 1.0,
        *,
        seed: int | None = None,
    ) -> None:
        super().__init__(p, seed)
        self.action = color.get_action(action) if isinstance(action, str) else action
        self.amounts = (amounts, amounts) if isinstance(amounts, int | float) else tuple(amounts)
        if not callable(self.action):
            raise InputError(f"an action is a name or a function of pictures and amounts, not {type(action).__name__}")
        if len(self.amounts) != 2 or not -math.inf < self.amounts[0] <= self.amounts[1] < math.inf:
            raise InputError(f"amounts must be one number, or run from low to high, not {amounts}")

    def draw_amounts(self, count: int, generator: torch.Generator | None) -> Draw:
        low, high = self.amounts
        return {"amount": low + (high - low) * torch.rand(count, generator=generator, device="cpu")}

    def change(self, images: Tensor, amounts: Draw) -> Tensor:
        return through_floats(lambda floats: self.action(floats, amounts["amount"].to(floats.device)), images)
