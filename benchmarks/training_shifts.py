"""Training for real shifts: `--against` beside its peers, from day to dusk and from one scanner to others.

python benchmarks/training_shifts.py [dusk] [scanners] [--small] [--only NAME...] [--workers N] [--results FILE]

It needs `camvid` and `mitoses` in the folder HUEPROOF_DATA. Every contender fine-tunes the same ResNet-18 through
`hueproof.train`, with the same crops, mirrors, class weights and schedule. A peer's strength is chosen among three, on
frames and scanners that are not reported. Results that are in FILE already are used again.
"""

import argparse
import dataclasses
import functools
import json
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from timing import race
from torchvision.transforms import v2

import hueproof
from hueproof import processes, training
from hueproof.data import Data, to_bytes
from hueproof.data.sources import InMemory
from hueproof.ops.plain_convolution import fast_convolutions
from hueproof.tasks import Exam

MODEL = "timm:resnet18.a1_in1k"
SEEDS = (0, 1, 2)
STEP_TIMES = {}  # of each group beside the plain network, measured at the start; its epochs are divided by that


def on_each_picture(transform):
    """torchvision draws once for a whole batch, so it gets the pictures one by one, as bytes, as in a loader."""

    def each(images):
        pictures = (images * 255).round().byte().cpu()
        return torch.stack([transform(picture) for picture in pictures]).to(images.device) / 255

    return each


def color_jitter(strength, has_masks):
    return on_each_picture(v2.ColorJitter(strength, strength, strength, hue=strength / 4))


def rand_augment(magnitude, has_masks):
    transform = v2.RandAugment(magnitude=magnitude, interpolation=v2.InterpolationMode.BILINEAR)
    if has_masks:  # torchvision's takes no masks, so the operations that move pixels are left out
        moving = ("Shear", "Translate", "Rotate")
        operations = transform._AUGMENTATION_SPACE.items()
        transform._AUGMENTATION_SPACE = {name: each for name, each in operations if not name.startswith(moving)}
    return on_each_picture(transform)


def planckian_jitter(strength, has_masks):
    """Zini et al. (2023), followed as in their paper by jitter of brightness and contrast."""
    from kornia.augmentation import RandomPlanckianJitter

    light = RandomPlanckianJitter(p=0.8)
    tone = on_each_picture(v2.ColorJitter(strength, strength))
    return lambda images: tone(light(images.cpu())).to(images.device)


def hed_jitter(sigma, has_masks):
    """Tellez et al. (2019): a random gain and offset for each stain's optical density."""
    from skimage.color import rgb_from_hed

    def jitter(images):
        stains = images.new_tensor(rgb_from_hed / np.linalg.norm(rgb_from_hed, axis=1, keepdims=True))
        amounts = -images.clamp_min(1 / 255).log().movedim(1, -1) @ stains.inverse()
        gain, offset = sigma * (2 * torch.rand(2, len(images), 1, 1, 3, device=images.device) - 1)
        return (-(amounts * (1 + gain) + offset) @ stains).exp().clamp(0, 1).movedim(-1, 1)

    return jitter


@dataclass(frozen=True)
class Contender:
    settings: dict = field(default_factory=dict)
    transform: Callable | None = None  # makes the augmentation from a strength
    strengths: tuple = (None,)
    normalises_stain: bool = False


PEERS = {
    "plain": Contender(),
    "ColorJitter": Contender(transform=color_jitter, strengths=(0.2, 0.4, 0.8)),
    "RandAugment": Contender(transform=rand_augment, strengths=(5, 9, 15)),
    "Planckian jitter": Contender(transform=planckian_jitter, strengths=(0.2, 0.4, 0.8)),
    "hue3": Contender({"symmetry": "hue3"}),
    "sat5": Contender({"symmetry": "sat5"}),
}
CONTENDERS = {
    "dusk": {"against camera": Contender({"against": "camera"}), **PEERS},
    "scanners": {
        "against stain": Contender({"against": "stain"}),
        **PEERS,
        "HED jitter": Contender(transform=hed_jitter, strengths=(0.05, 0.1, 0.2)),
        "Macenko": Contender(normalises_stain=True),
    },
}
SETTINGS = {
    "dusk": {"epochs": 40},
    "scanners": {"epochs": 29, "augment": "crop+turn", "balance": True, "crop": 0.6, "size": 128},
}
SMALL_SETTINGS = {"dusk": {"epochs": 10, "size": 160}, "scanners": {"epochs": 6, "size": 64}}


@functools.cache
def load_problem(problem):
    """The training pictures, and the sets that are scored. Those whose names start with `choose` are not reported."""
    root = Path(os.environ["HUEPROOF_DATA"])
    if problem == "dusk":
        day = hueproof.load_data(root / "camvid/day").splits
        dusk = hueproof.load_data(root / "camvid/dusk").whole()
        half = len(dusk) // 2
        return day["train"], {
            "choose": dusk.take(slice(0, half)),
            "day": day["test"],
            "dusk": dusk.take(slice(half, None)),
        }
    patches = hueproof.load_data(root / "mitoses").whole()
    scanners = patches.groups("scanner")
    of = {name: patches.take(np.flatnonzero(scanners == name)) for name in np.unique(scanners).tolist()}
    return of["aperio_xt"], {
        "choose aperio_cs2": of["aperio_cs2"],
        "choose hamamatsu_xr": of["hamamatsu_xr"],
        "hamamatsu_s360": of["hamamatsu_s360"],
        "leica_scn400": of["leica_scn400"],
    }


def stain_normalised(train, scored):
    """Macenko et al. (2009), with the reference fitted to the training patches."""
    from hueproof.transforms import Macenko

    def pixels(pictures):
        return torch.from_numpy(np.stack(list(pictures.map(lambda _, image: np.asarray(image))))).permute(0, 3, 1, 2)

    normaliser = Macenko().fit(pixels(train.sample(64)))

    def normalise(pictures):
        source = InMemory(to_bytes(normaliser(pixels(pictures) / 255)))
        return dataclasses.replace(pictures, source=source, indices=np.arange(len(pictures)), columns={})

    return normalise(train), {name: normalise(pictures) for name, pictures in scored.items()}


def step_time(symmetry):
    """Of one training step in float32, on the GPU or on one core."""
    device = processes.start()
    network = hueproof.create_model(MODEL, 2, symmetry).to(device)
    images = torch.rand(16, 3, 96, 96, device=device)

    def step():
        with fast_convolutions(network):
            network(images).sum().backward()

    return race(step)[0]


def start_worker(step_times):
    torch.set_num_threads(1)
    STEP_TIMES.update(step_times)


def measure(job):
    """Train one model, and give its mIoU or balanced accuracy on each set, and the seconds of its steps."""
    problem, name, strength, seed, small = job
    contender = CONTENDERS[problem][name]
    train, scored = load_problem(problem)
    if contender.normalises_stain:
        train, scored = stain_normalised(train, scored)
    settings = SETTINGS[problem] | (SMALL_SETTINGS[problem] if small else {}) | contender.settings
    settings["epochs"] = max(1, round(settings["epochs"] / STEP_TIMES.get(settings.get("symmetry"), 1)))
    transform = contender.transform and contender.transform(strength, has_masks=train.masks is not None)
    with tempfile.TemporaryDirectory() as folder:
        data = Data.of(problem, {"train": train})
        shared = {"model": MODEL, "seed": seed, "validation_fraction": 0, "score_every": 1000}
        run = training.train(data, folder, transform=transform, **shared, **settings)
        marks = {key: Exam.of(run.model, pictures).unshifted for key, pictures in scored.items()}
    scores = {key: (each.balanced() or each).score for key, each in marks.items()}
    return job, scores, run.history[-1]["seconds"]


class Results:
    """Scores by job, each appended to a file as it comes."""

    def __init__(self, path, pool):
        self.path = path
        self.pool = pool
        lines = path.read_text().splitlines() if path.exists() else []
        self.scores = {tuple(job): scores for job, scores, _ in map(json.loads, lines)}
        self.seconds = {tuple(job): seconds for job, _, seconds in map(json.loads, lines)}

    def complete(self, jobs):
        for job, scores, seconds in self.pool.imap_unordered(measure, [x for x in jobs if x not in self.scores]):
            self.scores[job] = scores
            self.seconds[job] = seconds
            with self.path.open("a") as file:
                print(json.dumps([job, scores, seconds]), file=file)

    def mean(self, job, choosing):
        return np.mean([score for name, score in self.scores[job].items() if name.startswith("choose") == choosing])


def compare(results, problems, small, only=None):
    entries = [(problem, name) for problem in problems for name in CONTENDERS[problem] if not only or name in only]
    strengths = {(problem, name): CONTENDERS[problem][name].strengths for problem, name in entries}
    trials = [(*entry, strength, SEEDS[0], small) for entry in entries for strength in strengths[entry]]
    untuned = [(*entry, None, seed, small) for entry in entries if len(strengths[entry]) == 1 for seed in SEEDS[1:]]
    results.complete(trials + untuned)
    jobs = {}
    for entry in entries:
        chosen = max(strengths[entry], key=lambda each: results.mean((*entry, each, SEEDS[0], small), choosing=True))
        jobs[*entry, chosen] = [(*entry, chosen, seed, small) for seed in SEEDS]
    results.complete([job for seeds in jobs.values() for job in seeds])
    for (problem, name, strength), seeds in jobs.items():
        reported = [key for key in results.scores[seeds[0]] if not key.startswith("choose")]
        columns = {key: [results.scores[job][key] for job in seeds] for key in reported}
        if problem == "scanners":
            columns["mean"] = [results.mean(job, choosing=False) for job in seeds]
        cells = (f"{key} {100 * np.mean(x):.1f} ± {100 * np.std(x, ddof=1):.1f}" for key, x in columns.items())
        print(f"{problem}, {name}{'' if strength is None else f' ({strength})'}:", "; ".join(cells), end="; ")
        print(f"{np.median([results.seconds[job] for job in seeds]):.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(CONTENDERS))
    parser.add_argument("--small", action="store_true", help="smaller pictures and fewer epochs, for a CPU")
    parser.add_argument("--only", nargs="+", help="the names of some contenders")
    parser.add_argument("--workers", type=int, default=1, help="processes that train side by side, on a thread each")
    parser.add_argument("--results", type=Path, default=Path("runs/training_shifts.jsonl"))
    options = parser.parse_args()
    options.results.parent.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    groups = {
        contender.settings["symmetry"]
        for problem in options.problems
        for name, contender in CONTENDERS[problem].items()
        if "symmetry" in contender.settings and (not options.only or name in options.only)
    }
    step_times = {name: step_time(name) / step_time("none") for name in groups}
    print("Steps beside the plain network's:", ", ".join(f"{name} {x:.2f}" for name, x in step_times.items()))
    with multiprocessing.get_context("spawn").Pool(options.workers, start_worker, [step_times]) as workers:
        compare(Results(options.results, workers), options.problems, options.small, options.only)
