import json
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import hueproof
from hueproof import InputError
from hueproof.models import store
from hueproof.settings import Settings, read_settings
from hueproof.training import Run, loop
from hueproof.training.schedule import rate_factor, steps_in_epoch


def weights(folder):
    return load_file(folder / "model.safetensors")


def assert_same_weights(first, second):
    torch.testing.assert_close(weights(first), weights(second), atol=0, rtol=0)


@pytest.fixture
def every_step_saved(monkeypatch):
    monkeypatch.setattr(loop, "_WORK_PER_SAVE", 0)
    monkeypatch.setattr(loop, "_STEPS_BETWEEN_CHECKS", 2)


def interrupt_at(monkeypatch, number, act):
    step, calls = loop.Loop._step, iter(range(10**6))

    def failing(self, chosen):
        if next(calls) == number:
            act(self)
        return step(self, chosen)

    monkeypatch.setattr(loop.Loop, "_step", failing)


def press_control_c(_):
    raise KeyboardInterrupt


def test_a_run_learns_and_holds_its_record(shape_run, by_shape):
    assert shape_run.accuracy["train"] > 0.9 and shape_run.history[-1]["loss"] < shape_run.history[0]["loss"]
    assert shape_run.pictures == {"train": 43, "validation": 5} and shape_run.model.classes == ("flat", "upright")
    assert sum(count for *_, count in shape_run.confusions["train"]) == 43
    assert {path.name for path in shape_run.folder.glob("[!.]*")} == {
        "model.json",
        "model.safetensors",
        "training.json",
        "report.html",
    }
    assert Run.open(shape_run.folder) == shape_run
    assert [x.label for x in hueproof.predict(shape_run.folder, by_shape / "flat")].count("flat") > 20
    assert hueproof.compare([shape_run.folder])[0].parameters == sum(x.numel() for x in shape_run.model.parameters())


def test_a_run_is_never_written_over(shape_run, by_shape, tiny, tmp_path):
    with pytest.raises(InputError, match="holds a run already"):
        hueproof.train(by_shape, shape_run.folder, **tiny)
    with pytest.raises(InputError, match="started with symmetry=hue3"):
        hueproof.train(by_shape, shape_run.folder, resume=True, symmetry="none")
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(InputError, match="not empty"):
        hueproof.train(by_shape, tmp_path, resume=True, **tiny)


def test_a_broken_test_picture_is_named_before_training(by_shape, tiny, tmp_path):
    for split in ("train", "test"):
        shutil.copytree(by_shape, tmp_path / "data" / split)
    (tmp_path / "data/test/flat/bad.jpg").write_text("<html>")
    with pytest.raises(InputError, match=r"bad\.jpg"):
        hueproof.train(tmp_path / "data", tmp_path / "run", **tiny)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("job", "options"),
    [
        (hueproof.train, {"model": "cnn7", "size": 28, "hue_jitter": 90, "final_batch_size": 16}),
        (hueproof.train, {"symmetry": "hue3", "optimizer": "sgd", "jitter": "sat=0.2,val=-0.1..0.3"}),
        (hueproof.pretrain, {"method": "moco"}),
    ],
)
def test_an_interrupted_run_resumes_to_the_same_weights(
    job, options, by_shape, tiny, tmp_path, monkeypatch, every_step_saved
):
    whole = job(by_shape, tmp_path / "whole", **tiny | options)
    interrupt_at(monkeypatch, 9, press_control_c)
    with pytest.raises(KeyboardInterrupt):
        job(by_shape, tmp_path / "broken", **tiny | options)
    with pytest.raises(InputError, match="--resume"):
        hueproof.load(tmp_path / "broken")
    resumed = job(by_shape, tmp_path / "broken", resume=True, **options)
    assert_same_weights(whole.folder, resumed.folder)
    assert [x["loss"] for x in resumed.history] == [x["loss"] for x in whole.history]


KILLED_WHILE_SAVING = """
import json, os, sys
import hueproof
from hueproof.models import store
from hueproof.training import loop
loop._WORK_PER_SAVE, save, calls = 0, store.save_file, iter(range(99))
def half_saved(tensors, path, metadata):
    save(tensors, path, metadata)
    if next(calls) == 1:
        os.truncate(path, 500)
        os.kill(os.getpid(), 9)
store.save_file = half_saved
hueproof.train(sys.argv[1], sys.argv[2], **json.loads(sys.argv[3]))
"""


def test_a_run_killed_in_the_middle_of_a_save_resumes(by_shape, by_colour, tiny, tmp_path):
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_SAVING, by_shape, tmp_path / "killed", json.dumps(tiny)]
    )
    assert killed.returncode == -9
    with pytest.raises(InputError, match="other pictures"):
        hueproof.train(by_colour, tmp_path / "killed", resume=True)
    hueproof.train(by_shape, tmp_path / "killed", resume=True)
    assert_same_weights(tmp_path / "killed", hueproof.train(by_shape, tmp_path / "whole", **tiny).folder)


@pytest.mark.parametrize("fault", ["No space left", "stopped being finite"])
def test_a_fault_stops_the_run_and_leaves_the_last_good_checkpoint(fault, by_shape, tiny, tmp_path, every_step_saved):
    def full_disk(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    def strike(running):
        if fault == "No space left":
            patch.setattr(store, "save_file", full_disk)
        else:
            running.objective.network.head.bias.data[0] = torch.nan

    with pytest.MonkeyPatch.context() as patch:
        interrupt_at(patch, 7, strike)
        with pytest.raises(InputError, match=fault):
            hueproof.train(by_shape, tmp_path / "run", **tiny)
    assert {path.name for path in (tmp_path / "run").glob("[!.]*")} == {"checkpoint.safetensors", "training.json"}
    hueproof.train(by_shape, tmp_path / "run", resume=True)
    assert_same_weights(tmp_path / "run", hueproof.train(by_shape, tmp_path / "whole", **tiny).folder)


def test_two_runs_cannot_share_a_folder(by_shape, tiny, tmp_path, monkeypatch):
    interrupt_at(monkeypatch, 0, lambda _: hueproof.train(by_shape, tmp_path / "run", resume=True))
    with pytest.raises(InputError, match="another command"):
        hueproof.train(by_shape, tmp_path / "run", **tiny)


def test_first_weights_depend_on_the_seed_and_not_on_the_data(by_shape, red_by_shape, tiny, tmp_path):
    still = tiny | {"epochs": 1, "learning_rate": 1e-30}
    runs = [
        hueproof.train(data, tmp_path / str(n), seed=n // 2, **still)
        for n, data in enumerate((by_shape, red_by_shape, by_shape))
    ]
    first, same, other = (weights(run.folder)["network.head.weight"] for run in runs)
    assert torch.equal(first, same) and not torch.equal(first, other)


def test_a_permuting_head_names_colours_that_it_never_saw(by_both, tiny, tmp_path):
    shutil.copytree(by_both, tmp_path / "data/test")
    shutil.copytree(by_both, tmp_path / "data/train", ignore=shutil.ignore_patterns("green *", "blue *"))
    settings = tiny | {
        "symmetry": "hue3",
        "head": "permute",
        "epochs": 40,
        "width": 8,
        "learning_rate": 0.01,
        "score_every": 99,
    }
    assert hueproof.train(tmp_path / "data", tmp_path / "run", **settings).accuracy["test"] > 0.9


def test_config_standardisation_tensorboard_and_precision(by_shape, tmp_path):
    (tmp_path / "a.toml").write_text(
        'model = "cnn2"\nepochs = 9\nstandardize = "data"\ntensorboard = true\nbatch-size = 16'
    )
    run = hueproof.train(by_shape, tmp_path / "run", config=tmp_path / "a.toml", epochs=2, precision="bfloat16")
    assert (run.settings.model, run.settings.epochs, run.settings.batch_size) == ("cnn2", 2, 16)
    assert run.model.network.architecture.mean == pytest.approx([0.17] * 3, abs=0.02)
    logged = EventAccumulator(str(run.folder / "tensorboard")).Reload().Scalars("loss")
    assert [event.value for event in logged] == pytest.approx([record["loss"] for record in run.history])


def test_a_timm_model_trains_and_reopens(by_shape, tmp_path):
    run = hueproof.train(by_shape, tmp_path, model="timm:test_vit", symmetry="hue", size=32, epochs=1)
    assert run.model(torch.rand(1, 3, 50, 40)).shape == (1, 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("epoch = 3", "Did you mean 'epochs'"),
        ('epochs = "3"', "valid integer"),
        ("epochs = true", "valid integer"),
        ("hue_jitter = 360", "less than or equal to 180"),
        ('optimizer = "lion"', "adamw"),
        ('jitter = "sat"', "should look like"),
        ("learning_rate = nan", "finite number"),
        ("epochs 3", "not valid TOML"),
    ],
)
def test_bad_settings_name_the_file_and_the_cause(text, cause, tmp_path):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=rf"bad\.toml.*{cause}"):
        read_settings(tmp_path / "bad.toml")


def test_schedules():
    assert [rate_factor("step", x) for x in (0.4, 0.6, 0.9)] == pytest.approx([1, 0.1, 0.01])
    assert [rate_factor("one-cycle", x) for x in (0, 0.3, 0.65, 1)] == pytest.approx([0.04, 1, 0.5, 0])
    growing = Settings(epochs=3, batch_size=10, final_batch_size=40)
    assert [steps_in_epoch(growing, epoch, 400, 2) for epoch in range(3)] == [40, 20, 10]


def test_bfloat16_is_refused_where_a_cpu_gives_wrong_gradients(by_shape, tmp_path):
    with pytest.raises(InputError, match="cannot train in bfloat16"):
        hueproof.train(by_shape, tmp_path, model="resnet10", width=8, size=16, precision="bfloat16", device="cpu")
