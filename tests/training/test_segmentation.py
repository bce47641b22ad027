import numpy as np
import pytest
import torch
from PIL import Image
from sklearn import metrics

import hueproof
from hueproof import InputError, nn
from hueproof.color import Jitter
from hueproof.training.losses import soft_dice
from hueproof.training.views import Batch, MaskedViews

SETTINGS = {"model": "cnn4", "width": 8, "epochs": 12, "learning_rate": 0.02}


@pytest.fixture(scope="module")
def blocks(tmp_path_factory):
    """Bright blocks on a dark ground, in pictures of two sizes whose top row is unlabelled."""
    root = tmp_path_factory.mktemp("blocks")
    (root / "classes.txt").write_text("ground\nblock\n")
    random = np.random.default_rng(0)
    for split, count in (("train", 18), ("test", 4)):
        for kind in ("images", "masks"):
            (root / split / kind).mkdir(parents=True)
        for number in range(count):
            mask = np.zeros((16, 24), np.uint8)
            top, left = random.integers(1, (8, 14))
            mask[top : top + 7, left : left + 9] = 1
            mask = mask.repeat(2, 0).repeat(2, 1) if number == 0 else mask
            pixels = 30 + 130 * mask[..., None] + random.integers(0, 60, (*mask.shape, 3))
            mask[0] = 255
            Image.fromarray(pixels.astype(np.uint8)).save(root / split / f"images/{number}.png")
            Image.fromarray(mask).save(root / split / f"masks/{number}.png")
    return root


def test_a_segmenter_learns_and_its_score_is_scikit_learns(blocks, tmp_path):
    run = hueproof.train(blocks, tmp_path, symmetry="hue3", **SETTINGS)
    assert (run.metric, run.model.task, run.accuracy) == ("mIoU", "segmentation", {})
    assert run.model.framing.size == (16, 24)
    said, wanted = [], []
    for path in (blocks / "test/images").iterdir():
        image = hueproof.read_image(path)[None]
        mask = np.asarray(Image.open(blocks / "test/masks" / path.name))
        logits = torch.nn.functional.interpolate(run.model(image), mask.shape, mode="bilinear")
        said += logits[0].argmax(0).numpy()[mask != 255].tolist()
        wanted += mask[mask != 255].tolist()
    assert run.scores["test"] == pytest.approx(metrics.jaccard_score(wanted, said, average="macro"), abs=2e-3)
    assert run.scores["test"] > 0.85
    assert nn.invariance_error(run.model, "hue", torch.rand(2, 3, 16, 24), [120, 240]) < 1e-4
    assert "block" in (tmp_path / "report.html").read_text()


def test_a_segmenter_starts_from_a_pretrained_run(blocks, tmp_path):
    pretrained = hueproof.pretrain(blocks, tmp_path / "pre", **SETTINGS | {"epochs": 1})
    tuned = hueproof.train(
        blocks, tmp_path / "tuned", start=pretrained.folder, epochs=1, learning_rate=1e-30, augment="none"
    )
    assert torch.equal(*(next(run.model.network.body.parameters()) for run in (pretrained, tuned)))


def test_dice_of_sure_answers_is_scikit_learns_f1():
    masks = torch.randint(3, (2, 9, 9)).masked_fill(torch.rand(2, 9, 9) < 0.2, 255)
    said = torch.randint(4, (2, 9, 9))
    logits = 100.0 * torch.nn.functional.one_hot(said).movedim(-1, 1)
    expected = metrics.f1_score(masks[masks != 255], said[masks != 255], labels=[0, 1, 2], average="macro")
    assert float(soft_dice(logits, masks)) == pytest.approx(1 - expected, abs=1e-6)
    assert soft_dice(logits, torch.full_like(masks, 255)) == 0


def test_views_move_masks_with_their_pictures():
    masks = torch.randint(5, (32, 3, 4)).repeat_interleave(16, 1).repeat_interleave(16, 2)
    pixels = (50 * masks).byte()[..., None].repeat(1, 1, 1, 3)
    views = MaskedViews(32, Jitter({}), areas=(0.5, 2.0), turns=True)
    images, moved = views.with_labels(Batch(pixels, masks, 32, torch.Generator().manual_seed(0)))
    agrees = (images[:, 0] * 255 - 50 * moved).abs() < 1  # everywhere but on the blended edges
    assert agrees.float().mean((1, 2)).min() > 0.7


def test_a_mask_of_another_size_is_named_before_training(tmp_path):
    for kind, side in (("images", 16), ("masks", 12)):
        (tmp_path / "data" / kind).mkdir(parents=True)
        for number in range(3):
            Image.new("L", (side, 16), number % 2).save(tmp_path / f"data/{kind}/{number}.png")
    (tmp_path / "data/classes.txt").write_text("a\nb\n")
    with pytest.raises(InputError, match=r"0\.png"):
        hueproof.train(tmp_path / "data", tmp_path / "run", **SETTINGS)
    assert not (tmp_path / "run").exists()


def test_against_camera_a_segmenter_ignores_the_light_and_says_so(blocks, tmp_path):
    settings = SETTINGS | {"against": "camera", "epochs": 1}
    run = hueproof.train(blocks, tmp_path / "usual", **settings)
    assert run.model.network.architecture.symmetry == "light"
    assert any("--symmetry none" in note for note in run.notes)
    assert hueproof.train(blocks, tmp_path / "told", symmetry="none", **settings).settings.symmetry == "none"
