"""On a GPU, results equal the CPU's. Without one, float64 stands in for it: that takes the same PyTorch operations."""

import copy

import pytest
import torch

import hueproof
from hueproof.color import ACTIONS

GPU = torch.accelerator.current_accelerator(check_available=True)
OTHER = GPU or torch.float64


@pytest.fixture(autouse=True)
def full_precision():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def assert_near(found, expected, tolerance=1e-4):
    assert (found.to(expected) - expected).norm() <= tolerance * expected.norm()


@pytest.mark.parametrize("action", ACTIONS.values(), ids=ACTIONS)
def test_actions(action, photos):
    amounts = torch.linspace(*action.bounds, len(photos)) * 0.7
    assert_near(action(photos.to(OTHER), amounts), action(photos, amounts))


@pytest.mark.parametrize("symmetry", ["hue3", "hue5", "hue", "lab-hue3", "hue3+sat3"])
def test_networks_and_their_gradients(symmetry, photos):
    ours = hueproof.create_model("resnet10", 7, symmetry, width=16).eval()
    other = copy.deepcopy(ours).to(OTHER)
    outputs = other(photos.to(OTHER)), ours(photos)
    assert_near(*outputs)
    for output in outputs:
        output.square().sum().backward()
    # A ReLU or a maximum that rounds the other way moves a gradient by more than it moves an output.
    assert_near(*(torch.cat([x.grad.flatten() for x in model.parameters()]) for model in (other, ours)), 1e-2)


def test_a_run_trains_in_half_precision_and_is_audited(by_shape, tiny, tmp_path):
    run = hueproof.train(by_shape, tmp_path, **tiny, symmetry="hue3", precision="bfloat16")
    scores = hueproof.audit(run.model, by_shape, probes="hue", steps=7).sweeps["hue"].scores
    assert scores[1] == scores[3] == scores[5]
