import logging

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers as hf
from torch import nn
from torch.nn import functional as F

import hueproof
from hueproof import Framing, InputError
from hueproof.color.maps import ColorMap
from hueproof.models import Model
from hueproof.nn import Canonical


def warmer():
    return ColorMap(curves=torch.linspace(0, 1, 256) ** torch.tensor([[0.8], [1.0], [1.3]]))


def run_file(path, images):
    outputs = onnxruntime.InferenceSession(path).run(None, {"images": images.contiguous().numpy()})
    return [torch.from_numpy(output) for output in outputs]


def assert_same_boxes(path, model, photos):
    onnx.checker.check_model(path)
    for images in (photos[:1, :, :30], F.interpolate(photos[1:2], (140, 96), mode="bilinear")):
        (expected,) = model(images)
        boxes, labels, scores = run_file(path, images)
        assert len(boxes) > 0
        torch.testing.assert_close({"boxes": boxes, "labels": labels, "scores": scores}, expected, atol=0.02, rtol=0)
        torch.testing.assert_close(hueproof.load(path)(images)[0]["boxes"], boxes)


def test_a_hardened_classifier_keeps_its_framing_and_names(tmp_path, photos):
    network = hueproof.create_model("cnn2", 2, width=4).eval()
    framing = Framing((16, 16), (20, 20), "bicubic", fit="inside", fill=(9, 99, 199))
    model = hueproof.load(network, classes=["flat", "upright"])
    model = model.replace(framing=framing, front=[Canonical("exposure")], corrections=[warmer()])
    level = logging.getLogger("torch.onnx").level
    state = torch.get_rng_state()
    path = hueproof.export(model, tmp_path / "model.onnx")
    assert (logging.getLogger("torch.onnx").level, logging.root.manager.disable) == (level, 0)
    assert torch.equal(torch.get_rng_state(), state)
    for images in (photos[:3, :, :20], photos[:1, :, :16, :16], photos[..., :25]):
        torch.testing.assert_close(run_file(path, images)[0], model(images), atol=2e-3, rtol=0)
    reopened = hueproof.load(path)
    assert reopened.classes == ("flat", "upright")
    torch.testing.assert_close(reopened(photos[..., :25]), model(photos[..., :25]), atol=2e-3, rtol=0)
    assert b"site-packages" not in path.read_bytes()
    with pytest.raises(InputError, match="exists already"):
        hueproof.export(model, path)


class Segmenter(nn.Module):
    """It has two things that exporters fix to one size: pyramid pooling, and a branch for odd sides."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3, padding=1)

    def forward(self, images):
        fine = self.conv(images)
        coarse = F.interpolate(F.max_pool2d(fine, 2), scale_factor=2)
        if coarse.shape != fine.shape:
            coarse = F.interpolate(coarse, fine.shape[2:], mode="bilinear")
        return {"out": fine + coarse + F.interpolate(F.adaptive_avg_pool2d(fine, 3), fine.shape[2:], mode="bilinear")}


@pytest.mark.parametrize("size", [None, 24])
def test_a_users_segmenter(size, tmp_path, photos):
    model = hueproof.load(Segmenter(), size=size).replace(corrections=[warmer()])
    path = hueproof.export(model, tmp_path / "model.onnx")
    assert hueproof.load(path).task == "segmentation"
    for images in (photos[:3, :, :37], photos[:1, :, :12, :14]):
        torch.testing.assert_close(run_file(path, images)[0], model(images), atol=2e-3, rtol=0)


@pytest.mark.parametrize("size", [None, 40])
def test_a_hardened_detector_of_torchvision(size, faster_rcnn, tmp_path, photos):
    model = hueproof.load(faster_rcnn, size=size).replace(corrections=[warmer()])
    assert_same_boxes(hueproof.export(model, tmp_path / "model.onnx"), model, photos)


def test_a_hardened_detector_in_ultralytics_form(yolo_file, tmp_path, photos):
    model = hueproof.load(yolo_file).replace(corrections=[warmer()])
    assert_same_boxes(hueproof.export(model, tmp_path / "model.onnx"), model, photos)


def test_a_detector_of_hugging_face(tmp_path, photos):
    backbone = hf.ResNetConfig(embedding_size=4, hidden_sizes=[4], depths=[1], layer_type="basic", out_indices=[1])
    sizes = {"d_model": 16, "encoder_layers": 0, "decoder_layers": 1, "decoder_ffn_dim": 8, "num_queries": 3}
    hf.DetrForObjectDetection(hf.DetrConfig(backbone_config=backbone, **sizes)).save_pretrained(tmp_path)
    hf.DetrImageProcessor(size={"shortest_edge": 32, "longest_edge": 48}).save_pretrained(tmp_path)
    model = hueproof.load(f"hf:{tmp_path}")
    assert_same_boxes(hueproof.export(model, tmp_path / "model.onnx"), model, photos)


def test_a_hardened_onnx_classifier(onnx_file, tmp_path, photos):
    graph = "g (float[B,8,8,3] x) => (float[B,3] y) { y = ReduceMax <axes = [1, 2], keepdims = 0> (x) }"
    model = hueproof.load(onnx_file(graph), channels="bgr").replace(corrections=[warmer()])
    path = hueproof.export(model, tmp_path / "hardened.onnx")
    torch.testing.assert_close(run_file(path, photos[..., :30])[0], model(photos[..., :30]), atol=2e-3, rtol=0)


def test_an_export_that_differs_after_resizing_is_not_kept(tmp_path, monkeypatch):
    interpolate = F.interpolate

    def without_smoothing_in_onnx(*arguments, antialias=False, **options):
        return interpolate(*arguments, antialias=antialias and not torch.onnx.is_in_onnx_export(), **options)

    monkeypatch.setattr(F, "interpolate", without_smoothing_in_onnx)
    with pytest.raises(InputError, match="differs from it"):
        hueproof.export(Model(nn.Flatten(), Framing.square(8), task="embedding"), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_model_of_one_size_is_asked_for_it(tmp_path):
    with pytest.raises(InputError, match="--size"):
        hueproof.export(nn.Sequential(nn.Flatten(), nn.Linear(48, 2)), tmp_path / "model.onnx")


def test_only_a_pure_colour_map_becomes_a_cube(colour_reader, tmp_path):
    plain = hueproof.load(colour_reader)
    mapped = plain.replace(corrections=[warmer()])
    rows = np.loadtxt(hueproof.export(mapped, tmp_path / "map.cube"), skiprows=2)
    side = round(len(rows) ** (1 / 3))
    np.testing.assert_allclose(rows[len(rows) // 2], 0.5 ** np.array([0.8, 1, 1.3]), atol=1e-3)
    np.testing.assert_allclose(rows[side - 1], [1, 0, 0])
    for model, reason in [
        (plain, "not hardened"),
        (mapped.replace(tuned=["model.conv.weight"]), "tuned"),
        (mapped.replace(front=[Canonical("exposure")]), "not one colour map"),
    ]:
        with pytest.raises(InputError, match=f"{reason}.*--method color-map"):
            hueproof.export(model, tmp_path / "other.cube")
    assert not (tmp_path / "other.cube").exists()
