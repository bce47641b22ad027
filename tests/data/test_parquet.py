import datetime
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from hueproof import InputError, load_data


def stored(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return {"bytes": file.getvalue(), "path": None}


PICTURE = stored(np.zeros((10, 20, 3), np.uint8))


def save(path, features=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = columns or {"label": [0]}
    table = pa.table({"image": [PICTURE] * len(next(iter(columns.values()))), **columns})
    pq.write_table(
        table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features or {}}})}), path
    )
    return path


@pytest.mark.parametrize(
    ("names", "sizes"),
    [
        (["id_val-00000-of-00001", "ood_val-00000-of-00001"], {"id_val": 1, "ood_val": 1}),
        (["unlabeled_train-00000-of-00001", "test-00000-of-00001-1a2b"], {"unlabeled_train": 1, "test": 1}),
        (["plain_text/train-00000-of-00002", "plain_text/train-00001-of-00002"], {"train": 2}),
        (["default/train/0000", "default/train/0001", "default/dusk/0000"], {"train": 2, "dusk": 1}),
        (["data/day-00000-of-00001", "data/dusk-00000-of-00001"], {"day": 1, "dusk": 1}),
        (["pets_train_0", "pets_train_1", "pets_val"], {"train": 2, "validation": 1}),
        (["part-0", "part-1"], {"all": 2}),
    ],
)
def test_splits_of_any_names(tmp_path, names, sizes):
    for name in names:
        save(tmp_path / f"{name}.parquet")
    assert {name: len(pictures) for name, pictures in load_data(tmp_path).splits.items()} == sizes


def test_a_part_of_a_split_is_not_taken_for_the_whole(tmp_path):
    path = save(tmp_path / "test-00000-of-00003.parquet")
    with pytest.raises(InputError, match="only 1 of the 3 parts"):
        load_data(tmp_path)
    assert "only 1 of the 3 parts" in load_data(path).notes()[0]


def test_two_configurations_are_not_merged(tmp_path):
    save(tmp_path / "small/train-00000-of-00001.parquet")
    save(tmp_path / "large/train-00000-of-00001.parquet")
    with pytest.raises(InputError, match=r"large, .*small"):
        load_data(tmp_path)


def test_columns_several_labels_boxes_and_masks(tmp_path, labels_of):
    def first(name, features=None, **columns):
        return next(iter(labels_of(load_data(save(tmp_path / name, features, **columns)))["all"].values()))

    names = {"feature": {"names": ["cat", "dog"]}}
    assert first("a.parquet", {"labels": names}, labels=[[0, 1]]) == ["cat", "dog"]
    objects = [{"bbox": [[1.0, 2, 3, 4]], "category": [1]}]
    assert first("b.parquet", {"objects": {"category": names}}, objects=objects) == [("dog", 1, 2, 4, 6)]
    assert first("c.parquet", label=[stored(np.full((10, 20), 2, np.uint8))]) == ["2"] * 200
    sites = save(tmp_path / "d.parquet", {"site": {"names": ["north", "south"]}}, label=[0, 1], site=[1, 0])
    assert load_data(sites).whole().groups("site").tolist() == ["south", "north"]


def test_a_column_of_dates(tmp_path):
    path = save(tmp_path / "a.parquet", label=[0], taken=[datetime.date(2020, 1, 2)])
    assert load_data(path).whole().groups("taken").tolist() == ["2020-01-02"]


def test_a_folder_of_arrow_files(tmp_path):
    table = pq.read_table(save(tmp_path / ".table", {"label": {"names": ["cat", "dog"]}}, label=[1] * 70 + [0]))
    (tmp_path / "dusk").mkdir()
    with pa.ipc.new_stream(tmp_path / "dusk/data-00000-of-00001.arrow", table.schema) as writer:
        writer.write_table(table)
    dusk = load_data(tmp_path).splits["dusk"]
    assert [dusk.classes[label] for label in dusk.labels[-2:]] == ["dog", "cat"]
    assert dusk.size_of(70) == (20, 10)
    assert list(dusk.map(lambda _, image: image.size)) == [(20, 10)] * 71


def test_a_small_file_of_endless_rows_is_refused(tmp_path):
    pq.write_table(pa.table({"image": pa.nulls(3_000_000, pa.binary())}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="far more rows"):
        load_data(tmp_path / "a.parquet")
