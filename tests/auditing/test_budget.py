import contextlib

import pytest
import torch

import hueproof
from hueproof.auditing import budget
from hueproof.auditing.probes import Probes
from hueproof.tasks import Exam

RESNET_18 = 1.9e9
DETR = 8.6e10


def most_calls(effort, probes):
    if effort.search is None:
        return effort.pictures * (1 + len(probes.plan(effort.detail).conditions))
    return effort.pictures + effort.search.calls + min(effort.pictures, effort.search.fresh_pictures)


def test_the_default_audit_of_a_small_network_takes_few_passes():
    probes = Probes.of(None)
    effort = budget.choose_effort(probes, [RESNET_18], available=650, limit=None)
    assert effort.pictures == 650 and most_calls(effort, probes) <= 4.2 * 650


def test_a_large_detector_sees_every_unshifted_picture_beside_a_small_search():
    probes = Probes.of(None)
    effort = budget.choose_effort(probes, [DETR], available=206, limit=None)
    assert effort.pictures == 206 and most_calls(effort, probes) < 300 and not effort.search.thorough_pictures


@pytest.mark.parametrize("cost", [1e6, RESNET_18, DETR])
def test_named_sweeps_are_complete_and_a_limit_is_kept(cost):
    assert budget.choose_effort(Probes.of("camera,hue"), [cost], available=650, limit=None).search is None
    for probes in (None, "hue"):
        assert budget.choose_effort(Probes.of(probes), [cost], available=650, limit=400).pictures == 400


def test_an_accelerator_helps_only_a_model_that_runs_on_it(monkeypatch, shape_reader):
    pictures = hueproof.load_data(torch.rand(2, 3, 224, 224)).pick(None)[1]
    function = Exam.of(hueproof.load(lambda images: images.mean((2, 3))), pictures)
    module = Exam.of(hueproof.load(shape_reader), pictures)
    on_cpu = [exam.call_cost for exam in (function, module)]
    monkeypatch.setattr("hueproof.processes.start", lambda: torch.device("meta"))
    assert function.on(pictures).call_cost == on_cpu[0]
    monkeypatch.setattr("hueproof.tasks.exam.running", lambda _: contextlib.nullcontext(torch.device("meta")))
    assert module.on(pictures).call_cost < on_cpu[1] / 10
