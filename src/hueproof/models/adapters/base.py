"""What all adapters share."""

import copy
import re
from collections.abc import Sequence
from typing import Any, Self

from torch import Tensor, nn

from hueproof.models.origins import ForeignOrigin
from hueproof.models.outputs import Activation
from hueproof.models.preprocessing import PixelFormat


class Adapter(nn.Module):
    """A foreign `model` behind its own resizing and normalisation. Its weights have the keys `model.*`."""

    def __init__(self, model: Any, origin: ForeignOrigin) -> None:
        super().__init__()
        self.model = model
        self.pixels = origin.pixels
        self.resize = origin.resize
        self.training = getattr(model, "training", False)

    def encode(self, images: Tensor) -> Tensor:
        """From sRGB (B, 3, H, W) to what the model reads."""
        return self.pixels.encode(images if self.resize is None else self.resize.apply(images))

    def with_pixels(self, pixels: PixelFormat) -> Self:
        """Another adapter around the same model."""
        adapter = copy.copy(self)
        adapter.pixels = pixels
        return adapter


def count_outputs(head: nn.Module) -> int:
    """From the last layer that has weights, since users replace heads without telling the model. 0 if there is none."""
    layers = [layer for layer in head.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    return len(layers[-1].weight) if layers else 0


def activation_of(head: nn.Module) -> Activation:
    """A head that a user put on may end in an activation."""
    *_, last = head.modules()
    return "sigmoid" if isinstance(last, nn.Sigmoid) else "softmax" if isinstance(last, nn.Softmax) else "none"


def first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


def real_names(names: Sequence[Any] | None) -> list[str] | None:
    """None for the placeholders that libraries fill in, such as LABEL_0, LABEL_1 and so on."""
    if names is None or len(names) == 0:
        return None
    texts = [str(name) for name in names]
    are_placeholders = all(re.fullmatch(rf"(LABEL_|class){index}", text) for index, text in enumerate(texts))
    return None if are_placeholders else texts
