"""Learning which turn of a picture is its natural one. The only label is that the given pictures are unturned."""

import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.color import Jitter
from hueproof.data import Decoded, to_float
from hueproof.hardening.fronts import NaturalHue
from hueproof.progress import task
from hueproof.tasks.linear_probe import minimise
from hueproof.training.views import Batch, Views

_MOST_VIEWS = 8000
_MOST_ROUNDS = 7
_MOST_STEPS = 400
_MEMBERS = 4  # small networks that share the hidden layer's channels, and are trained apart


def _histograms(layer: NaturalHue, pictures: Decoded) -> Tensor:
    """Of each picture whole, and of random crops of it, which make a few hundred pictures go further."""
    rounds = max(1, min(_MOST_ROUNDS, _MOST_VIEWS // len(pictures)))
    found = []
    with task("Learning natural hues", len(pictures)) as advance:
        for chunk in torch.arange(len(pictures)).split(8):
            batch = Batch(pictures[chunk.numpy()], None, len(chunk), torch.default_generator)
            crops = Views(batch.pixels.shape[1], Jitter({"exposure": 0.5, "sat-gain": 0.4}), (0.2, 1.0))
            views = to_float(batch.pixels), *(crops(batch) for _ in range(rounds - 1))
            found += [layer.histograms(view) for view in views]
            advance(len(chunk))
    return torch.cat(found)


def _unturned_loss(scores: Tensor, smoothing: float) -> Tensor:
    return F.cross_entropy(scores, scores.new_zeros(len(scores), dtype=torch.long), label_smoothing=smoothing)


def _fit_direct(layer: NaturalHue, histograms: Tensor, decay: float) -> Tensor:
    """Weights that are small, and smooth around the circle."""
    weight = torch.zeros(layer.CELLS, layer.BINS, requires_grad=True)

    def loss() -> Tensor:
        penalty = weight.square().sum() + 4 * (weight - weight.roll(1, 1)).square().sum()
        return _unturned_loss(layer.scores(histograms, weight), 0.02) + decay / 2 * penalty

    minimise(loss, [weight], steps=50)
    return weight.detach()


@torch.enable_grad()
def _fit_hidden(layer: NaturalHue, histograms: Tensor) -> Tensor:
    """Fits the hidden layer in place, and returns the weights that read it."""
    centre = histograms.mean((0, 2))[:, None]
    gain = 10
    hidden = layer.hidden.requires_grad_(True)
    weight = torch.zeros(layer.HIDDEN, layer.BINS, requires_grad=True)
    optimizer = torch.optim.AdamW([*hidden.parameters(), weight], weight_decay=0.3)
    steps = min(_MOST_STEPS, 30 + len(histograms) // 8)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, total_steps=steps)
    for _ in range(steps):
        batch = F.dropout1d((histograms[torch.randint(len(histograms), (64,))] - centre) * gain, 0.3)
        members = zip(F.gelu(hidden(batch)).chunk(_MEMBERS, 1), weight.chunk(_MEMBERS), strict=True)
        torch.stack([_unturned_loss(layer.scores(*member), 0.05) for member in members]).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    hidden.requires_grad_(False)
    assert hidden.bias is not None
    hidden.bias.sub_((hidden.weight.mul_(gain) * centre).sum((1, 2)))  # so that it reads the histograms as they are
    return weight.detach() / _MEMBERS


@torch.no_grad()
def fit_natural_hue(pictures: Decoded) -> NaturalHue:
    """The same pictures always give the same layer."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        layer = NaturalHue()
        histograms = _histograms(layer, pictures)
        weights = _fit_direct(layer, histograms, decay=0.4 / len(pictures)), _fit_hidden(layer, histograms)
    layer.weight.copy_(torch.cat(weights) / 2)
    return layer
