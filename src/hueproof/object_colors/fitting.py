"""Training a recogniser of colours, from objects to a finished run folder."""

import dataclasses
import math
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hueproof import processes
from hueproof.color import Jitter
from hueproof.color.differences import colors_to_rgb
from hueproof.data import DataLike, Decoded, to_float
from hueproof.data.pictures import WHOLE, Splits, sort_classes
from hueproof.errors import InputError
from hueproof.files import PathLike, write_json
from hueproof.framing import Framing
from hueproof.models import Classifier, cost
from hueproof.models.registry import get_family
from hueproof.models.store import read_description
from hueproof.nn.check import evaluating
from hueproof.object_colors import truth
from hueproof.object_colors.loading import load_objects
from hueproof.object_colors.losses import ColorLoss, multi_hot
from hueproof.object_colors.measure import Samples
from hueproof.object_colors.model import RECORD, ColorModel
from hueproof.object_colors.network import EquivariantHead, PaintDesign, PaintNetwork, cone
from hueproof.object_colors.objects import Objects
from hueproof.object_colors.palettes import Palette, load_palette
from hueproof.progress import log
from hueproof.settings import ColorSettings, Settings
from hueproof.tasks.linear_probe import minimise
from hueproof.tasks.statistics import confusions
from hueproof.training.evaluate import apply_to
from hueproof.training.loop import Loop
from hueproof.training.objectives import Objective
from hueproof.training.run import Run, claim_folder
from hueproof.training.views import Batch, Views

METHOD = "colors"

_KEPT = 0.92  # of a crop's sides, at prediction
_TYPICAL_FROM = 64  # objects of a class whose colours are measured to find its typical one
_TRUSTED_FROM = 50  # objects, at which a class is half trusted to learn for itself
_FEWEST_TO_CALIBRATE = 20


class Painting(Objective):
    """`offsets` stand in for the rarity of classes while the network trains, so that it need not learn that itself."""

    offsets: Tensor

    def __init__(self, network: PaintNetwork, side: int, loss: ColorLoss, offsets: Tensor, pretrained: bool) -> None:
        super().__init__()
        self.network, self.loss, self.pretrained = network, loss, pretrained
        self.views = Views(side, Jitter({}), (0.5, 1.0), flip=True)
        self.register_buffer("offsets", offsets)

    def forward(self, batch: Batch) -> Tensor:
        assert batch.labels is not None
        return self.loss(self.network(self.views(batch)) + self.offsets, batch.labels)

    def rate_scale(self, parameter: str) -> float:
        return 0.25 if self.pretrained and parameter.startswith("network.backbone.") else 1.0


def _divide(data: Splits[Objects], settings: ColorSettings) -> dict[str, Objects]:
    """Validation takes whole pictures, so that it shares no scene with training."""
    if "train" not in data.splits and WHOLE not in data.splits:
        raise InputError(f"{data.name} has no training objects, only {' and '.join(data.splits)}")
    train, fraction = data.pick(None, ("train", WHOLE))[1], settings.validation_fraction
    others = {name: data.splits[name] for name in ("validation", "test") if name in data.splits}
    if "validation" in others and fraction is not None:
        raise InputError(f"{data.name} has a validation split; leave validation_fraction out")
    rest = train.pictures
    if "validation" not in others:
        rest, held = rest.hold_out(round(len(rest) * (0.05 if fraction is None else fraction)))
        others = ({"validation": train.of_pictures(held)} if len(held) else {}) | others
    return {"train": train.of_pictures(rest.sample(settings.limit)), **others}


def _typical_colours(crops: Decoded, labels: Tensor, classes: int) -> Tensor:
    """Each class's Lab colour: that of the object most like its others. Objects of one colour are preferred."""
    plain, typical = (labels == labels[:, :1]).all(1), torch.tensor([50.0, 0, 0]).repeat(classes, 1)
    for label in labels.unique().tolist():
        has = (labels == label).any(1)
        chosen = (has & plain if (has & plain).any() else has).nonzero()[:_TYPICAL_FROM, 0]
        samples = Samples.of(to_float(crops[chosen.numpy()]))
        colours = samples.commonest(samples.weights)
        nearest = torch.cdist(colours, colours).sum(1).argsort()[: math.ceil(len(colours) / 2)]
        typical[label] = colours[nearest].mean(0)
    return typical


def _objective(settings: ColorSettings, palette: Palette, labels: Tensor, sigmoid: bool) -> Painting:
    torch.manual_seed(settings.seed)
    classes, pretrained = len(palette.names), settings.model.startswith("timm:") and "." in settings.model
    network = PaintNetwork(PaintDesign(settings.model, classes, settings.head), pretrained)
    if not settings.model.startswith("timm:") and settings.size < (
        smallest := get_family(settings.model).smallest_side
    ):
        raise InputError(f"{settings.model} needs a size of at least {smallest} px")
    counts = sum(multi_hot(part, classes).sum(0) for part in labels.split(4096)) + torch.zeros(classes)
    if isinstance(network.head, EquivariantHead):
        network.head.places.copy_(
            network.head.place_of(cone(colors_to_rgb(palette.centres)[..., None, None]).flatten(1))
        )
        network.head.trust.copy_(counts / (counts + _TRUSTED_FROM))
    elif sigmoid:
        torch.nn.init.constant_(network.head.bias, -math.log(classes))
    # A rare name is answered as if it had half as many objects as the usual one.
    offsets = (counts / (counts[counts > 0].median() / 2)).clamp_max(1).log()
    offsets = torch.where((counts > 0) & (settings.balance or settings.head == "equivariant"), offsets, 0)
    smoothing = 0.1 if palette.kind == "named" and not settings.soft_labels else 0.0
    between = torch.cdist(palette.centres, palette.centres, compute_mode="donot_use_mm_for_euclid_dist")
    loss = ColorLoss(between, sigmoid, settings.weighting, settings.soft_labels, smoothing)
    return Painting(network, settings.size, loss, offsets, pretrained)


def _calibration(logits: Tensor, labels: Tensor, sigmoid: bool) -> Tensor:
    """A scale and a shift for the logits. The targets are softened as in Platt (1999), so no answer becomes certain."""
    values, hard = torch.zeros(2, requires_grad=True), multi_hot(labels, logits.shape[1])
    targets = hard.lerp(hard.mean(), 1 / (len(hard) + 2))

    def loss() -> Tensor:
        scaled = logits * values[0].exp() + values[1]
        if sigmoid:
            return torch.nn.functional.binary_cross_entropy_with_logits(scaled, targets) * logits.shape[1]
        return torch.nn.functional.cross_entropy(scaled, targets / targets.sum(1, keepdim=True))

    minimise(loss, [values], steps=50)
    return torch.stack([values[0].clamp(-3, 3).exp(), values[1] * sigmoid]).detach()


def _truths(
    splits: dict[str, Objects], palette: Palette | None
) -> tuple[tuple[str, ...], dict[str, truth.Truth], bool]:
    """The classes, each split's truth, and whether that goes by name."""
    names = splits["train"].names()
    if palette is not None and (palette.kind != "named" or names is None):
        return palette.names, {name: truth.by_color_boxes(part, palette) for name, part in splits.items()}, False
    if names is None:
        raise InputError(
            "the objects have no colour names; put each colour in a folder of its name, or choose a palette"
        )
    spelled = {name.casefold(): name for part in splits.values() for row in part.names() or () for name in row}
    classes = palette.names if palette else sort_classes(spelled.values())
    if len({name.casefold() for row in names for name in row}) < 2:
        raise InputError(f"there is only one colour, {names[0][0]!r}; training needs at least two")
    return classes, {name: truth.by_name(part, classes) for name, part in splits.items() if part.names()}, True


def _carry_out(data: Splits[Objects], folder: Path, settings: ColorSettings, earlier: Run | None) -> Run:
    palette = None if settings.palette is None else load_palette(settings.palette)
    splits, side = _divide(data, settings), round(settings.size / _KEPT / 2) * 2 + settings.size % 2
    framing = Framing((settings.size, settings.size), (side, side))
    classes, truths, labelled_by_name = _truths(splits, palette)
    labels = truths["train"].labels
    several = bool((labels != labels[:, :1]).any())
    sigmoid = settings.activation == "sigmoid" or (
        settings.activation is None and (several or settings.weighting != "none")
    )
    if settings.weighting != "none" and not sigmoid:
        raise InputError("a weighting needs the activation sigmoid")
    crops = {name: Decoded(splits[name], Framing((side, side), (side, side)), folder, name, True) for name in truths}
    crops["train"].labels = labels.numpy()
    checksum = zlib.crc32(labels.numpy().tobytes(), crops["train"].checksum)
    if earlier and (checksum, list(classes)) != (earlier.checksum, earlier.classes):
        raise InputError(f"{folder} was started on other objects or colours ({earlier.data}), so it cannot resume")
    palette = palette or Palette.of_centres(classes, _typical_colours(crops["train"], labels, len(classes)))
    objective = _objective(settings, palette, labels, sigmoid)
    network, device = objective.network, processes.start()
    origin = {"kind": "paint", **dataclasses.asdict(network.design)}
    model = ColorModel(Classifier(network, framing, classes, origin=origin), palette, sigmoid, labelled_by_name)

    def logits_of(split: str) -> Tensor:
        with evaluating(network):
            return apply_to(network, crops[split], settings.size, device)

    def accuracy(logits: Tensor, split: str) -> float:
        return float((logits.argmax(1, keepdim=True) == truths[split].labels).any(1).double().mean())

    shared = {
        key: x for key, x in dataclasses.asdict(settings).items() if key in Settings.__annotations__ and key != "head"
    }
    schedule = Settings(**shared, weight_decay=0.05, augment="crop+flip")
    notes = data.notes() + truth.derived_note(sum(each.derived for each in truths.values()))
    calibrates = len(crops.get("validation", ())) >= _FEWEST_TO_CALIBRATE
    notes += (
        [] if calibrates else [f"Confidence is not calibrated: that needs {_FEWEST_TO_CALIBRATE} validation objects."]
    )
    counts = {name: len(part) for name, part in crops.items()}
    run = Run(folder, METHOD, data.name, schedule, list(classes), counts, checksum, cost(network, settings.size), notes)
    for note in [f"{settings.model}, {settings.size} px, {len(classes)} colours: {run.cost}.", *notes]:
        log.info(note)
    watched = [name for name in crops if name == "validation"]
    loop = Loop(
        objective,
        crops["train"],
        schedule,
        folder,
        lambda: {f"{x}_accuracy": accuracy(logits_of(x), x) for x in watched},
    )
    run.write()
    processes.on_main(lambda: write_json(folder / RECORD, model.to_json() | {"settings": dataclasses.asdict(settings)}))
    run.history = loop.run(lambda record: None).history
    for split in (name for name in crops if name != "train"):
        logits = logits_of(split)
        run.accuracy[split] = accuracy(logits, split)
        run.confusions[split] = confusions(np.asarray(truths[split].labels[:, 0]), logits.argmax(1).numpy())
        if split == "validation" and calibrates:
            network.calibration.copy_(_calibration(logits, truths[split].labels, sigmoid))
    run.finish(model.classifier)
    return run


def train(data: DataLike, out: PathLike, *, resume: bool = False, **settings: Any) -> Run:
    """Train a recogniser of colours into the folder `out`, which must be new or empty.

    `data` is anything that `load_objects` opens, and `settings` are the fields of `ColorSettings`. With `resume`, an
    interrupted run goes on with its stored settings.
    """
    given = {key: os.fspath(x) if isinstance(x, os.PathLike) else x for key, x in settings.items()}
    chosen, objects = ColorSettings.of(given), load_objects(data)
    processes.start()
    with claim_folder(out, resume) as (folder, earlier), torch.random.fork_rng([]):
        if earlier:
            earlier.check_same(METHOD, {})
        if earlier and (folder / RECORD).exists():
            chosen = ColorSettings.of(read_description(folder, RECORD)["settings"])
            earlier.check_same(METHOD, given, dataclasses.asdict(chosen))
        return earlier if earlier and earlier.finished else _carry_out(objects, folder, chosen, earlier)
