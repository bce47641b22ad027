"""Times `hueproof.transforms` and colour maps beside their peers.

    python benchmarks/transforms.py [camera] [normalizers] [color-map] [training]

Each row is beside the fastest peer. All of them use PyTorch's number of threads.
"""

import argparse
import csv
import functools

import albumentations
import cv2
import numpy as np
import stainx
import timm
import torch
from PIL import Image, ImageFilter
from timing import DATA, Scoreboard, race
from torch_staintools.constants import CONFIG
from torch_staintools.normalizer import NormalizerBuilder
from torchstain.torch.normalizers import TorchMacenkoNormalizer, TorchReinhardNormalizer
from torchvision.transforms import v2

from hueproof import color, transforms
from hueproof.color.maps import ColorMap

JITTER = (0.4, 0.4, 0.4, 0.1)


def read(paths):
    return np.stack([Image.open(path).convert("RGB") for path in paths])


def as_planes(arrays):
    return torch.from_numpy(arrays).movedim(-1, -3).contiguous()


def photos(count):
    paths = sorted((DATA / "low_light/normal").iterdir())
    return read(paths[place % len(paths)] for place in range(count))


def tiles(count, across):
    """Squares of `across` by `across` patches, each of one slide."""
    slides = {}
    with (DATA / "mitoses/labels.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            slides.setdefault(row["slide"], []).append(DATA / "mitoses" / row["path"])
    large = [paths[: across**2] for paths in slides.values() if len(paths) >= across**2][:count]
    patches = np.stack([read(paths) for paths in large]).reshape(count, across, across, 96, 96, 3)
    return as_planes(patches.swapaxes(2, 3).reshape(count, 96 * across, 96 * across, 3))


def add_race(board, work, ours, peers, target):
    our_time, *peer_times = race(ours, *peers.values())
    peer_time, peer = min(zip(peer_times, peers, strict=True))
    board.add(work, peer, our_time, peer_time, target)


def camera(board):
    arrays = photos(32)
    planes = as_planes(arrays)
    ours = transforms.Camera(p=1.0)
    for_arrays = albumentations.ColorJitter(*JITTER, p=1.0)
    for_planes = v2.ColorJitter(*JITTER)

    # A draw may skip parts, so each timed call takes many of them.
    def singly(transform, pictures):
        return lambda: [transform(picture) for picture in pictures]

    peers = {"albumentations": singly(lambda x: for_arrays(image=x), arrays), "torchvision": singly(for_planes, planes)}
    add_race(board, "Camera, 32 arrays of 224 px, one by one", singly(lambda x: ours(image=x), arrays), peers, 2)
    add_race(board, "Camera, 32 tensors, one by one", singly(ours, planes), peers, 2)
    others = {
        "Planckian jitter": (ours, albumentations.PlanckianJitter(p=1.0), arrays),
        "HED jitter": (
            transforms.Stain(),
            albumentations.HEStain(method="preset", p=1.0),
            tiles(8, 2).movedim(1, 3).contiguous().numpy(),
        ),
    }
    for name, (transform, peer, pictures) in others.items():
        runners = [singly(lambda x, each=each: each(image=x), pictures) for each in (transform, peer)]
        add_race(
            board,
            f"{type(transform).__name__}, {len(pictures)} arrays, one by one",
            runners[0],
            {name: runners[1]},
            None,
        )
    # These give the whole batch one draw, where ours gives each picture its own.
    batched = {
        "albumentations, batched": lambda: for_arrays(images=arrays),
        "torchvision, batched": lambda: for_planes(planes),
    }
    add_race(board, "Camera, a batch of 32", lambda: ours(planes), peers | batched, 2)


def normalizer_peers(method, reference, patches):
    floats = patches / 255
    staintools = NormalizerBuilder.build(method)
    staintools.fit(reference[None] / 255)
    peers = {"torch-staintools": lambda: staintools.transform(floats)}
    if method == "vahadane":
        return peers
    is_macenko = method == "macenko"
    torchstain = TorchMacenkoNormalizer() if is_macenko else TorchReinhardNormalizer()
    torchstain.fit(reference)
    options = {"stains": False} if is_macenko else {}
    peers["torchstain"] = lambda: [torchstain.normalize(patch, **options) for patch in patches]
    batched = (stainx.Macenko if is_macenko else stainx.Reinhard)(device="cpu")
    batched.fit(reference[None])
    peers["StainX"] = lambda: batched.transform(patches)
    return peers


def normalizers(board):
    for across, count in ((1, 1), (3, 1), (3, 8)):
        pictures = tiles(count + 1, across)
        reference = pictures[0]
        patches = pictures[1:]
        # The only peer of Vahadane takes minutes on a batch.
        for kind in (transforms.Macenko, transforms.Reinhard, transforms.Vahadane)[: 3 if across == 1 else 2]:
            ours = kind().fit(reference)
            peers = normalizer_peers(kind.__name__.lower(), reference, patches)
            add_race(board, f"{kind.__name__}, {count} of {96 * across} px", functools.partial(ours, patches), peers, 3)


def color_map(board):
    curves = torch.linspace(0, 1, 256) ** torch.tensor([[0.7], [0.9], [1.3]])
    ours = ColorMap(curves, torch.eye(3, 4) * 0.85 + 0.04)
    table = np.loadtxt(ours.cube_text("benchmark").splitlines(), skiprows=2)
    cube = ImageFilter.Color3DLUT(round(len(table) ** (1 / 3)), table.astype(np.float32))
    for width, height in ((224, 224), (1920, 1080)):
        image = Image.fromarray(photos(1)[0]).resize((width, height))
        pixels = torch.from_numpy(np.array(image)).permute(2, 0, 1)
        apply = functools.partial(ours, pixels)
        add_race(
            board,
            f"Colour map, {width}×{height}",
            apply,
            {"Pillow's Color3DLUT": functools.partial(image.filter, cube)},
            3,
        )
        add_race(board, f"Colour map, {width}×{height}", apply, {"a copy": pixels.clone}, None)


def training(board):
    """A ratio of 6.7 means that the family adds 15% to a step."""
    network = timm.create_model("resnet18")
    optimizer = torch.optim.SGD(network.parameters(), lr=0.01)
    images = as_planes(photos(8)) / 255

    def step():
        optimizer.zero_grad()
        network(images).square().mean().backward()
        optimizer.step()

    for family in color.FAMILIES.values():

        def shift(family=family):
            family.apply(images, family.draw(len(images)))

        add_race(
            board, f"{family.name}: draw and apply, 8 floats", shift, {"a ResNet-18 training step": step}, 1 / 0.15
        )


if __name__ == "__main__":
    parts = {"camera": camera, "normalizers": normalizers, "color-map": color_map, "training": training}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--no-torch-compile", action="store_true", help="where torch-staintools finds no C++ compiler")
    arguments = parser.parse_args()
    CONFIG.ENABLE_COMPILE = not arguments.no_torch_compile
    cv2.setNumThreads(torch.get_num_threads())
    scoreboard = Scoreboard("Transforms")
    for part in arguments.parts:
        parts[part](scoreboard)
    scoreboard.finish()
