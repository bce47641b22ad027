import json
import pickle

import numpy as np
import pytest

from hueproof import InputError, load_data
from hueproof.data import load_target
from hueproof.outputs import output_folder

PETS = {"a": "cat", "b": "dog"}


@pytest.mark.parametrize(
    ("folder", "name", "text"),
    [
        ("", "metadata.csv", "file_name,label\na.png,cat\nb.png,dog"),
        ("", "metadata.jsonl", '{"file_name": "a.png", "label": "cat"}\n{"file_name": "b.png", "label": "dog"}'),
        ("", "_classes.csv", "filename, cat, dog\na.png, 1, 0\nb.png, 0, 1"),
        ("", "labels.json", {"a.png": "cat", "b.png": "dog"}),
        ("", "x.json", [{"image": "a.png", "label": "cat"}, {"image": "b.png", "label": "dog"}]),
        ("", "Tabelle1.csv", "Foto;Tierart\na.png;cat\nb.png;dog"),
        ("images/", "labels.csv", "id,breed\na,cat\nb,dog"),
        ("images/", "list.txt", "a.png cat\nb.png dog"),
        ("images/", "annotations/labels.txt", "# name and class\na cat\nb dog"),
        ("deep/part 1/", "labels.csv", "image_name,patient_id,target\na,1,cat\nb,2,dog"),
        ("wrong class/", "labels.tsv", "image_id\tlabel\na.png\tcat\nb.png\tdog"),
    ],
)
def test_a_label_file_is_used_whether_it_or_its_folder_is_given(make, labels_of, folder, name, text):
    root = make(f"{folder}a.png", f"{folder}b.png", **{name: text})
    assert labels_of(load_data(root)) == labels_of(load_data(root / name)) == {"all": PETS}


def test_label_studio_choices(make, labels_of):
    tasks = [
        {
            "data": {"image": f"/up/{x}.png"},
            "annotations": [{"result": [{"type": "choices", "value": {"choices": [y]}}]}],
        }
        for x, y in PETS.items()
    ]
    assert labels_of(load_data(make("a.png", "b.png", **{"export.json": tasks}))) == {"all": PETS}


def test_a_kaggle_folder(make, labels_of):
    tables = {"train.csv": "id,label\na,cat\nb,dog", "sample_submission.csv": "id,label\na,cat"}
    data = load_data(make("train/a.png", "train/b.png", "test/a.png", **tables))
    assert labels_of(data) == {"train": PETS, "test": {"a": None}}
    assert "train" in data.splits["train"].name(0).split("/")
    assert data.pick(None)[0] == "train"
    assert len(data.whole()) == 3


def test_ids_that_both_splits_use(make, labels_of):
    data = load_data(make("train/1.png", "test/1.png", **{"trainLabels.csv": "id,label\n1,1.0"}))
    assert labels_of(data) == {"train": {"1": "1"}, "test": {"1": None}}


def test_a_table_that_contradicts_the_folders_is_announced(make, labels_of):
    data = load_data(
        make("cat/a.png", "cat/b.png", "dog/c.png", **{"x.csv": "cat/a.png,cat\ncat/b.png,dog\ndog/c.png,dog"})
    )
    assert labels_of(data)["all"]["b"] == "dog"
    assert "gives 1 of the pictures another class" in data.notes()[0]


def test_numbers_in_one_split_and_names_in_another(make, labels_of):
    root = make("train/cat/a.png", "train/dog/b.png", "val/c.png", **{"val.txt": "c.png 1"})
    with pytest.raises(InputError, match="--class-names"):
        load_data(root)
    assert labels_of(load_data(root, class_names=["cat", "dog"])) == {"train": PETS, "validation": {"c": "dog"}}


def test_a_row_for_each_label(make, labels_of):
    root = make("a.png", **{"x.csv": "path,label\na.png,cat\na.png,dog"})
    assert labels_of(load_data(root, label_separator=";")) == {"all": {"a": ["cat", "dog"]}}


def test_a_fold_is_not_a_class(make, labels_of):
    root = make("a.png", "b.png", **{"x.csv": "path,sick,fold\na.png,1,1\nb.png,0,0"})
    assert labels_of(load_data(root)) == {"all": {"a": "1", "b": "0"}}


def test_a_table_beside_a_folder_of_classes(make, labels_of):
    data = load_data(
        make("pics/a.png", "pics/b.png", "test/dog/c.png", **{"train.csv": "pics/a.png,cat\npics/b.png,dog"})
    )
    assert labels_of(data) == {"train": PETS, "test": {"c": "dog"}}


def test_tiny_imagenet(make, labels_of):
    files = {
        "train/cat/cat_boxes.txt": "a.png\t0\t0\t9\t9\n",
        "val/val_annotations.txt": "c.png\tdog\t0\t0\t9\t9\n",
        "wnids.txt": "cat\ndog\n",
    }
    pictures = ("train/cat/images/a.png", "train/dog/images/b.png", "val/images/c.png", "test/images/d.png")
    data = load_data(make(*pictures, **files))
    assert labels_of(data) == {"train": PETS, "validation": {"c": "dog"}, "test": {"d": None}}
    assert data.pick(None)[0] == "validation"


@pytest.mark.parametrize(
    ("folders", "splits"),
    [
        (["train", "id_val", "ood_val"], {"train", "id_val", "ood_val"}),
        (["train2017", "val2017"], {"train", "validation"}),
        (["seg_train/seg_train", "seg_test", "seg_pred"], {"train", "test", "seg_pred"}),
        (["archive/pets/train", "archive/pets/test"], {"train", "test"}),
        (["data/train", "data/test", "data/dusk"], {"train", "test", "dusk"}),
    ],
)
def test_splits_of_any_names(make, folders, splits):
    data = load_data(make(*(f"{folder}/cat/a.png" for folder in folders)))
    assert set(data.splits) == splits
    assert data.classes == ("cat",)


def test_folders_with_a_table_each_are_splits(make, labels_of):
    tables = {f"{name}/metadata.csv": "file_name,label\na.png,cat" for name in ("day", "dusk")}
    assert labels_of(load_data(make("day/a.png", "dusk/a.png", **tables))) == {
        "day": {"a": "cat"},
        "dusk": {"a": "cat"},
    }


def test_classes_that_sound_like_splits(make):
    assert load_data(make("bullet train/a.png", "test tube/a.png", "cat/a.png")).classes == (
        "bullet train",
        "cat",
        "test tube",
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.xlsx", "PK"),
        ("labels.csv", "x,y\n1,2"),
        ("labels.csv", "path,shape,material\ncat/a.png,round,wood"),
        ("labels.csv", "path,label\nother.png,cat"),
        ("val_labels.txt", "0\n1"),
        ("masks/a.npy", "?"),
        ("cat/a.txt", "0 .5 .5 .2 .2"),
        ("cat/a.xml", "<annotation></annotation>"),
        ("cat/notes.csv", "path,label\na.png,dog"),
    ],
)
def test_folder_names_never_stand_in_for_a_label_file(make, labels_of, name, text):
    root = make("cat/a.png", "dog/b.png", **{name: text})
    with pytest.raises(InputError, match=name.split("/")[0]):
        load_data(root)
    assert labels_of(load_data(root, labels="folders")) == {"all": PETS}
    assert labels_of(load_target(root)) == {"all": {"a": None, "b": None}}


def test_files_that_hold_no_labels_do_not_stop_anything(make, labels_of):
    files = {
        "README.txt": "Pictures such as cat/a.png are in class folders.\nHave fun.\nBye.",
        "LICENSE.txt": "cat/a.png CC-BY by Ann\ndog/b.png CC-BY by Bo",
        "predictions.csv": "path,class\ncat/a.png,dog\ndog/b.png,dog",
        "classes.txt": "cat\ndog",
        "labels.txt": "cat\ndog",
        "label_map.json": {"0": "cat", "1": "dog"},
        "results.csv": "epoch,loss\n1,0.5",
        "cat/a.txt": "A photo of a cat",
        "dog/b.json": {"caption": "A dog", "url": "b.png"},
        "sites.csv": "path,site\ncat/a.png,north\ndog/b.png,south",
    }
    data = load_data(make("cat/a.png", "dog/b.png", **files))
    assert labels_of(data) == {"all": PETS}
    assert data.whole().groups("site").tolist() == ["north", "south"]


def test_several_labels_for_a_picture(make, labels_of):
    tables = {
        "hot.csv": "filename,cat,dog\na.png,1,1\nb.png,0,0\nc.png,0,1",
        "lists.jsonl": "\n".join(
            json.dumps({"file": f"{x}.png", "labels": y})
            for x, y in zip("abc", (["cat", "dog"], [], ["dog"]), strict=True)
        ),
        "tags.csv": "id,tags\na,cat dog\nb,cat\nc,dog",
    }
    root = make("a.png", "b.png", "c.png", **tables)
    expected = {"all": {"a": ["cat", "dog"], "b": [], "c": ["dog"]}}
    assert labels_of(load_data(root / "hot.csv")) == labels_of(load_data(root / "lists.jsonl")) == expected
    assert "--label-separator ' '" in load_data(root / "tags.csv").notes()[1]
    assert labels_of(load_data(root / "tags.csv", label_separator=" "))["all"]["a"] == ["cat", "dog"]


def test_choosing_the_label_and_naming_its_numbers(make, labels_of):
    root = make("a.png", "b.png", **{"x.csv": "path,label,kind\na.png,7,0\nb.png,7,1"})
    assert labels_of(load_data(root, label_column="kind", class_names=["cat", "dog"])) == {"all": PETS}
    with pytest.raises(InputError, match="Did you mean 'kind'"):
        load_data(root, label_column="kinds")
    with pytest.raises(InputError, match="--yolo-columns does nothing here"):
        load_data(root, yolo_columns="degrees")


def test_sites_above_classes(make, labels_of):
    root = make(*(f"{site}/{pet}/{name}.png" for site in ("north", "south") for name, pet in PETS.items()))
    assert "--label-column 2" in load_data(root).notes()[0]
    data = load_data(root, label_column="2")
    assert labels_of(data) == {"all": PETS}
    assert data.whole().groups("1").tolist() == ["north", "north", "south", "south"]
    assert data.whole().groups("folder").tolist() == ["cat", "dog", "cat", "dog"]
    with pytest.raises(InputError, match="no folder at the level 3"):
        data.whole().groups(3)


def test_own_results_inside_a_data_set_are_passed_over(make, labels_of):
    root = make("cat/a.png", "dog/b.png")
    with output_folder(root / "found", "colors predict") as stage:
        (stage / "a.png").write_bytes((root / "cat/a.png").read_bytes())
        (stage / "colors.csv").write_text("path,color\na.png,red")
    data = load_data(root)
    assert labels_of(data) == {"all": PETS}
    assert data.left_out == {"folders of hueproof's own results": [str(root / "found")]}


def test_a_target_is_read_whole(make):
    assert len(load_target(make("a.png", "b.png", "more/c.png")).whole()) == 3


def test_camelyon_is_split_by_hospital(make):
    rows = [f"{x},{x},0,1,2,{x % 2},{x},0" for x in range(3)]
    patches = [f"patches/patient_00{x}_node_0/patch_patient_00{x}_node_0_x_1_y_2.png" for x in range(3)]
    table = "\n".join([",patient,node,x_coord,y_coord,tumor,center,split", *rows])
    splits = load_data(make(*patches, **{"metadata.csv": table})).splits
    found = {name: (part.labels.tolist(), part.groups("center").tolist()) for name, part in splits.items()}
    assert found == {"train": ([0], ["0"]), "validation": ([1], ["1"]), "test": ([0], ["2"])}


def test_cifar_batches_open_without_running_code(tmp_path, labels_of):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 3, 32, 32), np.uint8)
    folder = tmp_path / "cifar-10-batches-py"
    folder.mkdir()
    (folder / "batches.meta").write_bytes(pickle.dumps({b"label_names": [b"cat", b"dog"]}, 2))
    (folder / "test_batch").write_bytes(pickle.dumps({b"data": pixels.reshape(2, -1), b"labels": [1, 0]}, 2))
    data = load_data(tmp_path)
    assert list(labels_of(data)["test"].values()) == ["dog", "cat"]
    assert np.array_equal(list(data.whole().map(lambda _, image: np.asarray(image))), pixels.transpose(0, 2, 3, 1))
    (folder / "test_batch").write_bytes(pickle.dumps(print))
    with pytest.raises(InputError, match="print, which is not run"):
        load_data(folder)
