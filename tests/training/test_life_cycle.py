import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import hueproof
from hueproof import InputError, outputs
from hueproof.training import Run

STORED = Path(__file__).parent / "stored"
# Version 0.1.0 was stopped after the first of these epochs, and reached these losses when it was left alone.
UNBROKEN_LOSSES = [0.6044165293375651, 0.5935740152994792, 0.5926216125488282]


def test_a_run_that_the_first_release_left_unfinished_resumes_as_it_would_have(tmp_path):
    random = np.random.default_rng(0)
    data = random.integers(0, 256, (60, 8, 8, 3), np.uint8), (np.arange(60) % 4 == 0).astype(int)
    folder = shutil.copytree(STORED / "format1-unfinished", tmp_path / "run")
    run = hueproof.train(data, folder, resume=True)
    assert [record["loss"] for record in run.history] == pytest.approx(UNBROKEN_LOSSES, abs=1e-5)


def test_a_finished_run_of_the_first_release_has_scores():
    run = Run.open(STORED.parent.parent / "models/stored/format1-group")
    assert run.metric == "accuracy"
    assert run.scores == run.accuracy != {}


def test_readers_pass_over_a_run_and_other_commands_refuse_it(shape_run):
    assert outputs.is_output_folder(shape_run.folder)
    with pytest.raises(InputError, match="results of `train`"):
        outputs.check_folder(shape_run.folder, "audit")


def test_a_run_refuses_another_commands_folder_and_its_own_input(by_shape, tiny, tmp_path):
    with outputs.output_folder(tmp_path, "audit") as stage:
        (stage / "report.html").write_text("kept")
    with pytest.raises(InputError, match="results of `audit`"):
        hueproof.train(by_shape, tmp_path, resume=True, **tiny)
    with pytest.raises(InputError, match="is an input"):
        hueproof.train(by_shape, by_shape, **tiny)


def test_resuming_a_finished_run_leaves_its_report_alone(shape_run, by_shape, tmp_path):
    folder = shutil.copytree(shape_run.folder, tmp_path / "run")
    (folder / "report.html").write_text("my notes")
    assert hueproof.train(by_shape, folder, resume=True).scores == shape_run.scores
    assert (folder / "report.html").read_text() == "my notes"
    with pytest.raises(InputError, match="method=supervised"):
        hueproof.pretrain(by_shape, folder, resume=True)


def test_training_leaves_the_callers_generator_and_accelerator_alone(by_shape, tiny, tmp_path):
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState

    before = torch.get_rng_state()
    theirs = Accelerator(cpu=True, mixed_precision="bf16")
    try:
        run = hueproof.train(by_shape, tmp_path, device="cpu", **tiny | {"epochs": 1})
        assert theirs.mixed_precision == "bf16"
    finally:
        AcceleratorState._reset_state(reset_partial_state=True)
    hueproof.compare([run])
    assert torch.equal(torch.get_rng_state(), before)


def test_a_device_that_is_not_there_is_refused(by_shape, tiny, tmp_path):
    with pytest.raises(InputError, match="no device"):
        hueproof.train(by_shape, tmp_path / "run", device="cuda:99", **tiny)
    assert not (tmp_path / "run").exists()
