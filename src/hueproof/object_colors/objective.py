"""What the training loop minimises for a recogniser of colours, and the calibration that follows."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hueproof.color import Jitter
from hueproof.color.differences import colors_to_rgb
from hueproof.errors import InputError
from hueproof.models.registry import get_family
from hueproof.object_colors.equivariant_head import EquivariantHead
from hueproof.object_colors.losses import ColorLoss, multi_hot
from hueproof.object_colors.network import PaintDesign, PaintNetwork
from hueproof.object_colors.palettes import Palette
from hueproof.settings import ColorSettings
from hueproof.tasks.linear_probe import minimise
from hueproof.training.objectives import Objective
from hueproof.training.views import Batch, Views

_TRUSTED_FROM = 50  # objects, at which a class is half trusted to learn for itself
_PRETRAINED_RATE = 0.25  # of the learning rate


def _rarity_offsets(counts: Tensor) -> Tensor:
    """With these added to its logit in training, a rare name is answered as if it had half the usual one's objects."""
    enough = counts[counts > 0].median() / 2
    return torch.where(counts > 0, (counts / enough).clamp_max(1).log(), 0)


class ColorObjective(Objective):
    """A new network, and its loss on crops that are moved and mirrored but keep their colours.

    `labels` (N, K) are those of all training objects. They tell how rare each class is.
    """

    offsets: Tensor

    def __init__(self, settings: ColorSettings, palette: Palette, labels: Tensor, sigmoid: bool) -> None:
        super().__init__()
        classes = len(palette.names)
        design = PaintDesign(settings.model, classes, settings.head)
        if not design.timm_name and settings.size < (smallest := get_family(settings.model).smallest_side):
            raise InputError(f"{settings.model} needs a size of at least {smallest} px")
        self.pretrained = "." in (design.timm_name or "")  # a tag names the weights
        self.network = PaintNetwork(design, self.pretrained)
        self.views = Views(settings.size, Jitter({}), areas=(0.5, 1.0), flip=True)
        self.loss = ColorLoss(
            between=torch.cdist(palette.centres, palette.centres, compute_mode="donot_use_mm_for_euclid_dist"),
            sigmoid=sigmoid,
            weighting=settings.weighting,
            soft_labels=settings.soft_labels,
            smoothing=0.1 if palette.has_words and not settings.soft_labels else 0.0,
        )

        counts = torch.stack([multi_hot(part, classes).sum(0) for part in labels.split(4096)]).sum(0)
        head = self.network.head
        if isinstance(head, EquivariantHead):
            head.place_at(colors_to_rgb(palette.centres))
            head.trust.copy_(counts / (counts + _TRUSTED_FROM))
        elif sigmoid:
            nn.init.constant_(head.bias, -math.log(classes))
        balances = settings.balance or isinstance(head, EquivariantHead)
        self.register_buffer("offsets", _rarity_offsets(counts) if balances else torch.zeros(classes))

    def forward(self, batch: Batch) -> Tensor:
        assert batch.labels is not None
        return self.loss(self.network(self.views(batch)) + self.offsets, batch.labels)

    def rate_scale(self, parameter: str) -> float:
        return _PRETRAINED_RATE if self.pretrained and parameter.startswith("network.backbone.") else 1.0


def fit_calibration(logits: Tensor, labels: Tensor, sigmoid: bool) -> Tensor:
    """A scale and a shift for the logits. The targets are softened as in Platt (1999), so no answer becomes certain."""
    is_true = multi_hot(labels, logits.shape[1])
    targets = is_true.lerp(is_true.mean(), 1 / (len(is_true) + 2))
    log_scale = torch.zeros((), requires_grad=True)
    shift = torch.zeros((), requires_grad=True)

    def loss() -> Tensor:
        scaled = logits * log_scale.exp() + shift
        if sigmoid:
            return F.binary_cross_entropy_with_logits(scaled, targets) * logits.shape[1]
        return F.cross_entropy(scaled, targets / targets.sum(1, keepdim=True))

    minimise(loss, [log_scale, shift], steps=50)
    return torch.stack([log_scale.clamp(-3, 3).exp(), shift * sigmoid]).detach()  # a softmax ignores any shift
