"""Detecting the boundaries of many pictures into a folder of maps."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from hueproof.boundaries.detectors import Detector
from hueproof.data import Data, Pictures, load_data, to_float
from hueproof.errors import InputError
from hueproof.files import PathLike, replacing
from hueproof.outputs import output_folder
from hueproof.progress import log, task

# `detect` and `score` mark their folders alike and keep what is there, so that a score can lie beside its maps.
FOLDER_KIND = "boundaries"

PictureFiles = PathLike | Iterable[PathLike] | Data


@dataclass(frozen=True)
class MapPlan:
    """Pictures, the file name of each one's map, and the paths that the pictures were read from."""

    pictures: Pictures
    names: list[str]
    inputs: list[object]

    @classmethod
    def of(cls, images: PictureFiles) -> MapPlan:
        given = [images] if isinstance(images, str | os.PathLike | Data) else list(images)
        if not given:
            raise InputError("give at least one picture")
        data = load_data(images if isinstance(images, Data) else given, labels="none")
        for note in data.notes():
            log.info(note)
        pictures = data.whole()
        paths = [Path(pictures.name(position)) for position in range(len(pictures))]
        owners: dict[str, Path] = {}
        for path in paths:
            if (other := owners.setdefault(path.stem.casefold(), path)) != path:
                raise InputError(f"{other} and {path} would both become {path.stem}.png")
        return cls(pictures, [f"{path.stem}.png" for path in paths], [*data.paths, *paths])

    def picture(self, position: int) -> Image.Image:
        """Pictures may be large, so they are decoded one at a time."""
        (image,) = self.pictures.take(slice(position, position + 1)).map(lambda _, image: image)
        return image

    def write(self, detector: Detector, folder: Path) -> None:
        with task("Detecting", len(self.names)) as advance:
            for position, name in enumerate(self.names):
                strength = detector(to_float(np.array(self.picture(position))))
                with replacing(folder / name) as temporary:
                    Image.fromarray(strength.mul_(255).round_().byte().numpy()).save(temporary, compress_level=3)
                advance()

    def targets(self, out: PathLike) -> dict[Path, Path]:
        """Each picture's path with its map's."""
        folder = Path(out).expanduser()
        return {Path(self.pictures.name(position)): folder / name for position, name in enumerate(self.names)}


def detect_files(
    images: PictureFiles,
    out: PathLike,
    method: str = "learned",
    *,
    space: str = "lab",
    model: PathLike | None = None,
    device: str | None = None,
) -> dict[Path, Path]:
    """Write each picture's boundaries as `out/STEM.png`, white on black. Returns each picture's path with its map's.

    `images` are pictures or folders of them. `out` must be new, empty, or hold earlier maps, of which those of other
    pictures stay. The other arguments are those of `detect`.
    """
    detector = Detector.of(method, space, model, device)
    plan = MapPlan.of(images)
    with output_folder(out, FOLDER_KIND, [*plan.inputs, model], keep=True) as stage:
        plan.write(detector, stage)
    return plan.targets(out)
