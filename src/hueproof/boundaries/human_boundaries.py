"""The boundaries that people drew: BSDS `.mat` files, and PNG masks of lines or of regions."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import io, ndimage

from hueproof.boundaries.map_reading import AS_NUMBERS, reading_arrays
from hueproof.data.folders import visible
from hueproof.data.image import decode, opened
from hueproof.errors import InputError, some
from hueproof.ops.boundaries import thin

_HALO_WINDOW = 15  # px; a JPEG's ringing stays within its block of 8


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
    with reading_arrays(path, "a BSDS file with groundTruth and Boundaries"):
        return [person["Boundaries"][0, 0] > 0 for person in io.loadmat(path)["groundTruth"].ravel()]


def _channels(path: Path) -> np.ndarray:
    """(H, W, C). Opacity is a channel of its own, so that white lines on a transparent ground stay."""
    with opened(path, str(path)) as image:
        if image.mode.startswith("I"):
            return np.asarray(image).astype(np.int64)[..., None]
        if image.has_transparency_data:
            pixels = np.asarray(image.convert("RGBA")).astype(np.int64)
            return pixels * (pixels[..., 3:] > 0)
    return np.asarray(decode(path, str(path), decoding=AS_NUMBERS)).astype(np.int64)


def _outlines(regions: np.ndarray) -> np.ndarray:
    """The pixels that differ from the next one down or to the right."""
    drawn = np.zeros(regions.shape, bool)
    drawn[:-1] |= regions[:-1] != regions[1:]
    drawn[:, :-1] |= regions[:, :-1] != regions[:, 1:]
    return drawn


def _is_filled(drawn: np.ndarray) -> bool:
    """Whether the set pixels make areas, and not lines."""
    return bool(ndimage.minimum_filter(drawn, 5, mode="constant").sum() > 0.2 * drawn.sum())


def _is_blurred(shades: np.ndarray) -> bool:
    """Whether a mask was interpolated or compressed. In a crisp one, three shades meet only at junctions."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(shades, 1, "edge"), (3, 3))
    lowest = ndimage.minimum_filter(shades, 3)[..., None, None]
    highest = ndimage.maximum_filter(shades, 3)[..., None, None]
    has_third_shade = ((lowest < windows) & (windows < highest)).any((2, 3))
    return bool(has_third_shade.sum() > 0.2 * (lowest < highest).sum())


def _from_blurred(path: Path, shades: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """`contrast` is each pixel's difference from the ground, where the greatest is 1."""
    drawn = (contrast > ndimage.maximum_filter(contrast, _HALO_WINDOW) / 3) & (contrast > 0.1)
    is_ground = contrast < 0.1
    if not _is_filled(drawn) and is_ground.mean() > 0.4:
        return drawn
    is_object = contrast > 0.75
    is_flat = ~ndimage.maximum_filter(_outlines(shades), 7)
    if (is_ground | is_object).mean() > 0.8 and not (is_flat & (contrast > 0.02) & ~is_object).any():
        return _outlines(contrast > 0.5)
    outlines = _outlines(shades)
    if _is_filled(outlines):
        raise InputError(
            f"{path} has no clear outlines: it is a photograph, or a mask of several regions that was blurred or "
            "saved as JPEG. Resize masks by nearest neighbour, and keep them as PNG"
        )
    return outlines


def _from_mask(path: Path) -> tuple[np.ndarray, bool]:
    """Lines in any colour on a plain ground, or else the outlines of filled regions; and whether they were blurred."""
    channels = _channels(path)
    codes = channels @ 256 ** np.arange(channels.shape[2])
    _, firsts, shades, counts = np.unique(codes, return_index=True, return_inverse=True, return_counts=True)
    shades = shades.reshape(codes.shape).astype(np.int32)
    ground = counts.argmax()
    if _is_blurred(shades):
        ground_colour = channels.reshape(codes.size, -1)[firsts[ground]]
        contrast = np.abs(channels - ground_colour).max(2)
        return thin(_from_blurred(path, shades, contrast / contrast.max())), True
    drawn = shades != ground
    return thin(_outlines(shades) if _is_filled(drawn) else drawn), False


@dataclass(frozen=True)
class Truth:
    """One picture's boundaries as a boolean map (H, W) for each person, and those of its files that were blurred."""

    people: list[np.ndarray]
    blurred: list[Path]


def read_truth(paths: list[Path], shape: tuple[int, ...], name: str) -> Truth:
    """Every file must have the shape of the picture or map called `name`."""
    truth = Truth([], [])
    for path in paths:
        if path.suffix.lower() == ".mat":
            people = _from_mat(path)
        else:
            lines, was_blurred = _from_mask(path)
            people = [lines]
            if was_blurred:
                truth.blurred.append(path)
        if not people or any(person.ndim != 2 for person in people):
            raise InputError(f"{path} holds nobody's boundaries")
        if wrong := [person.shape for person in people if person.shape != shape]:
            raise InputError(f"{name} is {shape[1]} by {shape[0]} px, but {path} is {wrong[0][1]} by {wrong[0][0]}")
        truth.people.extend(people)
    return truth


def blur_notes(blurred: list[Path]) -> list[str]:
    if not blurred:
        return []
    names = some((path.name for path in blurred), 3)
    return [f"Some masks were interpolated or compressed, so the middle of each blurred line was taken: {names}"]
