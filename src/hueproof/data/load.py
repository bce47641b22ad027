"""From any `DATA` argument to a data set."""

import dataclasses
import difflib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch

from hueproof.data import coloured, standard
from hueproof.data.camelyon import is_camelyon, read_camelyon
from hueproof.data.folders import find_pictures, is_picture, leave_out, read_folder, visible, walk
from hueproof.data.idx import is_idx, read_idx
from hueproof.data.pictures import SPLIT_NAMES, WHOLE, Data, LeftOut, Pictures
from hueproof.data.sources import InMemory
from hueproof.data.tables import read_csv
from hueproof.errors import InputError

DataLike = Any  # a path, a standard set's name, `Data`, `Pictures`, a PyTorch data set, images, or (images, labels)

_TABLES = (".csv", ".tsv")
_CHANNEL_SETS = [f"{base}-{kind}" for base in ("mnist", "fashion-mnist") for kind in get_args(coloured.Channels)]


def list_data() -> list[str]:
    """The names of the standard sets."""
    return [*standard.DOWNLOADS, "digits", "colormnist-longtailed", "colormnist-biased", *_CHANNEL_SETS]


def _named(name: str) -> Data:
    if name in standard.DOWNLOADS:
        copy = standard.local_copy(name)
        return dataclasses.replace(_from_path(copy), name=name) if copy else Data.of(name, standard.download(name))
    if name == "digits":
        return coloured.coloured_digits()
    if name == "colormnist-longtailed":
        return coloured.long_tailed_color_mnist(_named("mnist"))
    if match := re.fullmatch(r"colormnist-biased(?::(uniform|\d+\.?\d*))?", name):
        return coloured.biased_color_mnist(_named("mnist"), None if match[1] == "uniform" else float(match[1] or 48))
    if name in _CHANNEL_SETS:
        base, _, channels = name.partition("mnist-")
        return coloured.in_channels(_named(f"{base}mnist"), channels)  # type: ignore[arg-type]
    near = difflib.get_close_matches(name, list_data(), n=1)
    hint = f"; did you mean {near[0]!r}?" if near else f" ({', '.join(list_data())})"
    raise InputError(f"{name} does not exist, and is not the name of a standard set{hint}")


def split_in_name(path: Path) -> str | None:
    """The split that a table's name tells, as in `train.csv` or `test-00000-of-00002.parquet`."""
    return next((SPLIT_NAMES[word] for word in re.findall("[a-z]+", path.stem.lower()) if word in SPLIT_NAMES), None)


def _tables_by_split(tables: Sequence[Path], left_out: LeftOut) -> dict[str, list[Path]]:
    splits: dict[str, list[Path]] = {}
    for table in tables:
        splits.setdefault(split_in_name(table) or WHOLE, []).append(table)
    if len(splits) > 1:
        leave_out(left_out, "tables that name no split", splits.pop(WHOLE, []))
    return splits


def _read_parquet(files: Sequence[Path], left_out: LeftOut) -> dict[str, Pictures]:
    from hueproof.data.parquet import read_parquet

    return {split: read_parquet(paths) for split, paths in _tables_by_split(files, left_out).items()}


def _split_folders(folder: Path, subfolders: Sequence[Path]) -> list[Path]:
    """The subfolders that are splits. One called `train` beside `bus` and `car` is a class."""
    named = [path for path in subfolders if path.name.lower() in SPLIT_NAMES]
    others = [path for path in subfolders if path not in named and next(walk(path, {}), None)]
    if len(named) != 1 or not others:
        return named
    if any(map(is_picture, visible(named[0]))):
        return []
    raise InputError(f"{folder}: cannot tell whether {named[0].name} is a split or a class beside {others[0].name}")


def _read_splits(folder: Path, left_out: LeftOut) -> dict[str, Pictures]:
    if is_camelyon(folder):
        return read_camelyon(folder, left_out)
    entries = visible(folder)
    subfolders = [path for path in entries if path.is_dir()]
    if idx := [path for path in entries if is_idx(path)]:
        return read_idx(idx)
    inside = visible(folder / "data") if (folder / "data").is_dir() else []  # a clone of a Hugging Face data set
    if files := [path for path in (*entries, *inside) if path.suffix.lower() == ".parquet"]:
        leave_out(
            left_out, "entries beside the Parquet files", (p for p in entries if p not in files and p.name != "data")
        )
        return _read_parquet(files, left_out)
    tables = [path for path in entries if path.suffix.lower() in _TABLES and path.stem.lower() in SPLIT_NAMES]
    parts = _split_folders(folder, subfolders)
    if not tables and not parts:
        return {WHOLE: read_folder(folder, left_out)}
    splits: dict[str, Pictures] = {}
    for part in tables or parts:
        found = read_csv(part, left_out) if tables else _read_splits(part, left_out)
        split = SPLIT_NAMES[part.stem.lower()]
        if split in splits or len(found) > 1:
            raise InputError(f"{part} is not the only {split} split in {folder}, or holds several splits")
        (splits[split],) = found.values()
    if not tables:
        leave_out(left_out, "entries beside the splits", (path for path in entries if path not in parts))
    return splits


def _from_path(path: Path) -> Data:
    left_out: LeftOut = {}
    if path.is_dir():
        splits = _read_splits(path, left_out)
    elif path.suffix.lower() == ".parquet":
        splits = _read_parquet([path], left_out)
    elif path.suffix.lower() in _TABLES:
        splits = read_csv(path, left_out)
    elif is_idx(path):
        splits = read_idx([path])
    elif is_picture(path):
        splits = {WHOLE: find_pictures([path], left_out)}
    else:
        raise InputError(f"{path} is not a folder, a CSV file, a Parquet file or a picture")
    return Data.of(str(path), splits, left_out)


def _from_memory(data: Any) -> Pictures:
    if isinstance(data, tuple) and len(data) == 2 and np.ndim(data[1]) == 1:
        images, labels = data[0], data[1].cpu() if isinstance(data[1], torch.Tensor) else data[1]
        if len(images) != len(labels):
            raise InputError(f"there are {len(images)} pictures but {len(labels)} labels")
        if isinstance(labels[0], str):
            return Pictures.of(InMemory(images), list(map(str, labels)))
        return Pictures.numbered(InMemory(images), labels)
    dataset = data.dataset if isinstance(data, torch.utils.data.DataLoader) else data
    if not hasattr(dataset, "__getitem__") or not hasattr(dataset, "__len__") or not len(dataset):
        raise InputError(f"cannot read pictures from {'an empty ' * hasattr(dataset, '__len__')}{type(data).__name__}")
    if not isinstance(dataset[0], tuple | list) or len(dataset[0]) < 2:
        return Pictures.of(InMemory(dataset))
    stated = getattr(dataset, "targets", None) if getattr(dataset, "target_transform", None) is None else None
    labels = [int(dataset[index][1]) for index in range(len(dataset))] if stated is None else stated
    return Pictures.numbered(InMemory(dataset), labels, None if stated is None else getattr(dataset, "classes", None))


def load_data(data: DataLike) -> Data:
    """Open a data set without decoding its pictures.

    `data` is a folder of class folders, of splits, of Parquet or idx files, or just of pictures; a CSV or Parquet file;
    a standard set's name; a list of paths; a PyTorch data set; a tensor of images; or a pair of images and labels.
    """
    if isinstance(data, Data):
        return data
    if isinstance(data, Pictures):
        return Data.of("pictures", {WHOLE: data})
    if isinstance(data, str | os.PathLike):
        path = Path(data).expanduser()
        return _from_path(path) if path.exists() and str(data) else _named(str(data))
    if isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data):
        left_out: LeftOut = {}
        return Data.of("pictures", {WHOLE: find_pictures(data, left_out)}, left_out)
    return Data.of("pictures", {WHOLE: _from_memory(data)})
