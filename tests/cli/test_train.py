import json
import shutil

OPTIONS = ("--model", "cnn4", "--width", 4, "--epochs", 1)


def test_a_run_opens_with_its_doubts_and_gives_the_baselines(run, by_shape, tmp_path):
    for split in ("train", "test"):
        shutil.copytree(by_shape, tmp_path / "data" / split)
    status, out, err = run("train", "data", "--out", "run", "--hue-jitter", 0.1, "--learning-rate", 1e-9, *OPTIONS)
    assert status == 0, err
    assert "test pictures are also among the training pictures" in out.splitlines()[0]
    assert "The model underfits" in out
    assert "Balanced accuracy: train" in out
    assert "test 50.0%" in next(line for line in out.splitlines() if line.startswith("Majority baseline"))
    assert err.count("36°") == 1


def test_groups_are_tabulated_and_balance_can_be_turned_off(run, by_shape, tmp_path):
    shutil.copytree(by_shape, tmp_path / "data")
    rows = (f"{x.parent.name}/{x.name},{x.parent.name},{x.name.split('-')[0]}" for x in by_shape.glob("*/*.png"))
    (tmp_path / "data/labels.csv").write_text("\n".join(["path,label,ink", *rows]))
    options = ("--by", "ink", "--against", "stain", "--no-balance", "--device", "cpu", *OPTIONS)
    status, out, err = run("train", "data", "--out", "run", *options)
    assert status == 0, err
    groups = [line.split()[:3] for line in out.splitlines() if line.startswith(("train ", "validation "))]
    assert sorted(group[1:] for group in groups) == [["blue", "16"], ["green", "16"], ["red", "16"]]
    assert json.loads((tmp_path / "run/training.json").read_text())["settings"]["balance"] is False
    assert "stain" in run("compare", "run", "--device", "cpu")[1]
