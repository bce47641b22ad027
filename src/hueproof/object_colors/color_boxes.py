"""Colour boxes: patches that show an object's true colours, whether people drew them or they are derived."""

import dataclasses
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.color import rgb_to_lab
from hueproof.data import to_float
from hueproof.object_colors.objects import Box, Object, Objects, whole_pixels
from hueproof.object_colors.pixel_colors import FRAMING, Average, Samples, average_color, likeness, places

_SIDE = FRAMING.size[0]
_PATCH = 8  # px of `FRAMING`


def _plainest_patches(objects: Objects) -> Iterator[tuple[int, int]]:
    """For each object, the left and top of the patch of its framed crop that is most nearly its commonest colour."""
    down, across = places(_SIDE)
    middle = torch.exp(-0.5 * (down.square() + across.square()))
    for pixels in objects.batches(FRAMING, 64):
        images = to_float(pixels)
        samples = Samples.of(images)
        alike = likeness(samples.commonest(samples.weights)[:, None], rgb_to_lab(images).flatten(2).mT)
        fits = F.avg_pool2d((alike * middle).unflatten(2, (_SIDE, _SIDE)), _PATCH, stride=1)
        for best in fits.flatten(1).argmax(1).tolist():
            top, left = divmod(best, fits.shape[-1])
            yield left, top


def _in_picture(left: int, top: int, box: Box) -> Box:
    """A patch of the framed crop of `box`, in px of the picture."""
    width = box.right - box.left
    height = box.bottom - box.top
    corners = (left * width, top * height, (left + _PATCH) * width, (top + _PATCH) * height)
    patch = whole_pixels([corner / _SIDE for corner in corners], (width, height))
    return Box(box.left + patch.left, box.top + patch.top, box.left + patch.right, box.top + patch.bottom)


def with_color_boxes(objects: Objects) -> tuple[Objects, int]:
    """Give each object that has no colour box a derived one: a patch of its commonest colour.

    Returns the objects, and how many boxes were derived.
    """
    lacking = Objects.where_found(
        objects.pictures, [[each for each in inside if not each.color_boxes] for inside in objects.inside]
    )
    if not len(lacking):
        return objects, 0
    patches = _plainest_patches(lacking)

    def completed(each: Object, position: int) -> Object:
        if each.color_boxes:
            return each
        box = each.box or Box(0, 0, *objects.pictures.size_of(position))
        return dataclasses.replace(each, color_boxes=(_in_picture(*next(patches), box),))

    inside = [[completed(each, position) for each in listed] for position, listed in enumerate(objects.inside)]
    return Objects(objects.pictures, inside), len(lacking)


def box_colors(objects: Objects, average: Average = "median") -> list[Tensor]:
    """Measure each object's colour boxes, as Lab colours shaped (boxes, 3)."""
    measured = objects.map(lambda each, image: [average_color(image.crop(box), average) for box in each.color_boxes])
    return [torch.stack(colours) if colours else torch.empty(0, 3) for colours in measured]
