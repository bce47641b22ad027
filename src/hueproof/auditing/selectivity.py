"""Colour selectivity (Rafegas and Vanrell, 2018): the response that a neuron loses when its favourites go grey."""

import math
import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from hueproof.auditing.results import LayerSelectivity
from hueproof.color import rgb_to_grey
from hueproof.data import Pictures
from hueproof.framing import Framing
from hueproof.models import Model
from hueproof.nn import ConvNorm, GroupConv2d, LiftConv2d

_MOST_PICTURES = 256
_FAVOURITES = 16  # pictures for each neuron
_SHOWN_LAYERS, _SHOWN_PATCHES = 6, 5
_PREFIX = "selectivity "


def watched_layers(model: Model) -> dict[str, nn.Module]:
    """The activations, or the convolutions of a network that applies its activations as functions."""
    named = {
        re.sub(r"^((network|model|function|body)\.)+", "", name): layer for name, layer in model.network.named_modules()
    }
    activations = {
        name: layer
        for name, layer in named.items()
        if (
            layer.relu
            if isinstance(layer, ConvNorm)
            else re.search("ReLU|GELU|SiLU|Hardswish|Mish", type(layer).__name__)
        )
    }
    return activations or {name: x for name, x in named.items() if isinstance(x, nn.Conv2d | LiftConv2d | GroupConv2d)}


def _as_maps(output: Tensor) -> Tensor | None:
    """(B, neurons, copies, H, W). A transformer's tokens are laid out on their grid, without the class token."""
    if output.ndim == 3 and (side := math.isqrt(output.shape[1])):
        output = output[:, -side * side :].mT.unflatten(2, (side, side))
    elif output.ndim == 4 and output.shape[1] == output.shape[2] != output.shape[3]:
        output = output.movedim(3, 1)
    return output[:, :, None] if output.ndim == 4 else output if output.ndim == 5 else None


class Selectivity:
    """Records, for each neuron and picture, the strongest response, where it is, and the response there in grey."""

    def __init__(self, model: Model, pictures: int) -> None:
        self.model, self.layers = model, watched_layers(model)
        self.every = math.ceil(pictures / _MOST_PICTURES)

    def _watch(self, images: Tensor, see: Callable[[str, Tensor], None]) -> None:
        calls = Counter[str]()

        def hook(name: str, output: Tensor) -> None:
            calls[name] += 1
            if (maps := _as_maps(output)) is not None:
                see(name if calls[name] == 1 else f"{name} ({calls[name]})", maps.float().relu())

        hooks = [
            x.register_forward_hook(lambda _, __, out, name=name: hook(name, out)) for name, x in self.layers.items()
        ]
        try:
            self.model(images)
        finally:
            for handle in hooks:
                handle.remove()

    def __call__(self, images: Tensor, positions: np.ndarray) -> dict[str, Tensor]:
        images = images[torch.from_numpy(positions % self.every == 0)]
        peaks: dict[str, tuple[Tensor, Tensor]] = {}
        rows: dict[str, Tensor] = {}

        def in_colour(name: str, maps: Tensor) -> None:
            peaks[name] = tuple(maps.flatten(2).max(2))  # type: ignore[assignment]

        def in_grey(name: str, maps: Tensor) -> None:
            (strongest, at), (height, width) = peaks[name], maps.shape[-2:]
            grey = maps.flatten(2).gather(2, at[..., None])[..., 0]
            place = (at // width % height + 0.5) / height, (at % width + 0.5) / width, torch.full_like(grey, 1 / height)
            rows[_PREFIX + name] = torch.stack([strongest, grey, *place], 2)

        if len(images):
            self._watch(images.clone(), in_colour)
            self._watch(rgb_to_grey(images), in_grey)
        return rows

    def result(self, rows: dict[str, Tensor], pictures: Pictures, framing: Framing) -> list[LayerSelectivity]:
        layers = {name.removeprefix(_PREFIX): values for name, values in rows.items() if name.startswith(_PREFIX)}
        shown = set(np.linspace(0, len(layers) - 1, _SHOWN_LAYERS).round().astype(int))
        results = []
        for number, (name, values) in enumerate(layers.items()):
            strongest, favourites = values[..., 0].topk(min(_FAVOURITES, max(1, len(values) // 4)), dim=0)
            total = strongest.sum(0)
            alive = total > 0
            index = (1 - values[..., 1].gather(0, favourites).sum(0) / total.clamp_min(1e-30)).clamp(0, 1) * alive
            if not alive.any():
                continue
            top = int(index.argmax())
            best = favourites[:_SHOWN_PATCHES, top].tolist() if number in shown else []
            patches = [_patch(pictures, row * self.every, framing, *values[row, top, 2:].tolist()) for row in best]
            summary = float(index[alive].mean()), float((index[alive] > 0.25).float().mean()), top, float(index[top])
            results.append(LayerSelectivity(name, int(alive.sum()), *summary, patches))
        return results


def _patch(pictures: Pictures, position: int, framing: Framing, down: float, across: float, cell: float) -> np.ndarray:
    """Five cells of the feature map around a place, which is about where most of a neuron's input comes from."""
    picture = next(pictures.take(slice(position, position + 1)).batches(framing, 1))[0]
    side = min(*framing.size, max(4, round(5 * cell * framing.size[0])))
    top, left = (
        int(np.clip(at * size - side / 2, 0, size - side))
        for at, size in zip((down, across), framing.size, strict=True)
    )
    return picture[top : top + side, left : left + side]
