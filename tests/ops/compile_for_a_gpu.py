"""Compile every Triton kernel for an H100 without one, and print their names. The interpreter takes more than that."""

import types
import warnings

import torch
import triton
from triton.backends.compiler import GPUTarget

from hueproof import nn
from hueproof.ops import dispatch
from hueproof.ops.gpu import launch

find_kernel = launch._kernel


class OnlyCompiled:
    def __init__(self, name):
        self.name = name

    def __getitem__(self, grid):
        def compile_it(*arguments, **options):
            if find_kernel(self.name).warmup(*arguments, grid=grid, **options).asm["cubin"]:
                print(self.name)  # noqa: T201

        return compile_it


warnings.simplefilter("error", RuntimeWarning)
triton.runtime.driver.set_active(
    types.SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
    )
)
dispatch._has_triton = lambda device: True
launch._kernel = OnlyCompiled

unit = nn.ConvNorm(nn.GroupConv2d("hue3", 40, 40, 3, padding=1, separable=True), nn.GroupBatchNorm(40))
features = torch.randn(2, 40, 3, 6, 6, requires_grad=True)
unit(features, features).sum().backward()
with torch.no_grad():
    unit.eval()(features, features)
