"""On a GPU, results equal the CPU's. Without one, float64 stands in for it: that takes the same PyTorch operations."""

import copy

import pytest
import torch

import hueproof
from hueproof import nn
from hueproof.color import ACTIONS, CANONICAL_FORMS

GPU = torch.accelerator.current_accelerator(check_available=True)
OTHER = GPU or torch.float64


@pytest.fixture(autouse=True)
def full_precision():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def assert_near(found, expected, tolerance=1e-4):
    assert (found.to(expected) - expected).norm() <= tolerance * expected.norm()


@pytest.mark.parametrize("name", [name for name, action in ACTIONS.items() if action.reversible])
def test_actions(name, photos):
    amounts = torch.linspace(*ACTIONS[name].bounds, len(photos)) * 0.7
    assert_near(ACTIONS[name](photos.to(OTHER), amounts), ACTIONS[name](photos, amounts))


@pytest.mark.parametrize("name", [name for name, action in ACTIONS.items() if not action.reversible])
def test_actions_that_round_or_draw_noise_do_as_much(name, photos):
    amounts = torch.linspace(*ACTIONS[name].bounds, len(photos)) * 0.7
    changes = ((ACTIONS[name](images, amounts) - images).norm() for images in (photos.to(OTHER), photos))
    assert_near(*changes, tolerance=0.1)


@pytest.mark.parametrize("form", CANONICAL_FORMS)
def test_canonical_forms(form, photos):
    assert_near(nn.Canonical(form).to(OTHER)(photos.to(OTHER)), nn.Canonical(form)(photos))


@pytest.mark.parametrize("symmetry", ["hue3", "hue5", "hue", "lab-hue3", "hue3+sat3"])
def test_networks_and_their_gradients(symmetry, photos):
    ours = hueproof.create_model("resnet10", 7, symmetry, width=16).eval()
    other = copy.deepcopy(ours).to(OTHER)
    outputs = other(photos.to(OTHER)), ours(photos)
    assert_near(*outputs)
    with torch.no_grad():
        assert_near(other(photos.to(OTHER)), outputs[1])
    for output in outputs:
        output.square().sum().backward()
    # A ReLU or a maximum that rounds the other way moves a gradient by more than it moves an output.
    assert_near(*(torch.cat([x.grad.flatten() for x in model.parameters()]) for model in (other, ours)), 1e-2)


def test_the_symmetry_can_be_checked_there(photos):
    network = hueproof.create_model("resnet10", 7, "hue3", width=16).to(OTHER)
    assert nn.equivariance_error(network.features, "hue3", photos.to(OTHER)) < 1e-4


def test_a_run_trains_in_half_precision_and_is_audited(by_shape, tiny, tmp_path):
    run = hueproof.train(by_shape, tmp_path, **tiny, symmetry="hue3", precision="bfloat16")
    scores = hueproof.audit(run.model, by_shape, probes="hue", steps=7).sweeps["hue"].scores
    assert scores[1] == scores[3] == scores[5]
