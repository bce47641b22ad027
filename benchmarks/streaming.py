"""Training on a set that does not fit in memory: memory, disk and waiting, at two sizes of the set.

python benchmarks/streaming.py [PICTURES]

The default is 200,000 pictures of 256 px, and a tenth of that, as files and as Parquet. Each run checks the whole set,
and then trains ResNet-18 at 224 px for some steps. It needs Linux, and about 2 GB of disk for the Parquet files.
"""

import io
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import skimage.data
from PIL import Image
from timing import Scoreboard, peak_megabytes

import hueproof
from hueproof.training.loop import Loop

CLASSES = 100
ROWS_IN_FILE = 10_000
STEPS = 25


def photograph():
    buffer = io.BytesIO()
    Image.fromarray(skimage.data.astronaut()).resize((256, 256)).save(buffer, "JPEG", quality=50)
    return buffer.getvalue()


def write_files(folder, count):
    """Hard links to a few files, so that the set takes little room."""
    folder.mkdir()
    for label in range(CLASSES):
        (folder / str(label)).mkdir()
        (first := folder / f"{label}/0.jpg").write_bytes(photograph())
        for number in range(1, count // CLASSES):
            os.link(first, folder / f"{label}/{number}.jpg")


def write_parquet(folder, count):
    folder.mkdir()
    for start in range(0, count, ROWS_IN_FILE):
        rows = range(start, min(count, start + ROWS_IN_FILE))
        table = pa.table({"image": [photograph()] * len(rows), "label": [str(row % CLASSES) for row in rows]})
        pq.write_table(table, folder / f"train-{start:07}.parquet", row_group_size=100, use_dictionary=False)


class Enough(Exception):
    """Ends the run after the steps that are timed."""


def written_megabytes():
    return int(re.search(r"wchar:\s*(\d+)", Path("/proc/self/io").read_text())[1]) / 2**20


def measure(data):
    """In a process of its own. The time between two steps is what the loop waited for its batch."""
    step = Loop._step
    times = []

    def timed_step(loop, batch):
        began = time.perf_counter()
        loss = step(loop, batch)
        times.append((began, time.perf_counter()))
        if len(times) == STEPS:
            raise Enough
        return loss

    Loop._step = timed_step
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as out:
        try:
            hueproof.train(data, out, model="resnet18", size=224, batch_size=16, validation_fraction=0)
        except Enough:
            working = sum(end - begin for begin, end in times)
            figures = {
                "start": times[0][0] - started,
                "waiting": 1 - working / (times[-1][1] - times[0][0]),
                "memory": peak_megabytes(),
                "written": written_megabytes(),
            }
            print(json.dumps(figures))


if __name__ == "__main__":
    if sys.argv[1:2] == ["measure"]:
        measure(sys.argv[2])
        sys.exit()
    count = int(sys.argv[1]) if sys.argv[1:] else 200_000
    board = Scoreboard("Streaming")
    for kind, write in (("files", write_files), ("Parquet", write_parquet)):
        results = []
        for size in (count // 10, count):
            with tempfile.TemporaryDirectory() as root:
                write(folder := Path(root) / "data", size)
                output = subprocess.check_output([sys.executable, __file__, "measure", folder])
            results.append(json.loads(output))
            print(kind, size, results[-1], file=sys.stderr)
        small, large = results
        board.add(f"{kind}: peak memory", "a tenth of the set", large["memory"], small["memory"], 0.8, "MB")
        board.add(f"{kind}: written to disk", "the limit", large["written"] + 0.1, 10, 1, "MB")
        board.add(f"{kind}: waiting for data", "the limit", 100 * large["waiting"], 1, 1, "%")
        board.add(f"{kind}: until the first step", "a tenth of the set", large["start"], small["start"], 0.1, "s")
    board.finish()
