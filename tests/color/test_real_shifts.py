import io

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from hueproof import color, load_data
from hueproof.color import ACTIONS, CAMERA, camera

ONE_PASS = 1 / 30 / 255  # how close a compiled loop is promised to be


def test_a_cast_has_the_colour_of_its_light():
    """Grey under a 2856 K lamp, whose chromaticity the CIE publishes as illuminant A, against daylight at 5500 K."""
    lamp = np.array([0.4476, 0.4074, 0.1450])
    daylight = np.array([0.3324, 0.3474, 0.3202])
    raw = camera.RAW_FROM_XYZ @ lamp / (camera.RAW_FROM_XYZ @ daylight)
    expected = np.array(camera.LINEAR_FROM_RAW) @ (raw / raw[1]) ** camera.RENDERING_GAMMA
    grey = color.linear_to_rgb(torch.full((3, 1, 1), 0.1))
    cast = color.rgb_to_linear(ACTIONS["white-balance"](grey, color.kelvin_to_mireds(2856))).flatten()
    np.testing.assert_allclose(cast / 0.1, expected, rtol=0.15)
    assert cast[0] > cast[1] > cast[2]


@pytest.mark.parametrize(("name", "amount"), [("white-balance", 40), ("tone", 0.7), ("contrast", -0.5)])
def test_amounts_add_up(name, amount, photos):
    action = ACTIONS[name]
    muted = photos * 0.3 + 0.3
    torch.testing.assert_close(
        action(action(muted, amount), amount), action(muted, 2 * amount), atol=2 * ONE_PASS, rtol=0
    )
    torch.testing.assert_close(action(action(muted, amount), -amount), muted, atol=2 * ONE_PASS, rtol=0)


def test_curves_and_mixing_do_what_they_say(photos):
    torch.testing.assert_close(
        ACTIONS["tone"](photos, 1.0), torch.sigmoid(photos.logit() + np.log(2)), atol=1e-4, rtol=0
    )
    torch.testing.assert_close(ACTIONS["contrast"](photos, -1.0), (photos + camera.MID_GREY) / 2, atol=1e-4, rtol=0)
    light = color.rgb_to_linear(photos)
    mixed = color.linear_to_rgb(0.8 * light + 0.1 * light.roll(1, 1) + 0.1 * light.roll(2, 1))
    torch.testing.assert_close(ACTIONS["channel-mix"](photos, 0.2), mixed, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["exposure", "tint"])
def test_a_part_of_the_camera_equals_its_action(name, photos):
    torch.testing.assert_close(CAMERA.apply(photos, {name: -0.8}), ACTIONS[name](photos, -0.8), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("name", "stain"), [("haematoxylin", (0.65, 0.70, 0.29)), ("eosin", (0.07, 0.99, 0.11))])
def test_one_stain_changes_by_the_law_of_beer_and_lambert(name, stain):
    def seen(density):
        return torch.tensor(np.exp(-density), dtype=torch.float32).view(3, 1, 1)

    both = 0.6 * np.array([0.65, 0.70, 0.29]) + 0.6 * np.array([0.07, 0.99, 0.11])
    one = 0.6 * np.array(stain)
    turned = Rotation.from_rotvec(np.full(3, 25 / 3**0.5), degrees=True).apply(one)
    torch.testing.assert_close(ACTIONS[name](seen(both), 1.0), seen(both + one), atol=1e-4, rtol=0)
    torch.testing.assert_close(ACTIONS[f"{name}-hue"](seen(both), 25.0), seen(both - one + turned), atol=1e-4, rtol=0)


@pytest.mark.parametrize("quality", [10, 45, 80])
@pytest.mark.parametrize("size", [(48, 48), (37, 21)])
def test_jpeg_is_close_to_libjpeg(quality, size, photos):
    originals = (photos[..., : size[0], : size[1]] * 255).round().to(torch.uint8)
    expected = []
    for original in originals:
        file = io.BytesIO()
        Image.fromarray(original.permute(1, 2, 0).numpy()).save(file, "JPEG", quality=quality)
        expected.append(np.array(Image.open(file)))
    real = torch.tensor(np.array(expected)).permute(0, 3, 1, 2).float()
    ours = CAMERA.apply(originals, {"jpeg": 100.0 - quality})
    assert (ours - real).abs().mean() < 0.3 * (originals - real).abs().mean()


def test_noise_is_white_and_has_the_sensors_covariance():
    light = 0.2
    grey = color.linear_to_rgb(torch.full((3, 200, 300), light))
    noise = color.rgb_to_linear(ACTIONS["noise"](grey, 2.0)) - light
    variance = (4**2 - 1) * camera.READ_VARIANCE + (4 - 1) * camera.SHOT_VARIANCE * light
    np.testing.assert_allclose(noise.flatten(1).cov() / variance, camera.NOISE_COVARIANCE, atol=0.06)
    for dim in (1, 2):
        assert abs((noise * noise.roll(1, dim)).mean() / noise.var()) < 0.02


@pytest.mark.parametrize(("name", "amount"), [("noise", 3.0), ("low-light", -4.0), ("jpeg", 60.0)])
def test_a_bare_action_is_repeatable_in_any_batch(name, amount, photos):
    state = torch.get_rng_state()
    assert torch.equal(ACTIONS[name](photos, amount)[2], ACTIONS[name](photos[2], amount))
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("name", "amount", "text"),
    [
        ("white-balance", color.kelvin_to_mireds(2850), "an amber cast from a 2850 K light"),
        ("white-balance", color.kelvin_to_mireds(7500), "a blue cast from a 7500 K light"),
        ("white-balance", -color.kelvin_to_mireds(2850), "a blue cast from a 2850 K setting"),
        ("exposure", -1, "exposure at −1 stop"),
        ("hue", 30, "HSV hue turn at +30°"),
        ("jpeg", 70, "JPEG at quality 30"),
    ],
)
def test_amounts_are_spoken_in_a_photographers_units(name, amount, text):
    assert ACTIONS[name].describe(amount) == text


def test_only_stained_tissue_looks_like_he(photos):
    cells = torch.nn.functional.interpolate(torch.rand(4, 2, 16, 16), scale_factor=3, mode="bilinear")
    tissue = torch.exp(-torch.einsum("bshw,sc->bchw", cells, torch.tensor([[0.65, 0.7, 0.29], [0.07, 0.99, 0.11]])))
    glass = torch.full((9, 3, 48, 48), 0.95)
    assert color.looks_like_he(tissue)
    assert color.looks_like_he((torch.cat([tissue, glass]) * 255).to(torch.uint8))
    smooth_pink = tissue.mean((2, 3), keepdim=True) * torch.linspace(0.6, 1.2, 48).expand(48, 48)
    for other in (photos, color.rgb_to_grey(tissue), smooth_pink, glass, glass[:0]):
        assert not color.looks_like_he(other)


@pytest.mark.parametrize("name", ["mitoses", "flowers102", "imagenet_val", "coco", "camvid/dusk", "vcor"])
def test_real_pictures_look_like_he_only_if_they_are(name, real_data):
    def answer(_, image):
        return color.looks_like_he(torch.from_numpy(np.array(image)).permute(2, 0, 1))

    answers = list(load_data(real_data / name).whole().sample(40, 0).map(answer))
    assert np.mean(answers) == pytest.approx(float(name == "mitoses"), abs=0.05)
