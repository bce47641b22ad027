import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from hueproof import InputError, nn
from hueproof.color import Symmetry, shift_hue


def small_network(group, lift=None, method="auto"):
    return torch.nn.Sequential(
        nn.ConvNorm(nn.LiftConv2d(group, 3, 32, 3, 2, lift=lift), nn.GroupBatchNorm(32)),
        nn.GroupMaxPool2d(3, 2, 1),
        nn.GroupDropout(0.0),
        nn.ConvNorm(nn.GroupConv2d(group, 32, 32, 3, padding=1, separable=True, method=method), nn.GroupBatchNorm(32)),
        nn.GroupAvgPool2d(2),
        nn.GroupLayerNorm(32),
        nn.GroupInstanceNorm(32),
    )


@pytest.mark.parametrize(
    ("group", "lift"), [("hue3", "filters"), ("hue3", "image"), ("hue7", "image"), ("hue6:hsv", None)]
)
def test_a_stack_of_layers_is_equivariant(group, lift, photos):
    coloured = (
        photos * 0.9 + torch.tensor([0.001, 0.002, 0.0]).view(3, 1, 1)
    ).contiguous()  # HSV gives grey no hue to turn
    assert nn.equivariance_error(small_network(group, lift), group, coloured) < 1e-4


@pytest.mark.parametrize("group", ["lab-hue5", "rgb-hue4", "lab-hue3:image"])
def test_rotations_are_exact_inside_the_gamut(group, photos):
    assert nn.equivariance_error(small_network(group), group, 0.45 + 0.15 * photos) < 1e-4


def test_the_check_finds_a_broken_symmetry_and_leaves_the_mode(photos):
    broken = torch.nn.Sequential(nn.Standardize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), small_network("hue3"))
    assert nn.equivariance_error(broken, "hue3", photos) > 0.05
    assert broken.training
    assert nn.equivariance_error(small_network("rgb-hue5"), "hue5", photos) > 0.01


def test_normalisation_follows_the_lift(photos):
    options = {
        "mean": (0.485, 0.456, 0.406),
        "std": (0.229, 0.224, 0.225),
        "padding": (1, 2),
        "padding_mode": "reflect",
    }
    layer = nn.LiftConv2d("hue4", 3, 5, (3, 2), **options)
    assert nn.equivariance_error(layer, "hue4", photos) < 1e-5
    normalised = nn.Standardize(options["mean"], options["std"])(shift_hue(photos, -90))
    expected = F.conv2d(F.pad(normalised, (2, 2, 1, 1), "reflect"), layer.weight, layer.bias)
    torch.testing.assert_close(layer(photos)[:, :, 1], expected, atol=1e-5, rtol=0)
    with pytest.raises(InputError, match="break the symmetry"):
        nn.LiftConv2d("hue3", 3, 5, 3, lift="filters", **options)


@given(st.integers(1, 20), st.booleans(), st.booleans(), st.sampled_from([0.1, None]), st.booleans())
def test_batch_norm_equals_pytorch(channels, with_residual, relu, momentum, tracks):
    ours = nn.GroupBatchNorm(channels, momentum=momentum, track_running_stats=tracks)
    theirs = torch.nn.BatchNorm3d(channels, momentum=momentum, track_running_stats=tracks).double()
    ours.weight.data.normal_(), ours.bias.data.normal_()
    theirs.load_state_dict(ours.state_dict())
    features, residual = (torch.randn(4, channels, 3, 9, 7).add(offset).requires_grad_() for offset in (20, 0))
    for training in (True, False):
        found = ours.train(training)(features, residual if with_residual else None, relu)
        expected = theirs.train(training)(features.double()) + residual * with_residual
        expected = (expected * (found > 0) if relu else expected).float()
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-5)
        direction, shared = torch.randn_like(found), [features, residual][: 1 + with_residual]
        gradients = [
            torch.autograd.grad(y, [*shared, *x.parameters()], direction)
            for y, x in ((found, ours), (expected, theirs))
        ]
        torch.testing.assert_close(*gradients, atol=2e-3, rtol=1e-4, check_dtype=False)
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), check_dtype=False)


@pytest.mark.parametrize("options", [{"bias": False}, {"affine": False}])
@pytest.mark.parametrize("training", [False, True])
def test_batch_norm_without_a_bias_or_any_weights(options, training):
    features = torch.randn(4, 8, 3, 5, 5, requires_grad=True)
    found = nn.GroupBatchNorm(8, **options).train(training)(features)
    expected = torch.nn.BatchNorm3d(8, affine=False).train(training)(features)
    torch.testing.assert_close(found, expected)
    direction = torch.randn_like(found)
    torch.testing.assert_close(*(torch.autograd.grad(y, features, direction) for y in (found, expected)))


sizes = st.tuples(st.integers(1, 4), st.integers(1, 4))


@given(sizes, sizes, st.booleans(), st.integers(1, 19), st.booleans())
def test_max_pool_equals_pytorch_even_with_ties(size, stride, pads, channels, builds_graph):
    features = torch.randint(4, (2, 3, 9, 8, channels)).movedim(-1, 1).float().requires_grad_()
    padding = [pads * (side // 2) for side in size]
    found = nn.GroupMaxPool2d(size, stride, padding)(features)
    expected = F.max_pool3d(features, (1, *size), (1, *stride), (0, *padding))
    assert torch.equal(found, expected)
    direction = torch.randn_like(found)
    gradients = (torch.autograd.grad(y, features, direction, create_graph=builds_graph) for y in (found, expected))
    torch.testing.assert_close(*gradients)


def test_the_check_runs_where_there_is_no_float64(photos):
    class Float32Only(torch.Tensor):
        """Like a tensor on Apple's GPUs."""

        def double(self):
            raise TypeError("this device has no float64")

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    lift = nn.LiftConv2d("hue3", 3, 4, 3)
    assert nn.equivariance_error(lambda images: lift(images).as_subclass(Float32Only), "hue3", photos) < 1e-5


def test_nan_is_not_swallowed(photos):
    network = small_network("hue3")
    network[0].conv.weight.data[0, 0, 0, 0] = torch.nan
    with torch.no_grad():
        assert network[:2].eval()(photos)[:, 0].isnan().all()


def test_dropout_drops_all_elements_together():
    kept = nn.GroupDropout(0.5)(torch.ones(8, 8, 3, 2, 2)).flatten(2)
    assert (kept == kept[..., :1]).all() and set(kept.unique().tolist()) == {0, 2}


def test_fused_inference_equals_the_layers_one_by_one(photos):
    network = small_network("hue3")[:4]
    network(photos)
    expected = network.eval()(photos)
    with torch.inference_mode():
        torch.testing.assert_close(network(photos), expected, atol=1e-5, rtol=1e-4)


def test_gradients_of_gradients(photos):
    fast = small_network("hue3")[:4]
    gradients = []
    for network, images in ((fast, photos.clone()), (copy.deepcopy(fast).double(), photos.double())):
        (slope,) = torch.autograd.grad(network(images.requires_grad_()).square().sum(), images, create_graph=True)
        gradients.append(torch.autograd.grad(slope.square().sum(), network[3].conv.weight)[0].float())
    assert (gradients[0] - gradients[1]).norm() < 0.01 * gradients[1].norm()


@pytest.mark.parametrize("group", ["hue3", "hue4"])
def test_autocast_channels_last_compile_export_and_vmap(group, photos):
    network = small_network(group)[:5].eval()
    expected = network(photos).detach()
    with torch.autocast("cpu", torch.bfloat16):
        assert (network(photos[:1]) - expected[:1]).norm() < 0.05 * expected[:1].norm()
    results = [
        torch.export.export(network, (photos,)).module()(photos),
        torch.compile(network, backend="aot_eager", fullgraph=True)(photos),
        torch.vmap(network)(photos[:, None])[:, 0],
        network.to(memory_format=torch.channels_last)(photos.to(memory_format=torch.channels_last)),
    ]
    for result in results:
        torch.testing.assert_close(result, expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("group", ["hue3", "rgb-hue4", "hue2+sat3"])
def test_export_to_plain_layers(group, photos):
    network = small_network(group).eval()
    plain = nn.to_plain(network)
    assert not any(isinstance(layer, nn.GroupConv2d | nn.LiftConv2d) for layer in plain.modules())
    torch.testing.assert_close(plain(photos), network(photos), atol=2e-4, rtol=1e-4)


def test_a_permuting_head_rolls_its_orbits_and_keeps_fixed_classes():
    head, features = nn.PermutingLinear("hue3", 5, [(0, 2), (1, None), (0, 0), (0, 1)]), torch.randn(2, 5, 3)
    torch.testing.assert_close(head(features.roll(1, 2)), head(features)[:, [3, 1, 0, 2]])
    torch.testing.assert_close(nn.to_plain(head)(features), head(features))


def test_shifts_that_cannot_be_undone_make_no_symmetry():
    for name in ("noise3", "jpeg"):
        with pytest.raises(InputError, match="cannot be undone"):
            Symmetry.of(name)
    assert Symmetry.of("white-balance+hue").name == "wb+hue"
