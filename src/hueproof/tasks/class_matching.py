"""Matching a data set's classes to a model's outputs."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hueproof.data.pictures import clean_name
from hueproof.data.tables import read_table
from hueproof.errors import InputError, some
from hueproof.files import PathLike, read_json

ClassMap = PathLike | Mapping[str, Any]

# The ImageNet classes that make up each of the 16 categories of Geirhos et al. (2019).
_CATEGORIES = {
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


@dataclass
class Matching:
    """For each of the data's classes, the model's outputs that count as it. Empty if there is no match to score by."""

    outputs: dict[int, list[int]] = field(default_factory=dict)
    restricted: bool = False  # only matched outputs compete
    skipped: list[int] = field(default_factory=list)  # classes that the user's map leaves out
    notes: list[str] = field(default_factory=list)

    def decide(self, probabilities: Tensor, classes: int) -> tuple[Tensor, Tensor]:
        """Each picture's answer and its probability. An output that is no class of the data is numbered after them."""
        if self.restricted:
            means = torch.stack([probabilities[:, outputs].mean(1) for outputs in self.outputs.values()], 1)
            confidence, best = (means / means.sum(1, keepdim=True).clamp_min(1e-30)).max(1)
            return torch.tensor(list(self.outputs))[best], confidence
        answers = np.arange(probabilities.shape[1]) + classes
        for label, outputs in self.outputs.items():
            answers[outputs] = label
        confidence, best = probabilities.max(1)
        return torch.from_numpy(answers)[best], confidence


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", clean_name(name).casefold()).strip()


def _is_imagenet(names: Sequence[str] | None, count: int) -> bool:
    return count == 1000 and (names is None or (names[0].startswith("tench") and names[999].startswith("toilet")))


class _Finder:
    """Finds outputs by whole name, by WordNet number, by first synonym or by any synonym, in that order."""

    def __init__(self, names: Sequence[str] | None, count: int) -> None:
        self.tiers: list[dict[str, list[int]]] = [defaultdict(list) for _ in range(4)]
        for index, name in enumerate(names or ()):
            synonyms = [_plain(part) for part in name.split(",")]
            for tier, keys in zip(self.tiers, ([name], [_plain(name)], synonyms[:1], set(synonyms)), strict=True):
                for key in keys:
                    tier[key].append(index)
        self.imagenet = _is_imagenet(names, count)

    def __call__(self, name: str, likely: int | None = None) -> int | None:
        if self.imagenet and re.match(r"n\d{8}(?!\d)", name):
            from timm.data import ImageNetInfo

            numbers = ImageNetInfo().label_names()
            return numbers.index(name[:9]) if name[:9] in numbers else None
        found = [self.tiers[0].get(name, []), *(tier.get(_plain(name), []) for tier in self.tiers[1:])]
        if any(likely in indices for indices in (found[:1] if found[0] else found)):
            return likely
        candidates = next(filter(None, found), [])
        return candidates[0] if len(candidates) == 1 else None


def read_class_map(source: ClassMap) -> dict[str, list[str | int]]:
    """From each of the data's classes to names or numbers of outputs. An empty list leaves the class out."""
    entries: Any = source
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".json":
        entries = read_json(Path(source))
    elif isinstance(source, str | os.PathLike):
        entries = defaultdict(list)
        for _, row in read_table(Path(source), {"data": ("data",), "model": ("model",)}, ["data", "model"]):
            entries[row["data"]] += [row["model"]] if row["model"] else []
    if not isinstance(entries, Mapping):
        raise InputError(f"{source} must map each of the data's classes to the model's")
    listed = {
        clean_name(str(name)): [] if x is None else list(x) if isinstance(x, list | tuple) else [x]
        for name, x in entries.items()
    }
    if wrong := [name for name, targets in listed.items() if not all(type(x) in (str, int) for x in targets)]:
        raise InputError(f"the class map gives {wrong[0]!r} something that is neither a class name nor a number")
    return listed


def _mapped(given: ClassMap, classes: Sequence[str], find: _Finder, count: int) -> dict[int, list[int]]:
    outputs = {}
    for name, targets in read_class_map(given).items():
        if name not in classes:
            raise InputError(f"the class map names {name!r}, which is not among the data's classes ({some(classes)})")
        indices = []
        for target in targets:
            index = find(target.strip()) if isinstance(target, str) else target
            index = int(target) if index is None and str(target).strip().isdecimal() else index
            if index is None or not 0 <= index < count:
                raise InputError(
                    f"the class map gives {name!r} the output {target!r}, which is not one class of the model"
                )
            indices.append(index)
        outputs[classes.index(name)] = sorted(set(indices))
    return outputs


def _spans(text: str) -> list[int]:
    return [index for span in text.split() for index in range(int(span.split("-")[0]), int(span.split("-")[-1]) + 1)]


def match_classes(
    classes: Sequence[str],
    present: Sequence[int],
    names: Sequence[str] | None,
    count: int,
    given: ClassMap | None,
    restrict: bool,
) -> Matching:
    """Match `classes`, of which `present` have pictures, to `count` outputs. One unmatched class means no match."""
    if given is None and set(classes) == set(_CATEGORIES) and _is_imagenet(names, count):
        note = "ImageNet's classes are pooled into the 16 categories of Geirhos et al., by mean probability."
        return Matching({label: _spans(_CATEGORIES[name]) for label, name in enumerate(classes)}, True, notes=[note])
    find, same_count, notes = _Finder(names, count), len(classes) == count, []
    found = {label: find(name, label if same_count else None) for label, name in enumerate(classes)}
    in_place = sum(label == index for label, index in found.items())
    if given is None and same_count and names is None and not any(index is not None for index in found.values()):
        found = {label: label for label in found}
        notes.append(f"The model does not name its classes, so they are taken in the data's order: {some(classes)}.")
    elif same_count and in_place >= 0.95 * count:  # one list, in which a few names are worded differently
        taken = set(found.values())
        found = {label: label if index is None and label not in taken else index for label, index in found.items()}
    outputs = {label: [index] for label, index in found.items() if index is not None}
    outputs |= {} if given is None else _mapped(given, classes, find, count)
    owners = defaultdict(list)
    for label, indices in outputs.items():
        for index in indices:
            owners[index].append(label)
    shared = {label for labels in owners.values() if len(labels) > 1 for label in labels}
    if unmatched := [classes[label] for label in present if label not in outputs or label in shared]:
        problem = f"{len(unmatched)} of the data's classes match no single class of the model: {some(unmatched)}."
        if given is not None or restrict:
            raise InputError(f"{problem} Give each its own outputs in the class map, or null to leave it out")
        return Matching(notes=[f"{problem} So there is no accuracy; --class-map can match them."])
    skipped = [label for label, indices in outputs.items() if not indices]
    if skipped:
        notes.append(f"The class map leaves out {some(classes[label] for label in skipped)}.")
    if len(owners) < count:
        notes.append(f"The model chooses among {'only the matched' if restrict else f'all {count} of its'} classes.")
    return Matching({label: indices for label, indices in outputs.items() if indices}, restrict, skipped, notes)
