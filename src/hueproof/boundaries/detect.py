"""Finding the boundaries in a picture, tile by tile, so that memory does not grow with it."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from hueproof.boundaries import edges, learned
from hueproof.boundaries.gradients import chi_square
from hueproof.boundaries.maps import COLOURS, LEVELS, SPACES, TEXTONS, Clusters, grey_of
from hueproof.color import check_images
from hueproof.data import load_data, read_image
from hueproof.errors import InputError, unknown
from hueproof.files import PathLike, prepare_folder, replacing
from hueproof.progress import log, task

METHODS = ("learned", "pb-lite", "canny", "sobel")
RADII = (5, 10, 15)

TILE, _MARGIN = 640, 64

_Detector = Callable[[Tensor], Tensor]


def _spans(size: int) -> Iterator[tuple[range, slice]]:
    """Each tile's pixels along one axis with their margins, and the part of those that the tile is for."""
    for start in range(0, size, TILE):
        first = max(0, start - _MARGIN)
        yield range(first, min(size, start + TILE + _MARGIN)), slice(start - first, start - first + TILE)


def by_tiles(image: Tensor, work: Callable[[Tensor, range, range], Tensor]) -> Tensor:
    """Join `work(part, rows, columns)`, whose last two axes are the part's, over the whole picture."""
    result = None
    for rows, inner_rows in _spans(image.shape[1]):
        for columns, inner_columns in _spans(image.shape[2]):
            tile = work(image[:, rows.start : rows.stop, columns.start : columns.stop], rows, columns)
            result = tile.new_empty(*tile.shape[:-2], *image.shape[1:]) if result is None else result
            target = result[..., rows.start : rows.stop, columns.start : columns.stop]
            target[..., inner_rows, inner_columns] = tile[..., inner_rows, inner_columns]
    assert result is not None
    return result


def _gradients(maps: list[Tensor]) -> list[Tensor]:
    """Each map's chi-square distances, averaged over orientations and radii."""
    return [
        torch.stack([chi_square(labels, bins, radius).mean(0) for radius in RADII]).mean(0)
        for labels, bins in zip(maps, (TEXTONS, LEVELS, COLOURS), strict=True)
    ]


def _pb_lite(gradients: list[Tensor], grey: Tensor) -> Tensor:
    return torch.stack(gradients).mean(0) * (edges.canny(grey) + edges.sobel(grey)) / 2


def _detect(image: Tensor, method: str, space: str, combiner: learned.Combiner | None) -> Tensor:
    if method in ("sobel", "canny"):
        return by_tiles(image, lambda part, *_: getattr(edges, method)(grey_of(part)))
    clusters = Clusters.fit(image, space)
    if combiner is None:
        return by_tiles(image, lambda part, *place: _pb_lite(_gradients(clusters.maps(image, *place)), grey_of(part)))
    return by_tiles(image, lambda part, *place: combiner.boundaries(learned.cues(part, clusters.maps(image, *place))))


def _detector(method: str, space: str, model: PathLike | None) -> _Detector:
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if space not in SPACES:
        raise unknown("colour space", space, SPACES)
    if space != "lab" and method != "pb-lite":
        raise InputError(f"only pb-lite has a choice of colour space, and {method} has not")
    if model is not None and method != "learned":
        raise InputError(f"only the learned detector takes a model, and {method} does not")
    combiner = None
    if method == "learned":
        combiner = learned.shipped_combiner() if model is None else learned.read_combiner(Path(model).expanduser())
    return functools.partial(_detect, method=method, space=space, combiner=combiner)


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
    image: Tensor | PathLike, method: str = "learned", *, space: str = "lab", model: PathLike | None = None
) -> Tensor:
    """A map (H, W) of thin boundaries, with strengths in [0, 1]. The same picture always gives the same map.

    Args:
        image: sRGB (3, H, W) or grey (H, W) in [0, 1], or a path.
        method: `learned`, `pb-lite`, `canny` or `sobel`.
        space: Where pb-lite clusters colours: `lab`, `oklab`, `rgb`, `hsv` or `ycbcr`.
        model: A folder that `fit` wrote, in place of the shipped weights.
    """
    result = _detector(method, space, model)(_as_picture(image))
    return result.to(image.device) if isinstance(image, Tensor) else result


def detect_files(
    images: Iterable[PathLike],
    out: PathLike,
    method: str = "learned",
    *,
    space: str = "lab",
    model: PathLike | None = None,
) -> dict[Path, Path]:
    """Write each picture's map as `out/STEM.png`, white on black. Returns each picture's path with its map's."""
    detector, dataset = _detector(method, space, model), load_data(list(images))
    pictures, folder = dataset.pick(None)[1], prepare_folder(out)
    targets = {path: folder / f"{path.stem}.png" for path in map(Path, map(pictures.name, range(len(pictures))))}
    sources, taken = {path.resolve() for path in targets}, dict[str, Path]()
    for path, target in targets.items():
        if target.resolve() in sources:
            raise InputError(f"the map {target} would replace a picture; choose another folder")
        if (other := taken.setdefault(target.name.casefold(), path)) != path:
            raise InputError(f"{other} and {path} would both become {target}")
    for note in dataset.notes():
        log.info(note)
    with task("Detecting", len(targets)) as advance:
        for path, target in targets.items():
            strength = detector(read_image(path)).mul_(255).round_().byte().numpy()
            with replacing(target) as temporary:
                Image.fromarray(strength).save(temporary, compress_level=3)
            advance()
    return targets


@dataclass
class Stages:
    """What pb-lite and the other methods make of one picture. Each array is (H, W), by its title."""

    picture: Tensor
    maps: dict[str, np.ndarray]
    gradients: dict[str, np.ndarray]
    results: dict[str, np.ndarray]


def stages(image: Tensor | PathLike, *, space: str = "lab", model: PathLike | None = None) -> Stages:
    """Every stage for one picture. It is held whole, so give a picture of a few megapixels at most."""
    picture, names = _as_picture(image), ("Texture", "Brightness", "Colour")
    maps = Clusters.fit(picture, space).maps(picture, *map(range, picture.shape[1:]))
    gradients = _gradients(maps)
    results = {name: detect(picture, name) for name in ("sobel", "canny")}
    results |= {"pb-lite": _pb_lite(gradients, grey_of(picture)), "learned": detect(picture, model=model)}
    parts = dict(zip(names, maps, strict=True)), dict(zip(names, gradients, strict=True)), results
    return Stages(picture, *({name: values.numpy() for name, values in part.items()} for part in parts))
