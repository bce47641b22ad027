"""Training against shifts, and towards a target."""

import numpy as np
import pytest
import torch
from sklearn.metrics import accuracy_score

import hueproof
from hueproof import InputError
from hueproof.color import Jitter
from hueproof.data import to_float
from hueproof.training import loop
from hueproof.training.views import Batch, Views

SETTINGS = {"model": "cnn4", "width": 8, "epochs": 15, "batch_size": 16, "learning_rate": 0.01, "score_every": 99}


def stripes(count, seed):
    """Flat and upright stripes. Here, but not in the dark, the flat ones are also the dimmer."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    flat = np.tile(np.array([-12, -12, 12, 12])[:, None], (4, 16))
    levels = np.stack([flat.T + 190 if label else flat + 130 for label in labels])
    return (levels[..., None] + random.normal(0, 3, (count, 16, 16, 3))).astype(np.uint8), labels


def in_the_dark(images):
    return (images * 0.55).astype(np.uint8)


@pytest.mark.parametrize("remedy", ["none", "against", "to"])
def test_a_model_that_was_trained_for_the_dark_works_there(remedy, tmp_path):
    options = {"none": {}, "against": {"against": "camera"}, "to": {"to": in_the_dark(stripes(40, seed=1)[0])}}
    run = hueproof.train(stripes(96, seed=0), tmp_path, **SETTINGS, **options[remedy])
    images, labels = stripes(40, seed=2)
    accuracy = accuracy_score(labels, run.model(to_float(in_the_dark(images))).argmax(1))
    assert accuracy < 0.7 if remedy == "none" else accuracy > 0.9


def test_a_run_resumes_only_towards_the_same_target(tmp_path, monkeypatch):
    data = stripes(32, seed=0)
    target = in_the_dark(data[0])
    with monkeypatch.context() as patch:
        patch.setattr(loop.Loop, "_step", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            hueproof.train(data, tmp_path, to=target, **SETTINGS | {"epochs": 1})
    with pytest.raises(InputError, match="started with --to"):
        hueproof.train(data, tmp_path, resume=True)
    with pytest.raises(InputError, match="other pictures"):
        hueproof.train(data, tmp_path, to=in_the_dark(target), resume=True)
    assert hueproof.train(data, tmp_path, to=target, resume=True).finished


def test_against_stain_suits_tissue_unless_told_otherwise(by_shape, tiny, tmp_path):
    settings = tiny | {"epochs": 1, "against": "stain"}
    usual = hueproof.train(by_shape, tmp_path / "usual", **settings).settings
    assert (usual.augment, usual.balance) == ("crop+turn", True)
    told = hueproof.train(by_shape, tmp_path / "told", augment="crop", balance=False, **settings).settings
    assert (told.augment, told.balance) == ("crop", False)
    assert hueproof.pretrain(by_shape, tmp_path / "pre", **settings).settings.augment == "crop+turn"


def test_turns_give_all_eight_symmetries_of_a_square():
    pixels = torch.tensor([[0, 80], [160, 240]], dtype=torch.uint8)[None, ..., None].repeat(200, 1, 1, 3)
    batch = Batch(pixels, None, 200, torch.Generator().manual_seed(0))
    views = Views(2, Jitter({}), areas=(4.0, 4.0), turns=True)(batch)
    square = pixels[0, ..., 0]
    expected = {tuple(each.rot90(turn).flatten().tolist()) for each in (square, square.T) for turn in range(4)}
    assert {tuple((255 * view[0]).round().flatten().tolist()) for view in views} == expected


def test_the_callers_transform_sees_every_view(by_shape, tiny, tmp_path):
    sizes = []

    def count(images):
        sizes.append(len(images))
        return images

    run = hueproof.train(by_shape, tmp_path, transform=count, **tiny)
    assert sum(sizes) == run.pictures["train"] * run.settings.epochs
    assert run.transform == "count"


def test_the_fine_tuning_rate_follows_the_size_of_the_weights(by_shape, tmp_path):
    first = hueproof.train(by_shape, tmp_path / "first", model="timm:test_resnet", size=16, epochs=1).model
    rates = []
    for name in ("small", "large"):
        start = hueproof.save(first, tmp_path / name)
        settings = hueproof.train(by_shape, tmp_path / f"from {name}", start=start, epochs=1).settings
        rates.append(settings.learning_rate * settings.backbone_rate)
        with torch.no_grad():
            for weights in first.parameters():
                weights *= 4 if weights.ndim > 1 else 1
    assert rates[1] == pytest.approx(4 * rates[0], rel=0.1)


def test_a_cells_patch_is_cropped_to_its_centre_unless_told_otherwise(tmp_path):
    patches = torch.rand(8, 3, 80, 80)
    data = (patches, torch.arange(8) % 2)
    settings = {"model": "cnn4", "width": 4, "epochs": 1, "against": "stain"}
    run = hueproof.train(data, tmp_path / "usual", **settings)
    assert any("central 60%" in note for note in run.notes)
    torch.testing.assert_close(run.model(patches), run.model.network(patches[..., 16:64, 16:64]))
    assert hueproof.train(data, tmp_path / "whole", crop=1, **settings).model.framing == hueproof.Framing.square(80)
