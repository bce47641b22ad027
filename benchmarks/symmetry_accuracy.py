"""Accuracy under colour shifts, for networks with and without a symmetry.

python benchmarks/symmetry_accuracy.py hue|saturation|long-tail|fine-tuning [RUNS]

Finished runs in the folder RUNS are used again.
"""

import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import hueproof
from hueproof.data import Data

DATA = Path(os.environ.get("HUEPROOF_DATA", "."))
FLOWERS = {
    "model": "cnn4",
    "size": 32,
    "augment": "crop+flip",
    "learning_rate": 0.005,
    "label_smoothing": 0.1,
    "score_every": 1000,
}
HUE_EPOCHS = 120
TEST_PICTURES = 3000


def trained(data, folder, **settings):
    started = time.process_time()
    run = hueproof.train(data, folder, resume=True, **settings)
    print(
        f"  {folder.name}: {run.seconds:.0f} s ({time.process_time() - started:.0f} s of CPU), {run.accuracy}",
        flush=True,
    )
    return run


def report(name, rows):
    table = [list(row.values()) for row in rows]
    means = np.mean(table, 0)
    deviations = np.std(table, 0)
    print(
        name,
        *(f"{key} {100 * m:.1f} ± {100 * d:.1f};" for key, m, d in zip(rows[0], means, deviations, strict=True)),
        flush=True,
    )


def hue(runs):
    data = hueproof.load_data("flowers102")
    shared = {**FLOWERS, "width": 24}
    contenders = {
        "plain + jitter": {"hue_jitter": 180, "epochs": HUE_EPOCHS},
        "hue": {"symmetry": "hue", "epochs": HUE_EPOCHS},
        # As many parameters, and as many epochs as fit in the same time.
        "hue3 + jitter": {"symmetry": "hue3", "hue_jitter": 180, "width": 21, "epochs": round(HUE_EPOCHS / 1.8)},
    }
    for name, settings in contenders.items():
        rows = []
        for seed in range(3):
            model = trained(data, runs / f"{name} {seed}", seed=seed, **shared | settings).model
            turns = hueproof.audit(model, data, probes="hue", steps=13, limit=TEST_PICTURES)
            others = hueproof.audit(model, data, probes="lab-hue,temperature", steps=5, limit=TEST_PICTURES).sweeps
            compressed = hueproof.audit(
                model, data, probes="jpeg", ranges="jpeg=0..50", steps=2, limit=TEST_PICTURES
            ).sweeps
            means = {key: sweep.mean for key, sweep in (turns.sweeps | others).items()}
            rows.append({"unshifted": turns.accuracy, **means, "JPEG quality 50": compressed["jpeg"].scores[-1]})
        report(name, rows)


def saturation(runs):
    data = hueproof.load_data("flowers102")
    for symmetry in ("none", "sat", "sat5:hsv"):
        model = trained(data, runs / symmetry.replace(":", " "), symmetry=symmetry, epochs=30, **FLOWERS).model
        result = hueproof.audit(model, data, probes="sat,sat-gain", limit=TEST_PICTURES // 3)
        report(symmetry, [{"unshifted": result.accuracy, **{key: sweep.mean for key, sweep in result.sweeps.items()}}])


def long_tail(runs):
    data = hueproof.load_data("colormnist-longtailed")
    shared = {"model": "cnn7", "epochs": 100, "learning_rate": 0.01, "validation_fraction": 0, "score_every": 1000}
    heads = {"permute": {"symmetry": "hue3", "head": "permute"}, "plain": {}}
    for name, settings in heads.items():
        report(name, [{"test": trained(data, runs / f"long-tail {name}", **shared, **settings).accuracy["test"]}])


def fine_tuning(runs):
    """The default learning rates beside three others, on 200 training pictures at 64 px."""
    flowers = hueproof.load_data("flowers102")
    twenty = {
        split: replace(part.take(np.flatnonzero(part.labels < 20)), classes=part.classes[:20])
        for split, part in flowers.splits.items()
    }
    problems = {
        "resnet18.a1_in1k": (Data.of("flowers", twenty), ()),
        "convnext_atto.d2_in1k": (hueproof.load_data(DATA / "stl10"), (0.0001, 0.0003, 0.001)),
        "vit_tiny_patch16_224.augreg_in21k_ft_in1k": (hueproof.load_data(DATA / "vcor"), (0.0001, 0.0003, 0.001)),
    }
    for model, (data, rates) in problems.items():
        for rate in (None, *rates):
            trained(data, runs / f"{model} {rate}", model=f"timm:{model}", size=64, limit=200, learning_rate=rate)


if __name__ == "__main__":
    experiments = {"hue": hue, "saturation": saturation, "long-tail": long_tail, "fine-tuning": fine_tuning}
    experiments[sys.argv[1]](Path(sys.argv[2] if len(sys.argv) > 2 else "runs/benchmarks"))
