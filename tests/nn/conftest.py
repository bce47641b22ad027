import pytest
import torch

from hueproof.ops.cpu import launch


@pytest.fixture
def threads(request, monkeypatch):
    """So many threads, which share even the smallest work."""
    before = torch.get_num_threads()
    monkeypatch.setattr(launch, "_PARALLEL_FROM", 0)
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)
