"""Training a recogniser of colours, from objects to a finished run folder."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hueproof import processes
from hueproof.data import WHOLE, Decoded, Splits, sort_classes, to_float
from hueproof.errors import InputError
from hueproof.files import PathLike, write_json
from hueproof.framing import Framing
from hueproof.models import Classifier, cost
from hueproof.models.store import read_description, write_model
from hueproof.nn.check import evaluating
from hueproof.object_colors import truth
from hueproof.object_colors.losses import multi_hot
from hueproof.object_colors.network import PaintNetwork
from hueproof.object_colors.objective import ColorObjective, fit_calibration
from hueproof.object_colors.objects import Objects
from hueproof.object_colors.palettes import Palette, load_palette
from hueproof.object_colors.pixel_colors import Samples
from hueproof.object_colors.recogniser import RECORD, ColorModel
from hueproof.progress import log
from hueproof.settings import ColorSettings, Settings, paths_as_text
from hueproof.tasks.statistics import confusions
from hueproof.training.evaluate import apply_to
from hueproof.training.life_cycle import Claim, claim_run
from hueproof.training.loop import Loop
from hueproof.training.run import Run

METHOD = "colors"

_KEPT = 0.92  # of a crop's sides, at prediction
_VALIDATION_FRACTION = 0.05
_FEWEST_TO_CALIBRATE = 20
_TYPICAL_FROM = 64  # objects of a class whose colours are measured to find its typical one


def _divide(data: Splits[Objects], settings: ColorSettings) -> dict[str, Objects]:
    """Validation takes whole pictures, so that it shares no scene with training."""
    if "train" not in data.splits and WHOLE not in data.splits:
        raise InputError(f"{data.name} has no training objects, only {' and '.join(data.splits)}")
    objects = data.splits["train" if "train" in data.splits else WHOLE]
    pictures = objects.pictures
    fraction = settings.validation_fraction
    held_out = {name: data.splits[name] for name in ("validation", "test") if name in data.splits}
    if "validation" not in held_out:
        count = round(len(pictures) * (_VALIDATION_FRACTION if fraction is None else fraction))
        pictures, validation = pictures.hold_out(count)
        if len(validation):
            held_out = {"validation": objects.of_pictures(validation), **held_out}
    elif fraction is not None:
        raise InputError(f"{data.name} has a validation split; leave validation_fraction out")
    return {"train": objects.of_pictures(pictures.sample(settings.limit)), **held_out}


@dataclass(frozen=True)
class _Targets:
    """What is to be learned: the classes, and the truth of each split that has any."""

    classes: tuple[str, ...]
    truths: dict[str, truth.Truth]
    by_name: bool

    @classmethod
    def of(cls, splits: dict[str, Objects], palette: Palette | None) -> _Targets:
        names = splits["train"].names()
        if palette is not None and (names is None or not palette.has_words):
            truths = {split: truth.by_color_boxes(part, palette) for split, part in splits.items()}
            return cls(palette.names, truths, by_name=False)
        if names is None:
            raise InputError(
                "the objects have no colour names; put each colour in a folder of its name, or choose a palette"
            )
        if len({name.casefold() for row in names for name in row}) < 2:
            raise InputError(f"there is only one colour, {names[0][0]!r}; training needs at least two")
        spellings = {name.casefold(): name for part in splits.values() for each in part for name in each.names}
        classes = palette.names if palette else sort_classes(spellings.values())
        truths = {split: truth.by_name(part, classes) for split, part in splits.items() if part.names()}
        return cls(classes, truths, by_name=True)


def _has_one_colour(labels: Tensor) -> Tensor:
    return (labels == labels[:, :1]).all(1)


def _takes_sigmoid(settings: ColorSettings, labels: Tensor) -> bool:
    is_weighted = settings.weighting != "none"
    if settings.activation is None:
        return is_weighted or not _has_one_colour(labels).all()
    if is_weighted and settings.activation != "sigmoid":
        raise InputError("a weighting needs the activation sigmoid")
    return settings.activation == "sigmoid"


def _typical_colours(crops: Decoded, labels: Tensor, classes: int) -> Tensor:
    """Each class's Lab colour: the mean over the half of its objects that are most like the others."""
    typical = torch.tensor([50.0, 0, 0]).repeat(classes, 1)
    for label in labels.unique().tolist():
        has_it = (labels == label).any(1)
        has_only_it = has_it & _has_one_colour(labels)
        chosen = (has_only_it if has_only_it.any() else has_it).nonzero()[:_TYPICAL_FROM, 0]
        samples = Samples.of(to_float(crops[chosen.numpy()]))
        colours = samples.commonest(samples.weights)
        central = torch.cdist(colours, colours).sum(1).argsort()[: math.ceil(len(colours) / 2)]
        typical[label] = colours[central].mean(0)
    return typical


def _schedule(settings: ColorSettings) -> Settings:
    """The same settings as the training loop and the run's report take them."""
    shared = ("model", "size", "epochs", "batch_size", "learning_rate", "seed", "validation_fraction", "limit")
    return Settings(**{name: getattr(settings, name) for name in shared}, weight_decay=0.05, augment="crop+flip")


def _logits_and_labels(network: PaintNetwork, crops: Decoded, size: int) -> tuple[Tensor, Tensor]:
    with evaluating(network):
        return apply_to(network, crops, size, processes.start()), torch.from_numpy(crops.labels)


def _accuracy(logits: Tensor, labels: Tensor) -> float:
    return float((logits.argmax(1, keepdim=True) == labels).any(1).double().mean())


def _record_scores(run: Run, split: str, logits: Tensor, labels: Tensor) -> None:
    """With a warning if the model does no better than one that always names the commonest colour."""
    shares = multi_hot(labels, len(run.classes)).mean(0)
    baseline = float(shares.max())
    run.accuracy[split] = _accuracy(logits, labels)
    run.figures[split] = {"majority baseline": baseline}
    run.confusions[split] = confusions(labels[:, 0].numpy(), logits.argmax(1).numpy())
    if run.accuracy[split] <= baseline + 1e-6 < 1:
        run.warnings.append(
            f"On the {len(labels)} {split} objects, the model is no better than always answering "
            f"{run.classes[int(shares.argmax())]!r}, which gets {baseline:.1%}."
        )


def _carry_out(data: Splits[Objects], claim: Claim, settings: ColorSettings) -> Run:
    palette = None if settings.palette is None else load_palette(settings.palette)
    splits = _divide(data, settings)
    targets = _Targets.of(splits, palette)
    labels = targets.truths["train"].labels
    sigmoid = _takes_sigmoid(settings, labels)

    size = settings.size
    side = round(size / _KEPT / 2) * 2 + size % 2  # an even margin, so that the middle crop is exact
    crops = {
        split: Decoded(splits[split], Framing.squash(side, side), split, draft=True, labels=known.labels.numpy())
        for split, known in targets.truths.items()
    }
    if palette is None:
        palette = Palette.of_centres(targets.classes, _typical_colours(crops["train"], labels, len(targets.classes)))
    torch.manual_seed(settings.seed)
    objective = ColorObjective(settings, palette, labels, sigmoid)
    network = objective.network
    origin = {"kind": "paint", **dataclasses.asdict(network.design)}
    classifier = Classifier(network, Framing((size, size), (side, side)), targets.classes, origin=origin)
    model = ColorModel(classifier, palette, sigmoid, targets.by_name)

    notes = data.notes() + truth.derived_notes(sum(known.derived for known in targets.truths.values()))
    calibrates = len(crops.get("validation", ())) >= _FEWEST_TO_CALIBRATE
    if not calibrates:
        notes.append(f"Confidence is not calibrated: that needs {_FEWEST_TO_CALIBRATE} validation objects.")
    run = Run(
        folder=claim.folder,
        method=METHOD,
        data=data.name,
        settings=_schedule(settings),
        classes=list(targets.classes),
        pictures={split: len(part) for split, part in crops.items()},
        checksum=crops["train"].checksum,
        cost=cost(network, size),
        notes=notes,
    )
    for note in [f"{settings.model}, {size} px, {len(targets.classes)} colours: {run.cost}.", *notes]:
        log.info(note)

    def score_epoch() -> dict[str, float]:
        if "validation" not in crops:
            return {}
        return {"validation_accuracy": _accuracy(*_logits_and_labels(network, crops["validation"], size))}

    loop = Loop(objective, crops["train"], run.settings, claim.folder, score_epoch)
    claim.begin(run)
    record = model.to_json() | {"settings": dataclasses.asdict(settings)}
    processes.on_main(lambda: write_json(claim.folder / RECORD, record))
    run.history = loop.run().history

    for split in (split for split in crops if split != "train"):
        logits, true = _logits_and_labels(network, crops[split], size)
        _record_scores(run, split, logits, true)
        if split == "validation" and calibrates:
            network.calibration.copy_(fit_calibration(logits, true, sigmoid))
    return claim.finish(run, lambda folder: write_model(classifier, folder))


def train_recogniser(data: Splits[Objects], out: PathLike, resume: bool, settings: Mapping[str, Any]) -> Run:
    """`settings` are those fields of `ColorSettings` that were given. A resumed run has its own, which must agree."""
    given = paths_as_text(settings)
    chosen = ColorSettings.of(given)
    with claim_run(out, METHOD, resume=resume, inputs=[*data.paths, chosen.palette]) as claim:
        if claim.earlier and (claim.folder / RECORD).exists():
            stored = read_description(claim.folder, RECORD).get("settings")
            if not isinstance(stored, dict):
                raise InputError(f"{claim.folder / RECORD} is damaged: it has no settings")
            chosen = ColorSettings.of(stored)
            claim.check_settings(given, dataclasses.asdict(chosen))
        return claim.finished or _carry_out(data, claim, chosen)
