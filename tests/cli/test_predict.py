import csv
import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import hueproof
from hueproof import Framing, InputError
from hueproof.nn import Canonical

CODE = """
def channels(images):
    return 9 * (images.mean((2, 3)) - 0.5)
def strongest(images):
    return images
"""


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """Two models, their class names, and three pictures whose left third is blue."""
    monkeypatch.setenv("HUEPROOF_COMPILE", "0")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "plain_models.py").write_text(CODE)
    (tmp_path / "names.txt").write_text("red\ngreen\nblue\n")
    for name in ("a (2).png", "b/a.png", "c/a.png"):
        picture = Image.new("RGB", (60, 20), "yellow" if name[0] == "c" else "red")
        picture.paste("blue", (0, 0, 20, 20))
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(tmp_path / "in" / name)
    return tmp_path


def answers(outcome):
    status, out, err = outcome
    assert status == 0, err
    return json.loads(out)


def test_classes_and_several_labels(run, workplace):
    command = "predict", "plain_models:channels", "in", "--classes", "names.txt"
    first = answers(run(*command, "--top", 2, "--json"))[0]
    assert list(first) == ["picture", "label", "probability", "top"]
    assert [name for name, _ in first["top"]] == ["red", "blue"]
    several = answers(run(*command, "--task", "multilabel", "--json"))
    assert [{name for name, _ in each["labels"]} for each in several] == [{"red"}, {"red"}, {"red", "green"}]
    assert run(*command, "--task", "multilabel", "--threshold", 1)[1].count("(nothing)") == 3
    status, _, message = run(*command, "--threshold", 0.3)
    assert (status, "threshold does not apply" in message) == (2, True)


def test_masks_are_written_for_every_picture_and_can_be_read_as_labels(run, workplace):
    command = "predict", "plain_models:strongest", "in", "--classes", "names.txt", "--json", "--out"
    assert dict(answers(run(*command, "out"))[0]["shares"]) == pytest.approx({"red": 2 / 3, "blue": 1 / 3})
    assert sorted(path.name for path in (workplace / "out/annotated").iterdir()) == ["a (2).jpg", "a (3).jpg", "a.jpg"]
    assert np.array(Image.open("out/masks/a.png"))[5, [0, 19, 20, 59]].tolist() == [2, 2, 0, 0]
    assert run(*command, "out")[0] == 0
    assert run(*command, "in")[0] == 2

    for part, source in (("images", "in/b/a.png"), ("masks", "out/masks/a.png"), (".", "out/classes.txt")):
        (workplace / "set" / part).mkdir(parents=True, exist_ok=True)
        shutil.copy(source, workplace / "set" / part)
    pictures = hueproof.load_data("set").whole()
    assert pictures.classes[pictures.mask_of(0)[0, 0]] == "blue"
    assert len(hueproof.predict("plain_models:strongest", "set")) == 1


def test_boxes(run, workplace):
    (workplace / "boxes.py").write_text(
        "def find(images):\n"
        "    found = {'boxes': [[1, 2, 9, 8], [20, 0, 60, 20]], 'labels': [2, 0], 'scores': [0.3, 0.9]}\n"
        "    return [found for _ in images]\n"
    )
    command = "predict", "boxes:find", "in/b/a.png", "--classes", "names.txt"
    assert answers(run(*command, "--json"))[0]["boxes"] == [[20, 0, 60, 20]]
    status, table, _ = run(*command, "--threshold", 0.2, "--out", "out")
    assert (status, table.splitlines()[2].split()) == (0, ["blue", "30.0%", "1", "2", "9", "8"])
    with open("out/predictions.csv", encoding="utf-8-sig") as file:  # noqa: PTH123
        assert [row["class"] for row in csv.DictReader(file)] == ["red", "blue"]
    assert (np.abs(np.array(Image.open("out/annotated/a.jpg"), int) - Image.open("in/b/a.png")) > 60).any()


def test_every_row_of_a_table_with_splits_is_answered(run, workplace):
    rows = "path,label,split\nin/a (2).png,red,train\nin/b/a.png,red,val\nin/c/a.png,green,test\n"
    (workplace / "table.csv").write_text(rows)
    assert len(answers(run("predict", "plain_models:channels", "table.csv", "--json"))) == 3
    assert len(hueproof.predict("plain_models:channels", "table.csv")) == 3


@pytest.mark.parametrize(
    "changes", [{}, {"framing": Framing.square(8), "front": [Canonical("wb")]}], ids=["no size", "hardened"]
)
def test_a_run_answers_for_files_as_it_does_for_tensors(changes, workplace):
    Image.new("RGB", (30, 50), "pink").save(workplace / "in" / "other size.png")
    network = hueproof.create_model("cnn2", 3, width=4)
    torch.nn.init.normal_(network.head.weight, std=20)
    folder = hueproof.save(hueproof.load(network).replace(**changes), workplace / "run")
    model = hueproof.load(folder)
    for answer in hueproof.predict(folder, workplace / "in"):
        expected = model(hueproof.read_image(answer.picture)[None]).softmax(1).max().item()
        assert answer.probability == pytest.approx(expected, abs=1e-5)


def test_embeddings_are_refused(colour_reader, photos):
    with pytest.raises(InputError, match="embeddings"):
        hueproof.predict(hueproof.load(colour_reader, task="embedding"), photos)
