"""`load` with callables, its options, and what a model says about feeding it."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import hueproof
from hueproof import Framing, InputError, processes
from hueproof.models import Classifier, Model
from hueproof.models.running import running


def channel_means(images):
    return images.mean((2, 3))


def one_box(pictures):
    """A detector that needs a list, and finds the middle of each picture."""
    assert isinstance(pictures, list)
    return [
        {"boxes": np.array([[0, 0, each.shape[2] / 2, each.shape[1] / 2]]), "labels": [1], "scores": [0.9]}
        for each in pictures
    ]


def test_a_function_or_a_factory_by_name(tmp_path, monkeypatch, photos):
    code = "def scores(images):\n    return images.mean((2, 3))\ndef build():\n    return scores\n"
    (tmp_path / "my_scores.py").write_text(code)
    monkeypatch.chdir(tmp_path)
    for spec in ("my_scores:scores", "my_scores:build"):
        torch.testing.assert_close(hueproof.load(spec)(photos), channel_means(photos))
    with pytest.raises(InputError, match="my_scores:other"):
        hueproof.load("my_scores:other")


def test_a_function_whose_types_are_imported_only_for_checkers(tmp_path, monkeypatch, photos):
    (tmp_path / "typed_scores.py").write_text("def scores(images: Tensor) -> Tensor:\n    return images.mean((2, 3))\n")
    monkeypatch.chdir(tmp_path)
    torch.testing.assert_close(hueproof.load("typed_scores:scores")(photos), channel_means(photos))


def test_normalisation_follows_the_order_of_the_models_channels(photos):
    model = hueproof.load(channel_means, mean=[0.1, 0.2, 0.3], std=[2], channels="bgr")
    torch.testing.assert_close(model(photos), (channel_means(photos).flip(1) - torch.tensor([0.1, 0.2, 0.3])) / 2)
    assert model.load_options == {"mean": [0.1, 0.2, 0.3], "std": [2], "channels": "bgr"}
    with pytest.raises(InputError, match="normalises pictures itself"):
        hueproof.load(model, mean=[0] * 3, std=[1] * 3)


@pytest.mark.parametrize(
    ("function", "task", "shape"),
    [
        (channel_means, "classification", (4, 3)),
        (nn.AdaptiveAvgPool2d(1), "classification", (4, 3)),
        (lambda images: channel_means(images).numpy(), "classification", (4, 3)),
        (nn.Conv2d(3, 5, 2, 2), "segmentation", (4, 5, 24, 24)),
        (lambda images: {"aux": images[:, :2], "out": images}, "segmentation", (4, 3, 48, 48)),
        (lambda images: images[:, 0] - 0.5, "segmentation", (4, 2, 48, 48)),
    ],
)
def test_the_task_follows_from_the_outputs(function, task, shape, photos):
    model = hueproof.load(function)
    assert model.task == task
    assert model.checked(photos).shape == shape
    assert isinstance(model, Classifier) == (task == "classification")


def test_boxes_are_in_px_of_the_picture_as_it_was_given(photos):
    for model in (hueproof.load(one_box), hueproof.load(one_box, size=20)):
        found = model.checked(photos[:, :, :30])
        assert model.task == "detection"
        assert len(found) == 4
        torch.testing.assert_close(found[3]["boxes"], torch.tensor([[0.0, 0, 24, 15]]))
    torch.testing.assert_close(
        model([photos[0], photos[1, :, :10]])[1]["boxes"].float(), torch.tensor([[0.0, 0, 24, 5]])
    )
    with pytest.raises(InputError, match="label 1 but has 1 class names"):
        hueproof.load(one_box, classes=["car"]).checked(photos)


def test_a_stated_task_wins(colour_reader):
    assert hueproof.load(colour_reader, task="multilabel").task == "multilabel"
    colour_reader.task = "multiclass"  # as Lightning's modules have it
    assert hueproof.load(colour_reader).task == "classification"
    colour_reader.embeds_only = True
    assert hueproof.load(colour_reader).embeds_only
    assert Classifier(colour_reader, None, embeds_only=True).task == "embedding"


def test_probing_leaves_the_module_and_the_generator_as_they_were():
    module = nn.Sequential(nn.BatchNorm2d(3), nn.Dropout(), nn.Flatten(), nn.LazyLinear(2))
    state = torch.get_rng_state()
    hueproof.load(module)
    assert module.training
    assert module[0].num_batches_tracked == 0
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("last", [torch.sigmoid, lambda logits: logits, lambda logits: logits.sigmoid()[:, None]])
def test_one_output_gives_two_classes(last, photos):
    def logit(images):
        return 0.4 + (images[:, 0] - images[:, 2]).mean((1, 2)) / 4  # which lies in [0, 1] for every picture

    model = hueproof.load(lambda images: last(logit(images)), classes=["no", "yes"])
    torch.testing.assert_close(model.checked(photos).softmax(1)[:, 1], logit(photos).sigmoid())


def test_probabilities_are_not_activated_twice(photos):
    logits = 9 * (channel_means(photos) - 0.4)
    several = hueproof.load(lambda images: (9 * (channel_means(images) - 0.4)).sigmoid(), task="multilabel")
    torch.testing.assert_close(several.checked(photos), logits, atol=1e-4, rtol=0)
    rounded = hueproof.load(lambda images: (9 * channel_means(images)).softmax(1).bfloat16())
    torch.testing.assert_close(rounded.checked(photos).softmax(1), logits.softmax(1), atol=0.01, rtol=0)


def test_the_numbers_of_classes_are_not_taken_for_scores(photos):
    for function, task in [
        (lambda x: channel_means(x).argmax(1), "classification"),
        (lambda x: x.argmax(1), "segmentation"),
    ]:
        model = hueproof.load(function, classes=["red", "green", "blue"])
        assert model.task == task
        assert torch.equal(model.checked(photos).argmax(1), function(photos))
        with pytest.raises(InputError, match="--classes"):
            hueproof.load(function).checked(photos)


@pytest.mark.parametrize("container", [tuple, list])
def test_one_of_several_outputs_must_be_chosen(container, photos):
    def features_and_logits(images):
        return container([images.flatten(1), channel_means(images)])

    with pytest.raises(InputError, match="--output"):
        hueproof.load(features_and_logits).checked(photos)
    torch.testing.assert_close(hueproof.load(features_and_logits, output="1")(photos), channel_means(photos))


@pytest.mark.parametrize(
    "options",
    [
        {"size": 99},
        {"mean": [0] * 3, "std": [1] * 3},
        {"classes": ["a", "b"]},
        {"base": torch.relu},
        {"task": "detection"},
        {"channels": "bgr"},
        {"output": "0"},
        {"weights": "best.pth"},
        {"prompts": "a {}"},
    ],
)
def test_options_that_a_model_settles_itself_are_refused(options):
    model = hueproof.load(hueproof.create_model("cnn2", 2), size=16, classes=["flat", "upright"])
    with pytest.raises(InputError):
        hueproof.load(model, **options)


def test_a_list_of_classes_keeps_wordnet_ids(tmp_path):
    (tmp_path / "synset.txt").write_text("n01440764 tench\nn01443537 goldfish\nn01484850 great white shark\n")
    assert hueproof.load(channel_means, classes=tmp_path / "synset.txt").classes[1] == "n01443537 goldfish"


def test_files_are_fed_as_tensors_would_be(tmp_path):
    for number, size in enumerate([(40, 30), (30, 50)]):
        Image.new("RGB", size).save(tmp_path / f"{number}.png")
    _, pictures = hueproof.load_data(tmp_path).pick(None)
    plain = hueproof.load(channel_means)
    assert plain.framing_for(pictures) == Framing.square(30)
    assert plain.sized_for(pictures).framing == Framing.square(30)
    assert plain.sized_for(pictures.take(slice(0, 1))).framing is None
    assert plain.replace(framing=Framing.square(8), front=[nn.Identity()]).framing_for(pictures) is None
    assert hueproof.load(nn.Identity(), size=8).framing_for(pictures) is None


def test_a_dense_model_may_not_crop():
    with pytest.raises(InputError, match="whole picture"):
        Model(nn.Identity(), Framing.square(8), task="segmentation")


def test_a_named_device_is_used_and_the_model_is_put_back(monkeypatch, colour_reader):
    moves = []
    monkeypatch.setattr(processes, "start", lambda: torch.device("meta"))
    monkeypatch.setattr(nn.Module, "to", lambda self, device: moves.append(device.type))
    with running(hueproof.load(channel_means)) as device:
        assert device.type == "cpu"
    with running(hueproof.load(colour_reader)) as device:
        assert device.type == "meta"
    assert moves == ["meta", "cpu"]
    with processes.on_device("cpu"), running(hueproof.load(channel_means)) as device:
        assert device.type == "meta"  # whatever `start` makes of the name
