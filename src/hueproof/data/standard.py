"""Standard data sets by name, through torchvision's downloads."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hueproof.data.pictures import Pictures
from hueproof.data.sources import Files, InMemory
from hueproof.errors import InputError

# Each set's class in torchvision, and the arguments for each of its splits.
_TRAIN_FLAG = {"train": {"train": True}, "test": {"train": False}}
DOWNLOADS: dict[str, tuple[str, dict[str, Any]]] = {
    "mnist": ("MNIST", _TRAIN_FLAG),
    "fashion-mnist": ("FashionMNIST", _TRAIN_FLAG),
    "cifar10": ("CIFAR10", _TRAIN_FLAG),
    "cifar100": ("CIFAR100", _TRAIN_FLAG),
    "stl10": ("STL10", {"train": {"split": "train"}, "test": {"split": "test"}}),
    "flowers102": (
        "Flowers102",
        {"train": {"split": "train"}, "validation": {"split": "val"}, "test": {"split": "test"}},
    ),
}


def local_copy(name: str) -> Path | None:
    """The set's folder under `HUEPROOF_DATA`, or where Debian installs it."""
    roots = [os.environ.get("HUEPROOF_DATA"), "/usr/share/datasets"]
    return next((folder for root in roots if root and (folder := Path(root, name)).is_dir()), None)


def download_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hueproof")


def _pictures(name: str, split: str, dataset: Any) -> Pictures:
    classes: Sequence[str] | None = None if name == "mnist" else dataset.classes
    if name == "flowers102":
        return Pictures.numbered(Files(dataset._image_files), dataset._labels, classes)
    pixels = np.asarray(dataset.data)
    if pixels.ndim == 3:
        pixels = np.broadcast_to(pixels[..., None], (*pixels.shape, 3))
    elif name == "stl10":
        pixels = pixels.transpose(0, 2, 3, 1)
    labels = dataset.labels if name == "stl10" else dataset.targets
    return Pictures.numbered(InMemory(pixels, f"{name} {split} picture"), labels, classes)


def download(name: str) -> dict[str, Pictures]:
    from torchvision import datasets

    kind, splits = DOWNLOADS[name]
    try:
        loaded = {
            split: getattr(datasets, kind)(download_folder(), download=True, **how) for split, how in splits.items()
        }
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"cannot download {name} ({' '.join(str(error).split())[:200]}). "
            f"Give the path of a copy, or set HUEPROOF_DATA to a folder that holds {name}/"
        ) from None
    return {split: _pictures(name, split, dataset) for split, dataset in loaded.items()}
