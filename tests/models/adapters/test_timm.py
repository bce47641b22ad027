import argparse
import json

import numpy as np
import pytest
import timm
import torch
from timm.models._hub import save_for_hf

import hueproof
from hueproof import InputError
from hueproof.data import to_float
from hueproof.models.adapters.timm import open_published, pixels_of
from hueproof.models.timm_models import timm_config, timm_framing


def ours(config, picture):
    return pixels_of(config).encode(to_float(np.array(timm_framing(config).picture(picture)))[None])[0]


def theirs(config, picture):
    return timm.data.create_transform(**timm.data.resolve_data_config({}, config))(picture)


def test_every_configuration_is_framed_as_timm_frames_it(blotchy):
    geometry = ("input_size", "crop_pct", "crop_mode", "interpolation")
    configs = [timm_config(name) for name in timm.list_pretrained()]
    configs = {(*(config[key] for key in geometry),): config for config in configs if config["input_size"][0] == 3}
    usual = timm_config("resnet18")
    unusual = [
        usual | {"crop_mode": mode, "crop_pct": share, "input_size": size}
        for mode in ("center", "squash", "border")
        for share in (0.9, 1.15)
        for size in ((3, 33, 33), (3, 32, 47))
    ]
    assert len(configs) > 50
    for config in [*configs.values(), *unusual]:
        for picture in (blotchy(61, 83), blotchy(97, 58)):
            assert (ours(config, picture) - theirs(config, picture)).abs().max() < 1e-4, config


def test_a_published_model_is_stored_whole(tmp_path, photos):
    model = open_published("test_resnet", pretrained=False).eval()
    assert torch.equal(hueproof.load(hueproof.save(model, tmp_path))(photos), model(photos))


def test_a_bare_module_gets_its_normalisation_unless_another_is_given(blotchy):
    module = timm.create_model("test_resnet", num_classes=3).eval()
    model = hueproof.load(module)
    picture = blotchy(70, 90)
    framed = to_float(np.array(model.framing.picture(picture)))[None]
    torch.testing.assert_close(model(framed), module(theirs(module.pretrained_cfg, picture)[None]))
    plain = hueproof.load(module, mean=[0], std=[1], size=32)
    assert not plain.assumptions
    torch.testing.assert_close(plain(framed[..., :32, :32]), module(framed[..., :32, :32]))


def test_a_bare_module_with_another_head(photos):
    module = timm.create_model("test_resnet").eval()
    module.fc = torch.nn.Sequential(torch.nn.Linear(module.num_features, 1), torch.nn.Sigmoid())
    model = hueproof.load(module)
    torch.testing.assert_close(model.checked(photos).softmax(1)[:, 1:], model(photos))
    module.fc = torch.nn.Identity()
    assert hueproof.load(module).task == "embedding"


@pytest.mark.parametrize("prefix", ["timm:local-dir:", "hf:", ""])
def test_ones_own_folder(prefix, tmp_path, blotchy):
    module = timm.create_model("test_vit", num_classes=3, depth=1).eval()
    names = {"label_names": ["red", "green", "blue"]}
    save_for_hf(module, tmp_path / "mine", names, model_args={"depth": 1}, safe_serialization=True)
    model = hueproof.load(f"{prefix}{tmp_path / 'mine'}")
    picture = blotchy(70, 90)
    framed = to_float(np.array(model.framing.picture(picture)))[None]
    assert model.classes == ("red", "green", "blue")
    torch.testing.assert_close(model(framed), module(theirs(module.pretrained_cfg, picture)[None]))
    assert torch.equal(hueproof.load(hueproof.save(model, tmp_path / "run"))(framed), model(framed))


def test_a_folder_that_lacks_weights_is_refused(tmp_path):
    save_for_hf(timm.create_model("test_vit", depth=1), tmp_path, model_args={"depth": 1}, safe_serialization=True)
    config = json.loads((tmp_path / "config.json").read_text())
    config["model_args"]["depth"] = 2
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="cannot get"):
        hueproof.load(f"timm:local-dir:{tmp_path}")


def test_a_training_checkpoint_brings_its_settings(tmp_path, photos):
    module = timm.create_model("test_resnet", num_classes=3).eval()
    weights = {f"module.{key}": value for key, value in module.state_dict().items()}
    settings = argparse.Namespace(model="test_resnet", img_size=48, mean=[0.1] * 3, std=[0.3] * 3, crop_pct=None)
    torch.save({"arch": "test_resnet", "state_dict": weights, "args": settings}, tmp_path / "best.pth.tar")
    model = hueproof.load(tmp_path / "best.pth.tar", classes=["a", "b", "c"])
    torch.testing.assert_close(model(photos), module((photos - 0.1) / 0.3))
    assert torch.equal(hueproof.load(hueproof.save(model, tmp_path / "run"))(photos), model(photos))


def test_bare_weights_need_their_architecture(tmp_path, photos):
    module = timm.create_model("test_resnet", num_classes=3).eval()
    torch.save(module.state_dict(), path := tmp_path / "weights.pt")
    with pytest.raises(InputError, match="--weights"):
        hueproof.load(path)
    with pytest.raises(InputError, match="does not hold the weights"):
        hueproof.load("timm:test_efficientnet", weights=path)
    torch.testing.assert_close(hueproof.load("timm:test_resnet", weights=path)(photos), hueproof.load(module)(photos))


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_a_checkpoint_runs_no_code(tmp_path):
    torch.save({"arch": "test_resnet", "state_dict": Toucher(tmp_path / "touched")}, tmp_path / "best.pth")
    with pytest.raises(InputError, match="without running code"):
        hueproof.load(tmp_path / "best.pth")
    assert not (tmp_path / "touched").exists()
