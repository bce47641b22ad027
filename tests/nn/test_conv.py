import copy
import itertools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from timm.utils import ModelEmaV2
from torch.optim import swa_utils

from hueproof import InputError, nn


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


@pytest.mark.parametrize("threads", [2, 5], indirect=True)
@pytest.mark.parametrize("shape", [(1, 19, 4, 9, 7), (1, 19, 4, 61, 42), (7, 19, 4, 23, 22)])
@pytest.mark.parametrize(("kernel", "stride", "dilation"), [(3, 1, 1), (3, 2, 1), (1, 2, 1), (5, 1, 2)])
def test_threads_agree_however_the_work_is_divided(threads, shape, kernel, stride, dilation):
    layer = nn.GroupConv2d("hue4", 19, 70, kernel, stride, kernel // 2, dilation, separable=True)
    assert_equals_the_equation(layer, torch.randn(shape))


@pytest.mark.parametrize("separable", [False, True])
@pytest.mark.parametrize("method", ["tiled", "winograd"])
def test_wide_layers_are_summed_over_several_pieces(method, separable):
    layer = nn.GroupConv2d("hue3", 170, 150, 3, padding=1, separable=separable, method=method)
    assert_equals_the_equation(layer, torch.randn(2, 170, 3, 7, 6))


@pytest.mark.parametrize(
    "view",
    [
        lambda features: features[..., 1::2, ::3],
        lambda features: features[1:, :, :, :, 2:],
        lambda features: features.transpose(3, 4),
        lambda features: features[:1, :, :1].expand(2, -1, 3, -1, -1),
    ],
)
def test_features_may_have_any_strides(view):
    features = torch.randn(2, 3, 14, 15, 9).movedim(-1, 1)
    assert_equals_the_equation(nn.GroupConv2d("hue3", 9, 9, 3), view(features))


@pytest.mark.parametrize("kind", [nn.GroupConv2d, nn.LiftConv2d])
@pytest.mark.parametrize(
    "change",
    [{"dilation": (2, 2)}, {"padding": 2}, {"padding": "same"}, {"stride": (2, 1)}, {"padding_mode": "reflect"}],
)
def test_geometry_may_be_changed_after_construction(kind, change):
    changed = kind("hue3", 3, 8, 3, padding=1)
    built = kind("hue3", 3, 8, 3, **({"padding": 1} | change))
    built.load_state_dict(changed.state_dict())
    inputs = torch.rand(8, 3, 3, 40, 40) if kind is nn.GroupConv2d else torch.rand(2, 3, 9, 9)
    changed(inputs)
    for name, value in change.items():
        setattr(changed, name, value)
    assert_near(changed(inputs), built(inputs))


@pytest.mark.parametrize("name", ["weight", "spatial_weight", "bias"])
def test_weights_of_a_wrong_shape_never_reach_a_loop(name):
    layer = nn.GroupConv2d("hue3", 32, 32, 3, separable=True)
    setattr(layer, name, torch.nn.Parameter(getattr(layer, name)[..., :5].detach()))
    with pytest.raises(RuntimeError):
        layer(torch.rand(2, 32, 3, 20, 20))


@given(st.sampled_from([1, 3, 7, (9, 3)]), pairs, st.integers(0, 4), st.booleans(), st.booleans(), st.integers(1, 2))
def test_a_lift_equals_conv2d_on_turned_pictures(kernel, stride, padding, bias, uniform, stacked):
    mean = (0.4, 0.4, 0.4) if uniform else (0.5, 0.4, 0.3)
    lift = nn.LiftConv2d("hue3", 3 * stacked, 21, kernel, stride, padding, bias=bias, mean=mean, std=0.5)
    images = torch.rand(2, 3 * stacked, 15, 12)
    inputs = [images.requires_grad_(), *lift.parameters()]
    turned = (images.unflatten(1, (-1, 3)).roll(-turn, 2) for turn in range(3))
    views = (((each - torch.tensor(mean).view(3, 1, 1)) / 0.5).flatten(1, 2) for each in turned)
    expected = torch.stack([torch.nn.functional.conv2d(x, lift.weight, lift.bias, stride, padding) for x in views], 2)
    assert_near(found := lift(images), expected)
    for pair in zip(*(torch.autograd.grad(y.square().sum(), inputs) for y in (found, expected)), strict=True):
        assert_near(*pair)


def test_the_method_follows_dtype_and_size():
    layer = nn.GroupConv2d("hue3", 32, 32, 3)
    assert layer.method_for(torch.rand(1, 32, 3, 4, 4)) == "tiled"
    with torch.autocast("cpu", torch.bfloat16):
        assert layer.method_for(torch.rand(4, 32, 3, 32, 32)) == "winograd"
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
def test_any_change_to_the_weights_shows_at_once(change):
    layer, features = (
        nn.GroupConv2d("hue3", 5, 7, 3, separable=True, method="winograd").eval(),
        torch.randn(1, 5, 3, 9, 9),
    )
    layer(features).sum().backward()
    with torch.no_grad():
        layer(features)
        change(layer)
        assert_near(layer(features), by_the_equation(layer, features))


def test_identity_filters_can_be_replaced_by_permuted_ones():
    layer = nn.GroupConv2d("hue3", 8, 8, 1, bias=False, method="tiled").eval()
    features = torch.randn(1, 8, 3, 4, 4)
    with torch.no_grad():
        for _ in range(50):
            for order in (torch.arange(8), torch.randperm(8)):
                layer.copy_plain(torch.eye(8)[order, :, None, None])
                assert_near(layer(features), features[:, order])


def soup(layers):
    states = [layer.state_dict() for layer in layers]
    return {key: sum(state[key] for state in states) / len(states) for key in states[0]}


def timm_average(layers):
    average = ModelEmaV2(layers[0], decay=0.9)
    for layer in layers * 20:
        average.update(layer)
    return average.module.state_dict()


@pytest.mark.parametrize("average", [soup, timm_average])
def test_averaged_weights_still_name_their_group(average):
    state = average([nn.GroupConv2d("hue3+val2:-0.5..1", 3, 4, 3) for _ in range(3)])
    nn.GroupConv2d("hue3+val2:-0.5..1", 3, 4, 3).load_state_dict(state)
    with pytest.raises(RuntimeError, match=r"made for the group 'hue3\+val2:-0.5..1'"):
        nn.GroupConv2d("hue6", 3, 4, 3).load_state_dict(state)


def test_averaging_buffers_leaves_the_tables_alone():
    layer = nn.GroupConv2d("hue8", 2, 2, 1, method="dense")
    average = swa_utils.AveragedModel(layer, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.9), use_buffers=True)
    for _ in range(5):
        average.update_parameters(layer)
    features = torch.randn(1, 2, 8, 3, 3)
    assert_near(average(features), layer(features))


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
