"""The idx files of MNIST and Fashion-MNIST."""

import gzip
import math
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hueproof.data.pictures import Pictures
from hueproof.data.sources import InMemory
from hueproof.errors import InputError

_IMAGES = re.compile(r"(train|t10k|test)-images[-.]idx3-ubyte(\.gz)?")
_ALWAYS_READ = 1 << 26  # bytes
_MOST_PACKED = 100  # times smaller; gzip makes MNIST five times smaller
_FASHION = ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")


def is_idx(path: Path) -> bool:
    return _IMAGES.fullmatch(path.name) is not None and path.is_file()


def _read_array(path: Path, dimensions: int) -> np.ndarray:
    """No more is unpacked than the header states, so that a small file cannot fill the memory."""
    wrong = InputError(f"{path} is not a whole idx file of bytes in {dimensions} dimensions")
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            header = stream.read(4 + 4 * dimensions)
            shape = [int.from_bytes(header[at : at + 4]) for at in range(4, 4 + 4 * dimensions, 4)]
            size = math.prod(shape)
            if header[:4] != bytes([0, 0, 8, dimensions]) or not size:
                raise wrong
            if size > max(_ALWAYS_READ, _MOST_PACKED * path.stat().st_size):
                raise InputError(f"{path} states {size:,} bytes, which is too many for a file of its size")
            content = stream.read(size + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    if len(content) != size:
        raise wrong
    return np.frombuffer(content, np.uint8).reshape(shape)


def read_idx(paths: Sequence[Path]) -> dict[str, Pictures]:
    """The splits of the given image files, each with the label file beside it."""
    splits = {}
    for path in paths:
        labels = _read_array(path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1")), 1)
        grey = _read_array(path, 3)
        source = InMemory(np.broadcast_to(grey[..., None], (*grey.shape, 3)), f"{path}, picture")
        # The files of the two sets have the same names, so only their folder tells them apart.
        folders = [part for part in path.absolute().parent.parts if part != "raw"]
        names = _FASHION if "fashion" in folders[-1].lower() else None
        splits["train" if path.name.startswith("train") else "test"] = Pictures.numbered(source, labels, names)
    return splits
