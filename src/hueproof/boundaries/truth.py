"""People's boundaries: BSDS `.mat` files and PNG masks."""

import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import io, ndimage

from hueproof.boundaries.matching import thin
from hueproof.data.folders import visible
from hueproof.data.image import decode, opened
from hueproof.errors import InputError


def find_truth(folder: Path) -> dict[str, list[Path]]:
    """The files for each picture's name: `NAME.mat`, `NAME.png`, or one PNG for each person in a folder `NAME`."""
    found = defaultdict[str, list[Path]](list)
    for path in visible(folder):
        if path.is_dir() and (masks := [inner for inner in visible(path) if inner.suffix.lower() == ".png"]):
            found[path.name] += masks
        elif path.suffix.lower() in (".mat", ".png"):
            found[path.stem].append(path)
    if not found:
        raise InputError(f"{folder} holds no .mat files or PNG masks")
    # A .mat file holds every person's map, so a picture of the same name beside it is no mask.
    return {name: [path for path in paths if path.suffix.lower() == ".mat"] or paths for name, paths in found.items()}


def _from_mat(path: Path) -> list[np.ndarray]:
    try:
        return [person["Boundaries"][0, 0] > 0 for person in io.loadmat(path)["groundTruth"].ravel()]
    except (
        OSError,
        ValueError,
        KeyError,
        IndexError,
        TypeError,
        NotImplementedError,
        zlib.error,
        io.matlab.MatReadError,
    ) as error:
        raise InputError(f"{path} is not a BSDS file with groundTruth and Boundaries ({error})") from None


def _from_mask(path: Path) -> np.ndarray:
    """Lines in any colour on a plain ground, or else filled regions, whose outlines are the boundaries."""
    with opened(path, str(path)) as image:
        values = (
            np.asarray(image) if image.mode.startswith("I") else np.asarray(decode(path, str(path))) @ [65536, 256, 1]
        )
    shades, counts = np.unique(values, return_counts=True)
    drawn = values != shades[counts.argmax()]
    if ndimage.binary_erosion(drawn, np.ones((5, 5))).sum() > 0.2 * drawn.sum():
        drawn = np.zeros_like(drawn)
        drawn[:-1] |= values[:-1] != values[1:]
        drawn[:, :-1] |= values[:, :-1] != values[:, 1:]
    return thin(drawn)


def read_truth(paths: list[Path], shape: tuple[int, ...], name: str) -> list[np.ndarray]:
    """Each person's boundaries, which must have the shape of the picture or map called `name`."""
    people = []
    for path in paths:
        found = _from_mat(path) if path.suffix.lower() == ".mat" else [_from_mask(path)]
        if wrong := [person.shape for person in found if person.shape != shape]:
            raise InputError(f"{name} is {shape[1]} by {shape[0]} px, but {path} is {wrong[0][1]} by {wrong[0][0]}")
        people += found
    return people
