"""From any `DATA` argument to a data set."""

import difflib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from hueproof.data import coloured, standard
from hueproof.data.class_folders import LOOSE, NESTED
from hueproof.data.folders import find_pictures, is_picture, scan
from hueproof.data.idx import is_idx, read_idx
from hueproof.data.image import Decoding
from hueproof.data.label_columns import name_numbers
from hueproof.data.label_files import read_label_file
from hueproof.data.layouts import read_folder, read_with_labels
from hueproof.data.memory import read_memory, with_given_labels
from hueproof.data.names import WHOLE
from hueproof.data.pictures import Pictures
from hueproof.data.reading import Reader, YoloColumns
from hueproof.data.sniffing import COLUMN_FILES, LABEL_FILES
from hueproof.data.sources import Files
from hueproof.data.splits import Data
from hueproof.data.yolo_projects import PROJECTS, read_project
from hueproof.errors import InputError
from hueproof.files import PathLike

DataLike = Any  # a path, a standard set's name, `Data`, `Pictures`, a PyTorch data set, images, or (images, labels)

_CHANNEL_SETS = [f"{base}-{kind}" for base in ("mnist", "fashion-mnist") for kind in get_args(coloured.Channels)]


def list_data() -> list[str]:
    """The names of the standard sets."""
    return [*standard.DOWNLOADS, "digits", "colormnist-longtailed", "colormnist-biased", *_CHANNEL_SETS]


def _named(name: str, reader: Reader) -> Data:
    if name in standard.DOWNLOADS:
        copy = standard.local_copy(name)
        return _finished(name, _read_path(copy, reader) if copy else standard.download(name), reader)
    if name == "digits":
        return coloured.coloured_digits()
    if name == "colormnist-longtailed":
        return coloured.long_tailed_color_mnist(_named("mnist", Reader()))
    if match := re.fullmatch(r"colormnist-biased(?::(uniform|\d+\.?\d*))?", name):
        return coloured.biased_color_mnist(
            _named("mnist", Reader()), None if match[1] == "uniform" else float(match[1] or 48)
        )
    if name in _CHANNEL_SETS:
        base, _, channels = name.partition("mnist-")
        return coloured.in_channels(_named(f"{base}mnist", Reader()), channels)  # type: ignore[arg-type]
    near = difflib.get_close_matches(name, list_data(), n=1)
    hint = f"; did you mean {near[0]!r}?" if near else f" ({', '.join(list_data())})"
    raise InputError(f"{name} does not exist, and is not the name of a standard set{hint}")


def _read_path(path: Path, reader: Reader) -> dict[str, Pictures]:
    reader.paths.append(path)
    suffix = path.suffix.lower()
    if path.is_dir():
        return read_folder(scan(path, reader.left_out), reader)
    if reader.use_labels and not reader.use_label_files:
        raise InputError(f"--labels folders needs a folder, and {path} is a file")
    if suffix in COLUMN_FILES:
        from hueproof.data.parquet import read_parquet_files

        return read_parquet_files([path], None, reader)
    if suffix in LABEL_FILES:
        return read_label_file(path, reader)
    if suffix in PROJECTS:
        return read_project(path, reader)
    if is_idx(path):
        return read_idx([path])
    if is_picture(path):
        return {WHOLE: Pictures.of(Files([path]))}
    raise InputError(f"{path} is not a folder, a picture, a Parquet file or a file of labels such as CSV or JSON")


def _refuse_unlike_labels(name: str, splits: Mapping[str, Pictures]) -> None:
    if len({(pictures.boxes is None, pictures.masks is None) for pictures in splits.values()}) > 1:
        raise InputError(f"the splits of {name} have labels of different kinds: classes, boxes or masks")
    numbered = [split for split, pictures in splits.items() if all(map(str.isdecimal, pictures.classes))]
    named = [split for split, pictures in splits.items() if not any(map(str.isdecimal, pictures.classes))]
    if numbered and named:
        raise InputError(
            f"{name}: the classes of {numbered[0]} are numbers, and those of {named[0]} are names. "
            "Give the name of each number with --class-names"
        )


def _finished(name: str, splits: Mapping[str, Pictures], reader: Reader) -> Data:
    splits = {
        split: name_numbers(pictures, reader) if reader.use_labels else pictures.without_labels()
        for split, pictures in splits.items()
    }
    unlabelled = [split for split, pictures in splits.items() if not pictures.is_labelled]
    if len(unlabelled) < len(splits):
        for split in unlabelled:
            reader.remark(f"The {split} split has no labels.")
    _refuse_unlike_labels(name, {split: pictures for split, pictures in splits.items() if pictures.is_labelled})
    sources = [pictures.source for pictures in splits.values() if isinstance(pictures.source, Files)]
    folders = dict.fromkeys(os.path.dirname(path) for source in sources for path in source.paths)  # noqa: PTH120
    paths = [*reader.paths, *map(Path, folders)]
    data = Data.of(name, splits, reader.left_out)
    return replace(data, remarks=tuple(reader.remarks), paths=tuple(dict.fromkeys(paths)))


def _paths_in(data: DataLike) -> list[Path]:
    """The data as paths that exist, or nothing if it is something else."""
    given = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(item, str | os.PathLike) for item in given):
        return []
    paths = [Path(item).expanduser() for item in given]
    missing = [path for path, item in zip(paths, given, strict=True) if not str(item) or not os.path.exists(path)]  # noqa: PTH110
    if missing and given is data:
        raise InputError(f"{missing[0]} does not exist")
    return [] if missing else paths


def _read(data: DataLike, labels: Any, reader: Reader) -> Data:
    paths = _paths_in(data)
    name = str(paths[0]) if len(paths) == 1 else "pictures"
    if not paths and isinstance(data, str | os.PathLike):
        named = _named(str(data), reader)
        if labels is not None:
            raise InputError(f"{data} is a standard set, which has labels of its own")
        return named if reader.use_labels else _finished(named.name, named.splits, reader)
    if isinstance(labels, str | os.PathLike):
        if not paths:
            raise InputError("labels in a file need pictures that are files")
        reader.paths += paths
        return _finished(name, read_with_labels(paths, Path(labels).expanduser(), reader), reader)
    is_one_set = len(paths) == 1 and labels is None and (not isinstance(data, list | tuple) or not is_picture(paths[0]))
    if is_one_set and (reader.objects or not isinstance(data, list | tuple) or not paths[0].is_dir()):
        return _finished(name, _read_path(paths[0], reader), reader)
    reader.paths += paths
    pictures = find_pictures(paths, reader.left_out) if paths else read_memory(data, reader)
    if labels is not None:
        pictures = with_given_labels(pictures, labels, reader)
    return _finished(name, {WHOLE: pictures}, reader)


def load_data(
    data: DataLike,
    *,
    labels: Any = None,
    label_column: str | None = None,
    label_separator: str | None = None,
    class_names: PathLike | Sequence[str] | None = None,
    yolo_columns: YoloColumns | None = None,
    as_stored: bool = False,
    bits: int | None = None,
    objects: bool = False,
) -> Data:
    """Open a data set without decoding its pictures.

    Args:
        data: A folder of pictures, classes or splits, with or without label files; a label file or a Parquet file; a
            standard set's name; a list of paths; a PyTorch data set, loader or stream; a tensor of images; or a pair
            of images and labels.
        labels: The file or folder of labels, if it lies apart or is one of several; labels, boxes or masks in memory;
            "folders" to take class folders whatever else lies there; or "none".
        label_column: The table's column that holds the labels, or the level of folders that does.
        label_separator: What stands between several labels in one cell.
        class_names: The names of numbered classes, or a file of them.
        yolo_columns: What the sixth number of a YOLO line is.
        as_stored: Take the values in the files as sRGB, whatever colour space they state.
        bits: How many bits of 16-bit pictures are in use.
        objects: Read each row of a table without boxes as an object that fills its picture.

    >>> import torch
    >>> data = load_data((torch.rand(3, 3, 8, 8), ["cat", "dog", "cat"]))
    >>> data.classes, data.whole().labels.tolist()
    (('cat', 'dog'), [0, 1, 0])
    """
    keyword = labels if isinstance(labels, str) and labels in ("none", "folders") else None
    reader = Reader(
        use_labels=keyword != "none",
        use_label_files=keyword is None,
        objects=objects,
        label_column=label_column,
        label_separator=label_separator,
        yolo_columns=yolo_columns,
        class_names=class_names,
    )
    decoding = Decoding(as_stored=as_stored, bits=bits)
    if isinstance(data, Data | Pictures):
        opened = data if isinstance(data, Data) else Data.of("pictures", {WHOLE: data})
        if keyword == "none":
            opened = opened.changed(Pictures.without_labels)
        elif labels is not None:
            raise InputError("labels cannot be given for a data set that is open already")
    else:
        opened = _read(data, None if keyword else labels, reader)
    reader.refuse_idle_options(opened.name)
    options = {
        "labels": labels if isinstance(labels, str | os.PathLike) else None,
        "label_column": label_column,
        "label_separator": label_separator,
        "class_names": class_names,
        "yolo_columns": yolo_columns,
        "as_stored": as_stored or None,
        "bits": bits,
    }
    if given := {name: value for name, value in options.items() if value is not None}:
        opened = replace(opened, read_options={**opened.read_options, **given})
    if decoding == Decoding():
        return opened
    return opened.changed(lambda pictures: replace(pictures, decoding=decoding))


def load_target(data: DataLike, *, as_stored: bool = False, bits: int | None = None) -> Data:
    """Open pictures that need no labels. Labels are kept if they can be read, and never stop the reading."""
    try:
        opened = load_data(data, as_stored=as_stored, bits=bits)
    except InputError as error:
        if isinstance(data, Iterator):  # which cannot be read again
            raise
        unlabelled = load_data(data, labels="none", as_stored=as_stored, bits=bits)
        return replace(
            unlabelled, remarks=(*unlabelled.remarks, f"The labels of {unlabelled.name} are not used: {error}")
        )
    if isinstance(data, str | os.PathLike) and {LOOSE, NESTED} & set(opened.left_out):
        return load_data(data, labels="none", as_stored=as_stored, bits=bits)  # its folders are no classes
    return opened
