"""What `colors predict` says of each object."""

from collections.abc import Iterator
from dataclasses import dataclass

from hueproof.errors import InputError
from hueproof.object_colors.candidates import Candidates, ColorReader
from hueproof.object_colors.objects import Box, Objects
from hueproof.object_colors.palettes import Palette, to_hex

UNSURE = "unsure"
SURE_FROM = 0.5


@dataclass
class Color:
    """One colour of an object: a name from the palette, and the shade in which the picture shows it."""

    name: str
    hex: str
    lab: tuple[float, float, float]
    confidence: float


@dataclass
class ObjectColors:
    """The colours of one object.

    Attributes:
        picture: The path or name of its picture.
        box: Where it is, or None if the whole picture was taken as the object.
        answer: The colours' names joined by `+`, or `unsure`.
        colors: The likeliest comes first.
        label: Its class, such as `car`, from a detector or a file of boxes.
        score: How sure the detector is of the object.
    """

    picture: str
    box: Box | None
    answer: str
    colors: list[Color]
    label: str | None = None
    score: float | None = None


def sure_from(unsure_below: float | None, palette: Palette) -> float:
    """The confidence that an answer needs. A grid's neighbouring bins share it, so by default they need none."""
    if unsure_below is None:
        return 0.0 if palette.is_grid else SURE_FROM
    if not 0 <= unsure_below <= 1:
        raise InputError(f"unsure_below is a fraction from 0 to 1, not {unsure_below:g}")
    return unsure_below


def _colors(batch: Candidates, palette: Palette) -> Iterator[list[Color]]:
    """Those that are present in each object."""
    lab = batch.lab[batch.present]
    columns = zip(
        batch.classes[batch.present].tolist(),
        to_hex(lab),
        lab.double().round(decimals=2).tolist(),
        batch.confidence[batch.present].tolist(),
        strict=True,
    )
    colors = (Color(palette.names[n], text, tuple(shade), confidence) for n, text, shade, confidence in columns)
    for count in batch.present.sum(1).tolist():
        yield [next(colors) for _ in range(count)]


def answers(objects: Objects, reader: ColorReader, least_confidence: float) -> Iterator[ObjectColors]:
    found = (colors for batch in reader.read(objects) for colors in _colors(batch, reader.palette))
    for colors, picture, each in zip(found, objects.picture_names(), objects, strict=True):
        is_sure = colors[0].confidence >= least_confidence
        answer = "+".join(color.name for color in colors) if is_sure else UNSURE
        yield ObjectColors(picture, each.box, answer, colors, each.label, each.score)
