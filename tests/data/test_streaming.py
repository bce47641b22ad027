import io
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import hueproof
from hueproof import Framing, InputError, load_data
from hueproof.data import Decoded, column_files, decoded, streaming
from hueproof.data.checksums import join_checksums
from hueproof.object_colors.objects import Object, Objects
from hueproof.training.loop import Loop

ROWS = 1300
ROWS_IN_GROUP = 8


def png(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


@pytest.fixture
def streams(monkeypatch):
    """Calling it makes every later set too large for memory."""

    def begin():
        monkeypatch.setattr(decoded, "MOST_IN_MEMORY", 0)
        monkeypatch.setattr(streaming, "_WINDOW_BYTES", 0)

    return begin


@pytest.fixture(scope="module")
def sorted_table(tmp_path_factory):
    """A Parquet file that is sorted by class. Each picture's colour spells its row."""
    path = tmp_path_factory.mktemp("table") / "rows.parquet"
    pictures = [png(np.full((8, 8, 3), (row % 256, row // 256, 0), np.uint8)) for row in range(ROWS)]
    labels = [f"class {4 * row // ROWS}" for row in range(ROWS)]
    pq.write_table(pa.table({"image": pictures, "label": labels}), path, row_group_size=ROWS_IN_GROUP)
    return path


@settings(deadline=None, derandomize=True)
@given(st.integers(0, 9).flatmap(lambda size: st.lists(st.binary(min_size=size, max_size=size), min_size=1)))
def test_joined_checksums_are_that_of_the_whole(parts):
    assert join_checksums(map(zlib.crc32, parts), len(parts[0]), start=7) == zlib.crc32(b"".join(parts), 7)


def test_streamed_pictures_and_masks_are_those_in_memory(tmp_path, streams):
    random = np.random.default_rng(0)
    rows = {
        "image": [png(random.integers(256, size=(9, 11, 3), dtype=np.uint8)) for _ in range(20)],
        "mask": [png(random.integers(3, size=(9, 11), dtype=np.uint8)) for _ in range(20)],
    }
    pq.write_table(pa.table(rows), tmp_path / "a.parquet", row_group_size=3)
    pictures = load_data(tmp_path / "a.parquet").whole()
    batches = [np.array([17, 3, 3, 9]), np.array([0, 19])]
    held = Decoded(pictures, Framing.squash(6, 8), with_masks=True)
    streams()
    streamed = Decoded(pictures, Framing.squash(6, 8), with_masks=True)
    torch.testing.assert_close(list(streamed.read(batches)), list(held.read(batches)))
    ((pixels, masks),) = held.read([np.arange(20)])
    assert streamed.checksum == held.checksum == zlib.crc32(pixels.numpy().tobytes() + masks.numpy().tobytes())
    assert streamed.mask_counts[:3].tolist() == masks.flatten().bincount().tolist()


def test_objects_stream_too(by_shape, streams):
    pictures = load_data(by_shape).whole().take(slice(0, 5))
    objects = Objects(pictures, [[Object(box=(x, 0, x + 6, 9)) for x in range(count)] for count in (2, 1, 3, 1, 2)])
    chosen = np.array([8, 1, 4, 3, 1])
    held = Decoded(objects, Framing.square(4))
    streams()
    assert torch.equal(Decoded(objects, Framing.square(4))[chosen], held[chosen])


def test_streamed_files_train_the_same_model(by_shape, tiny, tmp_path, streams):
    held = hueproof.train(by_shape, tmp_path / "held", **tiny)
    streams()
    streamed = hueproof.train(by_shape, tmp_path / "streamed", **tiny)
    torch.testing.assert_close(streamed.model.state_dict(), held.model.state_dict(), rtol=0, atol=0)
    assert streamed.scores == held.scores


def test_a_broken_picture_is_named_before_streaming_begins(tmp_path, streams):
    (tmp_path / "good.png").write_bytes(png(np.zeros((4, 4, 3), np.uint8)))
    (tmp_path / "bad.png").write_bytes(b"")
    streams()
    with pytest.raises(InputError, match=r"bad\.png"):
        Decoded(load_data(tmp_path).whole(), Framing.square(4))


def test_an_epoch_of_a_sorted_table_is_mixed_complete_and_read_about_once(sorted_table, streams, monkeypatch):
    streams()
    pictures = Decoded(load_data(sorted_table).whole(), Framing.square(8))
    batches = pictures.shuffled(20, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(ROWS))
    assert all(len(set(pictures.labels[batch])) == 4 for batch in batches)
    assert not np.array_equal(batches[0], pictures.shuffled(20, np.random.default_rng(1))[0])

    opened = []
    read_group = column_files.PictureColumn._batches
    monkeypatch.setattr(column_files.PictureColumn, "_batches", lambda *given: opened.append(1) or read_group(*given))
    for batch, (pixels, labels) in zip(batches, pictures.read(batches), strict=True):
        assert (pixels[:, 0, 0, 0].long() + 256 * pixels[:, 0, 0, 1].long()).tolist() == batch.tolist()
        assert labels.tolist() == (4 * batch // ROWS).tolist()
    by_one_process = len(opened)
    assert by_one_process < 3 * ROWS / ROWS_IN_GROUP
    opened.clear()
    list(pictures.read(batch[: len(batch) // 4] for batch in batches))
    assert len(opened) < 0.4 * by_one_process


def test_a_streamed_table_resumes_exactly(sorted_table, tmp_path, streams, monkeypatch):
    streams()
    options = {"model": "cnn2", "width": 4, "epochs": 2, "batch_size": 16, "score_every": 2}
    unbroken = hueproof.train(sorted_table, tmp_path / "unbroken", **options)
    step = Loop._step

    def stop_midway(loop, batch):
        if loop.position.step == 60:
            raise KeyboardInterrupt
        return step(loop, batch)

    with monkeypatch.context() as patch:
        patch.setattr(Loop, "_step", stop_midway)
        with pytest.raises(KeyboardInterrupt):
            hueproof.train(sorted_table, tmp_path / "broken", **options)
    resumed = hueproof.train(sorted_table, tmp_path / "broken", resume=True)
    torch.testing.assert_close(resumed.model.state_dict(), unbroken.model.state_dict(), rtol=0, atol=0)


def test_a_large_training_set_is_scored_on_a_sample(by_shape, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("hueproof.training.scorer._MOST_TRAIN_SCORED", 10)
    run = hueproof.train(by_shape, tmp_path / "run", **tiny)
    assert sum(count for *_, count in run.confusions["train"]) == 10
    assert any("scored on a sample" in note for note in run.notes)
