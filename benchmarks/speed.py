"""Speed beside the yardsticks and peers, each pair in one run. Use a quiet machine.

python benchmarks/speed.py [resnet] [small] [memory] [colour] [canonical] [views] [audit] [crops] [boundaries]
"""

import multiprocessing
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import kornia
import numpy as np
import torch
from PIL import Image
from timing import DATA, Scoreboard, load_baseline, peak_megabytes, race
from torchvision.transforms import v2

import hueproof
from hueproof import Settings, color
from hueproof.data import Decoded, to_bytes
from hueproof.framing import Framing
from hueproof.hardening import fit_front
from hueproof.training.jobs import make_views, train
from hueproof.training.views import Batch

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def training(model, images):
    model.to(DEVICE)

    def step():
        model.train().zero_grad()
        model(images).square().mean().backward()

    return step


def inference(model, images):
    model.to(DEVICE)
    return torch.no_grad()(lambda: model.eval()(images))


def resnet(board):
    dense = load_baseline("dense_resnet").DenseResNet18
    shapes = {
        (3, 16, 224): {training: 2.5, inference: 3},
        (3, 1, 224): {inference: 3},
        (8, 16, 224): {training: 5, inference: 5},
        (5, 4, 131): {training: None, inference: None},
    }
    for (hues, batch, side), targets in shapes.items():
        models, images = (hueproof.create_model("resnet18", 102, f"hue{hues}"), dense(hues)), pictures(batch, side)
        for work, target in targets.items():
            times = race(*(work(model, images.to(DEVICE)) for model in models), rounds=1 if hues == 8 else 3)
            target = target if DEVICE.type == "cpu" else target and 2
            board.add(f"ResNet-18 hue{hues}, {batch} × {side} px, {work.__name__}", "dense_resnet.py", *times, target)


def small(board):
    for name, batch, side, target in (("cnn7", 256, 28, 1.5), ("resnet44", 32, 32, 1.5), ("resnet50", 3, 97, None)):
        ours, dense = (hueproof.create_model(name, 30, "hue3") for _ in range(2))
        for layer in dense.modules():
            if isinstance(layer, hueproof.nn.GroupConv2d):
                layer.method = "dense"
        for work in (training, inference):
            times = race(*(work(model, pictures(batch, side).to(DEVICE)) for model in (ours, dense)))
            title = f"{name} hue3, {batch} × {side} px, {work.__name__}"
            board.add(title, "our dense form", *times, target if DEVICE.type == "cpu" else None)


def added_by_two_steps(is_ours):
    """Megabytes. It runs in a process of its own."""
    model = hueproof.create_model("resnet18", 102, "hue3") if is_ours else load_baseline("dense_resnet").DenseResNet18()
    step, before = training(model, torch.rand(16, 3, 224, 224, device=DEVICE)), peak_megabytes()
    step(), step()
    return peak_megabytes() - before if DEVICE.type == "cpu" else torch.accelerator.max_memory_allocated() / 2**20


def memory(board):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        peaks = list(pool.map(added_by_two_steps, (True, False)))
    board.add("ResNet-18 hue3, 16 × 224 px, peak training memory", "dense_resnet.py", *peaks, 1, "MB")


def pictures(count, side):
    sample = hueproof.load_data(DATA / "imagenet_sample").pick(None)[1].sample(count)
    return hueproof.data.to_float(np.concatenate(list(sample.batches(Framing.square(side), count))))


def colour(board):
    images = pictures(32, 224)
    pixels, as_bytes = to_bytes(images).reshape(-1, 224, 3), (images * 255).byte()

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
            times = race(*(work(model, pictures(batch, side).to(DEVICE)) for model in models))
            board.add(f"ResNet-18 hue, {batch} × {side} px, {work.__name__}", "plain", *times, 1 / 1.15)
    original, sample = (
        hueproof.load("timm:resnet18.a1_in1k"),
        hueproof.load_data(DATA / "imagenet_sample").pick(None)[1].sample(30),
    )
    hardened = original.replace(front=fit_front(["hue"], Decoded(sample, Framing.square(224))))
    for batch in (16, 1):
        times = race(*(inference(model, pictures(batch, 224).to(DEVICE)) for model in (hardened, original)), rounds=5)
        board.add(f"Hardened timm ResNet-18, {batch} × 224 px", "unhardened", *times, 1 / 1.15)


def views(board):
    for side, count in ((32, 256), (96, 128), (224, 32)):
        pixels = to_bytes(pictures(count, side if side == 32 else round(side / 0.875)))
        ours = make_views(Settings(size=side, augment="crop+flip"), contrastive=True)
        batch, images = (
            Batch(torch.from_numpy(pixels), None, count, torch.Generator()),
            list(map(Image.fromarray, pixels)),
        )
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
            collate_fn=lambda chosen, view=v2.Compose(steps): len([view(image) for image in chosen * 2]),  # noqa: B008
        )
        times = race(
            lambda ours=ours, batch=batch: (ours(batch), ours(batch)), lambda loader=loader: list(loader), seconds=0.5
        )
        board.add(f"Two views of {count} × {side} px", "torchvision", *times, 5)

    data = hueproof.load_data(DATA / "flowers102").pick("train")[1].sample(320)

    def epoch(degrees):
        with tempfile.TemporaryDirectory() as folder:
            return train(data, folder, size=64, epochs=1, hue_jitter=degrees, validation_fraction=0).seconds

    times = np.median([[epoch(180), epoch(0)] for _ in range(3)], 0)
    board.add("A ResNet-18 epoch with full hue jitter, 320 × 64 px", "no jitter", *times, 1 / 1.1)


def audit(board):
    result = hueproof.audit("timm:resnet18.a1_in1k", DATA / "imagenet_sample", probes="hue", limit=16)
    board.add(
        "Hue sweep of timm ResNet-18, 16 pictures", "time in the model", result.seconds, result.model_seconds, 0.9
    )
    command = [Path(sys.executable).with_name("hueproof"), "--help"]
    board.add("hueproof --help", "half a second", *race(lambda: subprocess.run(command, capture_output=True)), 0.5, 1)


def crops(board):
    with tempfile.TemporaryDirectory() as folder:
        hueproof.colors.train(DATA / "vehicle_scenes", folder, limit=2, epochs=1)
        cars = hueproof.load_data(DATA / "vcor").splits["test"].sample(500)
        for name, model in (("no model", None), ("the default model", folder)):
            (seconds,) = race(lambda model=model: hueproof.colors.predict(cars, model), rounds=2)
            board.add(f"Colours of 500 JPEG crops, {name}", "200 a second", seconds, 2.5, 1)


def boundaries(board):
    image = hueproof.read_image(min((DATA / "BSDS500/data/images/val").glob("*.jpg")))
    yardstick, pixels = load_baseline("filtered_pb_lite").cue_strength, to_bytes(image)
    (theirs,) = race(lambda: yardstick(pixels), rounds=1)
    for method, target in (("pb-lite", 20), ("learned", 10)):
        (ours,) = race(lambda method=method: hueproof.boundaries.detect(image, method), rounds=5)
        board.add(f"{method}, 481 × 321 px", "filtered_pb_lite.py", ours, theirs, target)


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (resnet, small, memory, colour, canonical, views, audit, crops, boundaries)
    }
    scoreboard = Scoreboard("Speed")
    for name in sys.argv[1:] or parts:
        parts[name](scoreboard)
    scoreboard.finish()
