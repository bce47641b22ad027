"""Writing and reading the amounts of colour actions in a photographer's units."""

import re

from hueproof.errors import InputError

DAYLIGHT_KELVIN = 5500
_DAYLIGHT_MIREDS = 1e6 / DAYLIGHT_KELVIN
# Hardly any light is bluer than this. A stronger blue cast comes from a camera that is set for lamps.
_BLUEST_KELVIN = 10_000

_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?"
_AMOUNT = re.compile(rf"\s*({_NUMBER})\s*([a-z°]*)\s*")
_SUFFIXES = {
    "stops": ("stops", "stop", "ev"),
    "°": ("°", "deg", "degrees"),
    "mireds": ("k", "mireds", "mired"),
    "quality lost": ("q",),
}


def kelvin_to_mireds(kelvin: float) -> float:
    """The amount of `white-balance` for a light of this temperature, on a camera that is set to daylight.

    >>> round(kelvin_to_mireds(2850))
    169
    """
    if not 1000 <= kelvin <= 100_000:
        raise InputError(f"a light's temperature must be from 1000 to 100000 K, not {kelvin:g}")
    return 1e6 / kelvin - _DAYLIGHT_MIREDS


def _kelvin(mireds: float) -> str:
    """The temperature that lies this many mireds on the amber side of daylight."""
    return f"{round(1e6 / (_DAYLIGHT_MIREDS + mireds) / 50) * 50} K"


def format_amount(amount: float, unit: str) -> str:
    """An amount with its unit, short enough for an axis."""
    if unit == "mireds":
        is_light = amount >= kelvin_to_mireds(_BLUEST_KELVIN) - 1e-6
        return f"{_kelvin(amount)} light" if is_light else f"{_kelvin(-amount)} setting"
    if unit == "quality lost":
        return f"quality {max(1, round(100 - amount))}" if amount > 0 else "no loss"
    number = f"{amount:+.3g}".replace("-", "−")
    if unit == "stops" and abs(amount) == 1:
        return f"{number} stop"
    return number + unit if unit in ("", "°") else f"{number} {unit}"


def describe_amount(title: str, amount: float, unit: str) -> str:
    """A phrase for a report, such as "exposure at −2 stops"."""
    text = format_amount(amount, unit)
    if unit == "mireds" and amount:
        return f"{'an amber' if amount > 0 else 'a blue'} cast from a {text}"
    return f"{title} at {text}"


def _parse_amount(number: float, suffix: str, unit: str) -> float:
    if suffix and suffix not in _SUFFIXES.get(unit, (unit,)):
        raise InputError(f"its unit is {unit or 'a plain number'}, not {suffix!r}")
    if suffix == "k":
        return kelvin_to_mireds(number)
    if suffix == "q":
        return 100 - number
    return number


def parse_range(text: str, unit: str) -> tuple[float, float]:
    """The amounts that "LOW..HIGH" stands for. One number x stands for -x..x; in Kelvin or quality, for x to no change.

    >>> parse_range("-2..1", "stops")
    (-2.0, 1.0)
    >>> parse_range("30..90Q", "quality lost")
    (10.0, 70.0)
    """
    matches = [_AMOUNT.fullmatch(part) for part in text.lower().replace("−", "-").split("..")]
    ends = [match for match in matches if match]
    if len(ends) < len(matches) or len(ends) > 2:
        raise InputError("write it as LOW..HIGH, such as -2..1")
    suffixes = [end[2] or ends[-1][2] or ends[0][2] for end in ends]
    amounts = [_parse_amount(float(end[1]), suffix, unit) for end, suffix in zip(ends, suffixes, strict=True)]
    is_converted = not {"k", "q"}.isdisjoint(suffixes)
    if len(amounts) == 1:
        amounts.append(0.0 if is_converted else 0.0 - amounts[0])
    elif amounts[0] > amounts[1] and not is_converted:
        raise InputError("it must run from low to high")
    return min(amounts), max(amounts)
