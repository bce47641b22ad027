"""Colour recognition where `vcor` has no ready test: without a model, with rare paints, and on two-tone objects.

python benchmarks/object_colors.py untrained|rare|two-tone [validation] [PAINT,PAINT,PAINT]

With `validation`, a fifth of the training split stands in for the test split.
"""

import dataclasses
import sys
import tempfile

import numpy as np
import torch
from timing import DATA

import hueproof
from hueproof import colors
from hueproof.color import shift_hue
from hueproof.data import Data, Pictures, to_bytes, to_float
from hueproof.data.sources import InMemory
from hueproof.framing import Framing

SMALL = {"size": 64, "epochs": 4}
HEADS = {"equivariant": {"head": "equivariant"}, "plain": {}, "plain, balanced": {"balance": True}}
THIRDS = ["red", "green", "blue"]


def scored(train, test, **settings):
    with tempfile.TemporaryDirectory() as folder:
        colors.train(Data.of("vcor", {"train": train}), folder, **SMALL | settings)
        return colors.score(folder, Data.of("vcor", {"test": test}))


def untrained(_, test, __):
    merged = tuple({"tan": "beige", "gold": "yellow"}.get(name, name) for name in test.classes)
    for method in ("commonest", "median", "mean"):
        score = colors.score(None, dataclasses.replace(test, classes=merged), method=method)
        print(f"{method}: {score.accuracy:.1%}; unsure of {score.unsure:.1%}, and else {score.accuracy_when_sure:.1%}")


def rare(train, test, paints):
    """Five training pictures for each of three paints."""
    order = np.random.default_rng(0).permutation(len(train))
    cut = [order[train.labels[order] == train.classes.index(paint)][5:] for paint in paints]
    train = train.take(np.setdiff1d(order, np.concatenate(cut)))
    for head, settings in HEADS.items():
        score = scored(train, test, validation_fraction=0, **settings)
        recalls = [score.recall[paint] for paint in paints]
        listed = ", ".join(f"{paint} {recall:.1%}" for paint, recall in zip(paints, recalls, strict=True))
        print(f"{head}: recall {np.mean(recalls):.1%} ({listed}), accuracy {score.accuracy:.1%}", flush=True)


def repainted(pictures):
    """The red, green and blue cars, each as it is and with one side turned by a third of the circle."""
    pictures = pictures.take(np.flatnonzero(np.isin(pictures.labels, [pictures.classes.index(x) for x in THIRDS])))
    images = to_float(np.concatenate(list(pictures.batches(Framing((72, 72), (72, 72)), 256))))
    names, generator = [pictures.classes[label] for label in pictures.labels], torch.Generator().manual_seed(0)
    turns, sides = torch.randint(1, 3, (2, len(images)), generator=generator)
    half = (torch.arange(72) < 36) == (sides == 1).view(-1, 1, 1, 1)
    both = torch.where(half, shift_hue(images, 120.0 * turns), images)
    pairs = [f"{x}+{THIRDS[(THIRDS.index(x) + turn) % 3]}" for x, turn in zip(names, turns.tolist(), strict=True)]
    return Pictures.of(InMemory(to_bytes(torch.cat([images, both]))), names + pairs)


def two_tone(train, test, _):
    train, test = repainted(train), repainted(test)
    for name, score in (("no model", colors.score(None, test)), ("sigmoid", scored(train, test, epochs=3))):
        print(f"{name}: first colour {score.accuracy:.1%}, all colours and no other {score.all_colors_accuracy:.1%}")


if __name__ == "__main__":
    splits = hueproof.load_data(DATA / "vcor").splits
    parts = splits["train"].hold_out(1158) if "validation" in sys.argv else (splits["train"], splits["test"])
    paints = sys.argv[-1] if "," in sys.argv[-1] else "green,orange,pink"
    {"untrained": untrained, "rare": rare, "two-tone": two_tone}[sys.argv[1]](*parts, paints.split(","))
