"""Finding the first blocks of any network by watching it run, and running only those."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

_LARGEST_BLOCK = 0.34  # as a share of the network's work; a larger module is taken apart
_SMALLEST_TAP = 0.02


@dataclass
class _Call:
    """Multiply-adds that the network had done when a module began and when it ended."""

    start: float
    end: float = 0.0
    order: int = 0  # of the ends
    times: int = 1
    gives_features: bool = False


@dataclass(frozen=True)
class EarlyLayers:
    """Modules by their names in the network."""

    blocks: tuple[str, ...]  # in the order in which they run
    taps: tuple[str, ...]  # the blocks whose outputs stand for what the early layers make of a picture
    stem: str | None  # the convolution that reads the picture
    stem_size: tuple[int, int] | None  # of its input, which the network may have resized
    multiply_adds: float  # up to the last tap
    total_multiply_adds: float


class _FarEnough(BaseException):
    """Ends a forward pass early. It is no `Exception`, so that a network's own handlers let it through."""


def _features(output: Any) -> Tensor | None:
    first = output[0] if isinstance(output, tuple | list) and output else output
    return first if isinstance(first, Tensor) and first.is_floating_point() and first.ndim > 1 else None


def channel_axis(features: Tensor) -> int:
    """Maps have their channels first, and a transformer's tokens have them last."""
    return 1 if features.ndim >= 4 else features.ndim - 1


def _own_multiply_adds(module: nn.Module, output: Tensor | None) -> float:
    weight = getattr(module, "weight", None)
    if output is None or not isinstance(weight, Tensor) or weight.ndim < 2 or isinstance(module, nn.Embedding):
        return 0.0
    return output.numel() * weight[0].numel()


@contextlib.contextmanager
def hooked(handles: Sequence[Any]) -> Iterator[None]:
    """Remove these hooks when the block ends."""
    try:
        yield
    finally:
        for handle in handles:
            handle.remove()


@torch.no_grad()
def find_early_layers(
    network: nn.Module, example: Tensor, share: float = 0.5, most: float = math.inf
) -> EarlyLayers | None:
    """The blocks that do the first `share` of the work on one picture (1, 3, H, W), or None if none has weights.

    No block begins after `most` multiply-adds.
    """
    calls: dict[nn.Module, _Call] = {}
    stems: list[tuple[nn.Module, tuple[int, int]]] = []
    done = 0.0
    ended = 0

    def begin(module: nn.Module, inputs: tuple[Any, ...]) -> None:
        if module in calls:
            calls[module].times += 1
        calls.setdefault(module, _Call(start=done))
        if isinstance(module, nn.Conv2d) and not done and inputs:
            stems.append((module, inputs[0].shape[-2:]))

    def end(module: nn.Module, inputs: Any, output: Any) -> None:
        nonlocal done, ended
        done += _own_multiply_adds(module, _features(output))
        ended += 1
        calls[module].end = done
        calls[module].order = ended
        calls[module].gives_features = _features(output) is not None

    names = {module: name for name, module in network.named_modules()}
    handles = [
        handle
        for module in names
        for handle in (module.register_forward_pre_hook(begin), module.register_forward_hook(end))
    ]
    with hooked(handles):
        network(example)

    def blocks_in(module: nn.Module) -> Iterator[nn.Module]:
        call = calls.get(module)
        is_large = call is None or call.end - call.start > _LARGEST_BLOCK * done
        if (is_large or isinstance(module, nn.Sequential)) and any(True for _ in module.children()):
            for child in module.children():
                yield from blocks_in(child)
        elif call is not None and call.times == 1:
            yield module

    ordered = sorted(dict.fromkeys(blocks_in(network)), key=lambda module: calls[module].order)
    early = [module for module in ordered if calls[module].start < min(share * done, most)]
    working = [
        module
        for module in early
        if calls[module].gives_features and calls[module].end - calls[module].start >= _SMALLEST_TAP * done
    ]
    taps = [module for module in working if any(True for _ in module.children())] or working[-1:]
    if not done or not taps:
        return None
    return EarlyLayers(
        blocks=tuple(names[module] for module in early[: early.index(taps[-1]) + 1]),
        taps=tuple(names[module] for module in taps),
        stem=names[stems[0][0]] if stems else None,
        stem_size=stems[0][1] if stems else None,
        multiply_adds=calls[taps[-1]].end,
        total_multiply_adds=done,
    )


def early_features(
    network: nn.Module, layers: EarlyLayers, images: Tensor, crop: Callable[[Tensor], Tensor] | None = None
) -> list[Tensor]:
    """The taps' outputs. The rest of the network is not run. `crop` changes the stem's input, after any resizing."""
    found: list[Tensor] = []

    def keep(module: nn.Module, inputs: Any, output: Any) -> None:
        features = _features(output)
        assert features is not None
        if len(found) + 1 == len(layers.taps):
            found.append(features)
            raise _FarEnough
        found.append(features.clone())  # the next layer may work in place

    handles = [network.get_submodule(name).register_forward_hook(keep) for name in layers.taps]
    if crop is not None and layers.stem is not None:
        stem = network.get_submodule(layers.stem)
        handles.append(stem.register_forward_pre_hook(lambda _, inputs: (crop(inputs[0]), *inputs[1:])))
    with hooked(handles), contextlib.suppress(_FarEnough):
        network(images)
    return found
