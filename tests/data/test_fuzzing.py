"""Damaged files must give a result or an `InputError`. `HUEPROOF_FUZZ_ROUNDS` asks for more rounds."""

import contextlib
import io
import os
import pickle
import random
import re
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image, PngImagePlugin

from hueproof import InputError, load_data
from hueproof.class_lists import read_class_list
from hueproof.data.image import decode, upright_size

ROUNDS = int(os.environ.get("HUEPROOF_FUZZ_ROUNDS", "15"))
MOST_MEMORY = 100 << 20  # bytes that Python and NumPy hold at once
WORDS = [
    *b"null true [] {} [[]] -1 0 1e999 1e308 nan NaN 0.5 99999999999 \" ' , ; : < > & # . / .. ~ \\ \0 \xff".split(
        b" "
    ),
    *(b"", b" ", b"\n", b"\t", b'""', b"9" * 5000, b"[" * 2000, b"a" * 300, "²".encode(), b"&a [*a]", b'"\\ud800"'),
]


def damaged(content, draw):
    """One or two of its words replaced, dropped or repeated, or its end cut off."""
    parts = re.findall(rb'"[^"\n]*"|[\w.]+|.', content, re.S)
    for _ in range(draw.choice([1, 1, 2])):
        place = draw.choice([at for at, part in enumerate(parts) if part != b" "] or [0])
        other = draw.choice(parts or [b""])
        parts[place : place + draw.choice([1, 1, 1, 1, 3, 999])] = [draw.choice([draw.choice(WORDS)] * 3 + [other])]
    return b"".join(parts)


def fuzz(files, read, damage=damaged):
    draw = random.Random(0)
    tracemalloc.start()
    try:
        for path in files:
            content = path.read_bytes()
            for _ in range(ROUNDS):
                path.write_bytes(damage(content, draw))
                with contextlib.suppress(InputError):
                    read()
            path.write_bytes(content)
        assert tracemalloc.get_traced_memory()[1] < MOST_MEMORY
    finally:
        tracemalloc.stop()


def read_all(root):
    """Whatever is accepted must be usable."""
    for pictures in load_data(root).splits.values():
        for position in range(len(pictures) if pictures.boxes is not None else 0):
            boxes = pictures.boxes_in(position)
            assert ((boxes.corners >= 0) & (boxes.corners <= pictures.size_of(position) * 2)).all()
            assert (boxes.corners[:, 2:] > boxes.corners[:, :2]).all()
            assert (boxes.labels < len(pictures.classes)).all()


def text_files(root):
    return sorted(path for path in root.rglob("*") if path.is_file() and path.suffix != ".png")


def test_boxes(box_export):
    fuzz(text_files(box_export), lambda: read_all(box_export))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", 'path,label,split,site\na.png,cat,train,x\nb.png,"dog",test,y\n'),
        ("_classes.csv", "filename, cat, dog\na.png, 1, 0\nb.png, 1, 1\n"),
        ("train.txt", "a.png 1\nb.png 0\n"),
        ("metadata.jsonl", '{"file_name": "a.png", "labels": ["cat"]}\n{"file_name": "b.png", "labels": []}'),
        ("labels.json", '{"a.png": "cat", "b.png": 2}'),
    ],
)
def test_tables(make, name, text):
    root = make("a.png", "b.png", **{name: text})
    fuzz([root / name], lambda: read_all(root))
    fuzz([root / name], lambda: read_all(root / name))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "0: cat\n1: dog"),
        ("a.txt", "sky:0,0,0::\nroad:128,0,0::"),
        ("a.csv", "id,name,r,g,b\n0,sky,1,2,3\n1,road,4,5,6"),
        ("a.json", '{"0": ["n01440764", "tench"], "1": "dog"}'),
        ("a.json", '{"categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]}'),
        ("a.yaml", "names:\n  0: cat\n  1: dog"),
    ],
)
def test_class_lists(make, name, text):
    path = make(**{name: text}) / name
    fuzz([path], lambda: read_class_list(path))


def flipped(content, draw, within=300):
    changed = bytearray(content)
    for _ in range(draw.randint(1, 3)):
        changed[draw.randrange(min(len(content), within))] = draw.choice([0, 1, 16, 255, draw.randrange(256)])
    return bytes(changed)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp", "bmp"])
def test_picture_headers(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr("hueproof.data.image.MOST_PIXELS", 10**6)
    exif = Image.Exif()
    exif.update({0x0112: 6, 318: (0.31, 0.33), 319: (0.68, 0.32, 0.27, 0.69, 0.15, 0.06)})
    exif[0x8769] = {0xA001: 65535, 0xA005: {1: "R03"}}
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"cICP", bytes([12, 13, 0, 1]))
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(np.full((4, 6, 3), 99, np.uint8)).save(path, exif=exif.tobytes(), pnginfo=chunks)

    def read():
        assert upright_size(path, "a") == decode(path, "a").size

    fuzz([path], read, flipped)


def write_idx(folder):
    (folder / "train-labels-idx1-ubyte").write_bytes(bytes([0, 0, 8, 1, 0, 0, 0, 2, 1, 0]))
    (folder / "train-images-idx3-ubyte").write_bytes(bytes([0, 0, 8, 3, *[0, 0, 0, 2] * 3, *range(8)]))


def write_cifar(folder):
    batch = {b"labels": [0], b"data": np.zeros((1, 3072), np.uint8)}
    (folder / "batches.meta").write_bytes(pickle.dumps({b"label_names": [b"cat"]}, 3))
    (folder / "test_batch").write_bytes(pickle.dumps(batch, 3))


def write_parquet(folder):
    Image.new("RGB", (2, 2)).save(picture := io.BytesIO(), "PNG")
    pq.write_table(pa.table({"image": [{"bytes": picture.getvalue()}] * 2, "label": ["a", "b"]}), folder / "a.parquet")


@pytest.mark.parametrize("write", [write_idx, write_cifar, write_parquet])
def test_containers(tmp_path, write):
    def read():
        pictures = load_data(tmp_path).whole()
        assert len(list(pictures.map(lambda position, _: position))) == len(pictures)

    write(tmp_path)
    read()
    fuzz(text_files(tmp_path), read, lambda content, draw: flipped(content, draw, within=1500))
