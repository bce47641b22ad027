import colorsys
import dataclasses
import itertools

import numpy as np
import pytest
import torch
from matplotlib.colors import XKCD_COLORS
from PIL import Image, ImageColor

import hueproof
from hueproof import colors
from hueproof.object_colors import basic_names


def answers(flat_colours):
    return [each.answer for each in colors.predict([Image.new("RGB", (8, 8), colour) for colour in flat_colours])]


@pytest.mark.parametrize(
    ("name", "hues", "saturations", "values"),
    [
        ("red", (0, 4, 355), (0.85, 1), (0.6, 0.8, 1)),
        ("orange", (22, 28, 34), (0.8, 1), (0.9, 1)),
        ("brown", (22, 28, 34), (0.6, 1), (0.35, 0.5)),
        ("yellow", (50, 55, 60), (0.6, 1), (0.9, 1)),
        ("green", range(85, 150, 15), (0.5, 1), (0.4, 0.7, 1)),
        ("blue", range(195, 241, 5), (0.7, 0.85, 1), (0.5, 0.65, 0.8, 1)),
        ("purple", (272, 280, 288), (0.6, 1), (0.4, 0.6, 0.85)),
        ("pink", (320, 330), (0.3, 0.6, 0.85), (0.9, 1)),
    ],
)
def test_a_grid_of_flat_hues(name, hues, saturations, values):
    grid = [colorsys.hsv_to_rgb(h / 360, s, v) for h, s, v in itertools.product(hues, saturations, values)]
    assert set(answers(tuple(round(255 * channel) for channel in rgb) for rgb in grid)) == {name}


def test_greys_go_from_black_to_white():
    found = colors.predict([Image.new("RGB", (8, 8), (level,) * 3) for level in range(0, 256, 5)])
    steps = [name for name, _ in itertools.groupby(each.colors[0].name for each in found)]
    assert steps == ["black", "grey", "silver", "white"]


def test_the_surveys_own_colours_get_their_names():
    names = [name for name in basic_names.SHADES if f"xkcd:{name}" in XKCD_COLORS]
    assert len(names) == 13
    assert answers(XKCD_COLORS[f"xkcd:{name}"] for name in names) == names


def test_survey_colours_that_have_no_vote_get_their_names(monkeypatch):
    survey = basic_names._survey()
    monkeypatch.setattr(basic_names, "_voters", basic_names._voters.__wrapped__)  # without its cache
    right = []
    for fold in range(5):
        voting = [colour for number, colour in enumerate(survey) if number % 5 != fold]
        monkeypatch.setattr(basic_names, "_survey", voting.copy)
        names, digits = zip(*survey[fold::5], strict=True)
        found = colors.predict([Image.new("RGB", (8, 8), f"#{each}") for each in digits], method="mean")
        right += [each.colors[0].name == name for each, name in zip(found, names, strict=True)]
    assert len(right) > 450 and np.mean(right) > 0.93


def test_a_shaded_thing_is_named_by_its_paint_and_a_flat_one_as_it_is():
    down, across = np.mgrid[-1:1:64j, -1:1:64j]
    light = np.where(down**2 + across**2 < 0.9, 0.62 + 0.3 * np.sin(4 * down + across), 0.15)
    ball = colors.predict([torch.tensor(light).float().expand(3, -1, -1)])[0].colors[0]
    (flat,) = colors.predict([Image.new("RGB", (8, 8), ImageColor.getrgb(ball.hex))])
    assert (ball.name, flat.answer) == ("white", "silver")


def test_a_black_thing_does_not_take_the_colour_of_a_detail():
    pixels = np.full((48, 48, 3), 200.0)
    pixels[4:46, 6:42] = np.random.default_rng(0).uniform(0, 40, (42, 36, 1))
    pixels[20:28, 18:30] = (75, 55, 47)
    (found,) = colors.predict([pixels.astype(np.uint8)])
    assert found.answer == "black"


def test_real_cars(real_data):
    cars = hueproof.load_data(real_data / "vcor").splits["train"].sample(500, proportional=True)
    merged = tuple({"tan": "beige", "gold": "yellow"}.get(name, name) for name in cars.classes)
    assert colors.score(None, dataclasses.replace(cars, classes=merged)).accuracy > 0.75
