import copy
import functools
import json
import operator
import shutil
from pathlib import Path

import pytest
import torch
from torch import nn

import hueproof
from hueproof import InputError
from hueproof.color.maps import ColorMap
from hueproof.models import Classifier
from hueproof.models.store import read_tensors, write_tensors

STORED = Path(__file__).with_name("stored")


def darker():
    return ColorMap(curves=torch.linspace(0, 0.6, 256).expand(3, -1))


def small_module():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.AdaptiveAvgPool2d(1), nn.Flatten()).eval()


def tuned(model):
    """As hardening does it: a colour map in front, and other norms in a copy of the network."""
    network = copy.deepcopy(model.network)
    keys = [key for key in network.state_dict() if key.endswith(("1.bias", "running_mean"))]
    for key in keys:
        network.state_dict()[key].add_(0.3)
    return model.replace(network=network, tuned=keys, corrections=[darker()])


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.glob("format*")))
def test_runs_of_every_released_format_open(name):
    images = torch.linspace(0, 1, 2 * 3 * 16 * 16).view(2, 3, 16, 16).mul(37).sin().abs()
    expected = json.loads((STORED / "logits.json").read_text())[name]
    options = {"base": lambda images: images.mean((2, 3))} if name.endswith("callable") else {}
    found = hueproof.load(STORED / name, **options)(images)
    torch.testing.assert_close(found.flatten(1)[:, :10], torch.tensor(expected), atol=1e-3, rtol=1e-3)


def test_records_of_every_released_format_open():
    (summary,) = hueproof.compare([STORED / "format1-group"])
    assert (summary.model, summary.symmetry) == ("resnet10", "hue3+sat2")


def changed(**entries):
    return lambda text: json.dumps(json.loads(text) | entries).encode()


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("model.json", lambda text: text[:50], "not valid JSON"),
        ("model.json", lambda text: b"[]", "damaged"),
        ("model.json", changed(format=99), "later hueproof"),
        ("model.json", lambda text: text.replace(b"hue3", b"lab-hue3"), "hue3"),
        ("model.json", changed(classes=["flat", "upright", "round"]), "class names"),
        ("model.json", changed(classes=[1, 2]), "classes"),
        ("model.json", changed(framing={"size": [16], "resize": 16}), "framing.size"),
        ("model.json", changed(task="dance"), "task"),
        ("model.json", changed(corrections=[{"kind": "os:system"}]), "os:system"),
        ("model.json", changed(network={"kind": "timm", "name": "hf-hub:someone/model"}), "no model"),
        (
            "model.json",
            changed(network={"kind": "timm", "name": "test_resnet", "arguments": {"checkpoint_path": "a.pth"}}),
            "checkpoint_path",
        ),
        ("model.json", lambda text: text.replace(b'"framing"', b'"other"'), "framing"),
        ("model.safetensors", lambda content: content[:-100], "damaged"),
        ("model.safetensors", lambda content: content[:-200] + bytes(200), "checksum"),
    ],
)
def test_a_damaged_run_is_named(tmp_path, file, damage, cause):
    network = hueproof.create_model("cnn4", 2, "hue3", width=4)
    folder = hueproof.save(hueproof.load(network, size=16, classes=["flat", "upright"]), tmp_path / "run")
    (folder / file).write_bytes(damage((folder / file).read_bytes()))
    with pytest.raises(InputError, match=cause) as caught:
        hueproof.load(folder)
    assert str(folder) in str(caught.value)


@pytest.mark.parametrize("damage", [changed(classes=list(range(10))), changed(framing={"size": [16], "resize": 16})])
def test_a_damaged_run_of_the_first_format_is_named(tmp_path, damage):
    folder = shutil.copytree(STORED / "format1-canonical", tmp_path / "run")
    (folder / "model.json").write_bytes(damage((folder / "model.json").read_bytes()))
    with pytest.raises(InputError, match="cannot be used"):
        hueproof.load(folder)


def places(document, path=()):
    """The path to every value in a JSON document."""
    entries = (
        document.items() if isinstance(document, dict) else enumerate(document) if isinstance(document, list) else ()
    )
    for key, value in entries:
        yield (*path, key)
        yield from places(value, (*path, key))


@pytest.mark.parametrize("name", ["format1-onnx", "format1-callable", "format2-onnx", "format2-multilabel"])
def test_any_wrong_value_in_a_description_gives_a_clear_error_or_a_working_model(name, tmp_path, photos):
    folder = shutil.copytree(STORED / name, tmp_path / "run")
    text = (folder / "model.json").read_text()
    options = {"base": nn.AdaptiveAvgPool2d(1)} if name.endswith("callable") else {}
    refused = 0
    for *parents, last in places(json.loads(text)):
        for wrong in (None, -1, "x", [], ["x"], {}):
            document = json.loads(text)
            functools.reduce(operator.getitem, parents, document)[last] = wrong
            (folder / "model.json").write_text(json.dumps(document))
            try:
                assert len(hueproof.load(folder, **options).checked(photos[:1])) == 1
            except InputError:
                refused += 1
    assert refused > 50


def test_weights_of_another_run_are_noticed(tmp_path):
    first, second = (hueproof.save(hueproof.create_model("cnn2", 2), tmp_path / name) for name in "ab")
    shutil.copy(second / "model.safetensors", first)
    with pytest.raises(InputError, match="another run"):
        hueproof.load(first)


def test_tensors_of_every_kind_keep_their_metadata(tmp_path):
    tensors = {"half": torch.ones(2, 3).bfloat16().T, "count": torch.tensor(7), "none": torch.zeros(0, 4)}
    write_tensors(tmp_path / "file", tensors, {"epoch": "3"})
    found, metadata = read_tensors(tmp_path / "file")
    torch.testing.assert_close(found, tensors)
    assert metadata == {"epoch": "3"}


@pytest.mark.parametrize("task", ["classification", "multilabel", "segmentation"])
def test_a_run_keeps_its_task_and_corrections(task, tmp_path, photos):
    network = hueproof.create_model("resnet10", 3, task=task, width=2).eval()
    model = hueproof.load(network).replace(corrections=[darker()])
    reopened = hueproof.load(hueproof.save(model, tmp_path))
    assert reopened.task == task
    assert torch.equal(reopened(photos), model(photos))
    with pytest.raises(InputError, match="never written over"):
        hueproof.save(model, tmp_path)


@pytest.mark.parametrize(
    "wrap", [lambda module: hueproof.load(module, mean=0.5, std=0.2), lambda module: Classifier(module, None)]
)
def test_tuned_weights_go_into_a_copy_of_the_base(wrap, tmp_path, photos):
    module = small_module()
    before = module(photos)
    model = tuned(wrap(module))
    folder = hueproof.save(model, tmp_path)
    assert not any(key.endswith("0.weight") for key in read_tensors(folder / "model.safetensors")[0])
    assert torch.equal(hueproof.load(folder, base=module)(photos), model(photos))
    assert torch.equal(module(photos), before)
    for wrong in (small_module(), nn.Flatten(), lambda images: images.mean((2, 3))):
        with pytest.raises(InputError, match="is not the model that"):
            hueproof.load(folder, base=wrong)
    with pytest.raises(InputError, match="--base"):
        hueproof.load(folder)


def test_a_function_is_known_again_by_its_outputs(tmp_path, photos):
    model = hueproof.load(lambda images: images.mean((2, 3))).replace(corrections=[darker()])
    folder = hueproof.save(model, tmp_path)
    torch.testing.assert_close(hueproof.load(folder, base=nn.AdaptiveAvgPool2d(1)).checked(photos), model(photos))
    with pytest.raises(InputError, match="is not the model that"):
        hueproof.load(folder, base=lambda images: images.amax((2, 3)))


def test_a_tuned_detector_opens_again(faster_rcnn, tmp_path, photos):
    model = tuned(hueproof.load(faster_rcnn))
    torch.testing.assert_close(hueproof.load(hueproof.save(model, tmp_path), base=faster_rcnn)(photos), model(photos))


def test_saving_plain_code_is_refused(tmp_path):
    with pytest.raises(InputError, match="Python code, which a run cannot hold"):
        hueproof.save(small_module(), tmp_path / "run")
    assert not (tmp_path / "run").exists()
