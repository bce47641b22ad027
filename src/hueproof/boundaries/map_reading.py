"""Reading a detector's maps, as pictures or arrays, into strengths from 0 to 1."""

import contextlib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from scipy import io

from hueproof.data.folders import is_picture, visible
from hueproof.data.image import Decoding, decode, opened
from hueproof.errors import InputError, unknown

Polarity = Literal["white-on-black", "black-on-white"]

AS_NUMBERS = Decoding(as_stored=True, bits=16)  # maps and masks hold no colours, so no colour space applies

_ARRAYS = (".mat", ".npy")
_USUAL_VARIABLES = ("ucm2", "result", "edge", "edges", "E", "pb", "gPb_thin")
_MOST_PIXELS = 4_000_000  # the tolerance grows with the picture, and the work with its square
_CLEARLY = 0.25  # a ground this near to black or to white leaves no doubt


@contextlib.contextmanager
def reading_arrays(path: Path, expected: str) -> Iterator[None]:
    """Whatever SciPy or NumPy raises on a file that is damaged or of another layout is reported with its name."""
    try:
        yield
    except InputError:
        raise
    except NotImplementedError:
        raise InputError(f"{path} is in MATLAB's format 7.3; save it with -v7") from None
    except (OSError, EOFError, ValueError, LookupError, TypeError, zlib.error, io.matlab.MatReadError) as error:
        raise InputError(f"{path} is not {expected} ({error})") from None


def _from_mat(path: Path) -> np.ndarray:
    variables = io.loadmat(path, mat_dtype=True)
    planes = [name for name, value in variables.items() if np.ndim(value) == 2 and min(value.shape) > 1]
    chosen = [name for name in planes if name in _USUAL_VARIABLES] or planes
    if len(chosen) != 1:
        raise InputError(f"{path} must hold one matrix of strengths, but has {' and '.join(chosen) or 'none'}")
    # An ultrametric contour map has a cell for each pixel and for each gap between two. Berkeley's code samples it so.
    return variables["ucm2"][2::2, 2::2] if chosen == ["ucm2"] else variables[chosen[0]]


def _from_picture(path: Path) -> np.ndarray:
    with opened(path, str(path)) as image:
        if image.mode == "F":
            return np.asarray(image)
        if image.mode.startswith("I;16"):
            return np.asarray(image).astype(np.uint16)
    pixels = np.asarray(decode(path, str(path), decoding=AS_NUMBERS))
    if (pixels[..., 0] != pixels[..., 2]).mean() > 0.5:
        raise InputError(f"{path} is a colour picture, not a map of boundaries; run `boundaries detect` on it first")
    return pixels[..., 1]


def _stored_values(path: Path) -> np.ndarray:
    if path.suffix.lower() in _ARRAYS:
        with reading_arrays(path, "a map of boundaries"):
            values = _from_mat(path) if path.suffix.lower() == ".mat" else np.asarray(np.load(path, mmap_mode="r"))
        values = values.squeeze() if values.ndim > 2 else values
    else:
        values = _from_picture(path)
    if values.ndim != 2 or not values.size or values.dtype.kind not in "buif":
        raise InputError(f"{path} must hold numbers shaped (H, W), not {values.dtype} shaped {values.shape}")
    if values.size > _MOST_PIXELS:
        raise InputError(f"{path} has more than {_MOST_PIXELS // 10**6} megapixels, which is the limit for scoring")
    if not 0 <= values.min() <= values.max() <= (65535 if values.dtype == np.uint16 else 255):
        raise InputError(f"{path} has values from {values.min():g} to {values.max():g}; strengths run from 0 to 1")
    return values


def find_maps(folder: Path) -> dict[str, Path]:
    """A folder's maps, by the names of their pictures."""
    found: dict[str, Path] = {}
    for path in visible(folder):
        is_map = is_picture(path) or path.suffix.lower() in _ARRAYS
        if is_map and (other := found.setdefault(path.stem, path)) != path:
            raise InputError(f"{folder} has two maps for one picture: {other.name} and {path.name}")
    if not found:
        raise InputError(f"{folder} holds no maps: no pictures, .mat files or .npy files")
    return found


def _full_scale(peak: float, in_floats: bool) -> int:
    """The value that stands for the strongest boundary."""
    # Floats may overshoot 1 a little, as after resizing.
    return 1 if peak <= (1.5 if in_floats else 1) else 255 if peak <= 255 else 65535


def _polarity_of(grounds: dict[Path, float]) -> Polarity:
    """From the median strength of each map that is not blank. Most of any picture is not boundary."""
    dark = [path for path, ground in grounds.items() if ground < _CLEARLY]
    light = [path for path, ground in grounds.items() if ground > 1 - _CLEARLY]
    if dark and light:
        raise InputError(
            f"{dark[0]} is white on black, but {light[0]} is black on white; make them alike, or give --polarity"
        )
    return "black-on-white" if not dark and np.median([*grounds.values()] or 0) > 0.5 else "white-on-black"


@dataclass(frozen=True)
class Encoding:
    """How one detector's maps store strength. It is told from all of them, so that one threshold suits them all."""

    full_scale: int
    polarity: Polarity
    notes: list[str]

    @classmethod
    def of(cls, paths: list[Path], polarity: Polarity | None) -> Encoding:
        if polarity not in (None, *get_args(Polarity)):
            raise unknown("polarity", str(polarity), get_args(Polarity))
        medians = {}
        scales = {}
        for path in paths:
            values = _stored_values(path)
            if values.min() < values.max():
                medians[path] = float(np.median(values.astype(np.float32)))
                scales[path] = _full_scale(values.max(), in_floats=values.dtype.kind == "f")
        full_scale = max(scales.values(), default=255)
        notes = [] if scales else ["Every map is blank."]
        if full_scale == 255 and any(path.suffix.lower() in _ARRAYS for path in paths):
            notes.append("The maps have values above 1, so they were read as running from 0 to 255.")
        if polarity is None:
            polarity = _polarity_of({path: median / full_scale for path, median in medians.items()})
            if polarity == "black-on-white":
                notes.append("The maps are black on white, so they were inverted. --polarity chooses otherwise.")
        return cls(full_scale, polarity, notes)

    def strengths(self, path: Path) -> np.ndarray:
        """(H, W), with 1 for the strongest boundary."""
        values = _stored_values(path).astype(float)
        return (self.full_scale - values if self.polarity == "black-on-white" else values) / self.full_scale
