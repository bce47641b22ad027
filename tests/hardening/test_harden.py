import json

import pytest
import torch

import hueproof
from hueproof import InputError, harden, nn
from hueproof.color import shift_hue


def test_hardening_restores_a_model_that_needs_its_usual_hue(red_shape_reader, red_by_shape, photos, tmp_path):
    hardened = harden(red_shape_reader, red_by_shape, out=tmp_path)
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


@pytest.mark.parametrize(("against", "action"), [("exposure", "exposure"), ("white-balance", "temperature")])
def test_light(against, action, red_shape_reader, red_by_shape, photos):
    hardened = harden(red_shape_reader, red_by_shape, against=against)
    assert hardened.report.after.sweeps[action].mean >= hardened.report.before.sweeps[action].mean
    assert nn.invariance_error(hardened, action, photos * 0.6, [-1.5, 1]) < 1e-3


@pytest.mark.parametrize("labelled", [True, False])
def test_it_says_when_colour_is_the_label(labelled, colour_reader, by_colour, caplog):
    report = harden(colour_reader, by_colour if labelled else sorted(by_colour.glob("*/*.png"))).report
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
    for options in ({"against": "glare"}, {"against": "wb", "orbit": 3}, {"finetune": 1}, {"orbit": 1}):
        with pytest.raises(InputError):
            harden(shape_reader, by_shape, **options)
    with pytest.raises(InputError, match="at least 8"):
        harden(shape_reader, sorted(by_shape.glob("*/*.png"))[:3])
