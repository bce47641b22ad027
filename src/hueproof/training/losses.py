"""Contrastive losses on embeddings (B, D), and Dice's on masks. They know nothing of networks or views."""

import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof import processes
from hueproof.data import UNLABELLED


def nt_xent(first: Tensor, second: Tensor, temperature: float = 0.5, anchors: slice = slice(None)) -> Tensor:
    """SimCLR's loss: each view must pick its partner among all other views. It is a mean over the `anchors` pairs."""
    count = len(first)
    views = F.normalize(torch.cat([first, second]), dim=1)
    pairs = torch.arange(count, device=first.device)[anchors]
    rows = torch.cat([pairs, pairs + count])
    logits = (views[rows] @ views.T / temperature).scatter(1, rows[:, None], -torch.inf)
    return F.cross_entropy(logits, (rows + count) % (2 * count))


def info_nce(queries: Tensor, keys: Tensor, negatives: Tensor, temperature: float = 0.2) -> Tensor:
    """MoCo's loss: each query must pick its key among the negatives, which are of unit length."""
    queries, keys = F.normalize(queries, dim=1), F.normalize(keys, dim=1)
    logits = torch.cat([(queries * keys).sum(1, keepdim=True), queries @ negatives.T], 1) / temperature
    return -logits.log_softmax(1)[:, 0].mean()


def negative_cosine(predictions: Tensor, targets: Tensor) -> Tensor:
    """SimSiam's loss. No gradient reaches the targets."""
    return -F.cosine_similarity(predictions, targets.detach()).mean()


def soft_dice(logits: Tensor, masks: Tensor) -> Tensor:
    """One less the mean Dice score of the classes in the masks (B, H, W), over the batches of all processes."""
    classes = logits.shape[1]
    is_labelled = (masks != UNLABELLED)[:, None]
    labels = masks[:, None].long() * is_labelled
    chances = logits.float().softmax(1) * is_labelled
    zeros = chances.new_zeros(classes)
    shared = zeros.index_add(0, labels.flatten(), chances.gather(1, labels).flatten())
    wanted = zeros.index_add(0, labels.flatten(), is_labelled.flatten().float())
    sums = torch.stack([shared, chances.sum((0, 2, 3)), wanted])
    shared, said, wanted = processes.add_up(sums) if processes.count() > 1 else sums
    is_present = wanted > 0
    misses = 1 - 2 * shared / (said + wanted).clamp_min(1)
    return (misses * is_present).sum() / is_present.sum().clamp_min(1)
