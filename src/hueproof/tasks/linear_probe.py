"""Fitting small, smooth models, such as a linear classifier on frozen features."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def minimise(loss: Callable[[], Tensor], parameters: Iterable[Tensor], steps: int = 200) -> None:
    """Fit a small, smooth model in place, with L-BFGS."""
    optimizer = torch.optim.LBFGS(parameters, max_iter=steps, history_size=20, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        value = loss()
        value.backward()
        return value.detach()

    optimizer.step(evaluate)


def fit_linear(features: Tensor, labels: Tensor, classes: int, decay: float = 1e-3) -> nn.Linear:
    """Logistic regression on standardised features, as one layer that reads the raw ones."""
    mean = features.mean(0)
    std = features.std(0) + 1e-5
    standardised = (features - mean) / std
    layer = nn.utils.skip_init(nn.Linear, features.shape[1], classes)  # which draws no random numbers
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    minimise(
        lambda: F.cross_entropy(layer(standardised), labels) + decay / 2 * layer.weight.square().sum(),
        layer.parameters(),
    )
    with torch.no_grad():
        layer.weight.div_(std)
        layer.bias.sub_(layer.weight @ mean)
    return layer
