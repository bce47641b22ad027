import os
import shutil

import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import hueproof
from hueproof.color import Jitter
from hueproof.tasks.linear_probe import fit_linear
from hueproof.tasks.neighbours import knn_predict
from hueproof.training import losses
from hueproof.training.views import Batch, Views

os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"  # it would otherwise call its makers on import
from lightly.loss import NegativeCosineSimilarity, NTXentLoss


def assert_same_loss(ours, theirs, inputs):
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, inputs), torch.autograd.grad(theirs, inputs))


@pytest.mark.parametrize("count", [2, 7, 32])
def test_losses_and_gradients_equal_lightly(count):
    first, second = (torch.randn(count, 16, requires_grad=True) for _ in range(2))
    assert_same_loss(losses.nt_xent(first, second, 0.3), NTXentLoss(0.3)(first, second), [first, second])
    assert_same_loss(losses.negative_cosine(first, second), NegativeCosineSimilarity()(first, second.detach()), [first])
    with_bank = NTXentLoss(0.2, memory_bank_size=(64, 16))
    negatives = with_bank.memory_bank.bank.clone()
    assert_same_loss(losses.info_nce(first, second, negatives, 0.2), with_bank(first, second), [first, second])


def test_views_are_drawn_for_each_picture(photos):
    pixels = (photos[:1].permute(0, 2, 3, 1) * 255).byte().expand(200, -1, -1, -1)
    batch = Batch(pixels, None, 200, torch.Generator().manual_seed(0))
    views = Views(32, Jitter({}), (0.2, 1.0), flip=True, distortion=0.5, blurs=True)(batch)
    assert views.shape == (200, 3, 32, 32) and views.min() >= 0 and views.max() <= 1 + 1e-6
    assert len(views.mean((1, 2, 3)).unique()) == 200 and 25 < (views.std(1).amax((1, 2)) < 1e-6).sum() < 55


def test_probes_equal_scikit_learn():
    labels = torch.arange(300) % 3
    features = torch.randn(300, 8) + torch.eye(8)[labels] + 5
    keys, queries = features[:200], features[200:]
    theirs = KNeighborsClassifier(7, weights=lambda d: torch.tensor((1 - d) / 0.1).exp().numpy(), metric="cosine")
    assert (
        knn_predict(queries, keys, labels[:200], 7).tolist() == theirs.fit(keys, labels[:200]).predict(queries).tolist()
    )
    scaled = (features - features.mean(0)) / features.std(0)
    expected = LogisticRegression(alpha=300 * 1e-3, tol=1e-8).fit(scaled, labels).predict_proba(scaled)
    torch.testing.assert_close(
        fit_linear(features, labels, 3)(features).softmax(1), torch.tensor(expected).float(), atol=5e-3, rtol=0
    )


@pytest.mark.parametrize(("method", "symmetry"), [("simclr", "hue3"), ("moco", "hue"), ("simsiam", "none")])
def test_a_pretrained_run_is_audited_and_trained_on(method, symmetry, by_shape, by_colour, tiny, tmp_path):
    run = hueproof.pretrain(by_shape, tmp_path / "pre", method, symmetry=symmetry, **tiny)
    assert set(run.knn_accuracy) == {"validation"} and "knn_accuracy" in run.history[0]
    assert hueproof.audit(run.folder, by_shape, probes="grey").accuracy == pytest.approx(
        run.accuracy["train"], abs=0.11
    )
    tuned = hueproof.train(by_colour, tmp_path / "tuned", start=run.folder, epochs=1, learning_rate=1e-30)
    assert tuned.settings.symmetry == symmetry and tuned.model.classes == ("blue", "green", "red")
    assert torch.equal(*(next(each.model.network.body.parameters()) for each in (run, tuned)))
    with pytest.raises(hueproof.InputError, match="has model=cnn4"):
        hueproof.train(by_colour, tmp_path / "other", start=run.folder, model="cnn2")


def test_pretraining_without_labels_gives_embeddings(by_shape, tiny, tmp_path):
    shutil.copytree(by_shape / "flat", tmp_path / "data" / "pictures")
    run = hueproof.pretrain(tmp_path / "data", tmp_path / "run", "simclr", **tiny)
    assert run.model.embeds_only and hueproof.audit(run.folder, by_shape, probes="grey").accuracy > 0.5
