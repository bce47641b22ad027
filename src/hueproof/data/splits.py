"""A data set as named splits of pictures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from hueproof.data.names import SPLIT_NAMES, WHOLE, sort_classes, spelling_key, split_word
from hueproof.data.pictures import LeftOut, Pictures, as_several
from hueproof.data.sources import Files
from hueproof.errors import InputError, some, unknown


@dataclass(frozen=True, eq=False)
class Splits[T]:
    """A data set's splits, and an account of how it was read."""

    name: str
    splits: Mapping[str, T]
    left_out: LeftOut = field(default_factory=dict)
    remarks: Sequence[str] = ()  # what was assumed where a file could mean two things
    paths: Sequence[Path] = ()  # the files and folders that it was read from
    read_options: Mapping[str, object] = field(default_factory=dict)  # the arguments of `load_data` that were given

    def pick(
        self, split: str | None, preferred: Sequence[str] = ("test", "validation", WHOLE, "train")
    ) -> tuple[str, T]:
        """The named split, or else the first of `preferred` that there is. Splits with labels come first."""
        if split is None:
            split = self._likeliest(preferred)
        if split not in self.splits:
            split = SPLIT_NAMES.get(split.lower(), split)
        if split not in self.splits:
            raise unknown(f"split of {self.name}", split, self.splits)
        return split, self.splits[split]

    def _likeliest(self, preferred: Sequence[str]) -> str:
        found = []
        for usual in preferred:
            found += [name for name in self.splits if name == usual]
            found += [name for name in self.splits if split_word(name) == usual]  # such as ood_val
        found = found or list(self.splits)
        return next((name for name in found if getattr(self.splits[name], "is_labelled", True)), found[0])

    def notes(self) -> list[str]:
        """What the user should know about how the data was read."""
        left_out = [f"Left out {reason} ({len(names)}): {some(names, 3)}" for reason, names in self.left_out.items()]
        return [*self.remarks, *left_out]


def _are_the_same_files(first: Pictures, second: Pictures) -> bool:
    is_files = isinstance(first.source, Files)
    return is_files and first.source == second.source and np.array_equal(first.indices, second.indices)


class Data(Splits[Pictures]):
    """Splits of pictures, which share one list of classes."""

    @classmethod
    def of(cls, name: str, splits: Mapping[str, Pictures], left_out: LeftOut | None = None) -> Data:
        """Match the splits' classes by name."""
        lists = [pictures.classes for pictures in splits.values() if pictures.is_labelled]
        longest = max(lists, key=len, default=())
        names = {name for classes in lists for name in classes}
        classes = longest if names <= set(longest) else sort_classes(names)
        spellings: dict[int | str, str] = {}
        for spelling in classes:
            other = spellings.setdefault(spelling_key(spelling.casefold()), spelling)
            if other != spelling and not any({other, spelling} <= set(listed) for listed in lists):
                raise InputError(
                    f"{name}: one split has the class {other!r} and another {spelling!r}; spell them alike"
                )
        matched = {split: pictures.with_classes(classes) for split, pictures in splits.items()}
        if any(pictures.labels is not None and pictures.labels.ndim == 2 for pictures in matched.values()):
            for split, pictures in matched.items():
                if pictures.labels is not None:
                    matched[split] = replace(pictures, labels=as_several(pictures.labels, len(classes)))
        return cls(name, matched, left_out or {})

    @property
    def classes(self) -> tuple[str, ...]:
        return max((pictures.classes for pictures in self.splits.values()), key=len)

    def changed(self, change: Callable[[Pictures], Pictures]) -> Data:
        """The same data set, with each split passed through `change`."""
        splits: Mapping[str, Any] = {name: change(pictures) for name, pictures in self.splits.items()}
        return replace(self, splits=splits)

    def whole(self) -> Pictures:
        """The pictures of all splits. They keep their labels if every split has labels."""
        parts: list[Pictures] = []
        for part in self.splits.values():
            if not any(_are_the_same_files(part, other) for other in parts):  # YOLO's val may be its train
                parts.append(part)
        if not all(part.is_labelled for part in parts):
            parts = [part.without_labels() for part in parts]
        return reduce(Pictures.followed_by, parts)
