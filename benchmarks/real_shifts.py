"""Hardening on real shifts, beside what a user would otherwise do.

    python benchmarks/real_shifts.py run ROW SEED RESULTS.jsonl   one row with one seed, added to the file
    python benchmarks/real_shifts.py table RESULTS.jsonl          the means over the seeds
    python benchmarks/real_shifts.py chart RESULTS.jsonl OUT.svg  the same as the README's chart

ROW is dusk, scanners, subjects, tungsten:MODEL, dark:MODEL or photographs:MODEL, which is both of those.
hf:NAME@SIDE runs a detector on smaller pictures. Fixes are fitted on other pictures than are scored.
"""

import copy
import csv
import dataclasses
import json
import math
import os
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from skimage.exposure import match_histograms

import hueproof
from hueproof import transforms
from hueproof.auditing.target import forecast
from hueproof.data import Data, to_bytes, to_float
from hueproof.data.sources import InMemory
from hueproof.models.running import running
from hueproof.reporting.page import COLOURS, drawing, new_figure
from hueproof.tasks import Exam, unchanged

DATA = Path(os.environ.get("HUEPROOF_DATA", "data"))
RUNS = Path(os.environ.get("HUEPROOF_RUNS") or tempfile.mkdtemp())  # trained models are kept here, and used again
BACKBONE = "timm:resnet18.a1_in1k"
MODEL_NAMES = {"detr": "DETR", "resnet18": "ResNet-18", "vit": "ViT"}
PANELS_ACROSS = 4
TARGET_PICTURES = 20


def changed(pictures, change):
    """The same pictures and labels with `change(position, image)` applied, as 8-bit pictures in memory."""
    pixels = pictures.map(lambda position, image: to_bytes(change(position, to_float(np.array(image))).clamp(0, 1)))
    by_index = [None] * len(pictures.source)
    for index, picture in zip(pictures.indices, pixels, strict=True):
        by_index[index] = picture
    return dataclasses.replace(pictures, source=InMemory(by_index))


def tungsten(times):
    """How real cameras render a correct picture when they are set to 2850 K (Afifi and Brown, 2019)."""
    with (DATA / "cameras" / "white_balance.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["setting"] == "tungsten"]

    def render(_, image):
        for _ in range(times):
            r, g, b = image
            terms = {
                "r": r,
                "g": g,
                "b": b,
                "rr": r * r,
                "gg": g * g,
                "bb": b * b,
                "rg": r * g,
                "rb": r * b,
                "gb": g * b,
            }
            image = torch.stack([sum(float(row[name]) * term for name, term in terms.items()) for row in rows]).clamp(
                0, 1
            )
        return image

    return render


def dark():
    """Each picture gets the curves and the noise of one real pair. None of this uses the library's camera model."""
    pairs = []
    shares = np.linspace(0, 1, 33)
    for path in sorted((DATA / "low_light" / "normal").iterdir()):
        normal, low = (hueproof.read_image(path.parents[1] / side / path.name) for side in ("normal", "low"))
        smooth = [torch.nn.functional.avg_pool2d(image, 4).flatten(1) for image in (normal, low)]
        knots = [np.quantile(image, shares, axis=1).T for image in smooth]
        rest = low - curved(normal, knots)
        # Neighbours share what the curves miss, but not their noise. The median ignores edges.
        steps = (rest[:, 1:, 1:] - rest[:, :-1, 1:] - rest[:, 1:, :-1] + rest[:, :-1, :-1]).flatten(1) / 2
        pairs.append((knots, 1.4826 * steps.abs().median(1).values.view(3, 1, 1)))

    def darken(position, image):
        knots, deviation = pairs[position % len(pairs)]
        return curved(image, knots) + deviation * torch.randn(
            image.shape, generator=torch.Generator().manual_seed(position)
        )

    return darken


def curved(image, knots):
    """Through each channel's knots, and beyond the last in a line from black."""
    channels = [
        np.interp(values, [0, *given, 1], [0, *wanted, min(1, wanted[-1] / given[-1])])
        for values, given, wanted in zip(image, *knots, strict=True)
    ]
    return torch.from_numpy(np.stack(channels)).float()


class EachPicture(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, images):
        return torch.stack([self.function(image.cpu()) for image in images]).clamp(0, 1).to(images)


def peers(model, source, target, stained):
    """What a user would otherwise try. Each is given the same pictures as `harden`."""
    framing = model.framing_for(source)
    reference = to_float(np.concatenate(list(source.sample(200).batches(hueproof.Framing.square(32), 200))))
    pixels = reference.transpose(0, 1).flatten(1)[..., None].numpy()

    def grey_world(image):
        return image * reference.mean((0, 2, 3)).view(3, 1, 1) / image.mean((1, 2), keepdim=True).clamp_min(1e-4)

    def histograms(image):
        return torch.from_numpy(match_histograms(image.numpy(), pixels[:, ::16], channel_axis=0))

    found = {
        "grey world": model.replace(corrections=[EachPicture(grey_world)]),
        "histogram matching": model.replace(corrections=[EachPicture(histograms)]),
    }
    if stained:
        patches = to_float(np.concatenate(list(source.sample(100).batches(framing, 100))))
        found["Macenko"] = model.replace(corrections=[transforms.Macenko().fit(patches)])
        found["Reinhard"] = model.replace(corrections=[transforms.Reinhard().fit(patches)])
    adapted = copy.deepcopy(model)
    if norms := [layer for layer in adapted.modules() if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm)]:
        with running(adapted) as device:
            for norm in norms:
                norm.reset_running_stats()
                norm.momentum = None
                norm.train()
            adapted(torch.cat([images for images, _ in Exam.of(model, target).batches(np.arange(len(target)), device)]))
        found["re-estimated norms"] = adapted
    return found


def score(exam, model=None, balanced=False):
    marks = exam.unshifted if model is None else exam.run([unchanged], model=model)[0]
    return 100 * (marks.balanced() if balanced else marks).score


def compare(model, source, target, scored, *, seed, untargeted=None, unshifted=None, stained=False):
    """Scores on `scored` with each fix. `unshifted` is what they and the forecast start from."""
    exam = Exam.of(model, scored)
    target = target.without_labels()
    began = time.perf_counter()
    hardened = hueproof.harden(model, source, to=target, seed=seed)
    row = {"seconds": time.perf_counter() - began, "fix": hardened.report.fix, "decision": hardened.report.decision}
    fixes = {
        "nothing": None,
        "harden --to": hardened,
        **peers(model, source.pick("train" if "train" in source.splits else None)[1], target, stained),
    }
    if untargeted is not None:
        fixes["harden"] = untargeted
    row["scores"] = {name: score(exam, fix, stained) for name, fix in fixes.items()}
    clean = Exam.of(model, unshifted)
    row["scores"]["source"] = score(clean, balanced=stained)
    if untargeted is not None:
        row["scores"]["source, hardened"] = score(clean, untargeted, stained)
    predicted = forecast(clean, target).predicted
    return row | {"forecast": {"source": score(clean), "predicted": 100 * predicted, "real": score(exam)}}


def trained(data, name, **settings):
    folder = RUNS / name
    return hueproof.train(data, folder, resume=folder.exists(), model=BACKBONE, **settings).model


def dusk(seed):
    day = hueproof.load_data(DATA / "camvid" / "day")
    frames = hueproof.load_data(DATA / "camvid" / "dusk").whole()
    model = trained(day, f"day-{seed}", seed=seed, epochs=10)
    target = frames.take(slice(0, 31)).sample(TARGET_PICTURES, seed)
    untargeted = hueproof.harden(model, day, seed=seed)
    later = frames.take(slice(31, None))
    yield "dusk", compare(model, day, target, later, seed=seed, untargeted=untargeted, unshifted=day.splits["test"])


def scanners(seed):
    patches = hueproof.load_data(DATA / "mitoses").whole()
    scanner = patches.groups("scanner")
    own = patches.take(np.flatnonzero(scanner == "aperio_xt"))
    train, held = own.hold_out(len(own) // 4, groups=own.groups("slide"))
    source = Data("aperio_xt", {"train": train, "validation": held})
    model = trained(source, f"aperio-{seed}", seed=seed, size=64, balance=True, epochs=10)
    untargeted = hueproof.harden(model, source, against="stain", seed=seed)
    for name in sorted(set(scanner) - {"aperio_xt"}):
        scored, target = patches.take(np.flatnonzero(scanner == name)).hold_out(TARGET_PICTURES, seed)
        yield (
            name,
            compare(model, source, target, scored, seed=seed, untargeted=untargeted, unshifted=held, stained=True),
        )


def with_shorter_side(spec, side):
    """A copy of a Hugging Face detector whose processor makes smaller pictures, which a CPU can afford."""
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    name = spec.removeprefix("hf:")
    folder = RUNS / f"{Path(name).name}-{side}"
    AutoModelForObjectDetection.from_pretrained(name).save_pretrained(folder)
    AutoImageProcessor.from_pretrained(name, size={"shortest_edge": side, "longest_edge": 2 * side}).save_pretrained(
        folder
    )
    return folder


def synthetic(name, shifts, seed):
    """A pretrained model on photographs that it has not seen, under renderings of real cameras."""
    spec, _, side = name.partition("@")
    model = hueproof.load(with_shorter_side(spec, int(side)) if side else spec)
    if model.task == "detection":
        pictures, scored = hueproof.load_data(DATA / "coco").whole().hold_out(100)
        fitted, target = pictures.hold_out(TARGET_PICTURES, seed)
    else:
        fitted = hueproof.load_data(DATA / "imagenet_sample").whole()
        scored, target = hueproof.load_data(DATA / "imagenet_val").whole().hold_out(TARGET_PICTURES, seed, False)
    source = Data("source", {"all": fitted})
    untargeted = hueproof.harden(model, source, seed=seed)
    for title, shift in shifts.items():
        shifted = changed(target, shift), changed(scored, shift)
        yield f"{title}, {name}", compare(model, source, *shifted, seed=seed, untargeted=untargeted, unshifted=scored)


def subjects(seed):
    """No camera has changed, so the best that a fix can do is nothing."""
    model = hueproof.load(BACKBONE)
    old, new = (hueproof.load_data(DATA / name).whole() for name in ("imagenet_sample", "imagenet_val"))
    animals = 398  # ImageNet's classes before this one
    cases = {
        "the same set": (new.take(slice(0, None, 2)), new.take(slice(1, None, 2))),
        "animals to things": (
            old.take(np.flatnonzero(old.labels < animals)),
            new.take(np.flatnonzero(new.labels >= animals)),
        ),
        "things to animals": (
            old.take(np.flatnonzero(old.labels >= animals)),
            new.take(np.flatnonzero(new.labels < animals)),
        ),
    }
    for title, (source, others) in cases.items():
        scored, target = others.hold_out(TARGET_PICTURES, seed, False)
        yield title, compare(model, Data("source", {"all": source}), target, scored, seed=seed, unshifted=source)


def run(row, seed, results):
    kind, _, model = row.partition(":")
    photographs = {"tungsten": tungsten(1), "tungsten twice": tungsten(2), "dark": dark()}
    shifts = {title: shift for title, shift in photographs.items() if kind == "photographs" or title.startswith(kind)}
    rows = (
        synthetic(model, shifts, seed)
        if model
        else {"dusk": dusk, "scanners": scanners, "subjects": subjects}[kind](seed)
    )
    for title, figures in rows:
        with results.open("a") as file:
            print(json.dumps({"shift": title, "seed": seed, **figures}), file=file)


def by_shift(results):
    """The scanners count as one shift."""
    rows = defaultdict(list)
    for row in map(json.loads, results.read_text().splitlines()):
        rows["other scanners" if "Macenko" in row["scores"] else row["shift"]].append(row)
    return rows


def panel_title(shift):
    kind, _, model = shift.partition(", ")
    names = (name for part, name in MODEL_NAMES.items() if part in model)
    return f"{kind.capitalize()}, {next(names, model)}" if model else kind.capitalize()


def chart(results, out):
    fixes = ["harden --to", "harden", "grey world", "histogram matching", "re-estimated norms"]
    shifts = {title: rows for title, rows in by_shift(results).items() if "harden" in rows[0]["scores"]}
    lines = math.ceil(len(shifts) / PANELS_ACROSS)
    with drawing():
        figure = new_figure(1.4 + 2 * PANELS_ACROSS, 0.4 + 1.8 * lines)
        panels = figure.subplots(lines, PANELS_ACROSS, sharex=True, sharey=True).flatten()
        for axes, (title, rows) in zip(panels, shifts.items(), strict=False):
            gains = [
                np.mean([row["scores"].get(fix, np.nan) - row["scores"]["nothing"] for row in rows]) for fix in fixes
            ]
            bars = axes.barh(fixes, gains, color=[COLOURS[0], COLOURS[6], *["#aaaaaa"] * 3])
            axes.bar_label(bars, [f"{gain:+.1f}".replace("-", "−") for gain in gains], padding=2, fontsize=8)
            axes.axvline(0, color="black", linewidth=0.8)
            axes.set_title(panel_title(title), fontsize=10)
            axes.margins(x=0.38)
            axes.use_sticky_edges = False
            axes.grid(False)
        for unused in panels[len(shifts) :]:
            unused.remove()
        panels[0].invert_yaxis()
        figure.supxlabel("Points gained over the unchanged model", fontsize=10)
        figure.savefig(out, facecolor="white", metadata={"Date": None, "Creator": None})


def table(results):
    for title, rows in by_shift(results).items():
        means = {name: np.mean([row["scores"][name] for row in rows]) for name in rows[0]["scores"]}
        lost = means["source"] - means["nothing"]
        print(f"{title} ({len(rows)} runs; {'; '.join(row['fix'] for row in rows)})")
        for name, mean in means.items():
            deviation = np.std([row["scores"][name] for row in rows])
            back = "" if name.startswith("source") or lost < 1 else f"{(mean - means['nothing']) / lost:6.0%} back"
            print(f"  {name:20} {mean:5.1f} ± {deviation:3.1f} {back}")
        expected = {name: np.mean([row["forecast"][name] for row in rows]) for name in rows[0]["forecast"]}
        print("  forecast: from {source:.1f} to {predicted:.1f}; really {real:.1f}".format(**expected))


if __name__ == "__main__":
    if sys.argv[1] == "run":
        run(sys.argv[2], int(sys.argv[3]), Path(sys.argv[4]))
    elif sys.argv[1] == "chart":
        chart(Path(sys.argv[2]), Path(sys.argv[3]))
    else:
        table(Path(sys.argv[2]))
