import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import timm
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms

import hueproof
from hueproof import InputError
from hueproof.data import to_float
from hueproof.framing import Framing
from hueproof.models.foreign import from_timm

STORED = Path(__file__).with_name("stored")


@given(st.integers(5, 90), st.integers(5, 90))
def test_framing_equals_torchvision(height, width):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8)).resize((width, height))
    framing = Framing((21, 21), 24)
    expected = np.array(transforms.CenterCrop(21)(transforms.Resize(24)(image)))
    assert np.array_equal(framing.picture(image), expected)
    if (height, width) != framing.size:
        torch.testing.assert_close(
            framing.tensor(to_float(np.array(image))[None])[0], to_float(expected), atol=0.01, rtol=0
        )


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.glob("format*")))
def test_runs_of_every_released_format_open(name):
    images = torch.linspace(0, 1, 2 * 3 * 16 * 16).view(2, 3, 16, 16).mul(37).sin().abs()
    expected = json.loads((STORED / "logits.json").read_text())[name]
    torch.testing.assert_close(hueproof.load(STORED / name)(images), torch.tensor(expected), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("model.json", lambda text: text[:50], "not valid JSON"),
        ("model.json", lambda text: b"[]", "damaged"),
        ("model.json", lambda text: text.replace(b'"format": 1', b'"format": 99'), "later hueproof"),
        ("model.json", lambda text: text.replace(b"hue3", b"lab-hue3"), "hue3"),
        ("model.json", lambda text: text.replace(b'"flat",', b""), "class names"),
        ("model.json", lambda text: text.replace(b'"framing"', b'"other"'), "framing"),
        ("model.safetensors", lambda content: content[:-100], "damaged"),
    ],
)
def test_a_damaged_run_is_named(shape_run, tmp_path, file, damage, cause):
    folder = shutil.copytree(shape_run.folder, tmp_path / "run")
    (folder / file).write_bytes(damage((folder / file).read_bytes()))
    with pytest.raises(InputError, match=cause) as caught:
        hueproof.load(folder)
    assert str(folder) in str(caught.value)


def test_a_function_or_a_factory_by_name(tmp_path, monkeypatch, photos):
    (tmp_path / "mine.py").write_text(
        "def scores(images):\n    return images.mean((2, 3))\ndef build():\n    return scores\n"
    )
    monkeypatch.chdir(tmp_path)
    for spec in ("mine:scores", "mine:build"):
        torch.testing.assert_close(hueproof.load(spec)(photos), photos.mean((2, 3)))
    torch.testing.assert_close(
        hueproof.load("mine:scores", mean=[0.5] * 3, std=[2] * 3)(photos), (photos.mean((2, 3)) - 0.5) / 2
    )
    with pytest.raises(InputError, match="mine:other"):
        hueproof.load("mine:other")


def test_options_that_a_model_settles_itself_are_refused(shape_run):
    for options in ({"size": 99}, {"mean": [0] * 3, "std": [1] * 3}, {"classes": ["a", "b"]}, {"base": torch.relu}):
        with pytest.raises(InputError):
            hueproof.load(shape_run.folder, **options)
    with pytest.raises(InputError, match="normalised"):
        hueproof.load(timm.create_model("test_resnet"))


def test_a_timm_model_is_stored_whole(tmp_path, photos):
    model = from_timm("test_resnet", pretrained=False).eval()
    assert torch.equal(hueproof.load(hueproof.save(model, tmp_path))(photos), model(photos))


def test_a_transformers_model_equals_its_own_pipeline_and_is_stored_whole(tmp_path):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.ViTConfig(image_size=32, patch_size=8, id2label={0: "a", 1: "b"}, **sizes)
    theirs, processor = transformers.ViTForImageClassification(config).eval(), transformers.ViTImageProcessor(size=32)
    theirs.save_pretrained(tmp_path / "hub"), processor.save_pretrained(tmp_path / "hub")
    ours, image = hueproof.load(f"hf:{tmp_path / 'hub'}"), Image.radial_gradient("L").resize((50, 70)).convert("RGB")
    framed = to_float(np.array(ours.framing.picture(image)))[None]
    torch.testing.assert_close(ours(framed), theirs(**processor(image, return_tensors="pt")).logits, atol=1e-3, rtol=0)
    reopened = hueproof.load(hueproof.save(ours, tmp_path / "run"))
    assert reopened.classes == ("a", "b") and torch.equal(reopened(framed), ours(framed))


def test_onnx_export_includes_hardening_and_framing(shape_run, by_shape, tmp_path, photos):
    model = hueproof.harden(shape_run.folder, by_shape, against="exposure,hue", limit=4)
    path = hueproof.export(model, tmp_path / "model.onnx")
    for images in (photos[:3, :, :40], photos[:1, :, :16, :16], photos[..., :25]):
        (found,) = onnxruntime.InferenceSession(path).run(None, {"images": images.contiguous().numpy()})
        np.testing.assert_allclose(found, model(images).detach(), atol=2e-3)
    assert hueproof.load(path).classes == ("flat", "upright") and b"site-packages" not in path.read_bytes()
    with pytest.raises(InputError, match="exists already"):
        hueproof.export(model, path)


def test_a_foreign_onnx_file_with_a_fixed_batch(shape_reader, by_shape, tmp_path):
    torch.onnx.export(shape_reader.eval(), (torch.rand(5, 3, 16, 16),), tmp_path / "fixed.onnx", verbose=False)
    result = hueproof.audit(tmp_path / "fixed.onnx", by_shape, probes="grey")
    assert result.accuracy == 1 and "sRGB in [0, 1]" in result.notes[0]
    hueproof.harden(tmp_path / "fixed.onnx", by_shape, out=tmp_path / "run")
    (tmp_path / "fixed.onnx").unlink()
    assert hueproof.audit(tmp_path / "run", by_shape, probes="grey").accuracy == 1


def test_records_of_every_released_format_open():
    (summary,) = hueproof.compare([STORED / "format1-group"])
    assert (summary.model, summary.symmetry) == ("resnet10", "hue3+sat2")
