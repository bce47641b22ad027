"""What the training loop minimises. An objective turns a batch into this process's mean loss."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hueproof import processes
from hueproof.models import Model, Network
from hueproof.nn import GroupBatchNorm
from hueproof.tasks import Task
from hueproof.training.losses import info_nce, negative_cosine, nt_xent, soft_dice
from hueproof.training.views import Batch, Views


class Objective(nn.Module):
    """Its state dict holds all that a resumed run needs besides the optimiser's state."""

    def forward(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def rate_scale(self, parameter: str) -> float:
        """The named parameter's learning rate, as a share of the run's."""
        return 1.0


class OnViews(Objective):
    """An objective whose network sees random views of the pictures."""

    backbone_rate = 1.0  # as a share of the run's learning rate

    def __init__(self, network: Network | Model, views: Views) -> None:
        super().__init__()
        self.network = network
        self.views = views

    def rate_scale(self, parameter: str) -> float:
        return self.backbone_rate if parameter.startswith("network.body.") else 1.0


class Supervised(OnViews):
    """The task's own loss on labelled views, and for masks Dice's too."""

    class_weights: Tensor | None

    def __init__(
        self,
        network: Network,
        views: Views,
        task: Task,
        *,
        class_weights: Tensor | None = None,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(network, views)
        self.task = task
        self.label_smoothing = label_smoothing
        self.register_buffer("class_weights", class_weights, persistent=False)

    def forward(self, batch: Batch) -> Tensor:
        images, targets = self.views.with_labels(batch)
        logits = self.network(images)
        loss = self.task.loss(logits, targets, class_weights=self.class_weights, label_smoothing=self.label_smoothing)
        # Like mIoU, and unlike a loss on each pixel, Dice's counts a small class as much as a large one.
        return loss + soft_dice(logits, targets) if targets.ndim == 3 else loss


def _normed_linear(inputs: int, outputs: int) -> nn.Module:
    # Our own norm, because it can share its statistics among CPU processes too.
    norm = nn.Unflatten(1, (outputs, 1, 1)), GroupBatchNorm(outputs), nn.Flatten()
    return nn.Sequential(nn.Linear(inputs, outputs, bias=False), *norm)


def projection_head(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(_normed_linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class SimCLR(OnViews):
    """Chen et al. (2020). The negatives are the other pictures of the batch, from all processes."""

    def __init__(self, network: Network, views: Views, temperature: float = 0.2) -> None:
        super().__init__(network, views)
        self.projector = projection_head(network.num_features, hidden=512, outputs=128)
        self.temperature = temperature

    def forward(self, batch: Batch) -> Tensor:
        projected = self.projector(self.network.embed(torch.cat([self.views(batch), self.views(batch)])))
        pairs = processes.join_rows(torch.stack(projected.float().chunk(2), 1), batch.total)
        return nt_xent(pairs[:, 0], pairs[:, 1], self.temperature, processes.my_part(batch.total))


class MoCo(OnViews):
    """MoCo v2 (Chen et al., 2020). Keys come from a slow copy of the network, and earlier keys are the negatives."""

    queue: Tensor

    def __init__(self, network: Network, views: Views, negatives: int = 4096, momentum: float = 0.99) -> None:
        super().__init__(network, views)
        self.projector = projection_head(network.num_features, hidden=512, outputs=128)
        self.momentum = momentum
        self.slow = copy.deepcopy(nn.Sequential(network, self.projector)).requires_grad_(False)
        self.register_buffer("queue", F.normalize(torch.randn(negatives, 128), dim=1))

    def forward(self, batch: Batch) -> Tensor:
        queries = self.projector(self.network.embed(self.views(batch)))
        with torch.no_grad():
            fast = *self.network.parameters(), *self.projector.parameters()
            for slow, leading in zip(self.slow.parameters(), fast, strict=True):
                slow.lerp_(leading, 1 - self.momentum)
            keys = F.normalize(self.slow(self.views(batch)).float(), dim=1)
            negatives = self.queue
            self.queue = torch.cat([processes.join_rows(keys, batch.total), negatives])[: len(negatives)]
        return info_nce(queries.float(), keys, negatives)


class SimSiam(OnViews):
    """Chen and He (2021). Each view predicts the other's projection, and there are no negatives."""

    def __init__(self, network: Network, views: Views) -> None:
        super().__init__(network, views)
        self.projector = nn.Sequential(_normed_linear(network.num_features, 512), nn.ReLU(), _normed_linear(512, 512))
        self.predictor = projection_head(512, hidden=256, outputs=512)

    def rate_scale(self, parameter: str) -> float:
        """A predictor that keeps up with the projections speeds learning (Tian, Chen and Ganguli, 2021)."""
        return 10.0 if parameter.startswith("predictor.") else super().rate_scale(parameter)

    def forward(self, batch: Batch) -> Tensor:
        projected = self.projector(self.network.embed(torch.cat([self.views(batch), self.views(batch)])))
        return negative_cosine(self.predictor(projected).float(), projected.float().roll(len(batch.pixels), 0))
