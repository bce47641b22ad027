import numpy as np
import pytest
import torch
from torchvision import models
from torchvision.transforms.functional import normalize

import hueproof
from hueproof import InputError
from hueproof.data import to_float

IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@pytest.fixture
def publish(monkeypatch):
    """Makes a module's weights the ones that torchvision would download."""
    return lambda module: monkeypatch.setattr(
        models._api, "load_state_dict_from_url", lambda *_, **__: module.state_dict()
    )


def test_a_classifier_by_name_and_as_a_module(publish, blotchy, tmp_path):
    module = models.squeezenet1_1().eval()
    publish(module)
    picture = blotchy(70, 90)
    expected = module(models.SqueezeNet1_1_Weights.DEFAULT.transforms()(picture)[None])
    named = hueproof.load("torchvision:squeezenet1_1")
    for model in (
        named,
        hueproof.load(module),
        hueproof.load(torch.nn.DataParallel(module)),
        hueproof.load(hueproof.save(named, tmp_path)),
    ):
        torch.testing.assert_close(model(to_float(np.array(model.framing.picture(picture)))[None]), expected)
        assert model.classes[0] == "tench"
    with pytest.raises(InputError, match="Did you mean 'resnet50'"):
        hueproof.load("torchvision:resnet5O")


def test_a_segmenter_by_name_as_a_module_and_with_ones_own_weights(publish, blotchy, photos, tmp_path):
    name = "lraspp_mobilenet_v3_large"
    published = models.get_model(name, weights_backbone=None).eval()
    publish(published)
    model = hueproof.load(f"torchvision:{name}")
    picture = blotchy(40, 42)
    preset = models.get_model_weights(name).DEFAULT.transforms()
    assert (model.task, model.classes[15]) == ("segmentation", "person")
    assert (model.network.encode(to_float(np.array(picture))[None]) - preset(picture)).abs().max() < 0.02

    module = models.get_model(name, weights_backbone=None, num_classes=4).eval()
    torch.save({"model": module.state_dict()}, tmp_path / "mine.pth")
    own = hueproof.load(f"torchvision:{name}", weights=tmp_path / "mine.pth")
    for model in (hueproof.load(module), own, hueproof.load(hueproof.save(own, tmp_path / "run"))):
        assert model.classes is None
        assert "ImageNet" in model.assumptions[0]
        torch.testing.assert_close(model.checked(photos), module(normalize(photos, *IMAGENET))["out"])


def test_a_detector_normalises_by_itself(faster_rcnn, photos):
    model = hueproof.load(faster_rcnn)
    assert model.task == "detection"
    assert model.is_tunable
    assert len(model.checked(photos)[0]["boxes"]) > 0
    torch.testing.assert_close(model.checked(photos), faster_rcnn(list(photos)))


def test_a_subclass_with_its_own_forward_gets_srgb(photos):
    class Mine(models.SqueezeNet):
        def forward(self, images):
            return images.mean((2, 3))

    torch.testing.assert_close(hueproof.load(Mine())(photos), photos.mean((2, 3)))
