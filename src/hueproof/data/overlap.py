"""Finding the pictures that two splits share."""

import hashlib
from collections.abc import Container, Iterator
from pathlib import Path

import numpy as np
import torch

from hueproof.data.pictures import Pictures
from hueproof.data.sources import Files, Stored
from hueproof.errors import InputError


def _content(stored: Stored) -> bytes:
    if isinstance(stored, Path):
        return stored.read_bytes()
    if isinstance(stored, bytes):
        return stored
    if isinstance(stored, torch.Tensor):
        stored = stored.detach().cpu().float()
    return np.asarray(stored).tobytes()


def _file_sizes(pictures: Pictures) -> set[int] | None:
    if not isinstance(pictures.source, Files):
        return None
    return {pictures.source.paths[index].stat().st_size for index in pictures.indices}


def _digests(pictures: Pictures, sizes: Container[int] | None) -> Iterator[bytes | None]:
    """A file whose size is not among `sizes` has no copy on the other side, so it is not read."""
    for stored in pictures.source.read(pictures.indices):
        if sizes is not None and isinstance(stored, Path) and stored.stat().st_size not in sizes:
            yield None
        else:
            yield hashlib.sha256(_content(stored)).digest()


def shared_pictures(first: Pictures, second: Pictures) -> np.ndarray:
    """The positions in `second` of the pictures that `first` has too: the same file, or the same bytes anywhere.

    A copy that was resized or saved again is not found.

    >>> from hueproof.data import load_data
    >>> pictures = load_data(np.arange(4, dtype=np.uint8).reshape(4, 1, 1)).whole()
    >>> shared_pictures(pictures.take(slice(0, 3)), pictures.take(slice(2, 4))).tolist()
    [0]
    """
    try:
        known = set(_digests(first, _file_sizes(second))) - {None}
        return np.flatnonzero([digest in known for digest in _digests(second, _file_sizes(first))])
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
