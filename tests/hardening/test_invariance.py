import json

import numpy as np
import pytest
import torch

import hueproof
from hueproof import InputError, harden, nn
from hueproof.color import shift_hue
from hueproof.hardening.verdict import Comparison, hurts
from hueproof.tasks.statistics import paired_hits_interval


def test_hardening_restores_a_model_that_needs_its_usual_hue(red_shape_reader, red_by_shape, photos, tmp_path):
    hardened = harden(red_shape_reader, red_by_shape, against="hue", out=tmp_path)
    report = hardened.report
    assert (report.fitted_on, report.before.pictures, report.hurts) == (36, 24, False)
    assert report.before.sweeps["hue"].worst <= 0.6 and report.after.sweeps["hue"].worst == 1
    assert json.loads((tmp_path / "hardening.json").read_text())["after"]["accuracy"] == 1
    assert nn.invariance_error(hardened, "hue", photos, [17, 133.3, -80]) < 1e-4
    with pytest.raises(InputError, match="--base"):
        hueproof.load(tmp_path)
    assert torch.equal(hueproof.load(tmp_path, base=red_shape_reader)(photos), hardened(photos))


def test_it_takes_one_pass(red_shape_reader, red_by_shape, photos):
    hardened, seen = harden(red_shape_reader, red_by_shape, against="wb,hue", limit=2), []
    red_shape_reader.register_forward_hook(lambda _, inputs, __: seen.append(len(inputs[0])))
    hardened(photos)
    assert seen == [len(photos)]


@pytest.mark.parametrize(("against", "action"), [("exposure", "exposure"), ("wb", "temperature")])
def test_light(against, action, red_shape_reader, red_by_shape, photos):
    hardened = harden(red_shape_reader, red_by_shape, against=against)
    assert hardened.report.after.sweeps[action].mean >= hardened.report.before.sweeps[action].mean
    assert nn.invariance_error(hardened, action, photos * 0.6, [-1.5, 1]) < 1e-3


@pytest.mark.parametrize("labelled", [True, False])
def test_it_says_when_colour_is_the_label(labelled, colour_reader, by_colour, caplog):
    report = harden(colour_reader, by_colour if labelled else sorted(by_colour.glob("*/*.png")), against="hue").report
    assert report.verdict[0].startswith("Do not ship")
    assert report.hurts and "colour is the label" in report.verdict[-1] and "colour is the label" in caplog.text


def test_an_orbit_averages_the_outputs(shape_run, by_shape, photos, tmp_path):
    harden(shape_run.folder, by_shape, orbit=4, out=tmp_path, limit=2)
    expected = torch.stack([shape_run.model(shift_hue(photos, 90 * k)) for k in range(4)]).mean(0)
    torch.testing.assert_close(hueproof.load(tmp_path)(photos), expected, atol=1e-4, rtol=0)


def test_a_fine_tune_moves_a_copy_towards_the_original_answers(shape_run, by_shape):
    original, images = shape_run.model, torch.stack([hueproof.read_image(path) for path in by_shape.glob("*/*.png")])
    before = original(images)
    frozen, tuned = (harden(original, by_shape, against="exposure,wb", finetune=epochs, limit=2) for epochs in (0, 20))
    misses = [(model(images).softmax(1) - before.softmax(1)).abs().mean() for model in (frozen, tuned)]
    assert misses[1] < misses[0] and torch.equal(original(images), before)


def test_refusals(shape_reader, by_shape):
    for options in (
        {"against": "glare"},
        {"against": "wb", "orbit": 3},
        {"against": "camera", "finetune": 1},
        {"orbit": 1},
        {"keep_source": True},
        {"method": "norms"},
        {"ranges": "eosin=1"},
        {"against": "hue", "method": "distil"},
        {"to": by_shape, "against": "hue"},
    ):
        with pytest.raises(InputError):
            harden(shape_reader, by_shape, **options)
    with pytest.raises(InputError, match="at least 8"):
        harden(shape_reader, sorted(by_shape.glob("*/*.png"))[:3])


def test_hue_stays_exact_beside_other_shifts(red_shape_reader, red_by_shape, photos):
    hardened = harden(red_shape_reader, red_by_shape, against="wb,sat,hue", limit=2)
    assert nn.invariance_error(hardened, "hue", photos, [17, 180]) < 1e-3


@pytest.mark.parametrize(("pictures", "after", "labelled"), [(100, 0.78, True), (5, 0.6, True), (100, 0.75, False)])
def test_a_large_loss_hurts_even_without_labels_or_on_few_pictures(pictures, after, labelled):
    hits = np.arange(pictures) < after * pictures
    low, high = paired_hits_interval(np.ones(pictures, bool), hits)
    unshifted = Comparison("", "accuracy" if labelled else "agreement", pictures, 1.0, after, (-high, -low))
    assert hurts(unshifted, kept=after)


def test_the_callers_random_numbers_are_left_alone(shape_run, by_shape):
    state = torch.get_rng_state()
    harden(shape_run.folder, by_shape, finetune=1, limit=2)
    assert torch.equal(torch.get_rng_state(), state)
