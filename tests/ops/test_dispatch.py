import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from hueproof import nn
from hueproof.ops import dispatch as dispatching
from hueproof.ops.cpu import convolution, normalisation, pooling
from hueproof.ops.cpu.compiling import cache_name, compiled
from hueproof.ops.cpu.lanes import WIDTH
from hueproof.ops.cpu.launch import Kernel
from hueproof.ops.dispatch import dispatch
from hueproof.ops.pixels import map_pixels

which = dispatch(lambda *tensors: "reference", lambda *tensors: "cpu")


def test_loops_see_only_ordinary_cpu_tensors(monkeypatch):
    plain = torch.ones(2)
    assert which(plain, (plain, None)) == "cpu"
    for other in (plain[:0], plain.to("meta"), plain.to_sparse(), plain.as_subclass(type("Own", (torch.Tensor,), {}))):
        assert which(plain, (other,)) == "reference"
    monkeypatch.setenv("HUEPROOF_COMPILE", "0")
    assert which(plain) == "reference"


def test_without_a_private_function_of_pytorch_the_reference_runs(monkeypatch):
    monkeypatch.setattr(dispatching, "_is_intercepting", dispatching._probe(torch._C, "_dropped_in_a_later_release"))
    assert which(torch.ones(2)) == "reference"


def test_numbas_own_switch_compiles_nothing(tmp_path):
    code = (
        "import torch; from hueproof import nn\n"
        "unit = nn.ConvNorm(nn.LiftConv2d('hue5', 3, 4, 5), nn.GroupBatchNorm(4))\n"
        "stack = torch.nn.Sequential(unit, nn.GroupMaxPool2d(2), nn.GroupConv2d('hue5', 4, 4, 3, method='winograd'))\n"
        "stack(torch.rand(2, 3, 16, 16)).sum().backward()"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-W", "error::RuntimeWarning", "-c", code], env=environment, check=True)
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_formula_that_numba_cannot_compile_still_works():
    def only_for_tensors(r, g, b):
        return r.sin(), g, b

    images = torch.rand(3, 4, 4)
    with pytest.warns(RuntimeWarning, match="could not be compiled"):
        assert torch.equal(map_pixels(only_for_tensors, images)[0], images[0].sin())


@pytest.mark.parametrize(
    ("module", "loop"),
    [
        (convolution, "convolve_bands"),
        (convolution, "add_weight_gradients"),
        (normalisation, "_normalise_rows"),
        (normalisation, "_backward_rows"),
        (pooling, "_collect_gradient"),
    ],
)
def test_training_goes_on_when_any_loop_fails_to_compile(monkeypatch, module, loop):
    def step():
        torch.manual_seed(1)
        unit = nn.ConvNorm(nn.LiftConv2d("hue3", 3, 4, 3, bias=False), nn.GroupBatchNorm(4))
        nn.GroupMaxPool2d(2)(unit(torch.rand(2, 3, 8, 8))).square().sum().backward()
        return [parameter.grad for parameter in unit.parameters()], unit.norm.state_dict()

    expected = step()
    monkeypatch.setattr(module, loop, Kernel(lambda job, jobs: None))
    with pytest.warns(RuntimeWarning, match="could not be compiled"):
        torch.testing.assert_close(step(), expected, atol=2e-3, rtol=1e-4)


def test_a_scalar_loop_falls_back_to_python():
    @compiled
    def describe(values):
        return values.__class__.__name__

    with pytest.warns(RuntimeWarning, match="could not be compiled"):
        assert describe(np.zeros(1)) == "ndarray"


def test_a_cache_is_named_by_the_lane_width():
    assert f"lanes{WIDTH}" in cache_name([pooling.max_pool])
