"""Reading the columns of Parquet and Arrow files in parts, so that memory does not grow with the files."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hueproof.data.sources import Source, Stored
from hueproof.errors import InputError

_BATCH = 64  # rows
_ALWAYS_READ = 1 << 28  # bytes
_MOST_PACKED = 200  # times smaller


class _Parquet:
    def __init__(self, path: Path, stream: pa.NativeFile) -> None:
        self._file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        self.schema = self._file.schema_arrow
        groups = [self._file.metadata.row_group(number) for number in range(self._file.num_row_groups)]
        self.group_sizes = [group.num_rows for group in groups]
        # Pictures hardly shrink, so a file that unpacks to vastly more than its size holds something else.
        unpacked = sum(group.total_byte_size for group in groups)
        has_too_many_rows = sum(self.group_sizes) > max(_ALWAYS_READ // 256, stream.size())
        if has_too_many_rows or unpacked > max(_ALWAYS_READ, _MOST_PACKED * stream.size()):
            raise InputError(f"{path} unpacks to far more rows or bytes than a file of pictures of its size can hold")

    def batches(self, group: int, column: str) -> Iterator[pa.Array]:
        return (batch.column(0) for batch in self._file.iter_batches(_BATCH, [group], [column], use_threads=False))

    def values(self, column: str) -> list[Any]:
        return self._file.read([column], use_threads=False).column(0).to_pylist()


class _Arrow:
    """Its batches point into the mapped file, so listing them reads no picture."""

    def __init__(self, stream: pa.NativeFile) -> None:
        reader = pa.ipc.open_stream(stream)
        self.schema = reader.schema
        self._groups = list(reader)
        self.group_sizes = [len(group) for group in self._groups]

    def batches(self, group: int, column: str) -> Iterator[pa.Array]:
        cells = self._groups[group].column(column)
        cells.validate(full=True)
        return (cells.slice(start, _BATCH) for start in range(0, len(cells), _BATCH))

    def values(self, column: str) -> list[Any]:
        batches = (batch for group in range(len(self._groups)) for batch in self.batches(group, column))
        return [value for batch in batches for value in batch.to_pylist()]


@contextlib.contextmanager
def open_columns(path: Path) -> Iterator[_Parquet | _Arrow]:
    """Whatever goes wrong inside the block is reported with the file's name."""
    is_arrow = path.suffix.lower() == ".arrow"
    try:
        with pa.memory_map(str(path)) if is_arrow else pa.OSFile(str(path)) as stream:
            yield _Arrow(stream) if is_arrow else _Parquet(path, stream)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, OverflowError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as {'Arrow' if is_arrow else 'Parquet'}: {error}") from None


def _stored(cell: Any, folder: Path) -> Stored:
    stored = (cell["bytes"] or cell.get("path")) if isinstance(cell, dict) else cell
    return folder / stored if isinstance(stored, str) else stored or b""


class PictureColumn(Source):
    """The pictures in one column of some files."""

    def __init__(self, paths: Sequence[Path], column: str) -> None:
        self.paths = paths
        self.column = column
        self._groups: list[tuple[Path, int]] = []
        self._file_starts = [0]
        sizes: list[int] = []
        for path in paths:
            with open_columns(path) as file:
                self._groups += [(path, group) for group in range(len(file.group_sizes))]
                sizes += file.group_sizes
            self._file_starts.append(sum(sizes))
        self._starts = np.cumsum([0, *sizes])
        self._kept: tuple[int, list[pa.Array]] = (-1, [])  # the start of the group that was last read one by one

    def __len__(self) -> int:
        return int(self._starts[-1])

    @property
    def reads_in_groups(self) -> bool:
        return True

    def name(self, index: int) -> str:
        number = int(np.searchsorted(self._file_starts, index, "right")) - 1
        return f"{self.paths[number]}, row {index - self._file_starts[number]}"

    def _batches(self, number: int) -> Iterator[pa.Array]:
        path, group = self._groups[number]
        with open_columns(path) as file:
            yield from file.batches(group, self.column)

    def _kept_batches(self, number: int) -> Iterator[pa.Array]:
        """A group can be read only from its start, which is too slow to do again for each mask or size."""
        kept_number, kept = self._kept
        if kept_number != number:
            kept = []
            size = 0
            for batch in self._batches(number):
                kept.append(batch)
                if (size := size + batch.nbytes) > _ALWAYS_READ:
                    break
            self._kept = (number, kept)
        return itertools.chain(kept, itertools.islice(self._batches(number), len(kept), None))

    def read(self, indices: np.ndarray) -> Iterator[Stored]:
        groups = np.searchsorted(self._starts, indices, "right") - 1
        for number, first, count in zip(*np.unique(groups, return_index=True, return_counts=True), strict=True):
            path = self._groups[number][0]
            wanted = indices[first : first + count] - self._starts[number]
            for batch in self._kept_batches(number) if len(indices) == 1 else self._batches(number):
                here = np.searchsorted(wanted, len(batch))
                yield from (_stored(batch[int(row)].as_py(), path.parent) for row in wanted[:here])
                wanted = wanted[here:] - len(batch)
                if not len(wanted):
                    break
            else:
                raise InputError(f"{path} is damaged: it has fewer rows than it states")
