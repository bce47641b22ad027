"""The Triton kernels against PyTorch in float64. Without a GPU, Triton's interpreter runs them on the CPU."""

import copy
import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hueproof import nn
from hueproof.ops import dispatch
from hueproof.ops.gpu import launch, normalisation

pytest.importorskip("triton")
pytestmark = pytest.mark.filterwarnings("error:.*could not be compiled")

HAS_GPU = torch.cuda.is_available()
DEVICE = "cuda" if HAS_GPU else "cpu"


@pytest.fixture(scope="module", autouse=True)
def launched():
    """The names of the kernels that have run."""
    names = []
    find = launch._kernel
    with pytest.MonkeyPatch.context() as patch, torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        patch.setattr(launch, "_kernel", lambda name: names.append(name) or find(name))
        patch.setattr(normalisation, "_FEWEST_VALUES", 0)
        if not HAS_GPU:
            patch.setenv("TRITON_INTERPRET", "1")
            patch.setattr(dispatch, "_has_triton", lambda device: True)
            interpret_tritons_own_functions(patch)
        yield names


def interpret_tritons_own_functions(patch):
    """They were made for compiling, since PyTorch imported Triton before the variable was set."""
    triton = importlib.import_module("triton")
    for module in (triton.language, sys.modules["triton.language.standard"]):
        for name, value in list(vars(module).items()):
            if isinstance(value, triton.JITFunction):
                patch.setattr(module, name, triton.jit(value.fn))


def assert_near(found, expected, tolerance=1e-4):
    assert found.shape == expected.shape
    assert (found.to(expected) - expected).norm() <= tolerance * max(expected.detach().norm(), 1)


def unit(group="hue3", inputs=5, outputs=9, size=3, relu=True, affine=True, **options):
    norm = nn.GroupBatchNorm(outputs, affine=affine)
    for values in (*norm.parameters(), norm.running_mean, norm.running_var):
        torch.nn.init.uniform_(values, 0.5, 1.5)
    return nn.ConvNorm(nn.GroupConv2d(group, inputs, outputs, size, **options), norm, relu)


def with_oracle(module, *inputs):
    """The module and its inputs on the device, and again in float64, which no kernel takes."""
    for place in ((DEVICE, torch.float32), ("cpu", torch.float64)):
        yield copy.deepcopy(module).to(*place), [each.to(*place, copy=True).requires_grad_() for each in inputs]


@settings(max_examples=12)
@given(
    group=st.sampled_from(["hue3", "hue4", "hue2+sat3"]),
    method=st.sampled_from(["dense", "fourier"]),
    channels=st.sampled_from([(1, 5), (9, 3), (20, 67), (66, 8)]),
    size=st.sampled_from([1, 3, (2, 3)]),
    stride=st.integers(1, 2),
    switches=st.fixed_dictionaries({name: st.booleans() for name in ("separable", "bias", "relu", "affine")}),
    has_residual=st.booleans(),
)
def test_a_unit_in_training_and_in_use(launched, group, method, channels, size, stride, switches, has_residual):
    module = unit(group, *channels, size, stride=stride, padding=1, method=method, **switches)
    features = torch.randn(2, channels[0], module.conv.group.order, 4, 5)
    gradient = torch.randn(module.conv.double()(features.double()).shape)
    launched.clear()
    results = []
    for layer, inputs in with_oracle(module, features, *[torch.randn(gradient.shape)] * has_residual):
        output = layer(*inputs)
        gradients = torch.autograd.grad(output, [*inputs, *layer.parameters()], gradient.to(output))
        with torch.no_grad():
            results.append([output, *gradients, layer.norm.running_var, layer.eval()(*inputs), layer.conv(inputs[0])])
    for found, expected in zip(*results, strict=True):
        assert_near(found, expected)
    assert len(set(launched)) == 7


@pytest.mark.skipif(HAS_GPU, reason="the other tests compile the kernels")
def test_every_kernel_compiles_for_a_gpu():
    script = Path(__file__).with_name("compile_for_a_gpu.py")
    environment = os.environ | {"TRITON_INTERPRET": "0"}
    names = subprocess.check_output([sys.executable, script], env=environment, text=True).split()
    assert len(set(names)) == 7


def test_gradients_of_gradients():
    results = []
    for layer, (features,) in with_oracle(unit(separable=True, method="fourier"), torch.randn(2, 5, 3, 5, 5)):
        (slope,) = torch.autograd.grad(layer(features).pow(3).sum(), features, create_graph=True)
        results.append(torch.autograd.grad(slope.square().sum(), [features, layer.conv.weight, layer.norm.weight]))
    for found, expected in zip(*results, strict=True):
        assert_near(found, expected, 1e-3)


def test_a_large_mean_does_not_cancel_the_variance():
    pairs = with_oracle(nn.GroupBatchNorm(4), 1000 + torch.randn(3, 4, 3, 7, 7))
    assert_near(*(norm(features) for norm, (features,) in pairs), 1e-3)


def test_nan_comes_through_relu():
    features = torch.randn(1, 5, 3, 3, 3, device=DEVICE)
    features[0, 0, 0, 0, 0] = torch.nan
    with torch.no_grad():
        assert unit().to(DEVICE).eval()(features).isnan().all()


@pytest.mark.parametrize("broken", ["mixing.analyse", "mixing.synthesise", "normalisation.add_gradients"])
def test_training_goes_on_when_a_kernel_cannot_be_compiled(monkeypatch, broken):
    monkeypatch.setattr(launch, "_failed", {broken})
    results = []
    for layer, (features,) in with_oracle(unit(), torch.randn(2, 5, 3, 5, 5)):
        results.append((*torch.autograd.grad(layer(features).pow(3).sum(), features), layer.norm.running_mean))
    for found, expected in zip(*results, strict=True):
        assert_near(found, expected)


@pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast(launched, dtype):
    launched.clear()
    results = []
    for layer, (features,) in with_oracle(unit(inputs=40, outputs=40, relu=False), torch.randn(4, 40, 3, 9, 9)):
        with torch.autocast(DEVICE, dtype):
            output = layer(features)
        results.append((output, *torch.autograd.grad(output.pow(2).sin().sum(), [features, layer.conv.weight])))
    assert results[0][0].dtype == dtype
    assert len(set(launched)) == 7
    for found, expected in zip(*results, strict=True):
        assert_near(found, expected, 0.2)
