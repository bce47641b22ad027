"""What a run measures, and what it says about itself."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn import metrics

import hueproof
from hueproof import InputError
from hueproof.data import to_float


def write_table(folder, images, **columns):
    rows = [",".join(["path", *columns])]
    for number, pixels in enumerate(images):
        Image.fromarray(pixels).save(folder / f"{number}.png")
        rows.append(",".join([f"{number}.png", *(str(values[number]) for values in columns.values())]))
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder / "labels.csv"


def test_a_constant_model_is_called_that(tmp_path):
    images = np.full((100, 8, 8, 3), 128, np.uint8)
    images[:, 0, 0, 0] = np.arange(100)  # no two are the same, but nothing tells the classes apart
    labels = ["atypical" if number % 5 == 0 else "normal" for number in range(100)]
    run = hueproof.train((images, labels), tmp_path, model="cnn2", width=2, epochs=10, learning_rate=0.02)
    assert run.accuracy["validation"] == run.figures["validation"]["majority baseline"] == 0.8
    assert run.figures["validation"]["balanced accuracy"] == pytest.approx(0.5)
    constant, underfits = run.warnings
    assert "no better than always answering 'normal'" in constant
    assert "underfits" in underfits
    assert "no better than always answering" in (tmp_path / "report.html").read_text()


def test_a_model_that_has_learnt_gets_no_warning(by_shape, tiny, tmp_path):
    settings = tiny | {"epochs": 10, "learning_rate": 0.01, "validation_fraction": 0.4}
    assert hueproof.train(by_shape, tmp_path, **settings).warnings == []


def test_pictures_in_both_splits_are_named_and_scored_apart(by_shape, tiny, tmp_path):
    shutil.copytree(by_shape, tmp_path / "data/test")
    shutil.copytree(by_shape, tmp_path / "data/train", ignore=shutil.ignore_patterns("blue*"))
    run = hueproof.train(tmp_path / "data", tmp_path / "run", validation_fraction=0, **tiny)
    assert "32 of the 48 test pictures are also among the training pictures" in run.warnings[0]
    blue = sorted(by_shape.glob("*/blue*"))
    hits = [
        answer.label == path.parent.name for answer, path in zip(hueproof.predict(run.model, blue), blue, strict=True)
    ]
    assert run.figures["test"]["score without training pictures"] == pytest.approx(np.mean(hits))


def test_groups_stay_whole_and_are_scored(tiny, tmp_path):
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (60, 8, 8, 3), np.uint8)
    labels = np.arange(60) % 2
    slides = np.array([f"slide<{number // 6}>" for number in range(60)])
    table = write_table(tmp_path, images, label=labels, slide=slides)
    run = hueproof.train(table, tmp_path / "run", by="slide", validation_fraction=0.3, **tiny)
    trained, held = run.group_scores["train"], run.group_scores["validation"]
    assert len(held) == 3
    assert sorted([*trained, *held]) == sorted(set(slides))
    answers = run.model(to_float(images)).argmax(1).numpy()
    for name, figures in (trained | held).items():
        assert figures["pictures"] == 6
        rows = slides == name
        assert figures["score"] == pytest.approx(metrics.accuracy_score(labels[rows], answers[rows]))
    assert "slide&lt;0&gt;" in (run.folder / "report.html").read_text()
    with pytest.raises(InputError, match="Did you mean 'slide'"):
        hueproof.train(table, tmp_path / "other", by="slides", **tiny)


def test_balance_finds_a_rare_class_that_overlaps_a_common_one(tmp_path):
    random = np.random.default_rng(0)
    labels = (np.arange(400) % 10 == 0).astype(int)
    levels = random.normal(110 + 25 * labels, 20)[:, None, None, None]
    images = (levels + random.normal(0, 2, (400, 4, 4, 3))).clip(0, 255).astype(np.uint8)
    settings = {"model": "cnn2", "width": 4, "epochs": 10, "learning_rate": 0.01, "score_every": 10}
    plain = hueproof.train((images, labels), tmp_path / "plain", **settings)
    balanced = hueproof.train((images, labels), tmp_path / "balanced", balance=True, **settings)
    assert plain.class_scores["train"]["1"] < 0.35
    assert balanced.class_scores["train"]["1"] > 0.6
    assert balanced.class_scores["train"]["0"] > 0.6


@pytest.mark.parametrize("balance", [False, True])
def test_several_labels_for_a_picture(balance, tmp_path):
    random = np.random.default_rng(0)
    labels = random.random((80, 3)) < 0.4
    images = (60 + 130 * labels[:, None, None] + random.integers(0, 40, (80, 4, 4, 3))).astype(np.uint8)
    settings = {"model": "cnn2", "epochs": 10, "batch_size": 16, "learning_rate": 0.01, "validation_fraction": 0}
    run = hueproof.train((images, labels), tmp_path, balance=balance, **settings)
    said = run.model(to_float(images)) > 0
    assert (run.metric, run.model.task, run.accuracy) == ("F1", "multilabel", {})
    assert run.scores["train"] == pytest.approx(metrics.f1_score(labels, said, average="macro"))
    assert run.scores["train"] > 0.9


def test_hue_jitter_in_torchvisions_unit_is_explained(by_shape, tiny, tmp_path):
    run = hueproof.train(by_shape, tmp_path, hue_jitter=0.1, **tiny | {"epochs": 1})
    assert any("0.1° does nothing visible" in note and "36°" in note for note in run.notes)


def test_pretraining_in_bfloat16_blurs_its_views(tmp_path):
    images = torch.rand(4, 3, 96, 96)
    run = hueproof.pretrain(images, tmp_path, model="resnet10", width=2, epochs=1, precision="bfloat16")
    assert run.history[0]["loss"] > 0
