import dataclasses

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from hueproof import InputError
from hueproof.color import ACTIONS, CAMERA, FAMILIES, STAIN, expand_names, kelvin_to_mireds, parse_ranges

every_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@every_family
def test_draws_fill_the_ranges_and_leave_one_picture_in_five(family):
    amounts = family.draw(5000, seeded())
    for name, (low, high) in family.ranges.items():
        drawn = amounts[name][amounts[name] != 0]
        assert low <= drawn.min() < low + 0.02 * (high - low)
        assert high - 0.02 * (high - low) < drawn.max() <= high
        assert ACTIONS[name].bounds[0] - 0.5 <= low < high <= ACTIONS[name].bounds[1]
    is_drawn = torch.stack([amounts[name] != 0 for name in family.ranges])
    assert is_drawn.any(0).float().mean() == pytest.approx(0.8, abs=0.02)
    assert (amounts["tint"] != 0).float().mean() == pytest.approx(0.4, abs=0.02)


def test_a_dark_frame_gets_no_more_darkness_or_noise():
    amounts = CAMERA.draw(2000, seeded())
    is_dark = amounts["low-light"] != 0
    assert is_dark.sum() > 300
    assert not any(amounts[name][is_dark].any() for name in ("exposure", "tone", "noise"))


@every_family
def test_calling_equals_drawing_and_applying_and_keeps_the_global_generator(family, photos):
    pictures = photos.repeat(3, 2, 1, 1, 1)
    state = torch.get_rng_state()
    amounts = family.draw(pictures.shape[:-3], seeded())
    together = family.apply(pictures, amounts)
    assert torch.equal(family(pictures, seeded()), together)
    assert torch.equal(torch.get_rng_state(), state)
    for place in range(8):
        alone = family.apply(pictures[1, place], {name: rows[1, place] for name, rows in amounts.items()})
        assert torch.equal(alone, together[1, place])
    assert torch.equal(dataclasses.replace(family, p=0)(pictures), pictures)
    assert torch.equal(family.apply(photos, dict.fromkeys(family.ranges, 0.0)), photos)


def test_each_picture_has_its_own_noise():
    noisy = dataclasses.replace(CAMERA, ranges={"noise": (3.0, 3.0)}, p=1.0)
    first, second = noisy(torch.full((2, 3, 40, 40), 0.4)).flatten(1)
    assert abs(torch.corrcoef(torch.stack([first, second]))[0, 1]) < 0.1


@every_family
def test_gradients_are_finite_on_black_and_white(family):
    pictures = torch.tensor([0.0, 0.5, 1.0]).repeat(40, 3, 2, 1).requires_grad_()
    (gradient,) = torch.autograd.grad(family(pictures, seeded()).sum(), pictures)
    assert gradient.isfinite().all()


class CountLaunches(TorchDispatchMode):
    launches = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        self.launches += isinstance(result, torch.Tensor) and result.is_meta and not operation.is_view
        return result


@every_family
def test_another_device_gets_a_batch_in_few_launches(family):
    pictures = torch.empty(64, 3, 32, 32, device="meta")
    with CountLaunches() as counter:
        assert family(pictures, seeded()).is_meta
    assert 10 < counter.launches < 100


def test_ranges_are_set_by_text_or_by_mapping():
    by_text = CAMERA.with_ranges(
        " Exposure = −2..1 stops, white_balance=2800..7500K, jpeg=0, tint=0.2, noise=2, low-light=4,"
    )
    assert by_text.ranges["white-balance"] == (kelvin_to_mireds(7500), kelvin_to_mireds(2800))
    assert [by_text.ranges[name] for name in ("exposure", "tint", "noise", "low-light")] == [
        (-2, 1),
        (-0.2, 0.2),
        (0, 2),
        (-4, 0),
    ]
    assert "jpeg" not in by_text.draw(3)
    assert by_text.ranges["tone"] == CAMERA.ranges["tone"]
    overrides = {
        "exposure": (-2, 1),
        "white-balance": "7500K..2800K",
        "jpeg": 0,
        "tint": 0.2,
        "noise": 2,
        "low-light": -4,
    }
    assert CAMERA.with_ranges(overrides) == by_text
    assert CAMERA.with_ranges(None) == CAMERA
    assert parse_ranges("jpeg=40Q,hue=-10..20°") == {"jpeg": (0, 60), "hue": (-10, 20)}


def test_a_family_without_parts_changes_nothing(photos):
    assert torch.equal(STAIN.with_ranges(dict.fromkeys(STAIN.ranges, 0))(photos), photos)


@pytest.mark.parametrize(
    ("ranges", "cause"),
    [
        ("exposure", "NAME=LOW..HIGH"),
        ("exposure=-2,1", "NAME=LOW..HIGH"),
        ("exposur=-2..1", "Did you mean 'exposure'"),
        ("eosin=-1..1", "unknown part of camera"),
        ("exposure=1..-2", "low to high"),
        ("exposure=-2..1K", "unit is stops"),
        ("exposure=nan..1", "LOW..HIGH"),
        ("exposure=1..2..3", "LOW..HIGH"),
        ("exposure=1,exposure=2", "twice"),
        ("white-balance=2800..7500", "for Kelvin, write"),
        ("white-balance=0..7500K", "from 1000 to"),
        ("low-light=0..5", "within -16..0"),
        ("jpeg=0..150", "within 0..99"),
        ("jpeg=120Q", "within 0..99"),
        ({"exposure": (1, 2, 3)}, "pair of numbers"),
        ({"exposure": (0, float("inf"))}, "finite"),
    ],
)
def test_bad_ranges_are_refused(ranges, cause):
    with pytest.raises(InputError, match=cause):
        CAMERA.with_ranges(ranges)


@pytest.mark.parametrize(
    ("amounts", "cause"),
    [({"hue": 3.0}, "unknown part"), ({"tone": float("nan")}, "finite"), ({"tone": torch.ones(3)}, "one for each")],
)
def test_bad_amounts_are_refused(amounts, cause, photos):
    with pytest.raises(InputError, match=cause):
        CAMERA.apply(photos, amounts)


def test_names_expand_once_and_in_order():
    assert expand_names(" WB, tint,,value") == ["temperature", "tint", "val"]
    assert expand_names(["camera", "stain"]) == list(CAMERA.ranges | STAIN.ranges)
    assert expand_names("wb,saturation,stain", keep=["wb", "sat", "stain"]) == ["wb", "sat", "stain"]
    assert expand_names("camera", keep=["exposure"]) == list(CAMERA.ranges)
    with pytest.raises(InputError, match="unknown probe 'gray'"):
        expand_names("gray", kind="probe")
    with pytest.raises(InputError, match="at least one"):
        expand_names(" , ")
