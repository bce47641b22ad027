"""Finding the boundaries in one picture, by any of the four methods."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hueproof import processes
from hueproof.boundaries.combiner import Combiner
from hueproof.boundaries.cues import brightened, cues
from hueproof.boundaries.label_maps import SPACES, Clusters, LabelMap, grey_of
from hueproof.boundaries.local_edges import canny, sobel
from hueproof.boundaries.stored import read_combiner, shipped_combiner
from hueproof.boundaries.tiles import by_tiles
from hueproof.color import check_images
from hueproof.data import read_image
from hueproof.errors import InputError, unknown
from hueproof.files import PathLike

METHODS = ("learned", "pb-lite", "canny", "sobel")
PB_LITE_RADII = (5, 10, 15)

_ON_GREY = {"sobel": sobel, "canny": canny}


def _mean_gradient(label_map: LabelMap) -> Tensor:
    return torch.stack([label_map.gradients(radius).mean(0) for radius in PB_LITE_RADII]).mean(0)


def _pb_lite(gradients: list[Tensor], grey: Tensor) -> Tensor:
    return torch.stack(gradients).mean(0) * (canny(grey) + sobel(grey)) / 2


@dataclass(frozen=True)
class Detector:
    """A method with its options. It turns sRGB (3, H, W) on the CPU into a map (H, W)."""

    method: str
    space: str
    combiner: Combiner | None

    @classmethod
    def of(cls, method: str, space: str, model: PathLike | None, device: str | None) -> Detector:
        """Check the options, and load the network if the method has one."""
        if method not in METHODS:
            raise unknown("method", method, METHODS)
        if space not in SPACES:
            raise unknown("colour space", space, SPACES)
        if space != "lab" and method != "pb-lite":
            raise InputError(f"only pb-lite has a choice of colour space, and {method} has not")
        if method != "learned":
            if model is not None:
                raise InputError(f"only the learned detector takes a model, and {method} does not")
            if device not in (None, "cpu"):
                raise InputError(f"only the learned detector has a choice of device, and {method} runs on the CPU")
            return cls(method, space, None)
        # The cues are most of the work and stay on the CPU, so a GPU is taken only when it is asked for.
        with processes.on_device(device):
            place = processes.chosen_device.get() or torch.device("cpu")
        combiner = shipped_combiner(place) if model is None else read_combiner(Path(model).expanduser(), place)
        return cls(method, space, combiner)

    def __call__(self, image: Tensor) -> Tensor:
        if self.method in _ON_GREY:
            return by_tiles(image, lambda part, *_: _ON_GREY[self.method](grey_of(part)))
        if self.combiner is not None and self.combiner.brightens:
            image = brightened(image)
        clusters = Clusters.fit(image, self.space)

        def in_tile(part: Tensor, rows: range, columns: range) -> Tensor:
            maps = clusters.maps(image, rows, columns)
            if self.combiner is None:
                return _pb_lite([_mean_gradient(each) for each in maps], grey_of(part))
            return self.combiner.boundaries(cues(part, maps))

        return by_tiles(image, in_tile)


def _as_picture(image: Tensor | PathLike) -> Tensor:
    if isinstance(image, str | os.PathLike):
        return read_image(image)
    if isinstance(image, Tensor) and (image.ndim == 2 or image.shape[:-2] == (1,)):
        image = image.expand(3, -1, -1)
    check_images(image)
    if image.ndim != 3 or not image.numel():
        raise InputError(f"give one picture shaped (3, H, W), not {tuple(image.shape)}")
    if not image.sum().isfinite():
        raise InputError("the picture holds values that are not finite")
    return image.detach().float().cpu().contiguous()


def detect(
    image: Tensor | PathLike,
    method: str = "learned",
    *,
    space: str = "lab",
    model: PathLike | None = None,
    device: str | None = None,
) -> Tensor:
    """Find one picture's boundaries, as a map (H, W) of thin lines with strengths in [0, 1].

    The same picture always gives the same map. The shipped weights of `learned` are not for commercial use.

    Args:
        image: sRGB (3, H, W) or grey (H, W) in [0, 1], or a path.
        method: `learned`, `pb-lite`, `canny` or `sobel`.
        space: Where pb-lite clusters colours: `lab`, `oklab`, `rgb`, `hsv` or `ycbcr`.
        model: A folder that `fit` wrote, in place of the shipped weights.
        device: Where the learned detector's network runs. By default on the CPU, like the rest of the work.

    >>> image = torch.zeros(3, 32, 48)
    >>> image[:, :, 24:] = 0.8
    >>> int(detect(image, "sobel")[16].argmax())
    23
    """
    strength = Detector.of(method, space, model, device)(_as_picture(image))
    return strength.to(image.device) if isinstance(image, Tensor) else strength


@dataclass
class Stages:
    """The steps from one picture to its boundaries. Each array is (H, W), under its title.

    Attributes:
        picture: sRGB (3, H, W).
        maps: Each pixel's cluster of texture, of brightness and of colour.
        gradients: How sharply each of those maps changes, as pb-lite measures it.
        results: The boundaries by each method.
    """

    picture: Tensor
    maps: dict[str, np.ndarray]
    gradients: dict[str, np.ndarray]
    results: dict[str, np.ndarray]


def stages(image: Tensor | PathLike, *, space: str = "lab", model: PathLike | None = None) -> Stages:
    """Show how each method finds one picture's boundaries. It is held whole, so give a few megapixels at most."""
    picture = _as_picture(image)
    _, height, width = picture.shape
    found = Clusters.fit(picture, space).maps(picture, range(height), range(width))
    maps = dict(zip(("Texture", "Brightness", "Colour"), found, strict=True))
    gradients = {name: _mean_gradient(label_map) for name, label_map in maps.items()}
    results = {
        "sobel": detect(picture, "sobel"),
        "canny": detect(picture, "canny"),
        "pb-lite": _pb_lite(list(gradients.values()), grey_of(picture)),
        "learned": detect(picture, model=model),
    }
    return Stages(
        picture,
        maps={name: label_map.labels.numpy() for name, label_map in maps.items()},
        gradients={name: values.numpy() for name, values in gradients.items()},
        results={name: values.numpy() for name, values in results.items()},
    )
