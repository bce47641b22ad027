import copy

import pytest
import torch
from torch import nn

from hueproof.ops.cpu import convolution as loops
from hueproof.ops.plain_convolution import fast_convolutions


@pytest.fixture
def calls(monkeypatch):
    """The shapes that the compiled loops were given."""
    shapes = []
    forward = loops._forward
    monkeypatch.setattr(loops, "_forward", lambda x, *rest: shapes.append(x.shape) or forward(x, *rest))
    return shapes


def channels_last(*shape):
    return torch.randn(shape).contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("seed", range(6))
def test_values_layout_and_gradients_are_pytorchs(seed, calls):
    torch.manual_seed(seed)
    inputs, outputs, height, width = torch.randint(40, 70, (4,)).tolist()
    padding = torch.randint(3, (2,)).tolist()
    layer = nn.Conv2d(inputs, outputs, 3, padding=padding, bias=seed % 2 == 0)
    exact = copy.deepcopy(layer).double()
    images = channels_last(3, inputs, height, width).requires_grad_()
    with fast_convolutions(layer):
        result = layer(images).tanh_()
    wanted = exact(images.double()).tanh_()
    assert len(calls) == 1
    assert result.stride() == wanted.stride()
    torch.testing.assert_close(result, wanted.float(), atol=1e-4, rtol=0)

    pull = torch.randn_like(result)
    found = torch.autograd.grad(result, [images, *layer.parameters()], pull)
    right = torch.autograd.grad(wanted, [images, *exact.parameters()], pull.double())
    for own, other in zip(found, right, strict=True):
        assert (own - other).norm() < 1e-4 * other.norm()


@pytest.mark.parametrize(
    ("options", "images"),
    [
        ({"stride": 2}, channels_last(2, 64, 40, 40)),
        ({"dilation": 2}, channels_last(2, 64, 40, 40)),
        ({"groups": 2}, channels_last(2, 64, 64, 64)),
        ({"padding": "same"}, channels_last(2, 64, 40, 40)),
        ({"dtype": torch.float64}, channels_last(2, 64, 40, 40).double()),
        ({}, channels_last(1, 64, 8, 8)),
        ({}, torch.randn(2, 64, 40, 40)),
        ({}, torch.randn(64, 64, 64)),
    ],
)
def test_other_convolutions_are_left_to_pytorch(options, images, calls):
    layer = nn.Conv2d(64, 64, 3, **options)
    with fast_convolutions(nn.Conv2d(64, 64, 3)):
        result = layer(images)
    assert not calls
    assert torch.equal(result, layer(images))


def test_autocast_is_left_to_pytorch(calls):
    layer = nn.Conv2d(64, 64, 3)
    with torch.autocast("cpu", torch.bfloat16), fast_convolutions(layer):
        assert layer(channels_last(2, 64, 40, 40)).dtype == torch.bfloat16
    assert not calls


def test_wrong_channels_get_pytorchs_error():
    layer = nn.Conv2d(64, 64, 3)
    with fast_convolutions(layer), pytest.raises(RuntimeError, match="to have 64 channels"):
        layer(channels_last(2, 48, 64, 64))
