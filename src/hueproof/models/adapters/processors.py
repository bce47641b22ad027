"""Doing a Hugging Face image processor's work in tensor operations, which can be differentiated and exported.

Processors follow too many rules to read their work from their settings. So the processor is run on made-up pictures,
what it did to them is measured, and an imitation is used only if it gives the same pixels on further pictures.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from hueproof.framing import LARGEST_SIDE, Framing, Interpolation
from hueproof.models.preprocessing import PixelFormat, Resize

_INTERPOLATIONS: dict[int, Interpolation] = {2: "bilinear", 3: "bicubic", 1: "lanczos", 0: "nearest"}
_TRIAL_SIZES = ((150, 203), (301, 170), (29, 40), (160, 640))  # (height, width): wide, tall, tiny and a strip
_RAMP_SIZE = (192, 256)
_TOLERANCE = 0.75 / 255  # the mean difference. Rounding to bytes gives a third of it, and a slip of 1 px several times
_BLACK = (0, 0, 0)


@dataclass(frozen=True)
class Imitation:
    """A processor's work: `framing` if it always gives one size, or else `resize`, and then `pixels`."""

    pixels: PixelFormat
    framing: Framing | None = None
    resize: Resize | None = None


class _Unusual(Exception):
    """The processor gives something else than one picture with three channels."""


def process(processor: Any, picture: Image.Image) -> Tensor:
    """The processor's output (3, h, w) for one picture."""
    try:
        inputs = dict(processor(images=picture, return_tensors="pt"))
    except Exception as error:  # each processor raises what it likes
        raise _Unusual from error
    values = inputs.pop("pixel_values", None)
    mask = inputs.pop("pixel_mask", None)
    if inputs or not isinstance(values, Tensor) or values.ndim != 4 or values.shape[:2] != (1, 3):
        raise _Unusual
    if mask is not None and not (isinstance(mask, Tensor) and mask.all()):
        raise _Unusual
    return values[0].float()


def imitate(processor: Any) -> Imitation | None:
    """None if nothing that we can do gives the processor's pixels."""
    try:
        original = _Original(processor)
        if framing := _find_framing(original):
            return Imitation(original.pixels, framing=framing)
        if resize := _find_resize(original):
            return Imitation(original.pixels, resize=resize)
    except _Unusual:
        pass
    return None


def imitate_without_cropping(processor: Any) -> Imitation | None:
    """The processor's normalisation on the whole picture, squashed to the size that it gives for a square one."""
    try:
        _, height, width = process(processor, Image.new("RGB", (256, 256))).shape
        return Imitation(measure_pixels(processor), Framing.squash(height, width, _interpolations(processor)[0]))
    except _Unusual:
        return None


def measure_pixels(processor: Any) -> PixelFormat:
    """The normalisation and the order of the channels, from what becomes of black, red, green and blue."""
    flat = [process(processor, Image.new("RGB", (64, 64), colour)) for colour in (_BLACK, "#f00", "#0f0", "#00f")]
    black, *primaries = (values[:, values.shape[1] // 2, values.shape[2] // 2].double() for values in flat)
    gains = torch.stack(primaries, 1) - black[:, None]  # a row for each of its channels, a column for each of ours
    is_bgr = bool(gains[0, 2].abs() > gains[0, 0].abs())
    gain = (gains.flip(1) if is_bgr else gains).diagonal()
    if not (gain > 0).all():
        raise _Unusual
    mean, std = ([float(f"{value:.6g}") for value in values] for values in (-black / gain, 1 / gain))
    return PixelFormat.of(mean, std, "bgr" if is_bgr else "rgb")


class _Original:
    """A processor, and what it makes of trial pictures."""

    def __init__(self, processor: Any) -> None:
        self.processor = processor
        self.pixels = measure_pixels(processor)
        self._trials: dict[tuple[int, int], tuple[Image.Image, Tensor]] = {}

    def shows(self, picture: Image.Image) -> Tensor:
        """The processor's output as sRGB again."""
        mean, std = (torch.tensor(values).view(3, 1, 1) for values in (self.pixels.mean, self.pixels.std))
        decoded = process(self.processor, picture) * std + mean
        return decoded.flip(0) if self.pixels.channels == "bgr" else decoded

    def trial(self, size: tuple[int, int]) -> tuple[Image.Image, Tensor]:
        """Blotches a few pixels wide, on which a slip of one pixel shows, and what becomes of them."""
        if size not in self._trials:
            height, width = size
            blotches = np.random.default_rng(0).integers(40, 216, (height // 4, width // 4, 3), np.uint8)
            picture = Image.fromarray(blotches).resize((width, height), Image.Resampling.BICUBIC)
            self._trials[size] = picture, self.shows(picture)
        return self._trials[size]

    def miss(self, ours: Framing | Resize, size: tuple[int, int]) -> float:
        """The mean difference on one trial picture."""
        picture, wanted = self.trial(size)
        if wanted.shape[1:] != (ours.size if isinstance(ours, Framing) else ours.sides(*size)):
            return math.inf
        found = (
            _as_tensor(ours.picture(picture)) if isinstance(ours, Framing) else ours.apply(_as_tensor(picture)[None])
        )
        return float((found - wanted).abs_().mean())

    def agrees_with(self, ours: Framing | Resize) -> bool:
        sizes = [*_TRIAL_SIZES, *(_telling_sizes(ours) if isinstance(ours, Framing) else ())]
        return all(self.miss(ours, size) < _TOLERANCE for size in sizes)


def _telling_sizes(framing: Framing) -> Iterator[tuple[int, int]]:
    """Sizes on which rounding the other way, in the resize or in the crop, would give other pixels."""
    rivals = [replace(framing, round_down=not framing.round_down)]
    if isinstance(framing.resize, int):
        rivals.append(replace(framing, resize=(framing.resize, framing.resize), fit="cover"))
    elif framing.fit == "cover":
        rivals.append(replace(framing, resize=framing.resize[0], fit="squash"))

    def geometry(each: Framing, size: tuple[int, int]) -> tuple[Any, ...]:
        return each.resized(*size), each.corner(*each.resized(*size))

    for rival in rivals:
        sizes = ((97, width) for width in range(120, 217))
        yield from itertools.islice((size for size in sizes if geometry(rival, size) != geometry(framing, size)), 1)


def _as_tensor(picture: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 255


def _interpolations(processor: Any) -> list[Interpolation]:
    """The one that the processor names comes first. A few processors do not use it."""
    named = getattr(processor, "resample", None)
    first = _INTERPOLATIONS.get(named, "bilinear") if isinstance(named, int) else "bilinear"
    return list(dict.fromkeys([first, *_INTERPOLATIONS.values()]))


def _find_framing(original: _Original) -> Framing | None:
    wide, tall = _TRIAL_SIZES[:2]
    if original.trial(wide)[1].shape != original.trial(tall)[1].shape:
        return None
    named, *others = _interpolations(original.processor)
    misses = {}
    for framing in _likely_framings(original, named):
        misses[framing] = original.miss(framing, wide)
        if misses[framing] < _TOLERANCE and original.agrees_with(framing):
            return framing
    nearest = sorted(misses, key=misses.__getitem__)[:2]
    variants = (replace(framing, interpolation=other) for framing in nearest for other in others)
    return next(filter(original.agrees_with, variants), None)


def _resized_length(ramp: Tensor, length: int) -> int:
    """A ramp rose by one level with each of `length` pixels. Its slope now tells how long it was made."""
    middle = ramp[len(ramp) // 4 : len(ramp) - len(ramp) // 4].double().numpy() * 255
    slope = np.polyfit(np.arange(len(middle)), middle, 1)[0] if len(middle) > 1 else 0
    return round(length / slope) if slope > 0 else 0


def _likely_framings(original: _Original, interpolation: Interpolation) -> Iterator[Framing]:
    rows, columns = np.indices(_RAMP_SIZE, np.uint8)
    ramps = original.shows(Image.fromarray(np.stack([rows, columns, rows], 2)))
    size = ramps.shape[1], ramps.shape[2]
    height = _resized_length(ramps[0, :, size[1] // 2], _RAMP_SIZE[0])
    width = _resized_length(ramps[1, size[0] // 2], _RAMP_SIZE[1])
    if min(height, width) <= 2 or max(height, width, *size) > LARGEST_SIDE - 2:
        return
    yield Framing.squash(*size, interpolation)

    kept_its_shape = abs(width * _RAMP_SIZE[0] / _RAMP_SIZE[1] - height) <= 2
    for slip, round_down in itertools.product((0, -1, 1, -2, 2), (True, False)):
        side = height + slip
        fill = _BLACK if side < size[0] or width + slip < size[1] else None
        framing = Framing(size, (side, width + slip), interpolation, fill=fill, round_down=round_down)
        if kept_its_shape:
            yield replace(framing, resize=side)
            yield replace(framing, resize=(side, side), fit="cover")
        else:
            yield replace(framing, resize=(side, side)) if abs(height - width) <= 2 else framing


def _find_resize(original: _Original) -> Resize | None:
    stated = original.processor.to_dict().get("size")
    size = stated if isinstance(stated, dict) else {}
    limits = [(size.get("shortest_edge"), size.get("longest_edge")), (None, None)]
    roundings = [(1, False), *itertools.product((32, 16, 14, 8), (False, True))]
    candidates = (
        Resize(shorter=shorter, longest=longest, multiple=multiple, round_up=round_up, interpolation=interpolation)
        for interpolation in _interpolations(original.processor)
        for shorter, longest in limits
        for multiple, round_up in roundings
        if max(shorter or 0, longest or 0) <= LARGEST_SIDE
    )
    return next(filter(original.agrees_with, candidates), None)
