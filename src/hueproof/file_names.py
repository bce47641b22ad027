"""Names for the files that a command writes for each picture."""

import itertools
import unicodedata
from collections.abc import Iterable
from pathlib import Path


def distinct_stems(pictures: Iterable[str]) -> list[str]:
    """Each picture's own stem where that comes first, and after that with a number that no other stem has.

    A picture that is no file, such as a row of a table, is named by its position.

    >>> distinct_stems(["row 7", "row 8"])
    ['picture 0', 'picture 1']
    """
    paths = map(Path, pictures)
    stems = [path.stem if path.is_file() else f"picture {position}" for position, path in enumerate(paths)]
    taken = set(map(_key, stems))
    numbers: dict[str, itertools.count[int]] = {}
    names = []
    for stem in stems:
        if _key(stem) in numbers:
            numbered = (f"{stem} ({number})" for number in numbers[_key(stem)])
            names.append(next(name for name in numbered if _key(name) not in taken))
        else:
            numbers[_key(stem)] = itertools.count(2)
            names.append(stem)
    return names


def _key(stem: str) -> str:
    """Some file systems tell neither cases nor the forms of an accent apart."""
    return unicodedata.normalize("NFC", stem).casefold()
