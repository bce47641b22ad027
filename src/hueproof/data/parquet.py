"""Parquet files as Hugging Face writes them: a column of pictures, and one of labels."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hueproof.data.pictures import Pictures
from hueproof.data.sources import Source, Stored
from hueproof.data.tables import LABEL_COLUMNS, PATH_COLUMNS
from hueproof.errors import InputError


def _open(path: Path) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None


def _picture_column(path: Path, schema: pa.Schema) -> str:
    for column in schema:
        holds_bytes = pa.types.is_struct(column.type) and "bytes" in [part.name for part in column.type]
        if holds_bytes or pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
            return str(column.name)
    for name in schema.names:
        if name.replace("_", "").lower() in PATH_COLUMNS:
            return str(name)
    raise InputError(f"{path} has no column of pictures among {', '.join(schema.names)}")


class ParquetFiles(Source):
    """Read in small batches, so that memory does not grow with the files."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths
        self._starts = np.cumsum([0, *(_open(path).metadata.num_rows for path in paths)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def name(self, index: int) -> str:
        number = int(np.searchsorted(self._starts, index, "right")) - 1
        return f"{self.paths[number]}, row {index - self._starts[number]}"

    def read(self, indices: np.ndarray) -> Iterator[Stored]:
        for path, start in zip(self.paths, self._starts, strict=False):
            file = _open(path)
            column = _picture_column(path, file.schema_arrow)
            for group in range(file.num_row_groups):
                end = start + file.metadata.row_group(group).num_rows
                wanted = indices[slice(*np.searchsorted(indices, (start, end)))] - start
                start = end
                try:
                    for batch in file.iter_batches(64, [group], [column], use_threads=False) if len(wanted) else ():
                        here = np.searchsorted(wanted, len(batch))
                        for cell in batch.column(0).take(wanted[:here]).to_pylist():
                            stored = (cell["bytes"] or cell.get("path")) if isinstance(cell, dict) else cell
                            yield path.parent / stored if isinstance(stored, str) else stored or b""
                        if not len(wanted := wanted[here:] - len(batch)):
                            break
                except (OSError, pa.ArrowException) as error:
                    raise InputError(f"{path} is damaged: {error}") from None


def _class_names(schema: pa.Schema, column: str) -> list[str] | None:
    features = json.loads((schema.metadata or {}).get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    return features.get(column, {}).get("names")


def read_parquet(paths: Sequence[Path]) -> Pictures:
    source, schemas = ParquetFiles(paths), [_open(path).schema_arrow for path in paths]
    if not len(source):
        raise InputError(f"{paths[0]} has no rows")
    _picture_column(paths[0], schemas[0])
    names = {name.replace("_", "").lower(): name for name in schemas[0].names}
    column = next((names[name] for name in (*LABEL_COLUMNS, "finelabel") if name in names), None)
    if column is None:
        return Pictures.of(source)
    classes = _class_names(schemas[0], column)
    for path, schema in zip(paths, schemas, strict=True):
        if column not in schema.names or _class_names(schema, column) != classes:
            raise InputError(f"{path} and {paths[0]} are parts of one split, but their labels differ in kind")

    def values(name: str) -> list:
        return [value for path in paths for value in _open(path).read([name]).column(0).to_pylist()]

    labels = values(column)
    if all(label in (None, -1) for label in labels):  # how a test split with secret labels is published
        return Pictures.of(source)
    if None in labels:
        raise InputError(f"{source.name(labels.index(None))} has no label")
    if isinstance(labels[0], list | dict):
        raise InputError(f"{paths[0]}: the column {column!r} must hold one label for each picture")
    if not classes or not isinstance(labels[0], int):
        return Pictures.of(source, [str(label) for label in labels])
    pictures = Pictures.numbered(source, labels, classes)
    if "texture_label" in schemas[0].names:
        return dataclasses.replace(
            pictures, textures=Pictures.numbered(source, values("texture_label"), classes).labels
        )
    return pictures
