"""The names of classes and splits, as different people and tools spell them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from hueproof.class_lists import clean_name

SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
    "dev": "validation",
    "test": "test",
    "testing": "test",
}
WHOLE = "all"  # the one split of data that names none

# Words that make another split of it, as in `ood_val`.
_QUALIFIERS = {"id", "ood", "unlabeled", "unlabelled", "extra"}
# Words that add nothing, as in `train_images`.
_FILLERS = {"images", "image", "imgs", "img", "pictures", "data", "set", "split", "v", "obj"}


def whole_number(text: str) -> int | None:
    """The number in `3`, `3.0` or `3E+00`, as programs and spreadsheets write it."""
    is_number = re.fullmatch(r"-?\d{1,15}(\.\d{0,30})?([eE][-+]?\d{1,2})?", text)
    return int(float(text)) if is_number and float(text).is_integer() else None


def spelling_key(name: str) -> int | str:
    """What `Cat`, `cat` and `cat.` have in common, or `1.0` and `1`."""
    plain = unicodedata.normalize("NFKC", name).rstrip(".")
    number = None if re.fullmatch(r"0\d+", plain) else whole_number(plain)  # 007 may be another code than 7
    if number is not None:
        return number
    return plain.casefold() if len(plain) > 1 else name  # A and a may be two letters


def two_spellings(names: Iterable[str]) -> tuple[str, str] | None:
    """Two names that are more likely a slip than two classes."""
    first: dict[int | str, str] = {}
    for name in map(clean_name, names):
        if (other := first.setdefault(spelling_key(name), name)) != name:
            return other, name
    return None


def sort_classes(names: Iterable[str]) -> tuple[str, ...]:
    unique = sorted(set(names))
    are_numbers = all(name.isdecimal() and len(name) < 100 for name in unique)
    return tuple(sorted(unique, key=int) if are_numbers else unique)


def words_in(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def split_word(name: str) -> str | None:
    """The usual split that a name mentions, as `instances_val2017` and `ood_val` mention validation."""
    mentioned = {SPLIT_NAMES[word] for word in words_in(name) if word in SPLIT_NAMES}
    return mentioned.pop() if len(mentioned) == 1 else None


def is_split_name(name: str) -> bool:
    """Whether a name says a split and nothing else. `train2017` and `test_images` do, and `test tube` does not."""
    words = [word for word in words_in(name) if word not in _FILLERS]
    return len(words) == 1 and words[0] in SPLIT_NAMES


def name_splits(names: Iterable[str]) -> dict[str, str]:
    """The split that each name stands for. Two names never merge, unless they are spellings of one word.

    >>> name_splits(["train2017", "id_val", "ood_val", "Testing"])
    {'train2017': 'train', 'id_val': 'id_val', 'ood_val': 'ood_val', 'Testing': 'test'}
    """
    usual = {name: None if _QUALIFIERS & set(words_in(name)) else split_word(name) for name in names}
    uses = Counter(usual.values())
    return {
        name: split if split and (uses[split] == 1 or name.lower() in SPLIT_NAMES) else name
        for name, split in usual.items()
    }
