"""Reading the ranges of amounts that a user sets."""

import math
from collections.abc import Mapping

from hueproof.color.actions import ColorAction, get_action
from hueproof.color.units import parse_range
from hueproof.errors import InputError

Ranges = str | Mapping[str, str | float | tuple[float, float]]

# Beyond these an amount is surely in another unit, or means nothing.
_LIMITS: dict[str, tuple[float, float]] = {
    "mireds": (-900, 900),
    "stops": (-16, 16),
    "quality lost": (0, 99),
    "": (-2, 2),
}
_OWN_LIMITS = {"low-light": (-16, 0), "noise": (0, 10), "haematoxylin-hue": (-90, 90), "eosin-hue": (-90, 90)}
_HINTS = {"mireds": "; for Kelvin, write 2800..7500K", "quality lost": "; for qualities, write 30..90Q"}


def tidy_name(name: str) -> str:
    """A name as it is registered, however the user spaced or capitalised it."""
    return name.strip().lower().replace("_", "-")


def _split(text: str) -> dict[str, str]:
    ranges = {}
    for entry in filter(str.strip, text.split(",")):
        name, equals, ends = entry.partition("=")
        if not equals:
            raise InputError(f"a range is written NAME=LOW..HIGH, such as exposure=-2..1, not {entry.strip()!r}")
        if tidy_name(name) in ranges:
            raise InputError(f"the range of {tidy_name(name)} is given twice")
        ranges[tidy_name(name)] = ends.strip()
    return ranges


def _ends(action: ColorAction, given: object) -> tuple[float, float]:
    if isinstance(given, str | int | float):
        low, high = parse_range(str(given), action.unit)
    else:
        try:
            low, high = map(float, given)  # type: ignore[call-overload]
        except TypeError, ValueError:
            raise InputError("it must be a pair of numbers, or text such as '-2..1'") from None
    if not -math.inf < low <= high < math.inf:
        raise InputError("it must be finite and run from low to high")
    lowest, highest = _OWN_LIMITS.get(action.name) or _LIMITS.get(action.unit, (low, high))
    if isinstance(given, str | int | float) and ".." not in str(given):
        # One number reaches only as far to the other side as the action does.
        low = 0.0 if lowest == 0 and high > 0 else low
        high = 0.0 if highest == 0 else high
    if low < lowest or high > highest:
        raise InputError(f"it must lie within {lowest}..{highest} {action.unit}{_HINTS.get(action.unit, '')}")
    return low, high


def parse_ranges(ranges: Ranges | None) -> dict[str, tuple[float, float]]:
    """The lowest and highest amount of each action that is named, from text or from a mapping.

    >>> parse_ranges("exposure=-2..1, jpeg=40..100Q")
    {'exposure': (-2.0, 1.0), 'jpeg': (0.0, 60.0)}
    """
    parsed = {}
    for name, given in (_split(ranges) if isinstance(ranges, str) else ranges or {}).items():
        action = get_action(tidy_name(name))
        try:
            parsed[action.name] = _ends(action, given)
        except InputError as error:
            raise InputError(f"the range of {action.name} cannot be {given}: {error}") from None
    return parsed
