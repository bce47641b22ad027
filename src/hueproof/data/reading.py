"""The options for reading a data set, and the account that is kept while it is read."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from hueproof.class_lists import ClassList, clean_name, read_class_list
from hueproof.data.pictures import LeftOut
from hueproof.errors import InputError, unknown
from hueproof.files import PathLike

YoloColumns = Literal["confidence-last", "confidence-second", "degrees", "radians"]

_WHAT_OPTIONS_NEED = {
    "label_column": "table or class folders",
    "label_separator": "table of labels",
    "yolo_columns": "YOLO labels",
    "class_names": "numbered labels",
}


def leave_out(left_out: LeftOut, reason: str, paths: Iterable[object]) -> None:
    for path in paths:
        left_out.setdefault(reason, []).append(str(path))


def class_name(name: object) -> str:
    """ImageNet's classes come as tuples of synonyms."""
    return clean_name(", ".join(map(str, name)) if isinstance(name, tuple | list) else str(name))


@dataclass(kw_only=True)
class Reader:
    """One reading of a data set. The options are those of `load_data`."""

    use_labels: bool = True
    use_label_files: bool = True
    objects: bool = False
    label_column: str | None = None
    label_separator: str | None = None
    yolo_columns: YoloColumns | None = None
    class_names: PathLike | Sequence[str] | None = None

    left_out: LeftOut = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    _honoured: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.yolo_columns not in (None, *get_args(YoloColumns)):
            raise unknown("order of YOLO columns", str(self.yolo_columns), get_args(YoloColumns))
        if self.label_separator == "":
            raise InputError("the label separator is empty")

    def leave_out(self, reason: str, paths: Iterable[object]) -> None:
        leave_out(self.left_out, reason, paths)

    def leave_out_unread(self, reason: str, paths: Iterable[Path]) -> None:
        """Count those of the files that no reader has read."""
        read = set(self.paths)
        self.leave_out(reason, (path for path in paths if path not in read))

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)

    def honour(self, option: str) -> Any:
        """An option's value, for the reader that acts on it."""
        self._honoured.add(option)
        return getattr(self, option)

    def class_list(self, found: Path | None = None) -> ClassList | None:
        """The names for numbered labels: those that were given, or else those in a file that was `found`."""
        given = self.honour("class_names") or found
        if given is None:
            return None
        if not isinstance(given, str | os.PathLike):
            return ClassList(tuple(map(class_name, given)))
        self.paths.append(Path(given).expanduser())
        return read_class_list(given)

    def refuse_idle_options(self, name: str) -> None:
        for option, needed in _WHAT_OPTIONS_NEED.items():
            if getattr(self, option) is not None and option not in self._honoured:
                raise InputError(f"--{option.replace('_', '-')} does nothing here, since {name} has no {needed}")
