"""Whole networks against two oracles: finite differences, and the same network with every compiled loop off."""

import contextlib
import copy
import os
import subprocess
import sys

import pytest
import torch
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import hueproof
from hueproof import nn
from hueproof.ops.cpu.lanes import WIDTH

MODELS = [
    ("resnet10", "hue3", {"width": 9}),
    ("resnet10", "hue4", {"width": 5, "stem": "small", "separable": False}),
    ("resnet10", "rgb-hue3", {"width": 6, "stages": 2}),
    ("resnet10", "none", {"width": 8}),
    ("cnn4", "hue2+sat2", {"width": 3}),
]


def make(name, symmetry, options):
    model = hueproof.create_model(name, 5, symmetry, **options)
    for norm in (layer for layer in model.modules() if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm)):
        norm.weight.data.uniform_(0.5, 1.5)
        norm.bias.data.normal_(0, 0.3)
        norm.running_mean.normal_(0, 0.1)
    return model


def outcome(model, images, direction):
    """The logits without and with gradients, all gradients, and the running statistics."""
    model = copy.deepcopy(model)
    images = images.clone().requires_grad_()
    with torch.no_grad():
        quiet = model(images)
    logits = model(images)
    of_images, *of_weights = torch.autograd.grad(logits, [images, *model.parameters()], direction.to(logits.dtype))
    return {
        "inference": quiet,
        "logits": logits,
        "images": of_images,
        "weights": torch.cat([gradient.flatten() for gradient in of_weights]),
        "buffers": torch.cat([buffer.flatten().float() for buffer in model.buffers()]),
    }


def without_loops(function, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HUEPROOF_COMPILE", "0")
        return function(*arguments)


def away_from_kinks(compare):
    """Now and then rounding tips a ReLU or a maximum, and the gradient jumps. A fault shows on other pictures too."""
    for _ in range(2):
        with contextlib.suppress(AssertionError):
            return compare()
    return compare()


def assert_same(found, expected, tolerance):
    for name, wanted in expected.items():
        assert (found[name].shape, found[name].dtype) == (wanted.shape, wanted.dtype), name
        assert (found[name] - wanted).float().norm() <= tolerance * wanted.float().norm(), name


@pytest.mark.filterwarnings("error::RuntimeWarning")  # a loop that fails to compile would pass by falling back
@pytest.mark.parametrize("threads", [1, 2, 5], indirect=True)
@pytest.mark.parametrize("batch", [0, 1, 3])
@pytest.mark.parametrize("training", [False, True])
@settings(max_examples=3, phases=[Phase.generate], suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(MODELS), st.integers(33, 50), st.integers(33, 50), st.integers(0, 1000))
def test_loops_equal_the_plain_path(threads, batch, training, chosen, height, width, seed):
    torch.manual_seed(seed)
    model = make(*chosen).train(training)

    def compare():
        arguments = model, torch.rand(batch, 3, height, width), torch.randn(batch, 5)
        assert_same(outcome(*arguments), without_loops(outcome, *arguments), 2e-3)

    away_from_kinks(compare)


@pytest.mark.parametrize("compiles", ["1", "0"])
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("chosen", MODELS, ids=lambda chosen: chosen[1])
def test_gradients_equal_finite_differences(monkeypatch, chosen, batch, training, compiles):
    monkeypatch.setenv("HUEPROOF_COMPILE", compiles)
    assert_gradients_equal_finite_differences(make(*chosen).train(training), (batch, 3, 40, 36))


@pytest.mark.parametrize("symmetry", ["none", "hue3"])
def test_one_picture_through_a_timm_network(symmetry):
    assert_gradients_equal_finite_differences(make("timm:test_resnet", symmetry, {}).eval(), (1, 3, 40, 36))


def assert_gradients_equal_finite_differences(model, shape):
    away_from_kinks(lambda: compare_with_finite_differences(model, torch.rand(shape)))


def compare_with_finite_differences(model, images):
    direction = torch.randn(len(images), 5)
    gradients = outcome(model, images, direction)
    exact = copy.deepcopy(model).double()
    for parameter in exact.parameters():
        parameter.data = parameter.data.contiguous()
    points = {"images": images.double(), "weights": torch.nn.utils.parameters_to_vector(exact.parameters()).detach()}

    @torch.no_grad()
    def value(images, weights):
        torch.nn.utils.vector_to_parameters(weights, exact.parameters())
        return (exact(images) * direction).sum()

    for name, point in points.items():
        gradient = gradients[name].double()
        # Half along the gradient, which tests its size, and half at random, which finds what it lacks.
        step = gradient / gradient.norm() + torch.randn_like(point) / point.numel() ** 0.5
        ahead, behind = (value(**points | {name: point + sign * 1e-7 * step}) for sign in (1, -1))
        assert float(ahead - behind) / 2e-7 == pytest.approx(float((gradient * step).sum()), rel=2e-3), name


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("threads", [1, 2, 5], indirect=True)
def test_layers_take_one_picture_without_a_batch_axis(threads, training):
    stack = torch.nn.Sequential(
        nn.Canonical("exposure"),
        nn.ConvNorm(nn.LiftConv2d("hue3", 3, 9, 5), nn.GroupBatchNorm(9)),
        nn.GroupMaxPool2d(2),
        nn.ConvNorm(nn.GroupConv2d("hue3", 9, 8, 3, separable=True), nn.GroupBatchNorm(8)),
        nn.GroupUpsample(4),
    ).train(training)
    image = torch.rand(3, 40, 44)
    direction = torch.randn(8, 3, 4, 4)
    batched = without_loops(outcome, stack, image[None], direction[None])
    assert_same(outcome(stack, image, direction), {name: value.squeeze(0) for name, value in batched.items()}, 1e-3)


@pytest.mark.parametrize("compiles", ["1", "0"])
@pytest.mark.parametrize("method", ["auto", "dense", "fourier"])
def test_pytorchs_own_batch_norm_is_safe_between_the_layers(monkeypatch, method, compiles):
    """Its backward pass is wrong for one picture whose strides are unusual."""
    monkeypatch.setenv("HUEPROOF_COMPILE", compiles)
    layers = [
        nn.LiftConv2d("hue4", 3, 6, 3),
        nn.GroupConv2d("hue4", 6, 6, 3, method=method),
        nn.GroupMaxPool2d(2),
        nn.GroupConv2d("hue4", 6, 6, 1, method="dense"),
        nn.GroupUpsample(scale_factor=2),
        nn.GroupConv2d("hue4", 6, 6, 1, method=method),
        nn.GroupBatchNorm(6),
    ]
    head = nn.GroupPool(), torch.nn.BatchNorm2d(6), torch.nn.Flatten(), torch.nn.Linear(6 * 64, 5)
    model = torch.nn.Sequential(*(part for layer in layers for part in (layer, torch.nn.BatchNorm3d(6))), *head)
    assert_gradients_equal_finite_differences(model.eval(), (1, 3, 12, 12))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("training", [False, True])
def test_under_autocast_loops_are_as_near_to_float32_as_the_plain_path(training):
    arguments = make(*MODELS[0]).train(training), torch.rand(4, 3, 64, 64), torch.randn(4, 5)
    exact = outcome(*arguments)
    with torch.autocast("cpu", torch.bfloat16):
        found = outcome(*arguments)
        plain = without_loops(outcome, *arguments)
    for name, wanted in exact.items():
        assert found[name].dtype == plain[name].dtype
        assert (found[name] - wanted).norm() <= 1.5 * (plain[name] - wanted).norm() + 1e-6, name


def test_the_other_lane_width():
    chosen = "test_loops_equal_the_plain_path or test_layers_take_one_picture"
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", __file__, "-k", chosen]
    environment = os.environ | {"HUEPROOF_LANES": str(24 - WIDTH)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
