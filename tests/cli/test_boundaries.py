import json
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import timm
import torch
from PIL import Image

from hueproof import InputError, boundaries
from hueproof.boundaries.combiner import DeepCombiner
from hueproof.boundaries.stored import read_combiner


@pytest.fixture
def cups(tmp_path):
    """A data set of one picture, with Canny's edges as its boundaries."""
    root = tmp_path / "cups"
    (root / "images").mkdir(parents=True)
    (root / "boundaries").mkdir()
    picture = root / "images" / "<i>cup.png"
    Image.fromarray(skimage.data.coffee()[::4, ::4]).save(picture)
    Image.fromarray(boundaries.detect(picture, "canny").numpy() > 0.6).save(root / "boundaries" / picture.name)
    return root


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_from_fitting_to_a_score_beside_the_maps(run, cups, tmp_path):
    state = torch.get_rng_state()
    fitted = json.loads(run("boundaries", "fit", cups, "--out", "run", "--epochs", 8, "--device", "cpu", "--json")[1])
    assert fitted["losses"][-1] < 0.8 * fitted["losses"][0]
    assert torch.equal(state, torch.get_rng_state())
    assert "holds a run already" in run("boundaries", "fit", cups, "--out", "run")[2]
    assert boundaries.fit(cups, "run", epochs=8, resume=True).losses == fitted["losses"]

    assert run("boundaries", "detect", cups / "images", "--out", "maps", "--model", "run", "--report")[0] == 0
    expected = boundaries.detect(cups / "images" / "<i>cup.png", model="run")
    assert np.array_equal(Image.open("maps/<i>cup.png"), (expected * 255).round())
    page = (tmp_path / "maps" / "stages.html").read_text()
    assert page.count("<img") == 16 and "<i>" not in page

    for _ in range(2):
        _, out, _ = run(
            "boundaries", "score", "maps", cups / "boundaries", "--thresholds", 3, "--out", "maps", "--json"
        )
        assert f"ODS {json.loads(out)['ods']:.3f}" in (tmp_path / "maps" / "score.html").read_text()


def test_a_detector_with_a_backbone_is_fitted_stored_and_resumed(run, cups, monkeypatch):
    untrained = timm.create_model("resnet18")
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: untrained)
    fitted = json.loads(run("boundaries", "fit", cups, "--out", "run", "--backbone", "--epochs", 5, "--json")[1])
    assert fitted["losses"][-1] < 0.9 * fitted["losses"][0]
    assert isinstance(read_combiner(Path("run"), torch.device("cpu")), DeepCombiner)
    assert boundaries.detect(torch.rand(3, 21, 50), model="run").shape == (21, 50)
    with pytest.raises(InputError, match="was started with model=timm:resnet18"):
        boundaries.fit(cups, "run", epochs=5, resume=True)


@pytest.mark.parametrize(
    "arguments",
    [
        "detect cups/images --out cups/boundaries --method sobel",
        "detect cups/images --out cups/images --method sobel",
        "detect cups/images --out cups --report",
        "score cups/boundaries cups/boundaries --out cups/boundaries",
        "score cups/boundaries cups/boundaries --out cups/images",
        "fit cups --out cups/boundaries",
    ],
)
def test_a_users_files_are_never_replaced(run, cups, arguments):
    (cups / "images" / "score.html").write_text("mine")
    before = contents(cups)
    assert run("boundaries", *arguments.split())[0] == 2
    assert contents(cups) == before


def test_maps_add_up_in_their_own_folder_whole_or_not_at_all(cups, tmp_path):
    maps = tmp_path / "maps"
    Image.new("RGB", (9, 9)).save(tmp_path / "plain.png")
    for picture in (cups / "images", tmp_path / "plain.png", tmp_path / "plain.png"):
        boundaries.detect_files([picture], maps, "sobel")
    assert {path.name for path in maps.glob("*.png")} == {"<i>cup.png", "plain.png"}

    before = contents(maps)
    (tmp_path / "torn.png").write_bytes((cups / "images" / "<i>cup.png").read_bytes()[:999])
    Image.new("RGB", (9, 9)).save(tmp_path / "plain.jpg")
    for pictures, message in (
        ([cups / "images", tmp_path / "torn.png"], "torn.png"),
        ([tmp_path / "plain.png", tmp_path / "plain.jpg"], "would both become"),
        ([maps / "plain.png"], "is an input"),
    ):
        with pytest.raises(InputError, match=message):
            boundaries.detect_files(pictures, maps, "canny")
    assert contents(maps) == before


@pytest.mark.parametrize(("method", "cause"), [("learned", "no device 'tpu'"), ("sobel", "runs on the CPU")])
def test_a_device_is_honoured_or_refused(run, cups, method, cause):
    assert (
        cause in run("boundaries", "detect", cups / "images", "--out", "maps", "--method", method, "--device", "tpu")[2]
    )
