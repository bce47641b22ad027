"""How long it takes to open large data sets and to decode pictures, in seconds of one CPU core.

python benchmarks/reading.py [PICTURES]
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

import skimage.data
import torch
from PIL import Image

import hueproof
from hueproof.framing import Framing

BOXES = 7  # in each picture, as in COCO
CLASSES = 100


def write_sets(root: Path, count: int) -> None:
    """Every picture is a hard link to one of a few files, so that the sets take little room."""
    photo = Image.fromarray(skimage.data.astronaut()).resize((224, 224))
    names = [f"{number:07}" for number in range(count)]
    for folder in ("table/images", "coco/images", "yolo/images", "yolo/labels"):
        (root / folder).mkdir(parents=True)
    for number, name in enumerate(names):
        original = root / f"{number // 10_000}.jpg"
        if not original.exists():
            photo.save(original, quality=90)
        (root / f"class folders/{number % CLASSES}").mkdir(parents=True, exist_ok=True)
        for folder in (f"class folders/{number % CLASSES}", "table/images", "coco/images", "yolo/images"):
            os.link(original, root / folder / f"{name}.jpg")
        (root / f"yolo/labels/{name}.txt").write_text("".join(f"{x} 0.5 0.5 0.2 0.3\n" for x in range(BOXES)))
    rows = (f"{name},{number % CLASSES}\n" for number, name in enumerate(names))
    (root / "table/labels.csv").write_text("id,label\n" + "".join(rows))
    coco = {
        "images": [{"id": x, "file_name": f"{name}.jpg", "width": 224, "height": 224} for x, name in enumerate(names)],
        "categories": [{"id": x, "name": f"class {x}"} for x in range(BOXES)],
        "annotations": [
            {"id": x, "image_id": x // BOXES, "category_id": x % BOXES, "bbox": [9.5, 9, 50, 60], "iscrowd": 0}
            for x in range(count * BOXES)
        ],
    }
    (root / "coco/instances.json").write_text(json.dumps(coco))


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    torch.set_num_threads(1)
    load_data = hueproof.load_data
    with tempfile.TemporaryDirectory() as folder:
        write_sets(Path(folder), count)
        for name in ("class folders", "table", "coco", "yolo"):
            start = time.process_time()
            pictures = load_data(Path(folder, name)).whole()
            print(f"Open {len(pictures):,} pictures, {name}: {time.process_time() - start:.2f} s")
        sample = pictures.sample(1000)
        start = time.process_time()
        decoded = sum(map(len, sample.batches(Framing.square(224), 64)))
        print(f"Decode {decoded:,} JPEG files of 224 px: {time.process_time() - start:.2f} s")


if __name__ == "__main__":
    main()
