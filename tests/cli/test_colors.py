import csv
import json

import numpy as np
import pytest
import torch
from PIL import Image

from hueproof import InputError, colors

FINDER = '''
import torch

def find(images):
    """Boxes what is red, what is blue, and with little belief the whole picture."""
    found = []
    for image in images:
        boxes, labels, scores = [[-3.0, -3, image.shape[2], image.shape[1]]], [0], [0.2]
        for label, channel in enumerate((0, 2)):
            down, across = (image[channel] - image[1] > 0.3).nonzero().T
            if len(down):
                boxes.append([across.min(), down.min(), across.max() + 1, down.max() + 1])
                labels.append(label)
                scores.append(0.8 + 0.1 * label)
        found.append({"boxes": torch.tensor(boxes), "labels": torch.tensor(labels), "scores": torch.tensor(scores)})
    return found
'''


@pytest.fixture
def street(tmp_path):
    """A folder with a grey picture that holds a red and a blue object."""
    (tmp_path / "street").mkdir()
    image = Image.new("RGB", (200, 100), "#808080")
    image.paste("#c81e1e", (10, 20, 50, 60))
    image.paste("#1e5abe", (120, 10, 190, 90))
    image.save(tmp_path / "street" / "a.png")
    return tmp_path / "street"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_detector_finds_the_objects_and_gives_their_classes(run, street, tmp_path):
    (tmp_path / "street_finder.py").write_text(FINDER)
    (tmp_path / "names.txt").write_text("=car\nbus\n")
    Image.new("RGB", (30, 50), "grey").save(street / "0-empty.png")
    command = ("colors", "predict", street, "--detector", "street_finder:find", "--classes", "names.txt")
    status, out, err = run(*command, "--out", "found", "--json")
    assert status == 0, err
    assert [(each["label"], each["box"], each["answer"], each["score"]) for each in json.loads(out)] == [
        ("bus", [120, 10, 190, 90], "blue", 0.9),
        ("=car", [10, 20, 50, 60], "red", 0.8),
    ]
    assert "finds nothing" in err and "0-empty.png" in err and "whole picture" not in err
    rows = csv.DictReader((tmp_path / "found" / "colors.csv").read_text("utf-8-sig").splitlines())
    assert [row["label"] for row in rows] == ["bus", "'=car"]
    assert "bus" in run(*command)[1]
    assert [0, 0, 30, 50] in [each["box"] for each in json.loads(run(*command, "--detect-above", 0.1, "--json")[1])]
    assert run(*command, "--detect-above", 0.95)[:2] == (0, "The detector found no object.\n")


def test_a_classifier_is_no_detector(street, colour_reader):
    with pytest.raises(InputError, match="is not a detector"):
        colors.predict(street, detector=colour_reader)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--detect-above 0.3", "no detector"),
        ("--size 64", "no --detector"),
        ("--detector a:b --boxes b.csv", "either"),
        ("--detector a:b --detect-above 50", "fraction"),
        ("--device cuda", "on the CPU"),
        ("--boxes b.csv --labels none", "give one"),
        ("--yolo-columns degrees", "does nothing"),
    ],
)
def test_options_are_honoured_or_refused(run, street, options, cause):
    status, _, err = run("colors", "predict", street, *options.split())
    assert status == 2 and cause in err


def test_without_boxes_it_says_that_it_named_whole_pictures(run, street):
    assert "each whole picture was named" in run("colors", "predict", street)[2]
    (street / "boxes.csv").write_text("path,xmin,ymin,xmax,ymax\na.png,10,20,50,60")
    _, out, err = run("colors", "predict", street)
    assert "10,20 to 50,60  red" in out and "whole" not in err


def test_options_for_reading_reach_the_pixels(run, tmp_path):
    Image.fromarray(np.full((8, 8), 4000, np.uint16)).save(tmp_path / "twelve.png")
    assert json.loads(run("colors", "predict", "twelve.png", "--bits", 12, "--json")[1])[0]["answer"] == "white"


@pytest.mark.parametrize(
    ("mine", "text", "arguments"),
    [
        ("street/colors.csv", "path,xmin,ymin,xmax,ymax\na.png,1,2,9,9", "predict street --boxes MINE --out street"),
        ("own/colors.csv", "path,xmin,ymin,xmax,ymax\na.png,1,2,9,9", "predict street --boxes MINE --out own"),
        ("own/colors.json", '{"a": "#000", "b": "#fff"}', "predict street --palette MINE --out own"),
        ("own/annotated/a.jpg", "mine", "predict street --out own"),
        ("own/score.json", '{"a": "#000", "b": "#fff"}', "score none street --palette MINE --out own"),
        ("own/score.html", "mine", "score none street --out own"),
        ("own/colors.json", "mine", "train street --palette rgb8 --out own"),
    ],
)
def test_a_users_files_are_never_replaced(run, street, tmp_path, mine, text, arguments):
    (tmp_path / mine).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / mine).write_text(text)
    before = contents(tmp_path)
    status, _, err = run("colors", *arguments.replace("MINE", mine).split())
    assert status == 2 and "choose" in err.lower()
    assert contents(tmp_path) == before


def test_results_replace_their_own_and_are_not_read_as_pictures(street):
    for _ in range(2):
        (found,) = colors.predict(street, out=street / "found")
    colors.write_score(colors.score(None, street), street / "score")
    assert colors.predict(street) == [found]
    with pytest.raises(InputError, match="is an input"):
        colors.predict(street / "found" / "annotated" / "a.jpg", out=street / "found")
    with pytest.raises(InputError, match="colors predict"):
        colors.write_score(colors.score(None, street), street / "found")
    colors.predict(street, out=street / "found", annotate=False)
    assert not list((street / "found").rglob("*.jpg"))


def test_every_picture_gets_its_own_annotated_file(tmp_path):
    names = ["a (2).jpg", "b/a.jpg", "c/a.jpg", "c/A.png", "d/a (3).png", "e/a (2).png"]
    for number, name in enumerate(names):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (16, 16), (40 * number,) * 3).save(tmp_path / "photos" / name)
    colors.predict(tmp_path / "photos", out=tmp_path / "found")
    drawn = {path.name.casefold(): Image.open(path) for path in (tmp_path / "found" / "annotated").iterdir()}
    assert sorted(round(image.getpixel((200, 200))[0] / 40) for image in drawn.values()) == list(range(len(names)))
    assert drawn["a (2).jpg"].getpixel((200, 200))[0] < 5


def test_training_leaves_the_callers_generator_and_refuses_a_missing_device(by_colour, tmp_path):
    state = torch.get_rng_state()
    colors.train(by_colour, tmp_path / "run", model="cnn4", size=16, epochs=1, device="cpu")
    colors.predict(by_colour, tmp_path / "run")
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(InputError, match="no device 'tpu'"):
        colors.predict(by_colour, tmp_path / "run", device="tpu")
