import csv
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageColor
from skimage.color import rgb2lab
from sklearn.metrics import roc_auc_score

from hueproof import InputError, colors
from hueproof.color import shift_hue
from hueproof.object_colors.candidates import ColorReader
from hueproof.object_colors.losses import ColorLoss, class_weights
from hueproof.object_colors.network import PaintDesign, PaintNetwork, rebuild
from hueproof.object_colors.objective import ColorObjective, fit_calibration

TINY = {"model": "cnn4", "size": 16, "epochs": 12, "batch_size": 16}


def painted(left, right=None, ground="#6e7864"):
    image = Image.new("RGB", (60, 40), ground)
    image.paste(left, (5, 6, 30, 36))
    image.paste(right or left, (30, 6, 55, 36))
    return image


def noisy(names, count, seed=0):
    """Objects with these colours, and their labels."""
    random, listed = np.random.default_rng(seed), list(names) * count
    pictures = [np.asarray(painted(*random.permutation(name.split("+")))) + random.normal(0, 9, 3) for name in listed]
    return [x.clip(0, 255).astype(np.uint8) for x in pictures], listed


def test_plain_colours_need_no_model():
    names = "black grey silver white red orange yellow green blue purple pink".split()  # noqa: SIM905
    found = colors.predict([painted(name) for name in names])
    assert [each.answer for each in found] == names
    for each, name in zip(found, names, strict=True):
        assert np.abs(np.subtract(ImageColor.getrgb(each.colors[0].hex), ImageColor.getrgb(name))).max() <= 3


@pytest.mark.parametrize("pair", [("red", "white"), ("black", "yellow"), ("blue", "green"), ("black", "white")])
def test_two_tone_objects_get_both_colours(pair):
    assert set(colors.predict([painted(*pair)])[0].answer.split("+")) == set(pair)


def test_shade_is_no_second_colour_and_doubt_is_an_answer():
    assert colors.predict([painted("#e02020", "#801212")])[0].answer == "red"
    palette = {"a": "#404040", "b": "#c0c0c0", "c": "#c0c0c1", "d": "#c0c1c0"}
    assert [x.answer for x in colors.predict([painted("#404040"), painted("#c0c0c0")], palette=palette)] == [
        "a",
        "unsure",
    ]


@given(st.integers(0, 999), st.integers(1, 6), st.sampled_from(["mean", "median"]))
def test_averages_match_numpy(seed, width, average):
    pixels = np.random.default_rng(seed).integers(0, 256, (3, width, 3), np.uint8)
    expected = rgb2lab(getattr(np, average)(pixels, (0, 1)) / 255)
    np.testing.assert_allclose(colors.average_color(Image.fromarray(pixels), average), expected, atol=0.03)


def test_the_studys_palettes_bin_by_their_edges():
    rgb = np.random.default_rng(0).random((500, 3))
    lab = torch.tensor(rgb2lab(rgb), dtype=torch.float32)
    a, b = ((lab[:, 1:] + 127.5) // (255 / 9)).long().T
    assert colors.load_palette("rgb8").index(lab).tolist() == ((rgb > 0.5) @ [4, 2, 1]).tolist()
    assert torch.equal(colors.load_palette("ab81").index(lab), 9 * a + b)
    assert torch.equal(colors.load_palette("lab810").index(lab), 81 * (lab[:, 0] // 10).long() + 9 * a + b)


def test_a_users_palette_and_names_stay_text(tmp_path):
    (tmp_path / "paints.csv").write_text("Name;Hex\n=1+1;#f00\n<script>;0000ff\n=1+1;#800000\n")
    painted("#800000").save(tmp_path / "@car.png")
    assert colors.predict(tmp_path, palette=tmp_path / "paints.csv", out=tmp_path / "out")[0].answer == "=1+1"
    (row,) = csv.DictReader((tmp_path / "out" / "colors.csv").read_text("utf-8-sig").splitlines())
    assert (row["answer"], row["hex"], round(float(row["L"]))) == ("'=1+1", "#800000", 26)
    score = colors.score(None, ([painted("blue")], ["<script>"]), palette=tmp_path / "paints.csv")
    assert score.accuracy == 1 and "<script>" not in colors.write_score(score, tmp_path / "score").read_text()
    (tmp_path / "paints.csv").write_text("name,hex\nnavy,80\nred,#f00")
    with pytest.raises(InputError, match="line 2"):
        colors.load_palette(tmp_path / "paints.csv")


def test_weights_and_soft_labels_have_the_studys_shapes():
    places = torch.tensor([0.0, 41.9, 500, 750, 1000])
    between = (places - places[:, None]).abs()
    a, b, c, d, e = (class_weights(between[:1], between, kind)[0] for kind in "abcde")
    assert [x[0] for x in (a, b, c, d)] == [0, 1, 0.5, 1] and (a[-1], b[-1]) == (1, 0)
    assert (b[1], e[-1]) == pytest.approx((math.exp(-0.5), 0.1))
    assert class_weights(between[3:4], between, "triple")[0, [0, 2, 3, 4]].tolist() == pytest.approx(
        [0.8, 0, 1, 0.8 / 3], abs=1e-5
    )
    logits = torch.zeros(1, 5, requires_grad=True)
    ColorLoss(between, True, soft_labels=41.9)(logits, torch.tensor([[0, 4]])).backward()
    assert (0.5 - logits.grad[0]).tolist() == pytest.approx([1, math.exp(-0.5), 0, 0, 1], abs=1e-5)


@pytest.mark.parametrize("degrees", [37, 120, -95])
def test_the_equivariant_head_follows_a_turn_of_pictures_and_classes(photos, degrees):
    network = PaintNetwork(PaintDesign("cnn4", 5, "equivariant")).eval()
    network.head.places.copy_(torch.rand(5, 3) * torch.tensor([1, 1, 6]))
    with torch.no_grad():
        before, unmoved = network(photos), network(shift_hue(photos, degrees))
        network.head.places[:, 2] += math.radians(degrees)
        torch.testing.assert_close(network(shift_hue(photos, degrees)), before, atol=1e-3, rtol=0)
    assert (unmoved - before).abs().max() > 0.3


def test_two_tone_training_gives_several_colours(tmp_path):
    names = "red", "blue", "white", "red+white", "blue+white"
    run = colors.train(noisy(names, 30), tmp_path / "run", **TINY, validation_fraction=0.2)
    score = colors.score(run.folder, noisy(names, 4, seed=1))
    assert run.classes == ["blue", "red", "white"] and score.all_colors_accuracy >= 0.9
    found = colors.predict([painted("blue", "white")], run.folder)[0].colors
    assert sorted(color.name for color in found) == ["blue", "white"]
    assert all(np.allclose(ImageColor.getrgb(color.hex), ImageColor.getrgb(color.name), atol=25) for color in found)


def test_bins_are_learned_from_derived_boxes_and_scored_as_scikit_learn_does(tmp_path):
    data = noisy(["#b02020", "#2040a0", "#d0d0d0"], 20)[0]
    run = colors.train(data, tmp_path / "run", **TINY, palette="lab810", weighting="triple", soft_labels=20.9)
    model, objects = colors.load_model(run.folder), colors.load_objects(data).pick(None)[1]
    score = colors.score(model, data)
    labels = model.palette.index(torch.cat(colors.box_colors(colors.with_color_boxes(objects)[0])))
    outputs = torch.cat([batch.logits for batch in ColorReader.of(model, None, None).read(objects)])
    assert score.auc == pytest.approx(roc_auc_score(np.eye(810)[labels].ravel(), outputs.ravel()), abs=1e-4)
    assert score.auc > 0.9 and "derived" in score.notes[0] and sum(score.lab_error.shares) == pytest.approx(1)


def test_calibration_finds_a_planted_temperature():
    true = 2 * torch.randn(4000, 6)
    labels = torch.multinomial(true.softmax(1), 1)
    assert fit_calibration(3 * true, labels, sigmoid=False).tolist() == pytest.approx([1 / 3, 0], abs=0.03)


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    data, settings = noisy(["red", "blue"], 12), TINY | {"epochs": 3, "head": "equivariant"}
    whole = colors.train(data, tmp_path / "whole", **settings)
    steps, forward = iter(range(3)), ColorObjective.forward
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(ColorObjective, "forward", lambda self, batch: (next(steps), forward(self, batch))[1])
        colors.train(data, tmp_path / "broken", **settings)
    resumed = colors.train(data, tmp_path / "broken", resume=True)
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)


def test_derived_boxes_lie_on_the_paint_and_drawn_ones_stay(tmp_path):
    painted("red").resize((180, 120), Image.Resampling.NEAREST).save(tmp_path / "car.png")
    pictures = colors.load_objects(tmp_path).pick(None)[1].pictures
    drawn = colors.Object(color_boxes=(colors.Box(0, 0, 5, 5),))
    objects = colors.Objects(pictures, [[colors.Object(), drawn, colors.Object(colors.Box(90, 10, 180, 120))]])
    completed, derived = colors.with_color_boxes(objects)
    assert derived == 2 and list(completed)[1] == drawn and list(completed)[2].color_boxes[0].left >= 90
    expected = rgb2lab(np.array([(255, 0, 0), (0x6E, 0x78, 0x64), (255, 0, 0)]) / 255)
    np.testing.assert_allclose(torch.cat(colors.box_colors(completed)), expected, atol=0.05)


def test_a_timm_backbone_ends_at_a_stride_of_16_and_opens_with_or_without_its_stage():
    network = PaintNetwork(PaintDesign("timm:test_convnext", 3))
    assert network.backbone(torch.rand(1, 3, 64, 64)).shape[-2:] == (4, 4)
    for stage in (network.design.stage, None):
        rebuild(model="timm:test_convnext", num_classes=3, stage=stage).load_state_dict(network.state_dict())


def test_a_model_that_learns_nothing_is_called_that(tmp_path):
    same = [painted("red")] * 40
    run = colors.train((same, ["red"] * 30 + ["blue"] * 10), tmp_path, **TINY | {"epochs": 1}, validation_fraction=0.2)
    assert "no better than always answering 'red', which gets 75.0%" in run.warnings[0]
