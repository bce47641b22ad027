"""What is known of objects' colours, as classes of a palette."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hueproof.errors import InputError, some
from hueproof.object_colors.color_boxes import box_colors, with_color_boxes
from hueproof.object_colors.objects import Objects
from hueproof.object_colors.palettes import Palette


@dataclass(frozen=True)
class Truth:
    """A row for each object. One with fewer colours than another repeats its first."""

    labels: Tensor  # (N, K)
    lab: Tensor | None = None  # (N, K, 3), the medians of the colour boxes, if the labels come from those
    derived: int = 0  # objects whose colour box nobody drew


def _padded[T](rows: Sequence[list[T]]) -> Tensor:
    most = max(map(len, rows))
    return torch.tensor([row + row[:1] * (most - len(row)) for row in rows])


def by_name(objects: Objects, classes: Sequence[str]) -> Truth:
    """Names match in any case."""
    if (names := objects.names()) is None:
        raise InputError("the objects have no colour names; put each colour in a folder of its name, or list the names")
    numbers = {name.casefold(): number for number, name in enumerate(classes)}
    if strange := sorted({name for row in names for name in row if name.casefold() not in numbers}):
        raise InputError(f"these colours are not among those known ({some(classes, 20)}): {some(strange)}")
    return Truth(_padded([[numbers[name.casefold()] for name in row] for row in names]))


def measured(objects: Objects) -> Tensor | None:
    """The colours (N, K, 3) of the objects' colour boxes, if every object has one."""
    if not all(each.color_boxes for each in objects):
        return None
    return _padded([colours.tolist() for colours in box_colors(objects)])


def by_color_boxes(objects: Objects, palette: Palette) -> Truth:
    """Objects without a colour box get a derived one."""
    objects, derived = with_color_boxes(objects)
    lab = measured(objects)
    assert lab is not None
    return Truth(palette.index(lab.flatten(0, 1)).view(lab.shape[:2]), lab, derived)


def derived_notes(derived: int) -> list[str]:
    note = (
        f"{derived:,} objects have no colour box, so their true colour is that of a derived one: a patch of the "
        "commonest colour."
    )
    return [note] if derived else []
