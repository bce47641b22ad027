import json
import shlex
import shutil

import pytest

import hueproof
from hueproof import InputError
from hueproof.cli import main

# It reads normalised pictures, and tells flat bars from upright ones only while they are bright.
MODEL = """
import torch

def model(images):
    print("hello")
    bright = (images.amax(1) > 0).float()
    return 5 * torch.stack([bright.mean(2).amax(1), bright.mean(1).amax(1)], 1)
"""
OPTIONS = "--mean 0.5,0.5,0.5 --std 0.5,0.5,0.5 --size 16 --classes 'my names.txt' --as-stored"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, by_shape):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(by_shape, "bars")
    (tmp_path / "bright_bars.py").write_text(MODEL)
    (tmp_path / "my names.txt").write_text("flat\nupright\n")

    def call(command):
        try:
            main(shlex.split(command)[1:])
            status = 0
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return call


def test_the_first_line_gives_the_verdict_and_the_next_step_runs(run, tmp_path):
    (tmp_path / "hardened").mkdir()
    (tmp_path / "hardened/mine.txt").write_text("mine")
    status, out, _ = run(f"hueproof audit bright_bars:model bars --probes exposure {OPTIONS}")
    lines = out.splitlines()
    assert status == 0 and lines[0].startswith("Harm: ") and lines[0].endswith("Harden the model.")
    step = lines[-1].removeprefix("Next: ")
    assert step.startswith("hueproof harden bright_bars:model bars ") and "--against" not in step
    assert set(shlex.split(OPTIONS)) <= set(shlex.split(step))
    status, _, err = run(step)
    assert status == 0, err


def test_a_hardened_model_is_not_sent_to_a_command_that_refuses_it(red_shape_reader, red_by_shape):
    hardened = hueproof.harden(red_shape_reader, red_by_shape, against="hue")
    result = hueproof.audit(hardened, red_by_shape, probes="exposure", ranges="exposure=-9")
    assert result.verdict == "harm" and result.next_steps == [] and "hardened already" in result.findings[0]


def test_too_few_pictures_lead_to_a_larger_audit(run):
    _, out, _ = run(f"hueproof audit bright_bars:model bars --probes hue --steps 4 --limit 12 {OPTIONS}")
    assert out.startswith("Cannot tell: ")
    status, out, _ = run(out.splitlines()[-1].removeprefix("Next: "))
    assert status == 0 and out.startswith("No harm: ") and "Next:" not in out


def test_the_gate_sets_the_status_and_json_stays_clean(run):
    audit = f"hueproof audit bright_bars:model bars --fail-under 0.8 --json {OPTIONS} --probes"
    status, out, err = run(f"{audit} exposure")
    document = json.loads(out)
    assert (status, document["score"], document["metric"], document["verdict"]) == (1, 1, "accuracy", "harm")
    assert not document["gate"]["passed"] and "under 80.0%" in err
    assert run(f"{audit} channel-swaps")[0] == 0
    assert run(f"{audit} channel-swaps --limit 4")[0] == 1


def test_a_misspelt_class_stops_the_gate(run, tmp_path):
    (tmp_path / "my names.txt").write_text("flat\nuprihgt\n")
    status, _, err = run(f"hueproof audit bright_bars:model bars --probes grey --fail-under 0.9 {OPTIONS}")
    assert status == 2 and "upright" in err


def test_only_an_audits_own_folder_is_written_over(run, tmp_path, shape_reader):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/report.html").write_text("mine")
    audit = f"hueproof audit bright_bars:model bars --probes grey {OPTIONS} --out"
    assert [run(f"{audit} {out}")[0] for out in ("site", "bars", "new", "new")] == [2, 2, 0, 0]
    result = hueproof.audit(shape_reader, "bars", probes="grey")
    with pytest.raises(InputError, match="not empty"):
        result.save("site")
    assert result.save("new").resolve() == tmp_path / "new/report.html"
    assert (tmp_path / "site/report.html").read_text() == "mine"
