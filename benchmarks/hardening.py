"""What measuring a drift and hardening cost, and what a fix adds to inference. Use a quiet machine.

python benchmarks/hardening.py
"""

import tempfile
import time
from pathlib import Path

import torch
from timing import DATA, Scoreboard, race

import hueproof
from hueproof.color.maps import ColorMap
from hueproof.hardening.balance import AutoBalance
from hueproof.hardening.fronts import NaturalHue
from hueproof.hardening.leveller import Leveller

MODEL = "timm:resnet18.a1_in1k"


def write_pictures(root):
    """1,000 photographs of 224 px, and 500 others that are dim and warm."""
    pictures = hueproof.load_data(DATA / "imagenet_sample").whole()
    pictures = pictures.without_labels().followed_by(hueproof.load_data(DATA / "imagenet_val").whole().without_labels())
    warm = [gain * level for gain in (0.6, 0.45, 0.3) for level in range(256)]
    for name in ("old", "new"):
        (root / name).mkdir()
    for number, image in enumerate(pictures.map(lambda _, image: hueproof.Framing.square(224).picture(image))):
        if number % 3:
            image.save(root / "old" / f"{number}.jpg", quality=90)
        else:
            image.point([round(level) for level in warm]).save(root / "new" / f"{number}.jpg", quality=90)


def seconds(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


if __name__ == "__main__":
    board = Scoreboard("Drift and hardening")
    model = hueproof.load(MODEL)
    with tempfile.TemporaryDirectory() as folder:
        write_pictures(root := Path(folder))
        old, new = root / "old", root / "new"
        hueproof.drift(new, new)  # imports and compiles
        board.add("drift, 1,000 and 500 pictures", "the limit", seconds(hueproof.drift, old, new), 5, 1, "s")
        board.add("harden --to", "the limit", seconds(hueproof.harden, model, old, to=new), 120, 1, "s")
        board.add("harden", "the limit", seconds(hueproof.harden, model, old), 120, 1, "s")

    # A layer's time does not depend on its numbers, and norms and distillation add no layer.
    fixes = {
        "a colour map": (model.replace(corrections=[ColorMap()]), 1 / 1.05),
        "an exposure and a colour map": (model.replace(corrections=[Leveller(), ColorMap()]), 1 / 1.05),
        "a balance": (model.replace(corrections=[AutoBalance()]), 1 / 1.15),
        "natural hue": (model.replace(front=[NaturalHue()]), None),
    }
    for batch in (1, 16):
        images = torch.rand(batch, 3, 224, 224)
        for title, (fixed, target) in fixes.items():
            with torch.no_grad():
                times = race(lambda fixed=fixed, x=images: fixed(x), lambda x=images: model(x), rounds=9)
            board.add(f"{title}, batch {batch}", "the plain model", *times, target)
    board.finish()
