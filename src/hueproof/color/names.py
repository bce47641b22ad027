"""The one table of names for colour shifts, which every command reads."""

from collections.abc import Collection, Iterable

from hueproof.color.actions import ACTIONS
from hueproof.color.families import FAMILIES
from hueproof.color.ranges import tidy_name
from hueproof.errors import InputError, unknown

ALIASES = {
    "saturation": ("sat-gain", "sat"),
    "value": ("val",),
    "wb": ("temperature", "tint"),
    "gray": ("grey",),
    "hematoxylin": ("haematoxylin",),
    "hematoxylin-hue": ("haematoxylin-hue",),
    **{name: tuple(family.ranges) for name, family in FAMILIES.items()},
}


def expand_names(names: str | Iterable[str], keep: Collection[str] = (), kind: str = "colour shift") -> list[str]:
    """The actions that these names stand for, each once, in the order given. Text is split at commas.

    `keep` lists the further names that the caller knows, such as its canonical forms, or `FAMILIES` if it treats a
    family as a whole. They come back as they are. `kind` is what an error calls a name.

    >>> expand_names("Hue, saturation")
    ['hue', 'sat-gain', 'sat']
    >>> expand_names(["camera", "gray"], keep=["camera", "grey"])
    ['camera', 'grey']
    """
    known = dict.fromkeys([*keep, *ACTIONS])
    aliases = {alias: meant for alias, meant in ALIASES.items() if all(name in known for name in meant)}
    expanded: list[str] = []
    for name in filter(None, map(tidy_name, names.split(",") if isinstance(names, str) else names)):
        if name in known:
            expanded.append(name)
        elif name in FAMILIES:
            expanded += aliases[name]
        elif name in aliases:
            # Where the caller has its own way with one meaning, such as the canonical form `sat`, that is the one.
            expanded += [meant for meant in aliases[name] if meant in keep] or aliases[name]
        else:
            raise unknown(kind, name, {**known, **aliases})
    if not expanded:
        raise InputError(f"no {kind} is named; name at least one, such as camera")
    return list(dict.fromkeys(expanded))
