"""Teaching `AutoBalance` to undo random shifts of the user's own pictures."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.hardening.balance import SIDE, AutoBalance
from hueproof.hardening.distillation import RandomShift
from hueproof.hardening.shelf import Shelf
from hueproof.progress import task

_STORED_SIDE = 64
_BATCH = 48
_UNSHIFTED = 8  # pictures of a batch, so that doing nothing is the likeliest answer
_STEPS_FOR_A_PICTURE = 3
_FEWEST_STEPS = 150
_MOST_STEPS = 800
_CAST_WEIGHT = 2.0  # models mind a wrong colour more than a wrong brightness


def _loss(corrected: Tensor, wanted: Tensor) -> Tensor:
    """Absolute errors. Their best answer to an unclear picture is the likeliest one, not a blend of all."""
    errors = corrected - wanted
    brightness = errors.mean(1, keepdim=True)
    return brightness.abs().mean() + _CAST_WEIGHT * (errors - brightness).abs().mean()


def fit_balance(shelf: Shelf, shift: RandomShift, seed: int = 0) -> AutoBalance:
    """The same pictures, shift and seed always give the same layer."""
    cpu = torch.device("cpu")  # the network is too small to gain from an accelerator
    stored = torch.cat([F.interpolate(images, (_STORED_SIDE,) * 2, mode="area") for images in shelf.batches(8, cpu)])
    random = np.random.default_rng(seed)
    generator = torch.Generator().manual_seed(seed)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        balance = AutoBalance()
    steps = int(np.clip(_STEPS_FOR_A_PICTURE * len(shelf), _FEWEST_STEPS, _MOST_STEPS))
    optimizer = torch.optim.AdamW(balance.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=steps, pct_start=0.15)
    with task("Learning to balance pictures", steps) as advance, torch.enable_grad():
        for _ in range(steps):
            side = random.integers(int(0.6 * _STORED_SIDE), _STORED_SIDE + 1)
            top, left = random.integers(_STORED_SIDE - side + 1, size=2)
            crops = stored[random.integers(len(stored), size=_BATCH), :, top : top + side, left : left + side]
            clean = F.interpolate(crops, (2 * SIDE, 2 * SIDE), mode="bilinear")
            shifted = torch.cat([clean[:_UNSHIFTED], shift(clean[_UNSHIFTED:], generator)])
            clean = F.avg_pool2d(clean, 2)
            shifted = F.avg_pool2d(shifted, 2)
            corrected = balance.correct(shifted[..., ::3, ::3], balance.settings(shifted))
            _loss(corrected, clean[..., ::3, ::3]).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
            advance()
    return balance.eval().requires_grad_(False)
