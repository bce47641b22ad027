"""Which pictures a run trains on, and which it is scored on. Test pictures never guide anything."""

import dataclasses
from dataclasses import dataclass, field

import numpy as np

from hueproof.data import WHOLE, Data, Pictures, shared_pictures
from hueproof.errors import InputError, some
from hueproof.settings import Settings

_USUAL_VALIDATION_FRACTION = 0.1


@dataclass
class RunSplits:
    """The train, validation and test pictures that there are."""

    pictures: dict[str, Pictures]
    notes: list[str]
    seen: dict[str, np.ndarray] = field(default_factory=dict)  # positions of the pictures that training has too

    @property
    def train(self) -> Pictures:
        return self.pictures["train"]

    @property
    def held_out(self) -> dict[str, Pictures]:
        return {name: part for name, part in self.pictures.items() if name != "train"}

    @property
    def warnings(self) -> list[str]:
        return [
            f"{len(positions)} of the {len(self.pictures[name])} {name} pictures are also among the training pictures, "
            f"so the {name} score is too high. Remove them from one split."
            for name, positions in self.seen.items()
        ]


def _training_pictures(data: Data, needs_labels: bool) -> Pictures:
    if "train" not in data.splits and WHOLE not in data.splits:
        raise InputError(f"{data.name} has no training pictures, only {' and '.join(data.splits)}")
    train = data.splits["train" if "train" in data.splits else WHOLE]
    has_one_class = train.labels is not None and train.labels.ndim == 1 and len(np.unique(train.labels)) == 1
    if not needs_labels:
        # The probes need one class for each picture. A single class is only the subfolder that the pictures lie in.
        can_probe = train.labels is not None and train.labels.ndim == 1 and not has_one_class
        return train if can_probe else train.without_labels()
    if train.labels is None and train.masks is None:
        if train.boxes is not None:
            raise InputError(
                f"{data.name} has boxes, and hueproof trains no detectors. "
                "Put hueproof.transforms.Camera into your own training, or use `hueproof harden`"
            )
        raise InputError(
            f"{data.name} has no labels; put each class in a folder of its own, give a CSV file with labels, "
            "or put masks/ beside images/"
        )
    if has_one_class:
        only = train.classes[np.asarray(train.labels)[0]]
        raise InputError(f"{data.name} has only one class, {only!r}; training needs at least two")
    return train


def _labelled_alike(train: Pictures, other: Pictures) -> bool:
    return other.masks is not None if train.masks is not None else train.labels is not None and other.labels is not None


def _hold_out_validation(splits: RunSplits, settings: Settings) -> None:
    train = splits.train
    fraction = _USUAL_VALIDATION_FRACTION if settings.validation_fraction is None else settings.validation_fraction
    groups = None if settings.by is None else train.groups(settings.by)
    rest, held = train.hold_out(round(len(train) * fraction), groups=groups)
    if not len(held):
        return
    splits.pictures |= {"train": rest, "validation": held}
    note = f"{len(held)} of the {len(train)} training pictures are held out for validation"
    if settings.by is not None:
        note += f": all those of {some(np.unique(held.groups(settings.by)), 3)}"
    elif train.columns:
        note += f", at random. To keep alike pictures together, give --by with one of: {some(train.columns)}"
    splits.notes.append(f"{note}.")


def _note_shared_groups(splits: RunSplits, by: str | int) -> None:
    trained = splits.train.groups(by)
    for name, part in splits.held_out.items():
        if len(shared := np.intersect1d(trained, part.groups(by))):
            splits.notes.append(
                f"The data's own {name} split shares groups with training ({some(shared, 3)}), "
                "so its score does not tell how the model does on new ones."
            )


def choose_splits(data: Data, settings: Settings, needs_labels: bool) -> RunSplits:
    """The data's own splits, with validation pictures held out of the training ones if it has none."""
    train = _training_pictures(data, needs_labels)
    splits = RunSplits({"train": train}, data.notes())
    for name in ("validation", "test"):
        if name in data.splits and _labelled_alike(train, data.splits[name]):
            splits.pictures[name] = data.splits[name]
        elif name in data.splits:
            splits.notes.append(f"The {name} split is not scored, for want of labels.")
    if settings.validation_fraction is not None and "validation" in splits.pictures:
        raise InputError(f"{data.name} has a validation split; leave validation_fraction out")
    if not train.is_labelled and (settings.validation_fraction or settings.by is not None):
        raise InputError(f"{data.name} has no labels to score by; leave validation_fraction and by out")
    if "validation" not in splits.pictures and train.is_labelled:
        _hold_out_validation(splits, settings)
    splits.pictures["train"] = splits.train.sample(settings.limit, proportional=True)
    if settings.by is not None:
        _note_shared_groups(splits, settings.by)
    seen = {name: shared_pictures(splits.train, part) for name, part in splits.held_out.items()}
    return dataclasses.replace(splits, seen={name: positions for name, positions in seen.items() if len(positions)})
