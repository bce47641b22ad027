import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image

import hueproof
from hueproof import InputError
from hueproof.color.maps import ColorMap
from hueproof.data import to_bytes
from hueproof.models.adapters.yolo import find_layout


def means_graph(given="float[B,3,H,W]", axes="[2, 3]", last="Identity"):
    return f"""
    g ({given} x) => (float[B,C] y) {{
        cast = Cast <to = 1> (x)
        means = ReduceMean <axes = {axes}, keepdims = 0> (cast)
        y = {last}(means)
    }}"""


@pytest.mark.parametrize(
    ("given", "axes", "scale"),
    [
        ("float[B,3,H,W]", "[2, 3]", 1),
        ("float[3,3,48,48]", "[2, 3]", 1),
        ("float16[1,3,48,48]", "[2, 3]", 1),
        ("double[B,48,48,3]", "[1, 2]", 1),
        ("uint8[B,H,W,3]", "[1, 2]", 255),
        ("float[3,48,48]", "[1, 2]", 1),
    ],
)
def test_any_usual_input(onnx_file, photos, given, axes, scale):
    graph = means_graph(given, axes)
    path = onnx_file(graph.replace("[B,C]", "[C]") if given.count(",") == 2 else graph)
    torch.testing.assert_close(hueproof.load(path)(photos) / scale, photos.mean((2, 3)), atol=1e-3, rtol=0)


def test_one_channel_is_grey_as_pillow_makes_it(onnx_file, photos):
    model = hueproof.load(onnx_file(means_graph("float[B,1,48,48]")), mean=[0.5], std=[0.5])
    expected = np.mean(Image.fromarray(to_bytes(photos[0])).convert("L")) / 127.5 - 1
    assert model(photos)[0].item() == pytest.approx(expected, abs=1e-3)


def test_the_order_of_channels_is_assumed_aloud_and_can_be_given(onnx_file, photos):
    path = onnx_file(means_graph())
    (assumption,) = hueproof.load(path, mean=[0] * 3, std=[1] * 3).assumptions
    assert "RGB (see --channels)" in assumption
    stated = {"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "NominalRange_0_255"}
    for model in (
        hueproof.load(path, channels="bgr", mean=[0], std=[1 / 255]),
        hueproof.load(onnx_file(means_graph(), "stated.onnx", **stated)),
    ):
        assert not model.assumptions
        torch.testing.assert_close(model(photos), 255 * photos.mean((2, 3)).flip(1), atol=0.01, rtol=0)


@pytest.mark.parametrize(
    "metadata",
    [
        {"names": "{0: 'red', 2: 'blue', 1: 'green'}"},
        {"id2label": '{"0": "red", "1": "green", "2": "blue"}'},
        {"classes": '["red", "green", "blue"]'},
        {"Labels": "red, green, blue"},
        {"class_names": "red\ngreen\nblue\n"},
    ],
)
def test_stored_names(onnx_file, metadata):
    assert hueproof.load(onnx_file(means_graph(), **metadata)).classes == ("red", "green", "blue")


@pytest.mark.parametrize(("first", "second", "is_guess"), [("features", "logits", False), ("a", "b", True)])
def test_the_logits_are_found_among_the_outputs(onnx_file, photos, first, second, is_guess):
    path = onnx_file(f"""
    g (float[B,3,48,48] x) => (int64[B] best, float[B,6912] {first}, float[B,3] {second}) {{
        {first} = Flatten(x)
        {second} = ReduceMean <axes = [2, 3], keepdims = 0> (x)
        best = ArgMax <axis = 1, keepdims = 0> ({second})
    }}""")
    model = hueproof.load(path)
    assert model(photos).shape == (4, 3)
    assert any("--output" in text for text in model.assumptions) == is_guess
    assert hueproof.load(path, output=first)(photos).shape == (4, 6912)
    assert hueproof.load(path, task="embedding")(photos).shape == (4, 6912)


def test_probabilities_in_half_precision_stay_as_they_are(onnx_file, photos):
    path = onnx_file("""
    g (float[B,3,48,48] x) => (float16[B,3] y) <float gain = {20}> {
        means = ReduceMean <axes = [2, 3], keepdims = 0> (x)
        logits = Mul(means, gain)
        shares = Softmax(logits)
        y = Cast <to = 10> (shares)
    }""")
    expected = (20 * photos.mean((2, 3))).softmax(1)
    torch.testing.assert_close(hueproof.load(path).checked(photos).softmax(1), expected, atol=1e-3, rtol=0)


def test_the_files_that_hugging_face_exports_beside_it_are_read(onnx_file, photos, tmp_path):
    hf.ViTConfig(id2label={0: "red", 1: "green", 2: "blue"}).save_pretrained(tmp_path)
    hf.ViTImageProcessor(size=48).save_pretrained(tmp_path)
    model = hueproof.load(onnx_file(means_graph()))
    assert (model.classes, model.framing.size, model.assumptions) == (("red", "green", "blue"), (48, 48), ())
    torch.testing.assert_close(model(photos), 2 * photos.mean((2, 3)) - 1)


def test_one_sigmoid_output(onnx_file, photos):
    model = hueproof.load(onnx_file(means_graph("float[B,1,48,48]", last="Sigmoid")), classes=["no", "yes"])
    torch.testing.assert_close(model.checked(photos).softmax(1)[:, 1:], model(photos))


def test_a_segmenter_with_its_classes_last(onnx_file, photos):
    model = hueproof.load(onnx_file("g (float[1,48,48,3] x) => (float[1,48,48,3] y) { y = Identity(x) }"))
    assert model.task == "segmentation"
    assert model.framing.keeps_everything
    torch.testing.assert_close(model(photos), photos)


def test_a_detector_in_ultralytics_form(yolo_file):
    model = hueproof.load(yolo_file)
    assert (model.task, model.classes, model.assumptions) == ("detection", ("car", "bus"), ())
    # 64 by 128 px become 16 by 32, with 8 px of grey above and below.
    found = model.checked(torch.ones(2, 3, 64, 128))[1]
    assert found["labels"].tolist() == [0, 1]
    torch.testing.assert_close(found["scores"], torch.tensor([0.9, 0.7]))
    torch.testing.assert_close(found["boxes"], torch.tensor([[32.0, 16, 96, 48]] * 2))
    assert len(model.checked(torch.zeros(1, 3, 9, 7))[0]["boxes"]) == 0


def test_layouts_of_detectors_are_told_apart():
    boxes = 100 * torch.rand(1, 50, 4)
    scores = torch.rand(1, 50, 3)
    labels = torch.randint(3, (1, 50, 1))
    assert find_layout(torch.cat([boxes, scores], 2).mT, None) == ("classes-first", 3)
    assert find_layout(torch.cat([boxes, scores, torch.randn(1, 50, 32)], 2).mT, 3) == ("classes-first", 3)
    assert find_layout(torch.cat([boxes, scores], 2), None) == ("objectness", 2)
    assert find_layout(torch.cat([boxes, scores[..., :2]], 2), 1) == ("objectness", 1)
    assert find_layout(torch.cat([boxes, scores[..., :1], labels], 2), 3) == ("final", 3)
    assert find_layout(torch.cat([boxes, scores], 2).mT, 2) is None  # a class name is missing
    assert find_layout(torch.randn(1, 197, 64), None) is None


def test_a_run_keeps_a_checked_copy_of_the_file(yolo_file, photos, tmp_path):
    model = hueproof.load(yolo_file).replace(corrections=[ColorMap(matrix=torch.eye(3, 4) / 2)])
    folder = hueproof.save(model, tmp_path / "run")
    yolo_file.unlink()
    torch.testing.assert_close(hueproof.load(folder)(photos), model(photos))
    (folder / "base.onnx").write_bytes((folder / "base.onnx").read_bytes().replace(b"car", b"cat"))
    with pytest.raises(InputError, match="checksum"):
        hueproof.load(folder)


@pytest.mark.parametrize(
    ("graph", "metadata", "cause"),
    [
        (means_graph("float[B,4,8,8]"), {}, "one channel or three"),
        ("g (float[B,9] x) => (float[B,9] y) { y = Identity(x) }", {}, "must have one input"),
        (means_graph(), {"names": "{0: 'a', 5: 'b'}"}, "numbered from 0"),
        (means_graph(), {"names": "['a']", "imgsz": "32", "task": "obb"}, "turned boxes"),
        (means_graph(), {"names": "['a']", "imgsz": "32", "task": "detect"}, "no detector"),
        (means_graph(), {"hueproof": "{}"}, "damaged metadata"),
    ],
)
def test_files_that_cannot_be_read_are_refused(onnx_file, graph, metadata, cause):
    with pytest.raises(InputError, match=cause):
        hueproof.load(onnx_file(graph, **metadata))
