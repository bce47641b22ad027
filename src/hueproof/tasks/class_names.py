"""Finding a model's outputs by the names that data sets give to classes."""

import re
from collections import defaultdict
from collections.abc import Sequence

from hueproof.data import clean_name

_WORDNET_NUMBER = re.compile(r"n\d{8}(?!\d)")
_IMAGENET_CLASSES = 1000

# The ImageNet classes that make up each of the 16 categories of Geirhos et al. (2019).
_GEIRHOS_SPANS = {
    "airplane": "404",
    "bear": "294-297",
    "bicycle": "444 671",
    "bird": "8 10-16 18-20 22-24 80-83 87-96 98-100 127-133 135-145",
    "boat": "472 554 625 814 914",
    "bottle": "440 720 737 898 899 901 907",
    "car": "436 511 817",
    "cat": "281-286",
    "chair": "423 559 765 857",
    "clock": "409 530 892",
    "dog": "152-191 193-203 205-226 228-241 243-250 252-257 259 261-263 265-268",
    "elephant": "385 386",
    "keyboard": "508 878",
    "knife": "499",
    "oven": "766",
    "truck": "555 569 656 675 717 734 864 867",
}


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", clean_name(name).casefold()).strip()


def _split_wordnet_number(name: str) -> tuple[str | None, str]:
    """`n01440764 tench` as its number and its words."""
    found = _WORDNET_NUMBER.match(name)
    return (found[0], name[found.end() :].lstrip(" :,_-\t") or name) if found else (None, name)


def _first_imagenet_output(names: Sequence[str] | None, count: int) -> int | None:
    """Where ImageNet's classes start, if the model has them. TensorFlow's models put a background class first."""
    first = count - _IMAGENET_CLASSES
    if first not in (0, 1):
        return None
    if names is None:
        return first
    starts_right = "tench" in names[first].casefold() or names[first].startswith("n01440764")
    ends_right = "toilet" in names[-1].casefold() or names[-1].startswith("n15075141")
    return first if starts_right and ends_right else None


class OutputFinder:
    """Finds outputs by WordNet number, by whole name, by first synonym or by any synonym, in that order."""

    def __init__(self, names: Sequence[str] | None, count: int) -> None:
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._loose: list[dict[str, list[int]]] = [defaultdict(list) for _ in range(3)]
        self._by_number: dict[str, int] = {}
        self._first_imagenet = _first_imagenet_output(names, count)
        for index, name in enumerate(names or ()):
            self._exact[name].append(index)
            number, words = _split_wordnet_number(name)
            if number:
                self._by_number[number] = index
            synonyms = [_plain(part) for part in words.split(",")]
            for table, keys in zip(self._loose, ([_plain(words)], synonyms[:1], set(synonyms)), strict=True):
                for key in keys:
                    table[key].append(index)

    def _find_number(self, number: str) -> int | None:
        if not self._by_number and self._first_imagenet is not None:
            from timm.data import ImageNetInfo

            numbers = ImageNetInfo().label_names()
            self._by_number = {each: index for index, each in enumerate(numbers, self._first_imagenet)}
        return self._by_number.get(number)

    def __call__(self, name: str, likely: int | None = None) -> int | None:
        """The one output of this name. Where several have it, `likely` wins if it is among them."""
        number, words = _split_wordnet_number(name)
        if number and (index := self._find_number(number)) is not None:
            return index
        tiers = [self._exact[name]] if name in self._exact else [table.get(_plain(words), []) for table in self._loose]
        if any(likely in indices for indices in tiers):
            return likely
        candidates = next(filter(None, tiers), [])
        return candidates[0] if len(candidates) == 1 else None

    def geirhos_outputs(self, classes: Sequence[str]) -> dict[int, list[int]] | None:
        """The outputs of each class, if the data has the 16 categories of Geirhos et al. and the model ImageNet's."""
        if self._first_imagenet is None or set(classes) != set(_GEIRHOS_SPANS):
            return None
        outputs: dict[int, list[int]] = defaultdict(list)
        for label, name in enumerate(classes):
            for span in _GEIRHOS_SPANS[name].split():
                ends = [int(end) + self._first_imagenet for end in span.split("-")]
                outputs[label] += range(ends[0], ends[-1] + 1)
        return dict(outputs)
