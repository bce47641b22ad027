import json
import shutil
import subprocess

import numpy as np
import pytest
import torch
from PIL import Image

from hueproof import InputError, drift
from hueproof.cli import main
from hueproof.color import CAMERA, ColorAction
from hueproof.data import to_bytes, to_float
from hueproof.drifting.color_fit import match_curves, match_moments
from hueproof.drifting.evidence import weigh_evidence
from hueproof.drifting.texture import fit_texture


def dusk(images):
    """None of the library's own actions: a gain and a power for each channel."""
    return torch.tensor([0.45, 0.55, 0.7]).view(3, 1, 1) * images ** torch.tensor([1.3, 1.2, 1.0]).view(3, 1, 1)


def test_a_drift_is_found_from_twenty_other_pictures_and_undone(scenes):
    images, _ = scenes
    shift = drift(images[:150], dusk(images[150:170]))
    fresh = images[170:]
    assert isinstance(shift, ColorAction) and shift.evidence.cause == "camera"
    assert "a blue cast" in shift.description and "exposure at −" in shift.description
    change = (dusk(fresh) - fresh).abs().mean()
    assert (shift(fresh) - dusk(fresh)).abs().mean() < 0.2 * change
    assert (shift.inverse(dusk(fresh)) - fresh).abs().mean() < 0.3 * change
    assert torch.equal(shift(fresh, 0.0), fresh)


def test_the_words_give_the_amounts_that_were_applied(scenes):
    images, _ = scenes
    amounts = {"exposure": -2.0, "white-balance": 100.0}
    found = drift(images, CAMERA.apply(images, amounts)).changes.amounts
    assert found["exposure"] == pytest.approx(-2, abs=0.2) and found["white-balance"] == pytest.approx(100, abs=15)


def test_samples_of_one_set_are_seldom_told_apart(scenes):
    images, _ = scenes
    causes = []
    for seed in range(20):
        order = torch.randperm(len(images), generator=torch.Generator().manual_seed(seed))
        source, target = images[order[:60], :, ::2, ::2], images[order[60:80], :, ::2, ::2]
        causes.append(weigh_evidence(source, target, match_curves(source.flatten(2), target.flatten(2))).cause)
    assert causes.count("chance") >= 19 and "camera" not in causes
    assert torch.allclose(drift(images[:200], images[200:])(images), images, atol=1e-5)


def test_other_subjects_are_not_taken_for_a_camera(real_data):
    shift = drift(real_data / "stl10", real_data / "flowers102")
    assert shift.evidence.cause == "subject" and shift.findings[0].startswith("Other subjects")


def test_real_dusk_and_real_dark_frames_are_found(real_data):
    assert drift(real_data / "camvid/day/test", real_data / "camvid/dusk").changes.amounts["exposure"] < -1
    dark = drift(real_data / "low_light/normal", real_data / "low_light/low")
    assert dark.changes.amounts["exposure"] < -4 and dark.changes.noise > 0.5


@pytest.mark.parametrize("levels", [0, 5, 15])
def test_added_noise_is_measured(levels, scenes):
    images = 0.2 + 0.6 * scenes[0]
    noisy = images[48:96] + levels / 255 * torch.randn_like(images[48:96])
    assert fit_texture(list(images[:48]), list(noisy)).noise_levels == pytest.approx(levels, rel=0.25)


def test_noise_alone_brings_no_colour_map(scenes):
    images, _ = scenes
    shift = drift(images[:150], (images[150:] + 0.04 * torch.randn_like(images[150:])).clamp(0, 1))
    assert shift.description.startswith("added noise") and torch.allclose(shift.inverse(images), images, atol=1e-5)


def test_light_that_varies_between_pictures_is_found_and_simulated(scenes):
    images, _ = scenes
    gains = 0.15 * (0.5 * torch.randn(90, 1, 1, 1)).exp()
    assert not drift(images[:150], 0.15 * images[150:]).spread
    shift = drift(images[:150], gains * images[150:])
    simulated = shift(images).mean((1, 2, 3)) / images.mean((1, 2, 3))
    assert "varies" in shift.description and simulated.log().std() == pytest.approx(0.5, abs=0.15)


def test_the_affine_map_is_that_of_optimal_transport():
    import ot

    given, wanted = (0.5 + 0.1 * torch.rand(3, 3) @ torch.randn(3, 5000) + 0.1 * torch.randn(3, 5000) for _ in range(2))
    matrix, _ = ot.gaussian.empirical_bures_wasserstein_mapping(given.T.double().numpy(), wanted.T.double().numpy())
    np.testing.assert_allclose(match_moments(given[None], wanted[None]).matrix[:, :3], matrix, atol=0.01)


@pytest.mark.parametrize("target", [0.0, 0.5, 1.0, "grey"])
def test_blank_and_grey_pictures_give_finite_maps(target, scenes):
    images = scenes[0][:30]
    blank = images.mean(1, keepdim=True).expand_as(images) if target == "grey" else torch.full_like(images, target)
    for shift in (drift(images, blank), drift(blank, images), drift(blank, blank)):
        assert shift(images).isfinite().all() and shift.inverse(images).isfinite().all()
        json.dumps(shift.to_json(), allow_nan=False)


def test_too_few_pictures_are_refused(scenes):
    with pytest.raises(InputError, match="the target has 3 pictures"):
        drift(scenes[0], scenes[0][:3])


def test_the_command_writes_a_report_and_never_into_its_input(scenes, tmp_path, capsys):
    for name, images in (("old", scenes[0][:40]), ("new", dusk(scenes[0][40:60]))):
        (tmp_path / name).mkdir()
        for number, pixels in enumerate(to_bytes(images)):
            Image.fromarray(pixels).save(tmp_path / name / f"{number}.png")
    command = ["drift", str(tmp_path / "old"), str(tmp_path / "new"), "--out"]
    for _ in range(2):
        main([*command, str(tmp_path / "out")])
    assert capsys.readouterr().out.startswith("Changed: the target has")
    assert json.loads((tmp_path / "out/drift.json").read_text())["cause"] == "camera"
    with pytest.raises(SystemExit, match="2"):
        main([*command, str(tmp_path / "new")])


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_ffmpeg_reads_the_cube_file_as_the_map_itself(scenes, tmp_path):
    images, _ = scenes
    color_map = drift(images[:150], dusk(images[150:])).inverse_map
    (tmp_path / "fix.cube").write_text(color_map.cube_text('a "title"'))
    pixels = to_bytes(dusk(images[0]))
    Image.fromarray(pixels).save(tmp_path / "in.png")
    subprocess.run(
        ["ffmpeg", "-v", "error", "-i", "in.png", "-vf", "lut3d=fix.cube", "out.png"], cwd=tmp_path, check=True
    )
    assert (to_float(np.array(Image.open(tmp_path / "out.png"))) - color_map(to_float(pixels))).abs().mean() < 1.5 / 255


def test_a_match_of_histograms_is_undone_by_its_inverse(scenes):
    images, _ = scenes
    target = dusk(images[150:170]) ** 1.5
    shifts = drift(images[:150], target).with_each_map()
    for kind in ("curves", "an affine map", "curves and mixing"):
        shift = shifts[kind]
        undone = shift.inverse_map(target)
        assert (shift.inverse_map(shift.color_map(undone)) - undone).abs().mean() < 3 / 255, kind


def test_a_cast_that_clips_a_channel_is_undone_better_than_by_histograms(scenes):
    def cast(images):
        return torch.einsum("oc,bchw->bohw", mixing, images**1.6).clamp(0, 1) ** (1 / 1.6)

    mixing = torch.tensor([[0.5, -0.1, -0.25], [0.05, 1.0, -0.2], [0.0, -0.3, 2.0]])
    images, _ = scenes
    shift = drift(images[:150], cast(images[150:170]))
    errors = {
        kind: (each.inverse(cast(images[170:])) - images[170:]).abs().mean()
        for kind, each in shift.with_each_map().items()
    }
    assert shift.map_kind == "a camera model"
    assert errors.pop("a camera model") < 0.8 * min(errors.values())
