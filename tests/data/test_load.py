import gzip
import io
import json
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import torchvision
from PIL import Image

from hueproof import InputError, load_data
from hueproof.data import Decoded, coloured
from hueproof.framing import Framing


def png(level):
    Image.new("RGB", (6, 4), (level,) * 3).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def write(root, *names):
    """Each picture's grey level is its place in the list."""
    for level, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(png(level))
    return root


def contents(pictures):
    levels = np.concatenate(list(pictures.batches(Framing.square(2), 3)))[:, 0, 0, 0].tolist()
    return (
        levels
        if pictures.labels is None
        else dict(zip(levels, (pictures.classes[x] for x in pictures.labels), strict=True))
    )


def test_class_folders_and_what_is_left_out(tmp_path):
    write(
        tmp_path,
        "train/a.PNG",
        "bus/deep/b.png",
        "bus/._b.png",
        ".git/c.png",
        "loose.png",
        "bus/notes.txt",
        "empty/x.db",
    )
    (tmp_path / "bus" / "loop").symlink_to(tmp_path)
    data = load_data(tmp_path)
    assert contents(data.splits["all"]) == {0: "train", 1: "bus"}
    assert sorted(map(len, data.left_out.values())) == [1, 1, 1, 2]
    assert any("loose.png" in note for note in data.notes())


def test_classes_match_by_name_across_splits(tmp_path):
    composed, apart = (unicodedata.normalize(form, "été") for form in ("NFC", "NFD"))
    data = load_data(
        write(tmp_path, "Train/a/0.png", "Train/b/1.png", f"Train/{composed}/2.png", f"val/{apart}/3.png", "test/4.png")
    )
    assert data.classes == ("a", "b", composed) and data.splits["validation"].labels.tolist() == [2]
    assert contents(data.splits["test"]) == [4]
    with pytest.raises(InputError, match="spell them alike"):
        load_data(write(tmp_path, "val/B/5.png"))


@pytest.mark.parametrize(
    "text",
    [
        "path,label\np/a.png,cat\np/b.png,dog\n",
        "\ufeffLabel;File Name\r\ncat;p\\a.png\r\n;\r\n dog ;p/b.png",
        'My pictures\n\nid\timage\tclass\n1\tp/a.png\t"cat"\n2\tp/b.png\tdog\n',
        "p/a.png,cat\np/b.png,dog\np/b.png,dog\n",
    ],
)
def test_csv_as_people_save_it(tmp_path, text):
    (write(tmp_path, "p/a.png", "p/b.png") / "list.csv").write_text(text, newline="")
    assert contents(load_data(tmp_path / "list.csv").splits["all"]) == {0: "cat", 1: "dog"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label\na.png,cat\nc.png,dog", "line 3: there is no picture"),
        ("path,label\na.png,cat\nb.png,", "line 3: the label is empty"),
        ("path,label\na.png,cat\na.png,dog", "another label on line 2"),
        ("path,label\na.png,cat\nb.png,Cat", "spelled"),
        ("path,label\na.png,1\nb.png,1.0", "spelled"),
        ("path,label\na.png,cat\nb.png,cat.", "spelled"),
        ("path,label,split\na.png,cat,train\nb.png,cat.,test", "spell them alike"),
        ("path,label\na.png,1\nb.png,#N/A", "line 3: the label is '#N/A'"),
        ("path,label\na.png,cat, tabby", "more cells"),
        ('path,label\na.png,"cat\nb.png,dog', "quote"),
        ("path,label,split\na.png,cat,", "the split is empty"),
        ("x,y\n1,2", "header"),
        ("path,label\n", "no rows"),
    ],
)
def test_an_ambiguous_csv_is_refused_by_line(tmp_path, text, cause):
    (write(tmp_path, "a.png", "b.png") / "list.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_data(tmp_path / "list.csv")


def test_csv_paths_match_whichever_way_accents_are_spelled(tmp_path):
    (write(tmp_path, "é.png") / "list.csv").write_text(unicodedata.normalize("NFD", "path,species\né.png,cat"), "utf-8")
    data = load_data(tmp_path / "list.csv")
    assert contents(data.splits["all"]) == {0: "cat"} and "'species' is taken as the label" in data.notes()[0]


def test_parquet_shards_with_their_own_class_orders(tmp_path):
    def save(name, levels, names):
        features = {"info": {"features": {"label": {"names": names}}}}
        table = pa.table({"image": [{"bytes": png(x), "path": None} for x in levels], "label": [x % 2 for x in levels]})
        pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(features)}), tmp_path / name, 70)

    save("train-00000-of-00002.parquet", range(150), ["even", "odd"])
    save("train-00001-of-00002.parquet", range(150, 200), ["even", "odd"])
    save("test.parquet", [0], ["odd", "even"])
    data = load_data(tmp_path)
    assert contents(data.splits["train"].take(np.array([199, 0, 65, 70, 150]))) == {
        0: "even", 65: "odd", 70: "even", 150: "even", 199: "odd"
    }  # fmt: skip
    assert contents(data.splits["test"]) == {0: "odd"} and data.splits["test"].classes == data.splits["train"].classes


def write_idx(folder, opener=gzip.open, suffix=".gz"):
    folder.mkdir(parents=True, exist_ok=True)
    for split in ("train", "t10k"):
        for kind, array in (
            ("images-idx3", np.arange(3).repeat(16).reshape(3, 4, 4)),
            ("labels-idx1", np.array([2, 0, 1])),
        ):
            with opener(folder / f"{split}-{kind}-ubyte{suffix}", "wb") as file:
                file.write(
                    bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">i4").tobytes() + array.astype("u1").tobytes()
                )


def test_idx_files(tmp_path):
    write_idx(tmp_path)
    assert contents(load_data(tmp_path).splits["test"]) == {0: "2", 1: "0", 2: "1"}


def test_a_local_fashion_mnist_has_the_names_that_torchvision_gives_it(tmp_path):
    write_idx(tmp_path / "FashionMNIST" / "raw")
    assert list(load_data(tmp_path / "FashionMNIST").classes) == torchvision.datasets.FashionMNIST.classes


@pytest.mark.parametrize(("count", "cause"), [(3, "not a whole idx file"), (2**30, "too many for a file of its size")])
def test_an_idx_file_is_unpacked_no_further_than_it_should_reach(tmp_path, count, cause):
    write_idx(tmp_path)
    header = bytes([0, 0, 8, 3]) + np.array([count, 4, 4], ">i4").tobytes()
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(header + bytes(10**6)))
    with pytest.raises(InputError, match=cause):
        load_data(tmp_path)


def test_a_standard_set_comes_through_torchvision(tmp_path, monkeypatch):
    monkeypatch.delenv("HUEPROOF_DATA", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    write_idx(tmp_path / "hueproof" / "MNIST" / "raw", open, "")  # as a finished download leaves it
    assert contents(load_data("mnist").splits["train"]) == {0: "2", 1: "0", 2: "1"}


def test_data_from_python(tmp_path):
    images = torch.tensor([0.0, 1.0]).view(2, 1, 1, 1).expand(2, 3, 4, 4)
    assert contents(load_data(images).pick(None)[1]) == [0, 255]
    assert contents(load_data((images, ["b", "a"])).pick(None)[1]) == {0: "b", 255: "a"}
    assert contents(load_data(torch.utils.data.TensorDataset(images, torch.tensor([1, 0]))).pick(None)[1]) == {
        0: "1",
        255: "0",
    }
    folder = torchvision.datasets.ImageFolder(write(tmp_path, "y/0.png", "x/1.png"))
    assert contents(load_data(folder).pick(None)[1]) == {0: "y", 1: "x"}
    with pytest.raises(InputError, match="divide"):
        contents(load_data(images * 255).pick(None)[1])


def test_broken_pictures_are_all_named(tmp_path):
    write(tmp_path, *(f"{n}.png" for n in range(40)))
    (tmp_path / "13.png").write_bytes(png(0)[:45])
    (tmp_path / "7.png").write_bytes(b"")
    with pytest.raises(InputError, match=r"(?s)13\.png.*cut short.*7\.png.*empty"):
        Decoded(load_data(tmp_path).splits["all"], Framing.square(4))


def pixels_of(pictures):
    return np.concatenate(list(pictures.batches(Framing.square(28), 1000))).astype(int)


def test_long_tailed_and_biased_color_mnist(real_data):
    data = load_data("colormnist-longtailed")
    train = data.splits["train"]
    assert np.bincount(train.labels).tolist() == list(coloured.LONG_TAIL) and len(train) == 1216
    assert set(np.bincount(data.splits["test"].labels)) == {250} and data.classes[22] == "green 7"
    assert np.array_equal(pixels_of(train).sum((1, 2)).argmax(1), train.labels % 3)
    biased = load_data("colormnist-biased:0").splits["train"]
    assert (
        len(biased) == 1000 and (pixels_of(biased).sum((1, 2)).argmin(1)[biased.labels == 5] == 0).all()
    )  # fives are cyan


@pytest.mark.parametrize(("kind", "lit"), [("green", 1), ("one-channel", 1), ("three-channels", 3)])
def test_channel_sets_keep_each_intensity(tmp_path, kind, lit):
    grey = np.random.default_rng(0).integers(1, 256, (30, 28, 28), np.uint8)
    split = load_data((grey, np.arange(30) % 3)).pick(None)[1]
    pixels = pixels_of(
        coloured.in_channels(coloured.Data.of("grey", {"train": split, "test": split}), kind).splits["test"]
    )
    assert np.array_equal(pixels.sum(3), grey) and np.array_equal(pixels.max(3), grey)
    assert set(pixels.any((1, 2)).sum(1)) == {lit} and pixels.any((0, 1, 2)).tolist() == [
        kind != "green",
        True,
        kind != "green",
    ]
