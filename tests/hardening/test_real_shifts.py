import copy
import json

import numpy as np
import pytest
import timm
import torch
import torchvision
from torch import nn

import hueproof
from hueproof import InputError, audit, harden
from hueproof.color.maps import ColorMap
from hueproof.hardening.early_layers import early_features, find_early_layers
from hueproof.hardening.norms import NormFitter
from hueproof.hardening.resemblance import Resemblance
from hueproof.hardening.shelf import Shelf
from hueproof.hardening.shifts import NamedShifts


def lamp(images):
    """None of the library's own actions: a gain and a power for each channel."""
    return torch.tensor([0.8, 0.5, 0.25]).view(3, 1, 1) * images ** torch.tensor([0.9, 1.1, 1.2]).view(3, 1, 1)


def small_network(classes):
    def block(inputs, outputs):
        return nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()

    return nn.Sequential(*block(3, 12), *block(12, 24), *block(24, 24), nn.Conv2d(24, classes, 1))


@pytest.fixture(scope="module")
def classifier(scenes):
    """Tells which photograph a crop is from, mostly by its colours."""
    images, labels = scenes
    torch.manual_seed(0)
    network = nn.Sequential(small_network(6), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(60):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(images[:140]), labels[:140]).backward()
        optimizer.step()
    return network.eval()


@pytest.fixture(scope="module")
def source(scenes):
    return scenes[0][:140], scenes[1][:140]


@pytest.fixture(scope="module")
def target(scenes):
    return lamp(scenes[0][140:170])


@pytest.fixture(scope="module")
def accuracy(scenes):
    """On pictures that nothing was fitted on."""
    images, labels = scenes[0][170:], scenes[1][170:]
    return lambda model, shift=lambda x: x: float((model(shift(images)).argmax(1) == labels).float().mean())


def test_a_target_is_won_back_and_the_run_gives_the_same_outputs(classifier, source, target, accuracy, tmp_path):
    weights = copy.deepcopy(classifier.state_dict())
    random_state = torch.get_rng_state()
    hardened = harden(classifier, source, to=target, out=tmp_path)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert accuracy(classifier, lamp) < 0.6 and accuracy(hardened, lamp) > 0.85
    assert hardened.report.verdict[0].startswith("Ship")
    shifted, corrected = hardened.report.examples[0]
    clean = shifted.before.astype(float)
    assert abs(corrected.after - clean).mean() < 0.5 * abs(shifted.after - clean).mean()
    assert all(torch.equal(weights[name], value) for name, value in classifier.state_dict().items())
    assert torch.equal(hueproof.load(tmp_path, base=classifier)(target), hardened(target))
    assert json.loads((tmp_path / "hardening.json").read_text())["drift"]["cause"] == "camera"
    with pytest.raises(InputError, match="never written over"):
        harden(classifier, source, to=target, out=tmp_path)


def test_the_labels_of_the_target_check_the_fix_but_never_choose_it(classifier, source, target, scenes):
    labels = scenes[1][140:170]
    right, wrong = (harden(classifier, source, to=(target, each)) for each in (labels, (labels + 1) % 6))
    assert torch.equal(right(target), wrong(target))
    assert right.report.decision == "ship" and wrong.report.decision != "ship"


@pytest.mark.parametrize("method", ["color-map", "distil"])
def test_dark_noisy_frames_are_brightened(method, classifier, source, scenes, monkeypatch):
    # As for a real ResNet, whose features look less familiar when the noise is brightened too.
    monkeypatch.setattr(Resemblance, "__call__", lambda _, fixed: -float(len(fixed.corrections)))
    dark = 0.2 * scenes[0][140:170]
    hardened = harden(classifier, source, to=(dark + 0.02 * torch.randn_like(dark)).clamp(0, 1), method=method)
    assert hardened.report.drift.texture.noise
    assert hardened.corrections(dark).mean() > 3 * dark.mean()


def test_a_target_like_the_source_leaves_the_model_as_it_is(classifier, source, scenes):
    hardened = harden(classifier, source, to=scenes[0][140:])
    assert hardened.report.fix == "no change" and "nothing is needed" in hardened.report.verdict[0]
    assert torch.equal(hardened(scenes[0]), classifier(scenes[0]))


def test_the_source_can_be_kept_working(classifier, source, target, accuracy):
    hardened = harden(classifier, source, to=target, keep_source=True)
    assert accuracy(hardened, lamp) > 0.85 and accuracy(hardened) >= accuracy(classifier) - 0.03


def test_without_a_target_a_model_withstands_a_light_that_it_was_not_shown(classifier, source, accuracy):
    hardened = harden(classifier, source)
    assert hardened.report.against == ["camera"]
    assert (
        accuracy(hardened, lamp) > accuracy(classifier, lamp) + 0.2
        and accuracy(hardened) >= accuracy(classifier) - 0.05
    )


def test_a_plain_function_gets_a_colour_map_that_exports_as_a_cube(classifier, source, target, accuracy, tmp_path):
    def function(images):
        return classifier(images)

    hardened = harden(function, source, to=target)
    assert accuracy(hardened, lamp) > 0.8
    assert "LUT_3D_SIZE" in hueproof.export(hardened, tmp_path / "fix.cube").read_text()
    with pytest.raises(InputError, match="no batch norms"):
        harden(function, source, to=target, method="norms")


def test_a_segmenter_is_hardened_without_labels_and_exported(source, target, scenes, tmp_path):
    torch.manual_seed(0)
    segmenter = small_network(4)
    for _ in range(30):
        segmenter(source[0][:64])  # gives the norms their statistics
    segmenter.eval()
    fresh = scenes[0][170:]
    hardened = harden(segmenter, source[0], to=target, keep_source=True)
    before, after = (
        (model(lamp(fresh)).argmax(1) == segmenter(fresh).argmax(1)).float().mean() for model in (segmenter, hardened)
    )
    assert 1 - after < 0.5 * (1 - before)
    exported = hueproof.load(hueproof.export(hardened, tmp_path / "model.onnx"))
    larger = nn.functional.interpolate(lamp(fresh[:2]), (70, 101), mode="bilinear")
    torch.testing.assert_close(exported(larger), hardened(larger), atol=2e-3, rtol=0)


def test_the_forecast_is_near_the_real_score_and_checks_itself(classifier, source, scenes, accuracy):
    target = lamp(scenes[0][140:])
    blind = audit(classifier, source, to=target, probes="grey")
    assert blind.verdict == "harm" and blind.target.measured is None
    assert blind.target.predicted == pytest.approx(accuracy(classifier, lamp), abs=0.15)
    checked = audit(classifier, source, to=(target, scenes[1][140:]), probes="grey").target
    assert checked.predicted == blind.target.predicted and checked.within
    assert checked.measured == pytest.approx(float((classifier(target).argmax(1) == scenes[1][140:]).float().mean()))


def shelf(images):
    return Shelf(hueproof.load_data(images).whole(), None)


def test_resemblance_prefers_the_true_fix_even_if_the_target_shows_other_things(classifier, source, scenes):
    images, labels = scenes[0][140:], scenes[1][140:]
    model = hueproof.load(classifier)
    resemblance = Resemblance(model, shelf(source[0]), shelf(images[labels < 3] * 0.5))

    def rating(gain):
        return resemblance(model.replace(corrections=[ColorMap(matrix=gain * torch.eye(3, 4))]))

    assert max((1.0, 1.4, 2.0, 2.8, 4.0), key=rating) == 2.0
    assert not Resemblance(hueproof.load(lambda images: classifier(images)), shelf(source[0]), shelf(images))


def test_light_that_varies_is_levelled_and_the_fix_is_stored_and_exported(classifier, source, scenes, tmp_path):
    images, labels = scenes
    target = lamp(images[140:]) * (0.5 * torch.randn(100, 1, 1, 1) - 1).exp().clamp_max(1)
    hardened = harden(classifier, source, to=target[:50], out=tmp_path / "run")
    one_map = harden(classifier, source, to=target[:50], method="color-map")
    levelled, unlevelled = ((model(target[50:]).argmax(1) == labels[190:]).sum() for model in (hardened, one_map))
    assert hardened.report.fix.startswith("an exposure for each picture") and levelled > unlevelled
    assert torch.equal(hueproof.load(tmp_path / "run", base=classifier)(target), hardened(target))
    exported = hueproof.load(hueproof.export(hardened, tmp_path / "model.onnx"))
    torch.testing.assert_close(exported(target[:4]), hardened(target[:4]), atol=5e-3, rtol=0)


def test_casts_are_drawn_only_within_the_ranges():
    grey = torch.full((200, 3, 4, 4), 0.5)
    others = "tint=0,exposure=0,tone=0,contrast=0,channel-mix=0,low-light=0,noise=0,jpeg=0"
    warm = NamedShifts.of(["camera"], f"white-balance=100..200,{others}")(grey, torch.Generator().manual_seed(0))
    assert (warm[:, 0] >= warm[:, 2]).all() and (warm[:, 0] > warm[:, 2] + 0.05).float().mean() > 0.7
    plain = NamedShifts.of(["camera"], f"white-balance=0,{others}")(grey, torch.Generator().manual_seed(0))
    torch.testing.assert_close(plain, grey, atol=1 / 255, rtol=0)


def test_moved_norms_undo_a_gain_exactly_and_ignore_chance(classifier, source):
    network = copy.deepcopy(classifier)
    network[0][0].padding_mode = "replicate"
    images = hueproof.data.to_float(hueproof.data.to_bytes(source[0]) // 4 * 4)
    with torch.no_grad():
        fitter = NormFitter(hueproof.load(network), shelf(images))
        error = (fitter.fit([], shelf(images / 4))(images / 4) - network(images)).norm() / network(images).norm()
        assert error < 0.1 < (network(images / 4) - network(images)).norm() / network(images).norm()
        moved = fitter.fit([], shelf(images[:20]))
        assert (moved(images) - network(images)).norm() < 0.1 * network(images).norm()


@pytest.mark.parametrize(
    ("build", "last"),
    [
        (lambda: timm.create_model("resnet10t"), "layer"),
        (lambda: timm.create_model("test_vit", img_size=64), "blocks."),
        (lambda: torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None), "backbone."),
    ],
    ids=["resnet", "transformer", "detector"],
)
def test_the_early_layers_of_any_network_are_found_and_run_alone(build, last):
    network = build().eval()
    images = torch.rand(1, 3, 64, 64)
    layers = find_early_layers(network, images)
    assert layers.taps[-1].startswith(last) and 0.4 < layers.multiply_adds / layers.total_multiply_adds < 0.8
    seen = []
    network.get_submodule(layers.taps[-1]).register_forward_hook(lambda _, __, output: seen.append(output.clone()))
    with torch.no_grad():
        network(images)
        np.testing.assert_array_equal(early_features(network, layers, images)[-1], seen[0])
