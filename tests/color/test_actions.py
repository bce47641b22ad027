import numpy as np
import ot
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.transforms.v2.functional import adjust_hue

from hueproof import InputError, color
from hueproof.color import ACTIONS, ColorGroup, Jitter, Symmetry, shift_hue
from hueproof.color.statistics import hue_distance

angles = st.floats(-1000, 1000, width=32)


@given(st.floats(-180, 180), st.integers(1, 40))
def test_shift_hue_equals_torchvision(degrees, width):
    images = torch.rand(2, 3, 5, width)
    torch.testing.assert_close(shift_hue(images, degrees), adjust_hue(images, degrees / 360), atol=1e-5, rtol=0)


@given(angles, angles)
def test_turns_add_up(first, second):
    images = torch.rand(3, 6, 7)
    torch.testing.assert_close(
        shift_hue(shift_hue(images, first), second), shift_hue(images, first + second), atol=1e-5, rtol=0
    )


def test_one_angle_for_each_image_and_bytes():
    images, degrees = torch.randint(256, (3, 3, 120, 131), dtype=torch.uint8), torch.tensor([0.0, 120.0, 33.0])
    turned = shift_hue(images, degrees)
    assert torch.equal(turned[0], images[0]) and torch.equal(turned[1], images[1].roll(1, 0))
    assert (turned[2] - 255 * shift_hue(images[2] / 255, 33)).abs().max() <= 0.501


def test_gradients_reach_the_angle():
    images, degrees = torch.rand(2, 3, 2, 2, dtype=torch.float64), torch.tensor([20.0, -75.0], dtype=torch.float64)
    assert torch.autograd.gradcheck(shift_hue, (images.requires_grad_(), degrees.requires_grad_()))


@pytest.mark.parametrize(
    ("images", "degrees", "cause"),
    [
        (torch.rand(3, 8, 8) * 255, 10, "divide"),
        (torch.randn(3, 8, 8), 10, "normalised"),
        (torch.full((3, 2, 2), torch.nan), 10, "NaN"),
        (torch.rand(8, 8, 3), 10, "shaped"),
        (torch.rand(2, 3, 8, 8), torch.zeros(3), "one for each"),
        (torch.rand(3, 8, 8), float("nan"), "finite"),
    ],
)
def test_bad_input_is_refused(images, degrees, cause):
    with pytest.raises(InputError, match=cause):
        shift_hue(images, degrees)


@pytest.mark.parametrize("name", list(ACTIONS))
def test_every_action(name, photos):
    action = ACTIONS[name]
    torch.testing.assert_close(action(photos, 0.0), photos, atol=3e-4, rtol=0)
    amounts = torch.tensor([0.4, -0.3, 0.2, 0.7]) * max(action.bounds[::-1], key=abs)
    shifted = action(photos, amounts)
    assert shifted.min() >= -1e-6 and shifted.max() <= 1 + 1e-6 and (shifted - photos).abs().max() > 0.02
    torch.testing.assert_close(shifted[3], action(photos[3], float(amounts[3])), atol=1e-4, rtol=0)
    greys = torch.tensor([0.0, 0.5, 1.0]).expand(3, 1, 3).clone().requires_grad_()
    assert torch.autograd.grad(action(greys, float(amounts[0])).sum(), greys)[0].isfinite().all()


def test_actions_do_what_their_names_say(photos):
    hue, saturation, value = color.rgb_to_hsv(photos).unbind(1)
    added = color.hsv_to_rgb(torch.stack([hue, (saturation + 0.2 * (saturation > 0)).clamp(0, 1), value], 1))
    torch.testing.assert_close(ACTIONS["sat"](photos, 0.2), added, atol=1e-4, rtol=0)
    darker = color.hsv_to_rgb(torch.stack([hue, saturation, (value - 0.2).clamp(0, 1)], 1))
    torch.testing.assert_close(ACTIONS["val"](photos, -0.2), darker, atol=1e-4, rtol=0)
    torch.testing.assert_close(color.rgb_to_linear(ACTIONS["exposure"](photos, -1)), color.rgb_to_linear(photos) / 2)
    lightness = [color.rgb_to_lab(images)[:, 0] for images in (photos, ACTIONS["iso-hue"](photos, 150))]
    torch.testing.assert_close(*lightness, atol=0.01, rtol=0)
    torch.testing.assert_close(ACTIONS["rgb-hue"](photos, 120), shift_hue(photos, 120))


def test_jitter_is_drawn_for_each_image_within_its_bounds():
    jitter = Jitter({"hue": 30, "sat": (-0.1, 0.4), "val": 0})
    drawn = jitter.draw(500, torch.Generator().manual_seed(0))
    assert set(drawn) == {"hue", "sat"} and -30 <= drawn["hue"].min() < -25 and 0.35 < drawn["sat"].max() <= 0.4
    same = torch.rand(1, 3, 4, 4).expand(2, -1, -1, -1)
    assert not torch.allclose(*jitter(same))


@pytest.mark.parametrize(
    "name",
    ["none", "hue3", "hue", "hue:equivariant+sat3", "lab-hue4", "val5:-0.5..1", "hue3+sat3:hsv:filters", "wb+sat+hue"],
)
def test_symmetry_names_round_trip(name):
    assert Symmetry.of(name).name == name == Symmetry.of(f" {name.upper()} ").name


@pytest.mark.parametrize(
    "name",
    ["", "hue0", "hue-3", "hue999", "val", "huee", "hue3+hue4", "hue3:0..1", "sat1", "hue5:filters", "sat3:1..0"],
)
def test_bad_symmetries_are_refused(name):
    with pytest.raises(InputError):
        Symmetry.of(name)


def test_a_range_sets_what_the_lift_sees():
    grey = torch.full((3, 1, 1), 0.25)
    assert ColorGroup.of("val3:-0.5..0.5").shift_images(grey)[:, 0].flatten().tolist() == [0.75, 0.25, 0.0]


@given(st.integers(0, 1000))
def test_hue_distance_equals_optimal_transport(seed):
    first, second = np.random.default_rng(seed).dirichlet(np.full(24, 0.3), 2)
    apart = np.abs(np.arange(24)[:, None] - np.arange(24)) * 15.0
    for circular, costs in ((False, apart), (True, np.minimum(apart, 360 - apart))):
        assert hue_distance(torch.tensor(first), torch.tensor(second), circular) == pytest.approx(
            ot.emd2(first, second, costs)
        )


@pytest.mark.parametrize("bounds", [{"hue": 0.1}, {"lab-hue": (-0.1, 0.05)}])
def test_a_hue_jitter_in_fractions_of_a_turn_is_pointed_out(bounds):
    with pytest.warns(UserWarning, match="0.1° does nothing visible.*36°"):
        Jitter(bounds)


@pytest.mark.parametrize("bounds", [-5, (3, 1), "20", (1, 2, 3), float("nan"), None])
def test_bad_jitter_is_refused(bounds):
    with pytest.raises(InputError, match="low to high"):
        Jitter({"hue": bounds})


def test_jitter_gives_each_image_its_own_noise():
    first, second = Jitter({"noise": (3, 3)})(torch.full((2, 3, 8, 8), 0.4))
    assert (first - second).abs().mean() > 0.003
