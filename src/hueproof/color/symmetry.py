"""Symmetry strings: which canonical forms and which finite group a network has."""

from dataclasses import dataclass

from hueproof.color.actions import ACTIONS
from hueproof.color.canonical import CANONICAL_FORMS
from hueproof.color.groups import ColorGroup, split_terms
from hueproof.errors import InputError, unknown

_EXAMPLES = ("none", "hue3", "hue", "hue:equivariant", "lab-hue3", "sat5", "val5", "hue3+sat3")


@dataclass(frozen=True)
class Symmetry:
    """Terms joined by `+`. A term with a count is a finite group, and one without is a canonical form.

    >>> symmetry = Symmetry.of("hue+sat3")
    >>> symmetry.forms, symmetry.group
    (('hue',), ColorGroup.of('sat3'))
    """

    forms: tuple[str, ...] = ()
    group: ColorGroup | None = None
    keeps_angle: bool = False  # the head is told the hue that the canonical form removed

    @classmethod
    def of(cls, symmetry: Symmetry | ColorGroup | str | None) -> Symmetry:
        if isinstance(symmetry, Symmetry):
            return symmetry
        if symmetry is None or isinstance(symmetry, ColorGroup):
            return cls(group=symmetry)
        terms = split_terms(symmetry)
        if terms == ["none"]:
            return cls()
        forms = []
        cycles = []
        for term in terms:
            name = "hue" if term in ("hue:equivariant", "hue:invariant") else term
            if name in CANONICAL_FORMS:
                forms.append(name)
            elif name == "white-balance":
                forms.append("wb")
            elif name in ACTIONS and ACTIONS[name].reversible:
                raise InputError(f"the symmetry {name!r} needs a count, such as '{name}3'")
            elif name in ACTIONS:
                raise InputError(f"{name} cannot be undone, so it is no symmetry; train with it instead")
            elif term.split(":")[0][-1:].isdigit():
                cycles.append(term)
            else:
                raise unknown("symmetry", term, dict.fromkeys([*_EXAMPLES, *CANONICAL_FORMS]))
        if len(set(forms)) < len(forms):
            raise InputError(f"{symmetry!r} names a canonical form twice")
        ordered = tuple(name for name in CANONICAL_FORMS if name in forms)
        return cls(ordered, ColorGroup.of("+".join(cycles)) if cycles else None, "hue:equivariant" in terms)

    @property
    def name(self) -> str:
        forms = ["hue:equivariant" if name == "hue" and self.keeps_angle else name for name in self.forms]
        return "+".join([*forms, *([self.group.name] if self.group else [])]) or "none"

    def __str__(self) -> str:
        return self.name
