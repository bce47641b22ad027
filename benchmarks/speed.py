"""Speed beside the yardsticks and peers, each pair in one run. Use a quiet machine.

python benchmarks/speed.py [resnet] [busy] [memory] [first_run] [orders] [small] [colour] [canonical] [views] [against]
    [command] [crops] [boundaries]
"""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from timing import DATA, Scoreboard, load_baseline, peak_megabytes, race
from torchvision.transforms import v2

import hueproof
from hueproof import Settings, color
from hueproof.data import Decoded, to_bytes
from hueproof.framing import Framing
from hueproof.hardening.invariance import fit_front
from hueproof.processes import has_fast_bfloat16
from hueproof.training.augmentation import make_views
from hueproof.training.views import Batch

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
ON_CPU = DEVICE.type == "cpu"


def training(model, images, bfloat16=False):
    model.to(DEVICE).train()

    def step():
        model.zero_grad()
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=bfloat16):
            logits = model(images)
        logits.float().square().mean().backward()

    return step


def inference(model, images, bfloat16=False):
    model.to(DEVICE).eval()

    def step():
        with torch.no_grad(), torch.autocast(DEVICE.type, torch.bfloat16, enabled=bfloat16):
            model(images)

    return step


def noise(batch, side):
    """A network's speed does not depend on what the pictures show."""
    return torch.rand(batch, 3, side, side, device=DEVICE)


def ours_and_yardstick(hues):
    return hueproof.create_model("resnet18", 102, f"hue{hues}"), load_baseline("dense_resnet").DenseResNet18(hues)


def resnet(board):
    models = ours_and_yardstick(3)
    # The work, the batch, whether it is under bfloat16 autocast, and the target on a CPU.
    rows = [
        (training, 16, False, 4),
        (inference, 16, False, 6),
        (inference, 1, False, 6),
        (training, 16, True, 2.5),
        (inference, 16, True, 3),
        (inference, 1, True, 3),
    ]
    if not has_fast_bfloat16(DEVICE):  # the yardstick would emulate it, and be an easy win
        rows = [row for row in rows if not row[2]]
    if not ON_CPU:
        rows += [(work, 128, bfloat16, None) for bfloat16 in (False, True) for work in (training, inference)]
    for work, batch, bfloat16, target in rows:
        times = race(*(work(model, noise(batch, 224), bfloat16) for model in models), rounds=5)
        title = f"ResNet-18 hue3, {batch} × 224 px, {work.__name__}{', bfloat16' * bfloat16}"
        board.add(title, "dense_resnet.py", *times, target if ON_CPU else 2)
    plain = hueproof.create_model("resnet18", 102, "none")
    for work in (training, inference):
        times = race(*(work(model, noise(16, 224)) for model in (models[0], plain)))
        board.add(f"ResNet-18 hue3, 16 × 224 px, {work.__name__}", "a plain ResNet-18", *times)


@contextlib.contextmanager
def one_core_taken():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def busy(board):
    """Beside another process, the ratio to the yardstick must keep 80% of its quiet value."""
    models = ours_and_yardstick(3)
    for work, batch in ((training, 16), (inference, 16), (inference, 1)):
        runners = [work(model, noise(batch, 224)) for model in models]
        ours, theirs = race(*runners)
        with one_core_taken():
            times = race(*runners, seconds=1)
        title = f"ResNet-18 hue3, {batch} × 224 px, {work.__name__}, one core taken"
        board.add(title, "dense_resnet.py", *times, 0.8 * theirs / ours)


def first_run(board):
    """A training step and a prediction, in a new process with an empty cache of compiled loops, and then again."""
    code = (
        "import torch, hueproof\n"
        "model = hueproof.create_model('resnet18', 102, 'hue3')\n"
        "model(torch.rand(2, 3, 224, 224)).sum().backward()\n"
        "with torch.no_grad(): model.eval()(torch.rand(2, 3, 224, 224))"
    )
    seconds = []
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(2):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
            seconds.append(time.perf_counter() - start)
    board.add("ResNet-18 hue3, the first run less the second", "15 seconds", seconds[0] - seconds[1], 15, 1)


def orders(board):
    for hues, batch, side, target in ((8, 16, 224, 5), (5, 4, 131, None)):
        models = ours_and_yardstick(hues)
        for work in (training, inference):
            times = race(*(work(model, noise(batch, side)) for model in models), rounds=1 if hues == 8 else 3)
            title = f"ResNet-18 hue{hues}, {batch} × {side} px, {work.__name__}"
            board.add(title, "dense_resnet.py", *times, target if ON_CPU else target and 2)


def small(board):
    for name, batch, side, target in (("cnn7", 256, 28, 1.5), ("resnet44", 32, 32, 1.5), ("resnet50", 3, 97, None)):
        ours, dense = (hueproof.create_model(name, 30, "hue3") for _ in range(2))
        for layer in dense.modules():
            if isinstance(layer, hueproof.nn.GroupConv2d):
                layer.method = "dense"
        for work in (training, inference):
            times = race(*(work(model, noise(batch, side)) for model in (ours, dense)))
            title = f"{name} hue3, {batch} × {side} px, {work.__name__}"
            board.add(title, "our dense form", *times, target if ON_CPU else None)


def added_by_two_steps(is_ours):
    """Megabytes. It runs in a process of its own."""
    model = hueproof.create_model("resnet18", 102, "hue3") if is_ours else load_baseline("dense_resnet").DenseResNet18()
    step = training(model, noise(16, 224))
    before = peak_megabytes()
    step()
    step()
    return peak_megabytes() - before if ON_CPU else torch.accelerator.max_memory_allocated() / 2**20


def memory(board):
    training(hueproof.create_model("resnet10", 2, "hue3"), noise(2, 224))()  # leaves nothing to compile below
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        peaks = list(pool.map(added_by_two_steps, (True, False)))
    board.add("ResNet-18 hue3, 16 × 224 px, peak training memory", "dense_resnet.py", *peaks, 1 / 0.75, "MB")


def pictures(count, side):
    sample = hueproof.load_data(DATA / "imagenet_sample").pick(None)[1].sample(count)
    return hueproof.data.to_float(np.concatenate(list(sample.batches(Framing.square(side), count))))


def colour(board):
    import kornia

    images = pictures(32, 224)
    pixels = to_bytes(images).reshape(-1, 224, 3)
    as_bytes = (images * 255).byte()

    def opencv():
        hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV_FULL)
        hsv[..., 0] += 25
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)

    pairs = {
        ("shift_hue, float", "torchvision", 10): (
            lambda: color.shift_hue(images, 36),
            lambda: v2.functional.adjust_hue(images, 0.1),
        ),
        ("shift_hue, uint8", "OpenCV", 1): (lambda: color.shift_hue(as_bytes, 36), opencv),
        ("shift_hue, float", "a plain copy", None): (lambda: color.shift_hue(images, 36), images.clone),
        ("rgb_to_hsv", "kornia", 3): (lambda: color.rgb_to_hsv(images), lambda: kornia.color.rgb_to_hsv(images)),
        ("rgb_to_lab", "kornia", 3): (lambda: color.rgb_to_lab(images), lambda: kornia.color.rgb_to_lab(images)),
    }
    for (work, peer, target), runners in pairs.items():
        board.add(f"{work}, 32 × 224 px", peer, *race(*runners), target)


def canonical(board):
    models = [hueproof.create_model("resnet18", 102, symmetry) for symmetry in ("hue", "none")]
    for batch, side in ((16, 224), (64, 64)):
        for work in (training, inference):
            times = race(*(work(model, noise(batch, side)) for model in models))
            board.add(f"ResNet-18 hue, {batch} × {side} px, {work.__name__}", "plain", *times, 1 / 1.15)
    original = hueproof.load("timm:resnet18.a1_in1k")
    sample = hueproof.load_data(DATA / "imagenet_sample").pick(None)[1].sample(30)
    hardened = original.replace(front=fit_front(["hue"], Decoded(sample, Framing.square(224))))
    for batch in (16, 1):
        times = race(*(inference(model, noise(batch, 224)) for model in (hardened, original)), rounds=5)
        board.add(f"Hardened timm ResNet-18, {batch} × 224 px", "unhardened", *times, 1 / 1.15)


def views(board):
    for side, count in ((32, 256), (96, 128), (224, 32)):
        pixels = to_bytes(pictures(count, side if side == 32 else round(side / 0.875)))
        ours = make_views(Settings(size=side, augment="crop+flip"), contrastive=True)
        batch = Batch(torch.from_numpy(pixels), None, count, torch.Generator())
        images = list(map(Image.fromarray, pixels))
        steps = [
            v2.RandomResizedCrop(side, (0.2, 1.0)),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
            v2.RandomGrayscale(0.2),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            *(
                [v2.RandomApply([v2.GaussianBlur(side // 20 | 1, (0.1 * side / 224, 2 * side / 224))])]
                if ours.blurs
                else []
            ),
        ]
        # One worker for each core, whose results never leave it: the pipeline's best case.
        loader = torch.utils.data.DataLoader(
            images,
            count // torch.get_num_threads(),
            num_workers=torch.get_num_threads(),
            persistent_workers=True,
            multiprocessing_context="fork",  # a lambda cannot be pickled
            collate_fn=lambda chosen, view=v2.Compose(steps): len([view(image) for image in chosen * 2]),  # noqa: B008
        )
        times = race(
            lambda ours=ours, batch=batch: (ours(batch), ours(batch)), lambda loader=loader: list(loader), seconds=0.5
        )
        board.add(f"Two views of {count} × {side} px", "torchvision", *times, 5)

    data = hueproof.load_data(DATA / "flowers102").pick("train")[1].sample(320)

    def epoch(degrees):
        with tempfile.TemporaryDirectory() as folder:
            run = hueproof.train(data, folder, size=64, epochs=1, hue_jitter=degrees, validation_fraction=0)
            return run.seconds

    times = np.median([[epoch(180), epoch(0)] for _ in range(3)], 0)
    board.add("A ResNet-18 epoch with full hue jitter, 320 × 64 px", "no jitter", *times, 1 / 1.1)


def against(board):
    """Beside plain training with the same crops. A step's time is that of the quickest epoch."""
    streets = hueproof.load_data(DATA / "camvid/day").splits["train"].sample(24)
    cells = hueproof.load_data(DATA / "mitoses").whole().sample(96)
    shared = {"model": "timm:resnet18.a1_in1k", "epochs": 4, "validation_fraction": 0, "score_every": 4}
    for family, data, settings in (("camera", streets, {}), ("stain", cells, {"crop": 0.6, "size": 128})):
        with tempfile.TemporaryDirectory() as folder:
            ours = hueproof.train(data, Path(folder, "ours"), against=family, **shared, **settings)
            plain = hueproof.train(data, Path(folder, "plain"), augment=ours.settings.augment, **shared, **settings)
            epochs = (min(np.diff([record["seconds"] for record in run.history])) for run in (ours, plain))
            board.add(f"--against {family}, an epoch", "plain training", *epochs, 1 / 1.2)
            for batch in (8, 1):
                images = noise(batch, ours.settings.size)
                times = race(*(inference(run.model, images) for run in (ours, plain)), rounds=5)
                board.add(f"--against {family}, inference of {batch}", "a plain model", *times, 1 / 1.15)


def command(board):
    words = [Path(sys.executable).with_name("hueproof"), "--help"]
    board.add("hueproof --help", "half a second", *race(lambda: subprocess.run(words, capture_output=True)), 0.5, 1)


def crops(board):
    with tempfile.TemporaryDirectory() as folder:
        hueproof.colors.train(DATA / "vehicle_scenes", folder, limit=2, epochs=1)
        cars = hueproof.load_data(DATA / "vcor").splits["test"].sample(500)
        for name, model in (("no model", None), ("the default model", folder)):
            (seconds,) = race(lambda model=model: hueproof.colors.predict(cars, model), rounds=2)
            board.add(f"Colours of 500 JPEG crops, {name}", "200 a second", seconds, 2.5, 1)


def boundaries(board):
    image = hueproof.read_image(min((DATA / "BSDS500/data/images/val").glob("*.jpg")))
    yardstick = load_baseline("filtered_pb_lite").cue_strength
    pixels = to_bytes(image)
    (theirs,) = race(lambda: yardstick(pixels), rounds=1)
    for method, target in (("pb-lite", 20), ("learned", 10)):
        (ours,) = race(lambda method=method: hueproof.boundaries.detect(image, method), rounds=5)
        board.add(f"{method}, 481 × 321 px", "filtered_pb_lite.py", ours, theirs, target)


if __name__ == "__main__":
    layers = resnet, busy, memory, first_run, orders, small
    others = colour, canonical, views, against, command, crops, boundaries
    parts = {part.__name__: part for part in (*layers, *others)}
    scoreboard = Scoreboard("Speed")
    for name in sys.argv[1:] or parts:
        parts[name](scoreboard)
    scoreboard.finish()
