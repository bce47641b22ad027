"""Telling each object's colours, with a trained model or without one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor

from hueproof.data import to_float
from hueproof.errors import InputError, unknown
from hueproof.models.running import batch_size_for, running
from hueproof.object_colors.boxes import Box
from hueproof.object_colors.measure import FRAMING, Samples, average_color
from hueproof.object_colors.model import PRESENT_FROM, ColorModel
from hueproof.object_colors.objects import Objects
from hueproof.object_colors.palettes import BIN_SIDE, Palette, PaletteLike, load_palette, to_hex
from hueproof.progress import task

Method = Literal["commonest", "median", "mean"]

UNSURE = "unsure"

_MOST_COLOURS = 3
_CHUNK = 16  # objects whose pairs of samples stay in cache
_DOUBT = 4.0  # a name this much further away in CIEDE2000 is e times less likely


@dataclass
class Color:
    """A name from the palette, and the shade in which the object shows it."""

    name: str
    hex: str
    lab: tuple[float, float, float]
    confidence: float


@dataclass
class ObjectColors:
    """`answer` is the colours' names joined by `+`, or `unsure`. The likeliest colour comes first."""

    picture: str
    box: Box | None
    answer: str
    colors: list[Color]


class Reading(NamedTuple):
    """A batch of objects. Each has as many candidates, of which the first is always `present`."""

    probabilities: Tensor  # (B, classes)
    classes: Tensor  # (B, K)
    confidence: Tensor
    present: Tensor
    lab: Tensor  # (B, K, 3)
    logits: Tensor | None = None


def _named(lab: Tensor, present: Tensor, palette: Palette) -> Reading:
    shares = (-palette.distances(lab.flatten(0, 1)) / _DOUBT).softmax(1).unflatten(0, lab.shape[:2])
    confidence, classes = shares.max(2)
    present[:, 1:] &= classes[:, 1:] != classes[:, :1]
    return Reading((shares * present[..., None]).amax(1), classes, confidence, present, lab)


def read_untrained(objects: Objects, palette: Palette, method: Method) -> Iterator[Reading]:
    if method != "commonest":
        for lab in torch.stack(list(objects.map(lambda each, image: average_color(each.crop(image), method)))).split(
            1024
        ):
            yield _named(lab[:, None], torch.ones(len(lab), 1, dtype=torch.bool), palette)
        return
    for pixels in objects.batches(FRAMING, 16 * _CHUNK):
        found = [Samples.of(images).main_colours() for images in to_float(pixels).split(_CHUNK)]
        lab, two_tone = map(torch.cat, zip(*found, strict=True))
        yield _named(lab, torch.stack([torch.ones_like(two_tone), two_tone], 1), palette)


def _reading(model: ColorModel, logits: Tensor, images: Tensor) -> Reading:
    palette, probabilities = model.palette, model.probabilities(logits)
    left, found = logits.clone(), list[tuple[Tensor, ...]]()
    samples = None if palette.kind == "lab810" else Samples.of(images)  # those bins say the whole colour
    for _ in range(min(_MOST_COLOURS, len(palette.names)) if model.sigmoid else 1):
        best = left.argmax(1, keepdim=True)
        confidence = probabilities.gather(1, best) * left.gather(1, best).isfinite()
        lab, taken = palette.centres[best[:, 0]], torch.zeros_like(left, dtype=torch.bool).scatter(1, best, True)
        if palette.is_grid:  # neighbouring bins are the same paint, and place it more finely than one bin can
            taken = torch.cdist(lab, palette.centres) < 1.5 * BIN_SIDE
            lab = logits.masked_fill(~taken, -torch.inf).softmax(1) @ palette.centres
        if samples is not None:
            shade = samples.nearest_to(lab)
            lab = torch.cat([shade[:, :1], lab[:, 1:]], 1) if palette.is_grid else shade
        left.masked_fill_(taken, -torch.inf)
        found.append((best, confidence, (confidence >= PRESENT_FROM) | (not found), lab[:, None]))
    classes, confidence, present, lab = (torch.cat(column, 1) for column in zip(*found, strict=True))
    return Reading(probabilities, classes, confidence, present, lab, logits)


def read_trained(objects: Objects, model: ColorModel) -> Iterator[Reading]:
    framing = model.classifier.framing
    assert framing is not None
    with running(model.classifier) as device:
        for pixels in objects.batches(framing, min(4 * _CHUNK, batch_size_for(*framing.size, device))):
            images = to_float(pixels)
            yield _reading(model, model.classifier.checked(images.to(device)).cpu(), images)


def read_colors(
    objects: Objects, model: ColorModel | None, palette: Palette | PaletteLike | None, method: Method | None
) -> tuple[Palette, Iterator[Reading]]:
    if model is not None and (palette is not None or method is not None):
        raise InputError("a trained model has its own palette and method; leave them out")
    if method not in (None, *get_args(Method)):
        raise unknown("method", str(method), get_args(Method))
    chosen = model.palette if model else load_palette("basic" if palette is None else palette)

    def readings() -> Iterator[Reading]:
        with task("Reading colours", len(objects)) as advance:
            for reading in (
                read_trained(objects, model) if model else read_untrained(objects, chosen, method or "commonest")
            ):
                advance(len(reading.classes))
                yield reading

    return chosen, readings()


def predict_objects(
    parts: Iterable[Objects],
    model: ColorModel | None,
    palette: Palette | PaletteLike | None,
    method: Method | None,
    unsure_below: float | None,
) -> list[ObjectColors]:
    if unsure_below is not None and not 0 <= unsure_below <= 1:
        raise InputError(f"unsure_below is a fraction from 0 to 1, not {unsure_below:g}")
    results = []
    for objects in parts:
        names, readings = read_colors(objects, model, palette, method)
        lowest = (0.0 if names.is_grid else 0.5) if unsure_below is None else unsure_below
        places = zip(objects.picture_names(), objects, strict=True)
        for reading in readings:
            hexes = iter(to_hex(reading.lab.flatten(0, 1)))
            columns = reading.classes, reading.lab.double().round(decimals=2), reading.confidence, reading.present
            for row in zip(*(column.tolist() for column in columns), strict=True):
                listed = [
                    (Color(names.names[n], next(hexes), tuple(lab), p), kept)
                    for n, lab, p, kept in zip(*row, strict=True)
                ]
                colors, (picture, each) = [color for color, kept in listed if kept], next(places)
                answer = "+".join(color.name for color in colors) if colors[0].confidence >= lowest else UNSURE
                results.append(ObjectColors(picture, each.box, answer, colors))
    return results
