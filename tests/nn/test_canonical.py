import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hueproof import InputError, nn
from hueproof.color import ACTIONS, CANONICAL_FORMS, rgb_to_linear, shift_hue
from hueproof.color.canonical import exact_actions


def balanced_pictures():
    red, rows, columns = torch.tensor([0.8, 0.2, 0.2]).view(3, 1, 1), torch.arange(32)[:, None], torch.arange(32)
    turns = [
        180 * (columns >= 16),
        180 * (rows >= 16),
        180 * ((rows + columns) % 2),
        120 * (columns % 3),
        columns * 11.25,
    ]
    painted = [
        shift_hue(red.expand(32, 32, 3, 1, 1), turn.expand(32, 32).float())[..., 0, 0].permute(2, 0, 1)
        for turn in turns
    ]
    speck = torch.full((3, 32, 32), 0.5)
    speck[:, :1, :1] = red
    return torch.stack([*painted, speck, torch.rand(32, 32).expand(3, -1, -1), torch.zeros(3, 32, 32)])


@given(st.floats(-360, 360))
def test_canonical_hue_on_photos_greys_and_balanced_hues(photos, degrees):
    for images in (photos, balanced_pictures()):
        canonical = nn.Canonical("hue")
        torch.testing.assert_close(canonical(shift_hue(images, degrees)), canonical(images), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("form", "action", "amount"),
    [
        ("exposure", "exposure", -2.5),
        ("wb", "temperature", 1.5),
        ("wb", "tint", -1.0),
        ("wb", "exposure", 1.0),
        ("sat", "sat-gain", -2.0),
        ("sat", "sat", 0.2),
        ("sat-gain", "sat-gain", 0.5),
        ("sat-power", "sat-power", 0.7),
    ],
)
def test_canonical_forms_are_exact_while_nothing_clips(form, action, amount, photos):
    muted = 0.25 + 0.3 * photos
    assert (ACTIONS[action](muted, amount) - muted).abs().mean() > 0.005
    assert nn.invariance_error(nn.Canonical(form), action, muted, [amount]) < 1e-4
    assert nn.Canonical(form)(balanced_pictures()).isfinite().all()


@pytest.mark.parametrize("form", CANONICAL_FORMS)
def test_normalised_pictures_and_bytes_are_refused(form, photos):
    with pytest.raises(InputError, match="normalised"):
        nn.Canonical(form)((photos - 0.45) / 0.225)
    with pytest.raises(InputError, match="255"):
        nn.Canonical(form)(photos * 255)


@pytest.mark.parametrize("form", CANONICAL_FORMS)
def test_any_leading_shape(form, photos):
    canonical = nn.Canonical(form)
    expected = canonical(photos)
    torch.testing.assert_close(canonical(photos[1]), expected[1])
    torch.testing.assert_close(canonical(photos.unflatten(0, (2, 2))), expected.unflatten(0, (2, 2)))
    assert canonical(photos[:0]).shape == photos[:0].shape


SMALL_SHIFTS = {"hue": 77, "sat": 0.05, "sat-gain": -0.5, "sat-power": 0.3, "exposure": -1, "temperature": 1, "tint": 1}


@pytest.mark.parametrize("names", list(itertools.combinations(CANONICAL_FORMS, 2)), ids="+".join)
def test_what_is_called_exact_behind_another_form_is(names, photos):
    front = torch.nn.Sequential(*map(nn.Canonical, names))
    for action in exact_actions(names):
        assert nn.invariance_error(front, action, 0.25 + 0.3 * photos, [SMALL_SHIFTS[action]]) < 1e-4, action


def test_hue_behind_white_balance_is_not_called_exact(photos):
    front = torch.nn.Sequential(nn.Canonical("wb"), nn.Canonical("hue"))
    assert nn.invariance_error(front, "hue", photos, [77]) > 1e-3
    assert "hue" not in exact_actions(["wb", "hue"])


@pytest.mark.parametrize("action", ["exposure", "sat-gain", "hue"])
def test_exposure_saturation_and_hue_compose_above_the_shadows(action, photos):
    front = torch.nn.Sequential(*map(nn.Canonical, ["exposure", "sat", "hue"]))
    assert nn.invariance_error(front, action, 0.15 + 0.8 * photos, [SMALL_SHIFTS[action]]) < 1e-4


def test_exposure_weights_of_format_1_keep_their_meaning_when_saved_again(photos):
    light = rgb_to_linear(photos)
    gain = 2**-0.9 / light.pow(6).mean((1, 2, 3), keepdim=True).pow(1 / 6)
    old = nn.Canonical("exposure")
    old.load_state_dict({"target": torch.tensor([-0.9])})
    again = nn.Canonical("exposure")
    again.load_state_dict(old.state_dict())
    torch.testing.assert_close(rgb_to_linear(again(photos)), (light * gain).clamp_max(1), atol=1e-5, rtol=1e-4)
    again.load_state_dict(nn.Canonical("exposure").state_dict())
    assert torch.equal(again(photos), nn.Canonical("exposure")(photos))
