"""However its steps are fused, `ConvNorm` is `relu(norm(conv(features)) + residual)`."""

import pytest
import torch
from torch.nn.modules.module import register_module_forward_hook
from torch.nn.utils import prune

from hueproof import InputError, nn

KINDS = {
    "group": (lambda: nn.GroupConv2d("hue3", 16, 32, 3, padding=1), (2, 16, 3, 20, 20)),
    "lift": (lambda: nn.LiftConv2d("hue3", 3, 32, 5, padding=2), (2, 3, 20, 20)),
    "lift of views": (lambda: nn.LiftConv2d("hue4", 3, 32, 5, padding=2), (2, 3, 20, 20)),
    "lift of filters": (lambda: nn.LiftConv2d("rgb-hue3", 3, 32, 5, padding=2), (2, 3, 20, 20)),
}


@pytest.fixture(params=KINDS)
def unit_and_inputs(request):
    make_conv, shape = KINDS[request.param]
    unit = nn.ConvNorm(make_conv(), nn.GroupBatchNorm(32)).eval()
    for tensor in (unit.norm.weight, unit.norm.bias, unit.norm.running_mean):
        tensor.data.normal_()
    with torch.no_grad():
        yield unit, torch.rand(shape)


def assert_follows_the_equation(unit, inputs):
    residual = torch.randn(len(inputs), 32, unit.conv.group.order, 20, 20)
    for added in (None, residual, residual[:, :, :1, :1], residual.double()):
        found = unit(inputs, added)
        expected = (unit.norm(unit.conv(inputs)) + (0 if added is None else added)).relu()
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_residuals_of_any_shape_and_dtype(unit_and_inputs):
    assert_follows_the_equation(*unit_and_inputs)


def test_one_picture_without_a_batch_axis_is_normalised_too(unit_and_inputs):
    unit, inputs = unit_and_inputs
    torch.testing.assert_close(unit(inputs[1]), unit(inputs)[1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("training", [False, True])
def test_a_norm_of_the_wrong_size_is_refused(unit_and_inputs, training):
    unit, inputs = unit_and_inputs
    unit.norm = nn.GroupBatchNorm(8)
    with pytest.raises(InputError, match=r"\(B, 8,"):
        unit.train(training)(inputs)


@pytest.mark.parametrize("name", ["running_mean", "running_var", "weight", "bias"])
def test_a_norm_whose_own_tensors_disagree_is_refused(unit_and_inputs, name):
    unit, inputs = unit_and_inputs
    getattr(unit.norm, name).data = torch.ones(8)
    with pytest.raises(RuntimeError, match="32"):
        unit(inputs)


@pytest.mark.parametrize("part", ["conv", "norm"])
def test_pruned_weights_are_made_anew_for_each_call(unit_and_inputs, part):
    unit, inputs = unit_and_inputs
    prune.random_unstructured(getattr(unit, part), "weight", 0.5)
    getattr(unit, part).weight_orig.mul_(3)
    assert_follows_the_equation(unit, inputs)


@pytest.mark.parametrize("part", ["conv", "norm"])
@pytest.mark.parametrize("how", ["before", "after", "everywhere", "wrapped"])
def test_hooks_see_and_change_what_the_equation_says(unit_and_inputs, part, how):
    unit, inputs = unit_and_inputs
    layer = getattr(unit, part)
    if how == "before":
        layer.register_forward_pre_hook(lambda _, arguments: (arguments[0] / 2, *arguments[1:]))
    elif how == "after":
        layer.register_forward_hook(lambda _, __, output: -output)
    elif how == "wrapped":
        layer.forward = lambda features, forward=layer.forward: -forward(features)
    else:
        with register_module_forward_hook(lambda module, _, output: -output if module is layer else None):
            assert_follows_the_equation(unit, inputs)
        return
    assert_follows_the_equation(unit, inputs)


def test_a_backward_hook_gets_the_gradient_of_the_norm_alone():
    unit = nn.ConvNorm(nn.GroupConv2d("hue3", 4, 4, 3), nn.GroupBatchNorm(4))
    seen = []
    unit.norm.register_full_backward_hook(lambda _, __, gradients: seen.append(gradients[0]))
    result = unit(torch.randn(2, 4, 3, 6, 6))
    result.sum().backward()
    assert torch.equal(seen[0], (result > 0).float())
