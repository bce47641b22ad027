"""How a target leads the verdict, the gate and the advice. The forecast itself has tests of its own."""

import numpy as np
import pytest
import skimage.data
import torch

import hueproof
from hueproof.color import ACTIONS
from hueproof.data import to_float

SIDE = 24


def crops(seed, count=160):
    """Parts of a photograph, of which every second one has a bright patch."""
    photo = skimage.data.astronaut()[::2, ::2]
    corners = np.random.default_rng(seed).integers(0, len(photo) - SIDE, (count, 2))
    images = 0.7 * to_float(np.stack([photo[top : top + SIDE, left : left + SIDE] for top, left in corners]))
    labels = np.arange(count) % 2
    images[torch.from_numpy(labels == 1), :, 10:14, 10:14] = 0.95
    return images, labels


def sees_the_patch(images):
    lead = 20 * (images[:, :, 10:14, 10:14].mean((1, 2, 3)) - 0.8)
    return torch.stack([-lead, lead], 1)


def test_a_darker_target_leads_the_verdict_and_fails_the_gate(tmp_path):
    darker = ACTIONS["exposure"](crops(1)[0], -2.0)
    result = hueproof.audit(sees_the_patch, crops(0), to=darker, probes="flips", fail_under=0.9)
    assert result.worst == 1 and result.target.predicted == pytest.approx(0.5, abs=0.05)
    assert (result.verdict, result.gate.passed) == ("harm", False) and "target" in result.findings[0]
    assert "harden MODEL DATA --to TARGET" in result.next_steps[0]
    assert "The target" in result.save(tmp_path).read_text()
    assert result.to_json()["target"]["predicted"] == result.target.predicted


def test_a_target_like_the_source_passes_whatever_other_shifts_do():
    result = hueproof.audit(sees_the_patch, crops(0), to=crops(1)[0], fail_under=0.9)
    assert result.worst == 0.5
    assert (result.verdict, result.gate.passed, result.next_steps) == ("no harm", True, [])


def test_the_targets_own_labels_overrule_the_forecast():
    images, labels = crops(1)
    result = hueproof.audit(sees_the_patch, crops(0), to=(images, 1 - labels), probes="flips", fail_under=0.9)
    assert result.target.predicted > 0.95 and result.target.measured == 0
    assert (result.verdict, result.gate.passed, result.next_steps) == ("harm", False, [])
