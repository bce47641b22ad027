import numpy as np
import pytest
import torch

import hueproof
from hueproof import InputError, audit
from hueproof.auditing import budget
from hueproof.color import ACTIONS, CAMERA

SIDE = 4


class Simulated:
    """A model of two classes whose hits are drawn by lot, and its pictures, which are all alike.

    Args:
        share_of_first: How common the first class is.
        redrawn: The share of the pictures whose hit is drawn anew under each shift.
        loss: For each class, the accuracy that it loses under one condition only, the highest exposure.
    """

    def __init__(self, seed, pictures=300, accuracy=0.7, redrawn=1.0, loss=(0, 0), share_of_first=0.5):
        self.random = np.random.default_rng(seed)
        self.labels = (np.arange(pictures) >= share_of_first * pictures).astype(int)
        self.accuracy = accuracy
        self.redrawn = redrawn
        self.loss = np.array(loss)
        self.usual_hits = self.random.random(pictures) < accuracy
        self.images = torch.full((pictures, 3, SIDE, SIDE), 0.4)
        self.overexposed = ACTIONS["exposure"](self.images[0], CAMERA.ranges["exposure"][1])
        self.positions = None

    def __call__(self, images):
        positions = np.zeros(len(images), int) if self.positions is None else self.positions
        hits = self.usual_hits[positions]
        if not torch.allclose(images, self.images[0], atol=1e-3):
            lots = self.random.random((3, len(positions)))
            hits = np.where(lots[0] < self.redrawn, lots[1] < self.accuracy, hits)
            is_bright = ((images - self.overexposed).abs().amax((1, 2, 3)) < 0.005).numpy()
            hits &= ~is_bright | (lots[2] >= self.loss[self.labels[positions]] / self.accuracy)
        return 5 * torch.eye(2)[np.where(hits, self.labels[positions], 1 - self.labels[positions])]


@pytest.fixture
def simulate(monkeypatch):
    """Audits of a simulated model, which is told the positions of the pictures that it is shown."""
    batches = hueproof.tasks.Exam.batches
    current = []

    def telling(exam, positions, *rest):
        for images, places in batches(exam, positions, *rest):
            current[-1].positions = exam.pictures.indices[places]
            yield images, places
        current[-1].positions = None

    monkeypatch.setattr(hueproof.tasks.Exam, "batches", telling)
    # Neither the examples nor the study of shortcuts bears on a verdict.
    monkeypatch.setattr("hueproof.auditing.assembly.flips", lambda *_: [])
    monkeypatch.setattr("hueproof.auditing.colour_cues.shortcuts", lambda _: None)

    def run(seed, options=None, **settings):
        current[:] = [Simulated(seed, **settings)]
        return audit(current[0], (current[0].images, current[0].labels), seed=seed, **options or {})

    return run


@pytest.fixture
def searching(monkeypatch):
    """Makes a small model's default audit search, as a large one's does."""
    monkeypatch.setattr(budget, "_NEGLIGIBLE", 0)


def test_a_model_that_no_shift_harms_is_seldom_said_to_suffer(simulate):
    results = [simulate(seed, redrawn=redrawn) for seed in range(20) for redrawn in (1.0, 0.2)]
    assert sum(result.verdict == "harm" for result in results) <= 0.05 * len(results)
    assert np.mean([result.worst_case.drop for result in results]) == pytest.approx(0, abs=0.015)
    assert np.mean([result.score - result.worst for result in results]) > 0.03  # the luck that does not count


def test_a_loss_of_15_points_is_found_with_300_pictures(simulate):
    results = [simulate(seed, redrawn=redrawn, loss=(0.15, 0.15)) for seed in range(15) for redrawn in (1.0, 0.2)]
    found = [result.verdict == "harm" and result.worst_case.probe == "exposure" for result in results]
    assert np.mean(found) >= 0.9


def test_a_search_is_honest_and_cheap(simulate, searching):
    harmless = [simulate(seed, redrawn=0.2) for seed in range(10)]
    assert not any(result.searched for result in harmless if result.verdict != "harm")  # those checked every shift
    assert sum(result.verdict == "harm" for result in harmless) <= 1
    harmed = [simulate(seed, pictures=650, redrawn=0.05, loss=(0.2, 0.2)) for seed in range(20)]
    assert sum(result.verdict == "harm" and result.worst_case.probe == "exposure" for result in harmed) >= 18
    assert sum(low <= 0.2 <= high for low, high in (result.worst_case.drop_interval for result in harmed)) >= 17
    assert all(result.worst_case.pictures >= 300 for result in harmed)
    assert sum(result.searched for result in harmed) >= 18


def test_a_harm_to_a_rare_class_is_a_harm(simulate):
    settings = {"pictures": 1000, "accuracy": 1.0, "redrawn": 0, "share_of_first": 0.98, "loss": (0, 0.8)}
    result = simulate(0, {"fail_under": 0.9}, **settings)
    assert result.worst > 0.98 and result.worst_balanced.score < 0.7
    assert result.verdict == "harm" and "balanced accuracy" in result.findings[0]
    assert not result.gate.passed


def test_too_few_pictures_prove_nothing(simulate):
    for loss in (0, 1):
        result = simulate(0, {"fail_under": 0.5}, pictures=2, accuracy=1.0, redrawn=0, loss=(loss, loss))
        assert (result.verdict, result.gate.passed) == ("cannot tell", False)
    enough = simulate(0, {"fail_under": 0.9}, pictures=100, accuracy=1.0, redrawn=0)
    assert (enough.verdict, enough.gate.passed) == ("no harm", True)


def test_the_gate_needs_more_than_a_lucky_score(simulate):
    result = simulate(0, pictures=100, accuracy=0.9, redrawn=0)
    for fail_under, passed in ((result.score + 0.01, False), (result.score - 0.01, False), (0.7, True)):
        assert simulate(0, {"fail_under": fail_under}, pictures=100, accuracy=0.9, redrawn=0).gate.passed == passed


def always_first(images):
    return torch.tensor([2.0, 0.0]).expand(len(images), 2)


def test_a_model_that_names_the_commonest_class_is_called_that():
    labels = [0] * 162 + [1] * 38
    result = audit(always_first, (torch.rand(200, 3, SIDE, SIDE), labels), fail_under=0.5)
    assert (result.score, result.majority_baseline, result.balanced_accuracy) == pytest.approx((0.81, 0.81, 0.5))
    assert (result.verdict, result.gate.passed, result.next_steps) == ("cannot tell", False, [])
    assert "no better than always naming the commonest class" in result.findings[0]
    assert all(word in result.findings[0] for word in ("classes", "channels", "normalisation"))


def test_a_constant_model_does_not_pass_without_labels():
    result = audit(always_first, torch.rand(100, 3, SIDE, SIDE), probes="exposure", fail_under=0.9)
    assert (result.metric, result.worst, result.verdict, result.gate.passed) == ("agreement", 1, "cannot tell", False)


def test_labels_that_do_not_match_lead_the_verdict_and_stop_the_gate(shape_reader, by_shape):
    misspelt = hueproof.load(lambda images: shape_reader(images), classes=["flat", "uprihgt"])
    result = audit(misspelt, by_shape, probes="grey")
    assert result.verdict == "cannot tell" and "upright" in result.findings[0] and "--class-map" in result.findings[0]
    with pytest.raises(InputError, match="no score to gate on"):
        audit(misspelt, by_shape, fail_under=0.9)


def test_a_model_that_reads_bgr_is_told_so(colour_reader, by_colour):
    reads_bgr = hueproof.load(lambda images: colour_reader(images.flip(1)), classes=colour_reader.classes)
    result = audit(reads_bgr, by_colour, probes="grey")
    assert result.score == pytest.approx(1 / 3) and "BGR" in result.findings[0] and "100.0%" in result.findings[0]
