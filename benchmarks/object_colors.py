"""Colour recognition where `vcor` has no ready test: without a model, with rare paints, and on two-tone objects.

    python benchmarks/object_colors.py untrained|flat|rare|two-tone [--validation] [--paints PAINT,PAINT,PAINT]

With `--validation`, a fifth of the training split stands in for the test split.
"""

import argparse
import dataclasses
import tempfile

import numpy as np
import torch
from matplotlib.colors import XKCD_COLORS
from PIL import Image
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
SIDE = 72


def scored(train, test, **settings):
    with tempfile.TemporaryDirectory() as folder:
        colors.train(Data.of("vcor", {"train": train}), folder, **SMALL | settings)
        return colors.score(folder, Data.of("vcor", {"test": test}))


def untrained(test):
    merged = tuple({"tan": "beige", "gold": "yellow"}.get(name, name) for name in test.classes)
    for method in ("commonest", "median", "mean"):
        score = colors.score(None, dataclasses.replace(test, classes=merged), method=method)
        print(f"{method}: {score.accuracy:.1%}; unsure of {score.unsure:.1%}, and else {score.accuracy_when_sure:.1%}")


def flat():
    """The xkcd survey's colours whose last word is a basic name. Most of them are also voters of `basic`."""
    names = colors.load_palette("basic").names
    words = {value: title.removeprefix("xkcd:").split()[-1] for title, value in XKCD_COLORS.items()}
    known = {value: word for value, word in words.items() if word in names}
    score = colors.score(None, ([Image.new("RGB", (8, 8), value) for value in known], list(known.values())))
    print(f"{score.objects} colours: {score.accuracy:.1%}; unsure of {score.unsure:.1%}")


def rare(train, test, paints):
    """Five training pictures for each of the paints."""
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
    labels = [pictures.classes.index(name) for name in THIRDS]
    pictures = pictures.take(np.flatnonzero(np.isin(pictures.labels, labels)))
    images = to_float(np.concatenate(list(pictures.batches(Framing.squash(SIDE, SIDE), 256))))
    names = [pictures.classes[label] for label in pictures.labels]
    turns, sides = torch.randint(1, 3, (2, len(images)), generator=torch.Generator().manual_seed(0))
    is_turned = (torch.arange(SIDE) < SIDE // 2) == (sides == 1).view(-1, 1, 1, 1)
    two_toned = torch.where(is_turned, shift_hue(images, 120.0 * turns), images)
    seconds = (THIRDS[(THIRDS.index(name) + turn) % 3] for name, turn in zip(names, turns.tolist(), strict=True))
    pairs = [f"{first}+{second}" for first, second in zip(names, seconds, strict=True)]
    return Pictures.of(InMemory(to_bytes(torch.cat([images, two_toned]))), names + pairs)


def two_tone(train, test):
    for name, score in (("no model", colors.score(None, test)), ("sigmoid", scored(train, test, epochs=3))):
        print(f"{name}: first colour {score.accuracy:.1%}, all colours and no other {score.all_colors_accuracy:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=["untrained", "flat", "rare", "two-tone"])
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--paints", default="green,orange,pink")
    options = parser.parse_args()
    if options.trial == "flat":
        flat()
        return
    splits = hueproof.load_data(DATA / "vcor").splits
    train, test = splits["train"].hold_out(1158) if options.validation else (splits["train"], splits["test"])
    if options.trial == "untrained":
        untrained(test)
    elif options.trial == "rare":
        rare(train, test, options.paints.split(","))
    else:
        two_tone(repainted(train), repainted(test))


if __name__ == "__main__":
    main()
