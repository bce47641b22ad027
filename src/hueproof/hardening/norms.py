"""Re-estimated norms: the early batch norms are moved by as much as the target's features differ from the source's.

Replacing their statistics outright would also copy in the accidents of a small sample, and what sets the given pictures
apart from those that the model was trained on. Moving them by the difference does neither.
"""

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from hueproof.hardening.early_layers import EarlyLayers, early_features, find_early_layers, hooked
from hueproof.hardening.shelf import Shelf
from hueproof.models import Model
from hueproof.models.running import running

_MOST_PICTURES = 200
_FEWEST_PICTURES = 16
_MULTIPLY_ADDS = 2e11  # for each pass
_BATCH_PIXELS = 2_000_000
_EPSILON = 1e-5


def _moments(features: Tensor) -> Tensor:
    """Each picture's mean and mean square in each channel, shaped (B, 2, C)."""
    values = features.float().reshape(*features.shape[:2], -1)
    return torch.stack([values.mean(2), values.square().mean(2)], 1)


def _beyond_chance(differences: Tensor, by_chance: Tensor) -> Tensor:
    """The share of a layer's differences that their variances `by_chance` do not explain (James and Stein, 1961)."""
    return differences * (1 - by_chance.sum() / differences.square().sum().clamp_min(1e-12)).clamp_min(0)


def _moved(norm: Any, source: Tensor, target: Tensor, pictures: int) -> tuple[Tensor, Tensor]:
    """The running mean and variance with which the target comes out of the norm as the source does."""
    mean, square = source.mean(0)
    variance = (square - mean.square()).clamp_min(0) + _EPSILON
    target_mean, target_square = target.mean(0)
    target_variance = (target_square - target_mean.square()).clamp_min(0) + _EPSILON
    rarity = 1 / pictures + 1 / len(source)
    offset = _beyond_chance((target_mean - mean) / variance.sqrt(), rarity * source[:, 0].var(0) / variance)
    spreads = (source[:, 1] - 2 * mean * source[:, 0]) / variance
    gain = _beyond_chance((target_variance / variance).log(), rarity * spreads.var(0)).exp()
    return mean + offset * variance.sqrt() - (mean - norm.running_mean) * gain.sqrt(), norm.running_var * gain


class NormFitter:
    """Measures the source once, and then moves a model's norms for any corrections that stand before it.

    `as_expected` turns source pictures into what the network expects to get. By default they are that already.
    """

    def __init__(self, model: Model, source: Shelf, as_expected: Callable[[Tensor], Tensor] | None = None) -> None:
        self._model = model
        self._source: dict[str, Tensor] = {}
        if not model.is_tunable:
            return
        with running(model) as device:
            layers = find_early_layers(model.network, next(source.batches(1, device, most=1)))
            if layers is None:
                return
            self._layers: EarlyLayers = layers
            self._most = int(min(_MOST_PICTURES, max(_FEWEST_PICTURES, _MULTIPLY_ADDS / layers.multiply_adds)))
            names = [
                name
                for name, module in model.network.named_modules()
                if isinstance(getattr(module, "running_var", None), Tensor)
            ]
            found = defaultdict(list)
            batches = self._batches(source, device)
            self._watch(
                model.network,
                names,
                map(as_expected or (lambda images: images), batches),
                lambda name, moments: found[name].append(moments),
            )
        self._source = {name: torch.cat(parts) for name, parts in found.items()}

    def __bool__(self) -> bool:
        """Whether the early layers have norms with stored statistics."""
        return bool(self._source)

    def _batches(self, shelf: Shelf, device: torch.device) -> Iterable[Tensor]:
        return shelf.batches(max(1, int(_BATCH_PIXELS // shelf.pixels_each)), device, self._most)

    def _watch(
        self, network: nn.Module, names: Iterable[str], batches: Iterable[Tensor], see: Callable[[str, Tensor], None]
    ) -> None:
        def hook(name: str, _: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            see(name, _moments(inputs[0]))

        handles = [
            network.get_submodule(name).register_forward_pre_hook(functools.partial(hook, name)) for name in names
        ]
        with hooked(handles):
            for images in batches:
                early_features(network, self._layers, images)

    def fit(self, corrections: Iterable[nn.Module], target: Shelf) -> Model:
        """The model with these corrections, and with its norms moved for the corrected target."""
        model = self._model.replace(network=copy.deepcopy(self._model.network), corrections=list(corrections))
        seen = defaultdict(list)
        pictures = min(len(target), self._most)

        def move(name: str, moments: Tensor) -> None:
            # Each norm moves before it runs, by all pictures so far, so that the next one sees what it will see in use.
            seen[name].append(moments)
            old = self._model.network.get_submodule(name)
            new: Any = model.network.get_submodule(name)
            mean, variance = _moved(old, self._source[name].to(moments.device), torch.cat(seen[name]), pictures)
            new.running_mean.copy_(mean)
            new.running_var.copy_(variance)

        with running(self._model), running(model) as device:
            self._watch(model.network, self._source, map(model.corrections, self._batches(target, device)), move)
        moved = [f"{name}.{buffer}" for name in self._source for buffer in ("running_mean", "running_var")]
        return model.replace(tuned=list(dict.fromkeys([*model.tuned, *moved])))
