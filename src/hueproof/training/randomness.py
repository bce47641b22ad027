"""Seeding without a trace on the caller's random generators."""

from contextlib import AbstractContextManager

import torch


def own_generators() -> AbstractContextManager[None]:
    """After the block, PyTorch's generators are as they were before it, on the CPU and on every accelerator."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if accelerator is None:
        return torch.random.fork_rng([])
    return torch.random.fork_rng(range(torch.accelerator.device_count()), device_type=accelerator.type)
