"""How much a fixed target looks like the source, to the model itself. It chooses among fixes without any label.

Each place in the target's feature maps looks for its nearest place in the source's, and the other way round. That asks
whether the target's parts are familiar and whether the source's parts are still there, but not how often each occurs.
So unlike a comparison of means, it forgives a target whose twenty pictures show other things.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.hardening.early_layers import channel_axis, early_features, find_early_layers
from hueproof.hardening.shelf import Shelf
from hueproof.models import Model
from hueproof.models.running import running

_SOURCE_PLACES = 6000
_TARGET_PLACES = 3000
_MULTIPLY_ADDS = 1e11  # for the source, and half of that for each fix on the target
_PICTURES = (6, 200)  # the fewest and the most, where there are so many
_BATCH_PIXELS = 600_000
_QUIET_CHANNELS = 0.3  # of the usual deviation, so that channels which hardly vary do not decide


class Resemblance:
    """Measures the source once, halfway through the network. It is false for a model that hides its layers."""

    def __init__(self, model: Model, source: Shelf, target: Shelf) -> None:
        self._target = target
        self._layers = None
        if model.is_tunable:
            with running(model) as device:
                self._layers = find_early_layers(model.network, next(source.batches(1, device, most=1)))
        places = self._places(model, source, _SOURCE_PLACES, _MULTIPLY_ADDS)
        own = self._places(model, target, 1, 0)
        if places is None or own is None or own.shape[1] != places.shape[1]:
            self._layers = None
            return
        self._mean = places.mean(0)
        deviations = places.std(0, correction=0)
        self._scale = deviations + _QUIET_CHANNELS * deviations.mean() + 1e-12
        self._source = self._directions(places)

    def __bool__(self) -> bool:
        return self._layers is not None

    def _places(self, model: Model, shelf: Shelf, count: int, multiply_adds: float) -> Tensor | None:
        """Features (about `count`, C), at the same places for every model. None if they have no one width."""
        if self._layers is None:
            return None
        pictures = min(len(shelf), int(np.clip(multiply_adds / self._layers.multiply_adds, *_PICTURES)))
        random = np.random.default_rng(0)
        found = []
        with running(model) as device:
            for images in shelf.batches(max(1, int(_BATCH_PIXELS // shelf.pixels_each)), device, pictures):
                features = early_features(model.network, self._layers, model.corrections(images))[-1]
                rows = features.movedim(channel_axis(features), -1).flatten(0, -2)
                chosen = random.permutation(len(rows))[: -(-count * len(images) // pictures)]
                found.append(rows[torch.from_numpy(chosen)].float().cpu())
        return torch.cat(found) if len({rows.shape[1] for rows in found}) == 1 else None

    def _directions(self, places: Tensor) -> Tensor:
        return F.normalize((places - self._mean) / self._scale, dim=1)

    def __call__(self, fixed: Model) -> float:
        """The mean cosine between nearest places, which is at most 1."""
        places = self._places(fixed, self._target, _TARGET_PLACES, _MULTIPLY_ADDS / 2)
        assert places is not None
        cosines = (self._directions(places) @ self._source.T).nan_to_num(-1.0)
        return float(cosines.amax(0).mean() + cosines.amax(1).mean()) / 2
