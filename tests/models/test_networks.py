import pytest
import torch
import torchvision

import hueproof
from hueproof import InputError, create_model, nn
from hueproof.color import ColorGroup, shift_hue
from hueproof.models import cost
from hueproof.models.slots import slots_from_names


def parameters(model):
    return sum(parameter.numel() for parameter in model.parameters())


def settled(model, images):
    """With its norms fitted to the pictures, so that the outputs really depend on them."""
    for layer in model.modules():
        if isinstance(layer, nn.GroupBatchNorm):
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()(images)
    return model.eval()


# Each symmetry, with a shift under which it is exact; add-and-clip has none.
FAMILIES = {
    "none": None,
    "hue3": ("hue", 120),
    "lab-hue2": ("lab-hue", 180),
    "hue2+sat2:-0.1..0.1": ("hue", 180),
    "hue": ("hue", 77),
    "wb+sat": ("temperature", 1),
}


@pytest.mark.parametrize("symmetry", FAMILIES)
@pytest.mark.parametrize("name", hueproof.list_models())
def test_every_architecture_with_every_family_of_symmetry(name, symmetry, photos, tmp_path):
    images = 0.3 + 0.25 * photos[..., 6:42, 8:40]
    model = settled(create_model(name, 5, symmetry, width=6), torch.cat([images, images.flip(2), images.flip(3)]))
    with torch.no_grad():
        logits = model(images)
        assert logits.shape == (4, 5) and not torch.allclose(logits[0], logits[1])
        assert torch.equal(hueproof.load(hueproof.save(model, tmp_path))(images), logits)
    if FAMILIES[symmetry]:
        action, amount = FAMILIES[symmetry]
        assert nn.invariance_error(model.double(), action, images.double(), [amount]) < 1e-4


@pytest.mark.parametrize("hues", [2, 3, 4, 5, 8])
def test_resnet18_is_equivariant_in_float32(hues, photos):
    group = f"hue{hues}"
    model = settled(create_model("resnet18", 10, group), photos)
    assert nn.equivariance_error(model.features, group, photos) < 1e-4
    assert nn.equivariance_error(model, group, photos) < 1e-4
    assert nn.invariance_error(model, "hue", photos, [180 / hues]) > 1e-2


def test_published_parameter_counts():
    assert parameters(create_model("cnn7", 30)) == 25_990
    assert parameters(create_model("cnn7", 30, "hue3", head="flatten")) == 25_207
    with torch.device("meta"):
        for name in ("resnet18", "resnet34", "resnet50", "resnext50", "densenet121"):
            theirs = torchvision.models.get_model(name.replace("next50", "next50_32x4d"))
            assert parameters(create_model(name)) == parameters(theirs)
        assert round(parameters(create_model("resnet18", 102, "hue3")), -4) == 11_390_000
        assert round(parameters(create_model("vgg", 10)), -5) == 1_500_000
        widths = [int(create_model("resnet18", 10, "hue3", stages=k).architecture.width) for k in (1, 2, 3, 4)]
        assert widths == [63, 63, 61, 55]
        assert create_model("resnet18", 10, "hue4", separable=False).architecture.width == 32
        assert parameters(create_model("resnet50", 10, "hue3")) == pytest.approx(
            parameters(create_model("resnet50", 10)), 0.1
        )


def test_multiply_adds():
    assert cost(create_model("resnet18"), 224).multiply_adds == pytest.approx(1.814e9, 0.001)
    layer = torch.nn.Sequential(nn.LiftConv2d("hue3", 3, 32, 1), nn.GroupConv2d("hue3", 32, 32, 3, padding=1))
    lift, one = 3 * 3 * 32 * 400, 32 * 32 * 9 * 400
    assert (cost(layer, 20).multiply_adds, cost(layer, 20).dense_multiply_adds) == (lift + 4 * one, lift + 9 * one)


@pytest.mark.parametrize(
    "options",
    [
        {"stages": 1},
        {"stages": 1, "separable": False},
        {"norm": "layer"},
        {"norm": "pixel"},
        {"norm": "instance"},
        {"head": "mean", "stem": "small"},
    ],
)
def test_options_keep_the_symmetry(options, photos):
    model = create_model("resnet10", 3, "hue4", width=3, **options)
    model(photos).sum().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
    assert nn.equivariance_error(model, "hue4", photos) < 1e-4


def test_heads_that_keep_colour(photos):
    assert nn.equivariance_error(create_model("cnn4", 6, "hue3", head="permute"), "hue3", photos, "equivariant") < 1e-4
    assert (
        nn.equivariance_error(settled(create_model("cnn4", 6, "hue3", head="flatten"), photos), "hue3", photos) > 0.01
    )
    model = create_model("cnn4", 6, "hue:equivariant").eval()
    still, cos, sin = model.embed(photos).chunk(3, 1)
    torch.testing.assert_close(model.embed(shift_hue(photos, 90)), torch.cat([still, -sin, cos], 1))
    assert model.embed(photos.mean(1, keepdim=True).expand_as(photos))[:, still.shape[1] :].abs().max() == 0


def test_slots_come_from_colour_words():
    names = ["blue_7", "Red 7", "grey 7", "yellow 7", "cyan-7"]
    assert slots_from_names(names, ColorGroup.of("hue3")) == [(0, 2), (0, 0), (1, None), (2, 0), (2, 1)]
    with pytest.raises(InputError, match="red seven"):
        slots_from_names(["cat", "dog", "cow"], ColorGroup.of("hue3"))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("resnet19", {}),
        ("resnet18", {"stages": 2}),
        ("resnet18", {"symmetry": "hue3", "stages": 5}),
        ("resnet18", {"symmetry": "hue3", "stages": 1, "head": "flatten"}),
        ("cnn7", {"stem": "small"}),
        ("cnn7", {"pretrained": True}),
        ("cnn7", {"depth": 3}),
        ("timm:resnet10t", {"width": 8}),
        ("timm:test_vit", {"symmetry": "hue3"}),
        ("timm:nonesuch", {}),
    ],
)
def test_an_option_is_honoured_or_refused(name, options):
    with pytest.raises(InputError):
        create_model(name, 10, **options)


def test_normalised_pictures_are_refused(photos):
    with pytest.raises(InputError, match="normalised"):
        create_model("cnn4", 2)((photos - 0.45) / 0.22)


def test_any_timm_model_takes_canonical_hue(photos):
    model = create_model("timm:test_vit", 4, "hue", size=48)
    assert model(photos).shape == (4, 4) and nn.invariance_error(model, "hue", photos, [50]) < 1e-4


@pytest.mark.parametrize("separable", [True, False])
def test_a_converted_resnet_starts_as_the_original_averaged_over_the_group(real_data, separable, photos):
    name = "timm:resnet18.a1_in1k"
    original, converted = (
        hueproof.load(name).network,
        create_model(name, 1000, "hue3", pretrained=True, separable=separable),
    )
    expected = torch.stack([original(shift_hue(photos, turn)) for turn in (0, 120, 240)]).mean(0)
    torch.testing.assert_close(converted.eval()(photos), expected, atol=1e-3, rtol=0)
    converted.train()(photos).sum().backward()
    assert converted.body[0].model.layer1[0].conv1.weight.grad[-1].abs().sum() > 0


@pytest.mark.parametrize("symmetry", ["none", "hue3"])
@pytest.mark.parametrize("name", hueproof.list_models())
def test_every_architecture_lists_its_stages_and_segments(name, symmetry):
    with torch.device("meta"):
        model = create_model(name, 5, symmetry, width=6, task="segmentation")
        images = torch.empty(2, 3, 64, 96)
        found = [(maps.shape[1], 96 // maps.shape[-1], maps.ndim == 5) for maps in model.stage_maps(images)]
        assert found == [(stage.channels, stage.stride, stage.group is not None) for stage in model.stages]
        assert model(images[..., :45, :71]).shape == (2, 5, 45, 71)


@pytest.mark.parametrize("name", ["test_resnet", "test_convnext", "test_efficientnet", "test_vit", "vgg11"])
def test_timm_backbones_list_their_stages_and_segment(name):
    with torch.device("meta"):
        model = create_model(f"timm:{name}", 5, size=64, task="segmentation")
        images = torch.empty(2, 3, 64, 64)
        found = [(maps.shape[1], 64 // maps.shape[-1]) for maps in model.stage_maps(images)]
        assert found == [(stage.channels, stage.stride) for stage in model.stages]
        assert model(images).shape == (2, 5, 64, 64)


@pytest.mark.parametrize(
    ("name", "options"), [("resnet10", {"width": 4}), ("resnet10", {"width": 4, "stages": 2}), ("timm:test_resnet", {})]
)
def test_a_segmenters_masks_are_invariant(name, options, photos):
    model = settled(create_model(name, 3, "hue3", task="segmentation", **options), photos)
    assert nn.invariance_error(model, "hue", photos, [120, 240]) < 1e-4
    assert nn.invariance_error(model, "hue", photos, [60]) > 1e-2


def test_a_segmenters_classes_can_turn_with_the_hue(photos):
    model = settled(create_model("cnn4", 3, "hue3", width=4, head="permute", task="segmentation"), photos)
    torch.testing.assert_close(model(shift_hue(photos, 120)), model(photos).roll(1, 1), atol=1e-4, rtol=0)
    told_the_hue = create_model("cnn4", 3, "hue:equivariant", width=4, task="segmentation")
    assert nn.invariance_error(settled(told_the_hue, photos), "hue", photos, [120]) > 1e-2
