"""Each object's likeliest colours as tensors, from a trained model or from the pixels alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import torch
from torch import Tensor

from hueproof.data import to_float
from hueproof.errors import InputError, unknown
from hueproof.files import PathLike
from hueproof.models.running import batch_size_for, running
from hueproof.object_colors.objects import Objects
from hueproof.object_colors.palettes import BIN_SIDE, Palette, PaletteLike, load_palette
from hueproof.object_colors.pixel_colors import FRAMING, Average, Samples, average_color
from hueproof.object_colors.recogniser import PRESENT_FROM, ColorModel, load_model
from hueproof.progress import task

Method = Literal["commonest", "median", "mean"]

_MOST_COLOURS = 3
_CHUNK = 16  # objects whose pairs of samples stay in cache


@dataclass(frozen=True)
class Candidates:
    """The K likeliest colours of each of B objects.

    Attributes:
        probabilities: Of every name in the palette (B, names).
        classes: The candidates' numbers in the palette (B, K), the likeliest first.
        confidence: In each candidate (B, K).
        present: Whether the object has that colour (B, K). The first always counts.
        lab: The shade in which the object shows it (B, K, 3).
        logits: A trained model's outputs (B, names).
    """

    probabilities: Tensor
    classes: Tensor
    confidence: Tensor
    present: Tensor
    lab: Tensor
    logits: Tensor | None = None


def _named(palette: Palette, shades: Tensor, paints: Tensor, present: Tensor) -> Candidates:
    """The `paints` (B, K, 3) are named, and the `shades` in which they appear are reported."""
    shares = palette.shares(paints.flatten(0, 1)).unflatten(0, paints.shape[:2])
    confidence, classes = shares.max(2)
    present[:, 1:] &= classes[:, 1:] != classes[:, :1]
    return Candidates((shares * present[..., None]).amax(1), classes, confidence, present, shades)


def _by_average(objects: Objects, palette: Palette, average: Average) -> Iterator[Candidates]:
    averages = torch.stack(list(objects.map(lambda each, image: average_color(each.crop(image), average))))
    for lab in averages[:, None].split(1024):
        yield _named(palette, shades=lab, paints=lab, present=torch.ones(len(lab), 1, dtype=torch.bool))


def _by_commonest(objects: Objects, palette: Palette) -> Iterator[Candidates]:
    def measure(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        samples = Samples.of(images)
        shades, is_two_tone = samples.main_colours()
        if palette.kind != "basic":  # other palettes hold shades as they appear
            return shades, shades, is_two_tone
        return shades, torch.stack([samples.in_full_light(shade) for shade in shades.unbind(1)], 1), is_two_tone

    for pixels in objects.batches(FRAMING, 16 * _CHUNK):
        chunks = map(measure, to_float(pixels).split(_CHUNK))
        shades, paints, is_two_tone = map(torch.cat, zip(*chunks, strict=True))
        yield _named(palette, shades, paints, present=torch.stack([torch.ones_like(is_two_tone), is_two_tone], 1))


def _from_logits(model: ColorModel, logits: Tensor, images: Tensor) -> Candidates:
    palette = model.palette
    probabilities = model.probabilities(logits)
    samples = None if palette.kind == "lab810" else Samples.of(images)  # those bins say the whole colour
    remaining = logits.clone()
    ranks = []
    for _ in range(min(_MOST_COLOURS, len(palette.names)) if model.sigmoid else 1):
        best = remaining.argmax(1, keepdim=True)
        confidence = probabilities.gather(1, best) * remaining.gather(1, best).isfinite()
        lab = palette.centres[best[:, 0]]
        if palette.is_grid:  # neighbouring bins are the same paint, and place it more finely than one bin can
            is_neighbour = torch.cdist(lab, palette.centres) < 1.5 * BIN_SIDE
            lab = logits.masked_fill(~is_neighbour, -torch.inf).softmax(1) @ palette.centres
            remaining.masked_fill_(is_neighbour, -torch.inf)
        else:
            remaining.scatter_(1, best, -torch.inf)
        if samples is not None:
            shade = samples.nearest_to(lab)
            lab = torch.cat([shade[:, :1], lab[:, 1:]], 1) if palette.is_grid else shade
        ranks.append((best, confidence, lab[:, None]))
    classes, confidence, lab = (torch.cat(column, 1) for column in zip(*ranks, strict=True))
    present = confidence >= PRESENT_FROM
    present[:, 0] = True
    return Candidates(probabilities, classes, confidence, present, lab, logits)


def _by_model(objects: Objects, model: ColorModel) -> Iterator[Candidates]:
    framing = model.classifier.framing
    assert framing is not None
    with running(model.classifier) as device:
        for pixels in objects.batches(framing, min(4 * _CHUNK, batch_size_for(*framing.size, device))):
            images = to_float(pixels)
            yield _from_logits(model, model.classifier.checked(images.to(device)).cpu(), images)


@dataclass(frozen=True)
class ColorReader:
    """A way to tell colours: a trained model, or a palette and a method of measuring."""

    model: ColorModel | None
    palette: Palette
    method: Method

    @classmethod
    def of(
        cls, model: ColorModel | PathLike | None, palette: Palette | PaletteLike | None, method: Method | None
    ) -> ColorReader:
        if model is not None and (palette is not None or method is not None):
            raise InputError("a trained model has its own palette and method; leave them out")
        if method not in (None, *get_args(Method)):
            raise unknown("method", str(method), get_args(Method))
        trained = None if model is None else load_model(model)
        chosen = trained.palette if trained else load_palette("basic" if palette is None else palette)
        return cls(trained, chosen, method or "commonest")

    def read(self, objects: Objects) -> Iterator[Candidates]:
        """The objects' candidates in order, batch by batch."""
        if self.model is not None:
            batches = _by_model(objects, self.model)
        elif self.method == "commonest":
            batches = _by_commonest(objects, self.palette)
        else:
            batches = _by_average(objects, self.palette, self.method)
        with task("Reading colours", len(objects)) as advance:
            for batch in batches:
                advance(len(batch.classes))
                yield batch
