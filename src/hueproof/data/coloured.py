"""Grey digits and clothes, coloured in the ways that test how a network treats colour."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import torch
from torch.nn import functional as F

from hueproof.color import hsv_to_rgb
from hueproof.data.pictures import Pictures
from hueproof.data.sources import InMemory
from hueproof.data.splits import Data
from hueproof.framing import Framing

Channels = Literal["green", "one-channel", "three-channels"]

# Training pictures for label 3 * digit + colour, as Abbring et al. drew them.
LONG_TAIL = (
    26, 105, 103, 77, 1, 44, 6, 17, 38, 1, 2, 50, 67, 88, 65, 1, 1, 58, 2, 2, 90, 127, 22, 1, 63, 15, 33, 84, 12, 15,
)  # fmt: skip

_Paint = Callable[[str, np.ndarray, np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]


def _painted(name: str, grey: Data, paint: _Paint, classes: Sequence[str], seed: int) -> Data:
    """`paint` gets each split's name, intensities (N, H, W) as bytes and labels, and gives pictures and labels."""
    splits = {}
    for number, split in enumerate(("train", "test")):
        pictures = grey.pick(split)[1]
        assert pictures.labels is not None
        frames = pictures.batches(Framing.square(pictures.typical_side()), 4096)
        intensities = np.concatenate([batch[..., 0] for batch in frames])
        coloured, labels = paint(split, intensities, pictures.labels, np.random.default_rng([seed, number]))
        splits[split] = Pictures.numbered(InMemory(coloured, f"{name} {split} picture"), labels, classes)
    return Data.of(name, splits)


def _over_noise(intensities: np.ndarray, colours: np.ndarray, grey: float, random: np.random.Generator) -> np.ndarray:
    """Each digit in its colour over grey noise. Its intensity is also its opacity."""
    alpha = intensities[..., None].astype(np.float32) / 255
    noise = grey + 0.1 * random.standard_normal(alpha.shape, np.float32)
    mixed = alpha * alpha * colours[:, None, None].astype(np.float32) + (1 - alpha) * noise
    return (mixed.clip(0, 1) * 255 + 0.5).astype(np.uint8)


def _pure_colours(degrees: np.ndarray) -> np.ndarray:
    hsv = np.stack([degrees, np.ones_like(degrees), np.ones_like(degrees)], 1)
    return hsv_to_rgb(torch.from_numpy(hsv).view(-1, 3, 1, 1)).view(-1, 3).numpy()


def long_tailed_color_mnist(mnist: Data, seed: int = 0) -> Data:
    """Thirty classes of a digit and a pure colour, with 1 to 127 training pictures each and 250 test pictures."""

    def paint(split: str, intensities: np.ndarray, digits: np.ndarray, random: np.random.Generator) -> tuple:
        counts = np.array(LONG_TAIL if split == "train" else [250] * 30)
        totals = counts.reshape(10, 3).sum(1)
        chosen = np.concatenate([random.choice(np.flatnonzero(digits == d), n, False) for d, n in enumerate(totals)])
        labels = np.repeat(np.arange(30), counts)
        return _over_noise(intensities[chosen], np.eye(3)[labels % 3], 0.33, random), labels

    classes = [f"{colour} {digit}" for digit in range(10) for colour in ("red", "green", "blue")]
    return _painted("colormnist-longtailed", mnist, paint, classes, seed)


def biased_color_mnist(mnist: Data, spread_degrees: float | None = 48, seed: int = 0) -> Data:
    """Ten digits with 1,000 training pictures, at a hue of 36° times the digit plus noise. None makes hue uniform."""

    def paint(split: str, intensities: np.ndarray, digits: np.ndarray, random: np.random.Generator) -> tuple:
        chosen = random.choice(len(digits), 1000, False) if split == "train" else np.arange(len(digits))
        digits = digits[chosen]
        hues = (
            random.uniform(0, 360, len(digits))
            if spread_degrees is None
            else random.normal(36.0 * digits, spread_degrees)
        )
        return _over_noise(intensities[chosen], _pure_colours(hues), 0.5, random), digits

    name = f"colormnist-biased:{'uniform' if spread_degrees is None else f'{spread_degrees:g}'}"
    return _painted(name, mnist, paint, mnist.classes, seed)


def in_channels(grey: Data, channels: Channels, seed: int = 0) -> Data:
    """Each pixel's intensity in one channel: green, a random one for each picture, or each in turn in three bands."""

    def paint(split: str, intensities: np.ndarray, labels: np.ndarray, random: np.random.Generator) -> tuple:
        count, height = intensities.shape[:2]
        orders = random.permuted(np.tile(np.arange(3), (count, 1)), axis=1)
        bands = np.arange(height) * 3 // height if channels == "three-channels" else np.zeros(height, int)
        rows = np.ones((count, height), int) if channels == "green" else orders[:, bands]
        return intensities[..., None] * np.eye(3, dtype=np.uint8)[rows][:, :, None], labels

    return _painted(f"{grey.name}-{channels}", grey, paint, grey.classes, seed)


def coloured_digits(seed: int = 0) -> Data:
    """scikit-learn's 1,797 handwritten digits at 16 px, all in reddish ink on bluish paper. It needs no download."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    random = np.random.default_rng(seed)
    strokes = F.interpolate(torch.from_numpy(digits.images / 16)[:, None], 16, mode="bicubic").clamp(0, 1)
    alpha = strokes.permute(0, 2, 3, 1).numpy()
    ink = _pure_colours(random.normal(10, 8, len(alpha)))[:, None, None]
    paper = _pure_colours(random.normal(210, 8, len(alpha)))[:, None, None]
    pixels = ((alpha * (0.1 + 0.8 * ink) + (1 - alpha) * (0.25 + 0.45 * paper)) * 255 + 0.5).astype(np.uint8)
    rest, test = Pictures.numbered(InMemory(pixels, "digit"), digits.target).hold_out(500, seed)
    train, validation = rest.hold_out(150, seed)
    return Data.of("digits", {"train": train, "validation": validation, "test": test})
