import json
import os
import subprocess
import sys

import pytest


def document(outcome):
    status, out, err = outcome
    assert status == 0, err
    return json.loads(out)


def test_the_main_job(run, by_shape):
    options = "--model", "cnn4", "--width", 4, "--symmetry", "hue3", "--epochs", 2, "--no-separable"
    trained = document(run("train", by_shape, "--out", "run", *options, "--json"))
    assert trained["settings"]["separable"] is False
    assert document(run("train", by_shape, "--out", "run", "--resume", "--json")) == trained
    assert run("train", by_shape, "--out", "run", "--resume", "--epochs", 30)[0] == 2
    audited = document(run("audit", "run", by_shape, "--probes", "hue", "--out", "report", "--json"))
    scores = audited["sweeps"]["hue"]["scores"]
    assert len(scores) == 37 and scores[6] == scores[18] == scores[30] == audited["accuracy"]
    assert len(document(run("predict", "run", by_shape / "flat", "--top", 2, "--json"))[0]["top"]) == 2
    assert document(run("harden", "run", by_shape, "--against", "hue", "--out", "hard", "--json"))["against"] == ["hue"]
    assert (
        document(run("pretrain", by_shape, "--method", "simsiam", "--out", "pre", *options, "--json"))["method"]
        == "simsiam"
    )
    for arguments in (
        ("compare", "run", "pre"),
        ("audit", "hard", by_shape, "--beside", "pre", "--limit", 9),
        ("predict", "pre", by_shape),
    ):
        status, out, _ = run(*arguments)
        assert status == 0 and "%" in out


def test_fail_under_is_a_gate_and_json_stays_clean(run, by_colour, tmp_path):
    (tmp_path / "noisy.py").write_text(
        "def model(images):\n    print('hello')\n    return images.mean((2, 3)).flip(1)\n"
    )
    status, out, err = run("audit", "noisy:model", by_colour, "--probes", "hue", "--fail-under", 0.5, "--json")
    assert (status, json.loads(out)["accuracy"]) == (1, 1) and "under 50.0%" in err
    assert run("audit", "noisy:model", by_colour, "--probes", "flips", "--fail-under", 0.5)[0] == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train nowhere --out x", "nowhere does not exist"),
        ("train empty --out x", "holds no pictures"),
        ("train DATA/flat --out x", "no labels"),
        ("train one --out x", "only one class"),
        ("train DATA --out x --symmetry hue-3x", "symmetry"),
        ("train DATA --out x --model resnet19", "resnet18"),
        ("train DATA --out x --epochs 0", "epochs"),
        ("train DATA --out x --epochs many", "--epochs"),
        ("train DATA --out x --size 99999", "size"),
        ("train DATA --out x --model cnn7", "at least 28"),
        ("train DATA --out x --jitter glare=1", "glare"),
        ("train DATA --out file", "it is a file"),
        ("train DATA", "--out"),
        ("audit nothing DATA", "nothing does not exist"),
        ("audit empty DATA", "not a run"),
        ("audit RUN DATA --probes heu", "Did you mean 'hue'"),
        ("audit RUN DATA --out RUN", "choose another"),
        ("audit RUN DATA --limit 0", "limit"),
        ("audit RUN DATA --seed -1", "seed"),
        ("audit RUN DATA --fail-under 80", "fraction"),
        ("audit RUN DATA --split dev", "split"),
        ("audit RUN DATA --colour red", "--colour"),
        ("predict RUN file", "file"),
        ("predict RUN missing.png", "missing.png"),
        ("harden RUN DATA --out RUN", "choose another"),
        ("harden RUN DATA --out x --to nowhere", "nowhere does not exist"),
        ("harden RUN DATA --out x --keep-source", "--to"),
        ("harden RUN DATA --out x --device tpu", "no device"),
        ("drift DATA empty --out x", "holds no pictures"),
        ("export RUN --out model.bin", ".onnx"),
        ("compare empty", "not a run"),
        ("colors train one --out x", "only one colour"),
        ("colors train DATA/flat --out x", "no colour names"),
        ("colors train DATA --out x --palette basic", "flat, upright"),
        ("colors train DATA --out x --weighting a --activation softmax", "sigmoid"),
        ("colors predict empty", "holds no pictures"),
        ("colors predict DATA --palette lab8", "lab810"),
        ("colors predict DATA --model RUN", "colors.json"),
        ("colors predict DATA --boxes missing.json", "missing.json does not exist"),
        ("colors predict DATA --out RUN", "choose another"),
        ("colors score nothing DATA", "nothing is not a folder"),
        ("reproduce", "--list"),
        ("reproduce long-tial", "Did you mean 'long-tail'"),
        ("reproduce camelyon17 --data empty", "camelyon17_v1.0"),
        ("boundaries detect DATA/flat --out DATA/flat", "is an input"),
        ("boundaries detect DATA --out x --space rgb", "pb-lite"),
        ("boundaries score empty empty", "holds no"),
        ("boundaries fit DATA --out x", "groundTruth"),
    ],
)
def test_bad_input_ends_with_one_message(run, arguments, cause, by_shape, shape_run, tmp_path):
    (tmp_path / "empty").mkdir(), (tmp_path / "one").mkdir(), (tmp_path / "file").write_text("text")
    (tmp_path / "one" / "flat").symlink_to(by_shape / "flat")
    words = [word.replace("DATA", str(by_shape)).replace("RUN", str(shape_run.folder)) for word in arguments.split()]
    status, out, err = run(*words)
    assert (status, out) == (2, "") and cause in err.rpartition("hueproof: ")[2] and not (tmp_path / "x").exists()


def test_colours_from_training_to_files(run, by_colour, tmp_path):
    options = "--model", "cnn4", "--size", 16, "--epochs", 12, "--batch-size", 16
    assert document(run("colors", "train", by_colour, "--out", "run", *options, "--json"))["method"] == "colors"
    assert run("colors", "train", by_colour, "--out", "run", "--resume", "--head", "equivariant")[0] == 2
    assert document(run("colors", "score", "run", by_colour, "--out", "score", "--json"))["accuracy"] == 1
    for model in ([], ["--model", "run"]):
        found = document(run("colors", "predict", by_colour / "red", *model, "--out", "found", "--json"))
        assert [each["colors"][0]["name"] for each in found] == ["red"] * 16
        assert found == json.loads((tmp_path / "found" / "colors.json").read_text())
        assert "#" in run("colors", "predict", by_colour / "red", *model)[1]
    assert len(list((tmp_path / "found" / "annotated").iterdir())) == 16
    assert document(run("predict", "run", by_colour / "blue", "--json"))[0]["label"] == "blue"


def test_models_lists_costs(run):
    listed = {row["name"]: row for row in document(run("models", "--symmetry", "hue+hue3", "--size", 32, "--json"))}
    assert listed["resnet18"]["multiply_adds"] < listed["resnet18"]["dense_multiply_adds"] / 2


def test_help_imports_no_torch():
    code = "import sys; from hueproof.cli import main; main(['train', '--help']); assert 'torch' not in sys.modules"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | {"COLUMNS": "100"}
    )
    assert result.returncode == 0 and "--hue-jitter" in result.stdout


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-u", "-m", "hueproof", "reproduce", "--list"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_the_demo_shows_the_difference(run, tmp_path):
    plain = document(run("demo", "--json"))
    _, three, every = (each["sweeps"]["hue"] for each in plain["beside"])
    assert plain["accuracy"] > 0.9 and plain["sweeps"]["hue"]["mean"] + 0.25 < three["mean"] and every["worst"] > 0.9
    assert plain["story"][-1].startswith("harden --to: Ship")
    assert run("audit", "hueproof-demo/model", "hueproof-demo/new", "--probes", "grey")[0] == 0
    assert {"report.html", "camera.html"} <= {path.name for path in (tmp_path / "hueproof-demo").iterdir()}
