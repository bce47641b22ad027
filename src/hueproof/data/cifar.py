"""The Python version of CIFAR-10 and CIFAR-100, as its authors publish it."""

import io
import pickle
import pickletools
from pathlib import Path
from typing import Any

import numpy as np

from hueproof.data.pictures import Pictures
from hueproof.data.sources import InMemory
from hueproof.errors import InputError


class _Array:
    """Stands in for NumPy's array and its type while a file is read, so that nothing in the file is run."""

    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _bytes_of(text: Any, encoding: Any = None) -> bytes:
    return text if isinstance(text, bytes) else text.encode("latin-1")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _Array
        if (module, name) == ("_codecs", "encode"):
            return _bytes_of
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not run")


def _read(path: Path) -> dict[str, Any]:
    content = path.read_bytes()
    # The unpickler sets memory aside for whatever length or place the file states, so those are checked first.
    for operation, argument, _ in pickletools.genops(content):
        if operation.name in ("PUT", "LONG_BINPUT", "FRAME") and argument and argument > len(content):
            raise pickle.UnpicklingError(f"{path.name} is damaged")
    batch = _Unpickler(io.BytesIO(content), encoding="bytes").load()
    return {_bytes_of(key).decode(): value for key, value in batch.items()}


def is_cifar(path: Path) -> bool:
    return path.name == "batches.meta" or (path.name == "meta" and path.with_name("train").is_file())


def _read_split(paths: list[Path], names: list[str], title: str) -> Pictures:
    batches = [_read(path) for path in paths]
    content = b"".join(batch["data"].state[-1] for batch in batches)
    pixels = np.frombuffer(content, np.uint8).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    labels = [label for batch in batches for label in batch.get("labels") or batch["fine_labels"]]
    return Pictures.numbered(InMemory(pixels, title), labels, names)


def read_cifar(folder: Path) -> dict[str, Pictures]:
    is_ten = (folder / "batches.meta").is_file()
    patterns = {"train": "data_batch_?", "test": "test_batch"} if is_ten else {"train": "train", "test": "test"}
    try:
        meta = _read(folder / ("batches.meta" if is_ten else "meta"))
        names = [_bytes_of(name).decode() for name in meta["label_names" if is_ten else "fine_label_names"]]
        files = {split: sorted(folder.glob(pattern)) for split, pattern in patterns.items()}
        splits = {
            split: _read_split(paths, names, f"{folder}, {split} picture") for split, paths in files.items() if paths
        }
    except InputError:
        raise
    except Exception as error:  # a damaged pickle can raise any kind
        raise InputError(f"{folder} is not as CIFAR is published: {error}") from None
    if not splits:
        raise InputError(f"{folder} holds CIFAR's class names but none of its batches")
    return splits
