import os
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import torch
from hypothesis import settings
from PIL import Image

import hueproof
from hueproof.data import to_float

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

INKS = {"red": (220, 40, 40), "green": (40, 220, 40), "blue": (40, 40, 220)}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("HUEPROOF_DATA"):
        pytest.skip("needs HUEPROOF_DATA")
    return Path(os.environ["HUEPROOF_DATA"])


@pytest.fixture(scope="session")
def photos():
    """Four real photographs at 48 px."""
    sources = skimage.data.astronaut(), skimage.data.coffee(), skimage.data.chelsea(), skimage.data.rocket()
    return to_float(np.stack([Image.fromarray(pixels).resize((48, 48), Image.Resampling.BOX) for pixels in sources]))


def draw_bar(ink, upright, random):
    """A 16 px picture of one bar on dark grey."""
    pixels, at = np.full((16, 16, 3), 30.0), random.integers(3, 10)
    pixels[2:14, at : at + 4] = np.array(ink) + random.normal(0, 8, 3)
    pixels += random.normal(0, 4, (16, 16, 1))
    return (pixels if upright else pixels.transpose(1, 0, 2)).clip(0, 255).astype(np.uint8)


def write_bars(root, name_of, inks=INKS, each=8):
    random = np.random.default_rng(0)
    for colour, ink in inks.items():
        for upright in (True, False):
            folder = root / name_of(colour, "upright" if upright else "flat")
            folder.mkdir(parents=True, exist_ok=True)
            for number in range(each):
                Image.fromarray(draw_bar(ink, upright, random)).save(folder / f"{colour}-{upright}-{number}.png")
    return root


@pytest.fixture(scope="session")
def by_colour(tmp_path_factory):
    """48 bars in the classes blue, green and red."""
    return write_bars(tmp_path_factory.mktemp("by-colour"), lambda colour, shape: colour)


@pytest.fixture(scope="session")
def by_shape(tmp_path_factory):
    """The same bars in the classes flat and upright."""
    return write_bars(tmp_path_factory.mktemp("by-shape"), lambda colour, shape: shape)


@pytest.fixture(scope="session")
def by_both(tmp_path_factory):
    return write_bars(tmp_path_factory.mktemp("by-both"), lambda colour, shape: f"{colour} {shape}")


@pytest.fixture(scope="session")
def red_by_shape(tmp_path_factory):
    return write_bars(tmp_path_factory.mktemp("red-by-shape"), lambda colour, shape: shape, {"red": INKS["red"]}, 30)


class ColourReader(torch.nn.Module):
    """Names the strongest channel, and cannot see shape."""

    classes = ("red", "green", "blue")

    def __init__(self):
        super().__init__()
        self.conv, self.relu = torch.nn.Conv2d(3, 3, 1, bias=False), torch.nn.ReLU()
        self.conv.weight.data = (torch.eye(3) - 1 / 3)[:, :, None, None]

    def forward(self, images):
        return 100 * self.relu(self.conv(images)).mean((2, 3))


class ShapeReader(torch.nn.Module):
    """Tells flat bars from upright ones by their edges, in the channels given."""

    classes = ("flat", "upright")

    def __init__(self, channels=(1.0, 1.0, 1.0)):
        super().__init__()
        self.conv, self.relu = torch.nn.Conv2d(3, 2, 2, bias=False), torch.nn.ReLU()
        edges = torch.tensor([[[1.0, 1], [-1, -1]], [[1, -1], [1, -1]]])
        self.conv.weight.data = edges[:, None] * torch.tensor(channels)[:, None, None]

    def forward(self, images):
        return 100 * self.relu(self.conv(images) - 0.3).mean((2, 3))


@pytest.fixture
def colour_reader():
    return ColourReader()


@pytest.fixture
def shape_reader():
    return ShapeReader()


@pytest.fixture
def red_shape_reader():
    """Reads shape, but only from red."""
    return ShapeReader((1.0, -0.5, -0.5))


@pytest.fixture(scope="session")
def tiny():
    """Settings that train in about a second."""
    return {"model": "cnn4", "width": 4, "epochs": 3, "batch_size": 8}


@pytest.fixture(scope="session")
def shape_run(by_shape, tiny, tmp_path_factory):
    settings = tiny | {"symmetry": "hue3", "epochs": 8, "learning_rate": 0.01}
    return hueproof.train(by_shape, tmp_path_factory.mktemp("runs") / "shape", **settings)


@pytest.fixture(scope="session")
def scenes():
    """240 crops (N, 3, 48, 48) of six real photographs, in random order, and the photograph that each is from."""
    data = skimage.data
    sources = (
        data.astronaut(),
        data.coffee(),
        data.chelsea(),
        data.rocket(),
        *data.stereo_motorcycle()[:1],
        data.colorwheel(),
    )
    random = np.random.default_rng(0)
    origins = random.permutation(240) % len(sources)
    crops = []
    for origin in origins:
        side = random.integers(150, 280)
        top, left = random.integers(np.array(sources[origin].shape[:2]) - side)
        crop = Image.fromarray(sources[origin][top : top + side, left : left + side, :3])
        crops.append(crop.resize((48, 48), Image.Resampling.BOX))
    return to_float(np.stack(crops)), torch.from_numpy(origins)
