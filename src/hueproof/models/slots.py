"""Placing class names such as "red seven" in the orbits of a hue group."""

import re
from collections.abc import Sequence

from hueproof.color import ColorGroup
from hueproof.errors import InputError
from hueproof.nn.heads import Slot

HUES = {
    "red": 0, "orange": 30, "yellow": 60, "chartreuse": 90, "green": 120, "cyan": 180, "azure": 210, "blue": 240,
    "violet": 270, "purple": 270, "magenta": 300, "pink": 330,
}  # fmt: skip


def slots_from_names(classes: Sequence[str], group: ColorGroup) -> list[Slot]:
    """Classes that differ only in a colour word share an orbit. A class without one ignores the group."""
    if len(group.cycles) != 1 or group.cycles[0].action.name not in ("hue", "rgb-hue"):
        raise InputError(f"class names can be placed only in a hue group, not in {group.name}; give slots")
    step = group.cycles[0].step
    orbits: dict[tuple[object, ...], int] = {}
    slots: list[Slot] = []
    for name in classes:
        words = re.findall(r"[^\W\d_]+|\d+", name.casefold())
        colours = [word for word in words if word in HUES]
        if len(colours) > 1:
            raise InputError(f"the class {name!r} names two colours, so its place in {group.name} is unclear")
        # Hues between the group's elements, such as yellow for three hues, form an orbit of their own.
        element, between = divmod(HUES[colours[0]], step) if colours else (None, None)
        key = (between, *(word for word in words if word not in HUES)) if colours else (name,)
        slots.append((orbits.setdefault(key, len(orbits)), None if element is None else int(element)))
    if len(orbits) == len(classes):
        raise InputError(
            f"head 'permute' needs classes that {group.name} turns into each other, such as 'red seven' and "
            "'green seven'; head 'flatten' works with any names"
        )
    return slots
