import copy
import itertools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hueproof import InputError, nn
from hueproof.nn import tiled


def by_the_equation(layer, features):
    """One `Conv2d` call for each pair of group elements."""
    names = "in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups"
    plain = torch.nn.Conv2d(*(getattr(layer, name) for name in names), padding_mode=layer.padding_mode)
    dtype, features = features.dtype, features.double()
    elements, filters = list(itertools.product(*map(range, layer.group.shape))), layer.filters().double()

    def term(k, r):
        difference = tuple((b - a) % n for a, b, n in zip(k, r, layer.group.shape, strict=True))
        return plain._conv_forward(features[:, :, elements.index(r)], filters[:, :, elements.index(difference)], None)

    result = torch.stack([sum(term(k, r) for r in elements) for k in elements], 2).to(dtype)
    return result if layer.bias is None else result + layer.bias.view(-1, 1, 1, 1)


def assert_near(found, expected, tolerance=2e-5):
    assert found.shape == expected.shape
    assert (found - expected).norm() <= tolerance * expected.norm() + 1e-7


def assert_equals_the_equation(layer, features):
    inputs = [features.requires_grad_(), *layer.parameters()]
    found, expected = layer(features), by_the_equation(layer, features)
    assert_near(found, expected)
    direction = torch.randn_like(expected)
    for pair in zip(*(torch.autograd.grad(y, inputs, direction) for y in (found, expected)), strict=True):
        assert_near(*pair)
    with torch.no_grad():
        assert_near(layer(features), expected)


groups = st.sampled_from(["hue1", "hue2", "hue3", "hue4", "hue5", "hue3+sat2"])
pairs = st.tuples(st.integers(1, 3), st.integers(1, 3))


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("method", ["dense", "fourier", "tiled"])
@settings(max_examples=40)
@given(
    group=groups,
    kernel=pairs,
    stride=pairs,
    dilation=pairs,
    separable=st.booleans(),
    bias=st.booleans(),
    data=st.data(),
)
def test_any_geometry(method, group, kernel, stride, dilation, separable, bias, data):
    split = 1 if method == "tiled" else data.draw(st.integers(1, 2))
    channels = [split * data.draw(st.integers(1, 10)) for _ in range(2)]
    padding = data.draw(st.sampled_from([0, 1, (2, 0), "valid", "same"]))
    mode = data.draw(st.sampled_from(["zeros", "reflect", "replicate", "circular"]))
    geometry = kernel, 1 if padding == "same" else stride, padding, dilation
    layer = nn.GroupConv2d(group, *channels, *geometry, split, bias, mode, separable=separable, method=method)
    assert_equals_the_equation(layer, torch.randn(2, channels[0], layer.group.order, 9, 8))


@given(groups, st.integers(1, 19), st.integers(3, 13), st.integers(3, 13), st.integers(0, 2), st.booleans())
def test_winograd(group, channels, height, width, padding, separable):
    layer = nn.GroupConv2d(group, channels, 20 - channels, 3, padding=padding, separable=separable, method="winograd")
    assert_equals_the_equation(layer, torch.randn(3, channels, layer.group.order, height, width))


@pytest.mark.parametrize(("stride", "method"), [(1, "winograd"), (2, "tiled")])
def test_large_features_go_in_several_chunks_by_default(stride, method):
    layer, features = nn.GroupConv2d("hue3", 27, 10, 3, stride, 1), torch.randn(5, 27, 3, 61, 58)
    assert layer.method_for(features) == method
    assert_equals_the_equation(layer, features)


@pytest.mark.parametrize("shares_blocks", [False, True])
@pytest.mark.parametrize(("kernel", "stride", "dilation"), [(3, 1, 1), (3, 2, 1), (1, 2, 1), (5, 1, 2)])
def test_threads_agree_however_the_work_is_divided(monkeypatch, shares_blocks, kernel, stride, dilation):
    limits = {"_SMALL_FILTERS": 0 if shares_blocks else 1 << 30, "_SHARED_BLOCK": 1, "_SHARED_TILES": 50, "_STRIP": 999}
    for name, value in limits.items():
        monkeypatch.setattr(tiled, name, value)
    layer = nn.GroupConv2d("hue4", 19, 70, kernel, stride, kernel // 2, dilation)
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(2)
        assert_equals_the_equation(layer, torch.randn(3, 19, 4, 31, 22))
    finally:
        torch.set_num_threads(threads)


@given(st.sampled_from([5, 7, (9, 3)]), pairs, st.integers(0, 4), st.booleans())
def test_a_lift_with_a_large_kernel_equals_conv2d(kernel, stride, padding, bias):
    lift, images = nn.LiftConv2d("hue3", 3, 21, kernel, stride, padding, bias=bias), torch.rand(2, 3, 15, 12)
    inputs = [images.requires_grad_(), *lift.parameters()]
    views = (images.roll(-turn, 1) for turn in range(3))
    expected = torch.stack([torch.nn.functional.conv2d(x, lift.weight, lift.bias, stride, padding) for x in views], 2)
    assert lift.can_fuse(images)
    assert_near(found := lift(images), expected)
    for pair in zip(*(torch.autograd.grad(y.square().sum(), inputs) for y in (found, expected)), strict=True):
        assert_near(*pair)


def test_the_method_follows_dtype_and_size():
    layer = nn.GroupConv2d("hue3", 32, 32, 3)
    assert layer.method_for(torch.rand(1, 32, 3, 4, 4)) == "dense"
    assert layer.double().method_for(torch.rand(4, 32, 3, 32, 32).double()) == "fourier"
    with pytest.raises(InputError, match="3x3"):
        nn.GroupConv2d("hue3", 4, 4, 5, method="winograd")(torch.rand(1, 4, 3, 9, 9))


def test_a_spell_in_half_precision_leaves_the_tables_exact():
    layer = nn.GroupConv2d("hue5", 3, 3, 3, method="fourier").half().double()
    features = torch.randn(1, 3, 5, 6, 6, dtype=torch.float64)
    assert_near(layer(features), by_the_equation(layer, features), 1e-12)


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.weight.data.neg_(),
        lambda layer: layer.spatial_weight.data[-1, -1, -1].add_(1),
        lambda layer: layer.load_state_dict(nn.GroupConv2d("hue3", 5, 7, 3, separable=True).state_dict()),
        lambda layer: layer.half().float(),
        lambda layer: torch.optim.Adam(layer.parameters(), 0.1, fused=True).step(),
    ],
)
def test_cached_filters_never_go_stale(change):
    layer, features = (
        nn.GroupConv2d("hue3", 5, 7, 3, separable=True, method="winograd").eval(),
        torch.randn(1, 5, 3, 9, 9),
    )
    layer(features).sum().backward()
    with torch.no_grad():
        layer(features)
        change(layer)
        assert_near(layer(features), by_the_equation(layer, features))


@pytest.mark.parametrize(("first", "second"), [("hue3", "lab-hue3"), ("hue3", "hue4"), ("sat3", "sat3:0..1")])
def test_weights_of_one_group_do_not_load_into_another(first, second):
    for kind in (nn.GroupConv2d, nn.LiftConv2d):
        target = kind(second, 3, 4, 3)
        before = copy.deepcopy(target.weight)
        with pytest.raises(RuntimeError, match=first):
            target.load_state_dict(kind(first, 3, 4, 3).state_dict(), strict=False)
        assert torch.equal(target.weight, before)


def test_layers_built_on_the_meta_device_take_weights():
    source, empty = nn.GroupConv2d("hue3", 4, 4, 3), nn.GroupConv2d("hue3", 4, 4, 3, device="meta")
    empty.load_state_dict(source.state_dict(), assign=True)
    features = torch.rand(4, 3, 5, 5)
    assert torch.equal(empty(features), source(features))


@pytest.mark.parametrize("method", ["dense", "fourier"])
def test_narrow_strided_pointwise_layers_train(method):
    for channels in range(1, 8):
        layer = nn.GroupConv2d("hue2", channels, 12, 1, 2, method=method)
        assert_equals_the_equation(layer, torch.randn(2, 3, 11, 10, channels).permute(1, 4, 0, 2, 3))
