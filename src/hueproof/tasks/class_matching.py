"""Matching a data set's classes to a model's outputs."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hueproof.data import clean_name
from hueproof.data.tables import read_table
from hueproof.errors import InputError, some
from hueproof.files import PathLike, read_json
from hueproof.tasks.class_names import OutputFinder

ClassMap = PathLike | Mapping[str, Any]
_SAME_LIST = 0.95  # with this share of names in the same places, the others are only worded differently


@dataclass
class Matching:
    """For each of the data's classes, the model's outputs that count as it. Empty if there is no match to score by."""

    outputs: dict[int, list[int]] = field(default_factory=dict)
    restricted: bool = False  # only matched outputs compete
    skipped: list[int] = field(default_factory=list)  # classes that the user's map leaves out
    notes: list[str] = field(default_factory=list)
    problem: str | None = None  # why there is no match, though there are labels

    def class_of_each_output(self, outputs: int, classes: int) -> np.ndarray:
        """An output that is none of the data's `classes` is numbered after them."""
        numbers = np.arange(outputs) + classes
        for label, indices in self.outputs.items():
            numbers[indices] = label
        return numbers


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
    listed: dict[str, list[str | int]] = defaultdict(list)
    for name, given in entries.items():
        targets = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
        if not all(type(target) in (str, int) for target in targets):
            raise InputError(f"the class map gives {name!r} something that is neither a class name nor a number")
        listed[clean_name(str(name))] += targets  # one name may come in two Unicode forms
    return dict(listed)


def _by_class_map(given: ClassMap, classes: Sequence[str], find: OutputFinder, count: int) -> dict[int, list[int]]:
    outputs = {}
    for name, targets in read_class_map(given).items():
        if name not in classes:
            raise InputError(f"the class map names {name!r}, which is not among the data's classes ({some(classes)})")
        indices = set()
        for target in targets:
            index = find(target.strip()) if isinstance(target, str) else target
            if index is None and str(target).strip().isdecimal():
                index = int(target)
            if index is None or not 0 <= index < count:
                raise InputError(
                    f"the class map gives {name!r} the output {target!r}, which is not one class of the model"
                )
            indices.add(index)
        outputs[classes.index(name)] = sorted(indices)
    return outputs


def _by_name(classes: Sequence[str], find: OutputFinder, count: int) -> dict[int, list[int]]:
    same_count = len(classes) == count
    found = {label: find(name, label if same_count else None) for label, name in enumerate(classes)}
    if same_count and sum(label == index for label, index in found.items()) >= _SAME_LIST * count:
        taken = set(found.values())
        found |= {label: label for label, index in found.items() if index is None and label not in taken}
    return {label: [index] for label, index in found.items() if index is not None}


def _by_position(classes: Sequence[str]) -> list[Matching]:
    """In the data's order and, if that differs, in the order of text, which torchvision's ImageFolder trains in."""
    orders = {"the data's order": list(classes)}
    if sorted(classes) != list(classes) and all(name.isdecimal() for name in classes):
        orders = {"numeric order": list(classes), "the order of text, as ImageFolder has them": sorted(classes)}
    matchings = []
    for title, order in orders.items():
        note = f"The model does not name its classes, so they are taken in {title}: {some(order)}."
        if len(orders) > 1:
            note += " Of the numeric order and that of text, this scored better; --classes sets it."
        places = {name: place for place, name in enumerate(order)}
        matchings.append(Matching({label: [places[name]] for label, name in enumerate(classes)}, notes=[note]))
    return matchings


def possible_matchings(
    classes: Sequence[str],
    present: Sequence[int],
    names: Sequence[str] | None,
    count: int,
    given: ClassMap | None,
    restrict: bool,
) -> list[Matching]:
    """Match `classes`, of which `present` are in the labels, to `count` outputs. One unmatched class means no match.

    There are several matchings only where the names cannot tell which is meant.
    """
    find = OutputFinder(names, count)
    if given is None and (pooled := find.geirhos_outputs(classes)):
        note = "ImageNet's classes are pooled into the 16 categories of Geirhos et al., by mean probability."
        return [Matching(pooled, restricted=True, notes=[note])]
    outputs = _by_name(classes, find, count)
    if given is not None:
        outputs |= _by_class_map(given, classes, find, count)
    elif names is None and not outputs and len(classes) == count:
        return _by_position(classes)

    claims = Counter(index for indices in outputs.values() for index in indices)
    unmatched = [
        classes[label]
        for label in present
        if label not in outputs or any(claims[index] > 1 for index in outputs[label])
    ]
    if unmatched:
        problem = f"{len(unmatched)} of the data's classes match no single class of the model: {some(unmatched)}."
        if given is not None or restrict:
            raise InputError(f"{problem} Give each its own outputs in the class map, or null to leave it out")
        return [Matching(notes=[f"{problem} So the labels are not used; --class-map can match them."], problem=problem)]

    notes = []
    if skipped := [label for label, indices in outputs.items() if not indices]:
        notes.append(f"The class map leaves out {some(classes[label] for label in skipped)}.")
    if len(claims) < count:
        notes.append(f"The model chooses among {'only the matched' if restrict else 'all of its'} classes.")
    return [Matching({label: indices for label, indices in outputs.items() if indices}, restrict, skipped, notes)]
