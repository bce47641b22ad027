"""Colour selectivity (Rafegas and Vanrell, 2018): the response that a neuron loses when its favourites go grey."""

import functools
import math
import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from hueproof.auditing.examples import as_fed
from hueproof.auditing.observing import observe
from hueproof.auditing.results import LayerSelectivity
from hueproof.color import rgb_to_grey
from hueproof.models import Model
from hueproof.nn import ConvNorm, GroupConv2d, LiftConv2d
from hueproof.tasks import Exam

_MOST_PICTURES = 256
_FAVOURITES = 16  # pictures for each neuron
_SELECTIVE = 0.25
_SHOWN_LAYERS = 6
_SHOWN_PATCHES = 5
_PATCH_CELLS = 5  # of a feature map, which is about where most of a neuron's input comes from


def _is_activation(layer: nn.Module) -> bool:
    if isinstance(layer, ConvNorm):
        return bool(layer.relu)
    return re.search("ReLU|GELU|SiLU|Hardswish|Mish", type(layer).__name__) is not None


def watched_layers(model: Model) -> dict[str, nn.Module]:
    """The activations, or the convolutions of a network that applies its activations as functions."""
    wrappers = r"^((network|model|function|body)\.)+"
    layers = {re.sub(wrappers, "", name): layer for name, layer in model.network.named_modules()}
    activations = {name: layer for name, layer in layers.items() if _is_activation(layer)}
    convolutions = nn.Conv2d | LiftConv2d | GroupConv2d
    return activations or {name: layer for name, layer in layers.items() if isinstance(layer, convolutions)}


def _as_maps(output: Tensor) -> Tensor | None:
    """(B, neurons, copies, H, W). A transformer's tokens are laid out on their grid, without the class token."""
    if output.ndim == 3 and (side := math.isqrt(output.shape[1])):
        output = output[:, -side * side :].mT.unflatten(2, (side, side))
    elif output.ndim == 4 and output.shape[1] == output.shape[2] != output.shape[3]:  # channels come last
        output = output.movedim(3, 1)
    if output.ndim == 4:
        return output[:, :, None]
    return output if output.ndim == 5 else None


def _watch(model: Model, images: Tensor, see: Callable[[str, Tensor], None]) -> None:
    """Run the model, and show `see` each layer's name and responses. A layer that runs twice has two names."""
    calls = Counter[str]()

    def hook(name: str, layer: nn.Module, inputs: object, output: Tensor) -> None:
        calls[name] += 1
        maps = _as_maps(output)
        if maps is not None and len(maps) == len(images):
            see(name if calls[name] == 1 else f"{name} ({calls[name]})", maps.float().relu())

    layers = watched_layers(model)
    handles = [layer.register_forward_hook(functools.partial(hook, name)) for name, layer in layers.items()]
    try:
        model(images)
    finally:
        for handle in handles:
            handle.remove()


def _responses(model: Model, images: Tensor) -> dict[str, Tensor]:
    """For each layer (B, neurons, 5): the strongest response, the response there in grey, and that place.

    A place is its distance down, its distance across and the height of a cell, as shares of the picture.
    """
    peaks: dict[str, tuple[Tensor, Tensor]] = {}
    rows: dict[str, Tensor] = {}

    def in_colour(name: str, maps: Tensor) -> None:
        strongest, places = maps.flatten(2).max(2)
        peaks[name] = strongest, places

    def in_grey(name: str, maps: Tensor) -> None:
        strongest, places = peaks[name]
        height, width = maps.shape[-2:]
        grey = maps.flatten(2).gather(2, places[..., None])[..., 0]
        down = (places // width % height + 0.5) / height
        across = (places % width + 0.5) / width
        rows[name] = torch.stack([strongest, grey, down, across, torch.full_like(grey, 1 / height)], 2)

    _watch(model, images.clone(), in_colour)
    _watch(model, rgb_to_grey(images), in_grey)
    return rows


def selectivity(exam: Exam) -> list[LayerSelectivity]:
    positions = np.arange(0, len(exam), math.ceil(len(exam) / _MOST_PICTURES))
    layers = observe(exam, functools.partial(_responses, exam.model), "Watching neurons", positions)
    shown = set(np.linspace(0, len(layers) - 1, _SHOWN_LAYERS).round().astype(int))
    favourite_count = min(_FAVOURITES, max(1, len(positions) // 4))
    results = []
    for number, (name, rows) in enumerate(layers.items()):
        strongest, favourites = rows[..., 0].topk(favourite_count, dim=0)
        in_colour = strongest.sum(0)
        in_grey = rows[..., 1].gather(0, favourites).sum(0)
        alive = in_colour > 0
        if not alive.any():
            continue
        lost = (1 - in_grey / in_colour.clamp_min(1e-30)).clamp(0, 1) * alive
        top = int(lost.argmax())
        best_rows = favourites[:_SHOWN_PATCHES, top].tolist() if number in shown else []
        results.append(
            LayerSelectivity(
                name=name,
                neurons=int(alive.sum()),
                mean=float(lost[alive].mean()),
                selective_share=float((lost[alive] > _SELECTIVE).float().mean()),
                top_neuron=top,
                top_selectivity=float(lost[top]),
                patches=[_patch(as_fed(exam, positions[row]), *rows[row, top, 2:].tolist()) for row in best_rows],
            )
        )
    return results


def _patch(picture: np.ndarray, down: float, across: float, cell: float) -> np.ndarray:
    height, width, _ = picture.shape
    side = min(height, width, max(4, round(_PATCH_CELLS * cell * height)))
    top = int(np.clip(down * height - side / 2, 0, height - side))
    left = int(np.clip(across * width - side / 2, 0, width - side))
    return picture[top : top + side, left : left + side]
