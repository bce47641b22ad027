"""Finite groups of colour shifts: products of cycles, each of evenly spaced amounts of one action."""

import dataclasses
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import torch
from torch import Tensor

from hueproof.color.actions import ACTIONS, ColorAction, Space, encode, get_action
from hueproof.errors import InputError, unknown

Lift = Literal["image", "filters"]

MOST_ELEMENTS = 64
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)"


def split_terms(text: str) -> list[str]:
    """The terms of `hue3+sat3`. A plus that signs a number separates nothing."""
    return re.split(r"\+(?![\d.])", "".join(text.lower().split()))


@dataclass(frozen=True)
class Cycle:
    """`count` amounts of an action: around the circle, or else from one bound to the other."""

    action: ColorAction
    count: int
    bounds: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.count < (1 if self.action.periodic else 2):
            raise InputError(f"{self.action.name}{self.count} has too few elements to be a symmetry")
        if not self.action.reversible:
            raise InputError(f"{self.action.name} cannot be undone, so its shifts make no group; train with it instead")
        if self.bounds and self.action.periodic:
            raise InputError(f"{self.action.name} goes round a circle, so it takes no range")
        if self.bounds and self.bounds[0] >= self.bounds[1]:
            raise InputError(f"the range of {self.action.name} must run from low to high")

    @property
    def name(self) -> str:
        bounds = "" if self.bounds in (None, self.action.bounds) else ":{:g}..{:g}".format(*self.bounds or ())
        return f"{self.action.name}{self.count}{bounds}"

    @property
    def step(self) -> float:
        low, high = self.bounds or self.action.bounds
        return (high - low) / (self.count if self.action.periodic else self.count - 1)

    def view(self, index: int) -> float:
        """The amount by which a lift shifts its copy `index`. It falls, so that one step rolls features forwards."""
        return (0.0 if self.action.periodic else (self.bounds or self.action.bounds)[1]) - index * self.step


@dataclass(frozen=True)
class ColorGroup:
    """A finite colour group, with the colour space and the way in which a network is lifted to it.

    Elements are numbered in row-major order over the cycles, from the identity at 0.

    >>> group = ColorGroup.of("hue3+sat3")
    >>> group.order, group.amounts(4)
    (9, (120.0, 1.0))
    """

    cycles: tuple[Cycle, ...]
    space: Space = "rgb"
    lift: Lift = "image"

    def __post_init__(self) -> None:
        if self.order > MOST_ELEMENTS:
            raise InputError(f"{self.name} has {self.order} elements, and the most is {MOST_ELEMENTS}; try 'hue'")
        if len({cycle.action.name for cycle in self.cycles}) < len(self.cycles):
            raise InputError(f"{self.name} names an action twice")
        if self.lift == "filters":
            for cycle in self.cycles:
                self._filter_action(cycle)

    @classmethod
    def of(cls, group: ColorGroup | str) -> ColorGroup:
        """The group for a name such as `hue3`, `lab-hue4`, `val5:-0.5..1` or `hue3+sat3:hsv`."""
        if isinstance(group, ColorGroup):
            return group
        cycles = []
        options = set()
        for term in split_terms(group):
            head, *rest = term.split(":")
            if not (match := re.fullmatch(r"([a-z-]+)(\d{1,6})", head)):
                raise InputError(f"{head!r} is no colour group: write an action and a count, such as 'hue3'")
            bounds = None
            for option in rest:
                if limits := re.fullmatch(rf"({_NUMBER})\.\.({_NUMBER})", option):
                    bounds = float(limits[1]), float(limits[2])
                elif option in (*get_args(Space), *get_args(Lift)):
                    options.add(option)
                else:
                    raise unknown("symmetry option", option, ("LOW..HIGH", *get_args(Space), *get_args(Lift)))
            cycles.append(Cycle(get_action(match[1]), int(match[2]), bounds))
        spaces = [choice for choice in get_args(Space) if choice in options]
        lifts = [choice for choice in get_args(Lift) if choice in options]
        if len(spaces) > 1 or len(lifts) > 1:
            raise InputError(f"{group!r} asks for more than one colour space or lift")
        space = spaces[0] if spaces else _usual_space(cycles)
        return cls(tuple(cycles), space, lifts[0] if lifts else _usual_lift(cycles, space))

    def lifted_by(self, lift: Lift | None) -> ColorGroup:
        if lift is not None and lift not in get_args(Lift):
            raise unknown("lift", lift, get_args(Lift))
        return dataclasses.replace(self, lift=lift or self.lift)

    @property
    def name(self) -> str:
        space = "" if self.space == _usual_space(self.cycles) else f":{self.space}"
        lift = "" if self.lift == _usual_lift(self.cycles, self.space) else f":{self.lift}"
        return "+".join(cycle.name for cycle in self.cycles) + space + lift

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(cycle.count for cycle in self.cycles)

    @property
    def order(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.order

    def __repr__(self) -> str:
        return f"ColorGroup.of({self.name!r})"

    def _indices(self) -> list[tuple[int, ...]]:
        return list(itertools.product(*map(range, self.shape)))

    def amounts(self, element: int) -> tuple[float, ...]:
        """How far an element shifts each action."""
        return tuple(cycle.step * index for cycle, index in zip(self.cycles, self._indices()[element], strict=True))

    def act(self, images: Tensor, element: int) -> Tensor:
        """Shift sRGB pictures by an element."""
        for cycle, amount in zip(self.cycles, self.amounts(element), strict=True):
            images = cycle.action(images, amount) if amount else images
        return images

    def permute(self, features: Tensor, element: int, dim: int = 2) -> Tensor:
        """What the element does to equivariant features: it rolls them along the group's axis."""
        dim %= features.ndim
        axes = tuple(range(dim, dim + len(self.shape)))
        return features.unflatten(dim, self.shape).roll(self._indices()[element], axes).flatten(axes[0], axes[-1])

    def encode(self, images: Tensor) -> Tensor:
        return encode(images, self.space)

    def shift_images(self, images: Tensor) -> Tensor:
        """Every copy that a lift by image reads, in the group's colour space, stacked on a new first axis."""
        inside = [self.space != "rgb" and cycle.action.space == self.space for cycle in self.cycles]
        copies = []
        for indices in self._indices():
            shifts = [(cycle.action, cycle.view(index)) for cycle, index in zip(self.cycles, indices, strict=True)]
            copy = images
            for (action, amount), moves in zip(shifts, inside, strict=True):
                copy = copy if moves else action.shift(copy, amount)
            copy = self.encode(copy)
            for (action, amount), moves in zip(shifts, inside, strict=True):
                copy = action.move(copy, amount) if moves and action.move else copy
            copies.append(copy)
        return torch.stack(copies)

    def _filter_action(self, cycle: Cycle) -> ColorAction:
        action = cycle.action
        if self.space == "rgb" and action.name == "hue":
            if 3 % cycle.count:
                raise InputError(
                    f"rotating filters equals an HSV turn only for 3 hues; use {cycle.name} with the image lift, "
                    f"which is exact, or rgb-{cycle.name} for rotations about the grey axis"
                )
            action = ACTIONS["rgb-hue"]
        if action.move is None or action.space != self.space:
            raise InputError(f"{cycle.name} cannot shift filters that read {self.space}")
        return action

    def shift_filters(self, filters: Tensor) -> Tensor:
        """Every copy of filters (..., 3, H, W) that a lift by filters uses, stacked on a new first axis."""
        copies = []
        for indices in self._indices():
            copy = filters
            for cycle, index in zip(self.cycles, indices, strict=True):
                move = self._filter_action(cycle).move
                assert move is not None
                copy = move(copy, -cycle.view(index))
            copies.append(copy)
        return torch.stack(copies)

    def commutes_with(self, mean: Sequence[float], std: Sequence[float]) -> bool:
        """Whether normalising before a lift by filters leaves its rotations as they are."""
        if not all(self._filter_action(cycle).linear for cycle in self.cycles):
            return True
        centre, scale = (torch.tensor(x, dtype=torch.float64, device="cpu").view(3, 1, 1) for x in (mean, std))
        probes = torch.eye(4, 3, dtype=torch.float64, device="cpu").view(4, 3, 1, 1)
        return torch.allclose(
            self.shift_filters((probes - centre) / scale), (self.shift_filters(probes) - centre) / scale
        )


def _usual_space(cycles: Sequence[Cycle]) -> Space:
    return "lab" if any(cycle.action.space == "lab" for cycle in cycles) else "rgb"


def _usual_lift(cycles: Sequence[Cycle], space: Space) -> Lift:
    return "filters" if all(cycle.action.linear and cycle.action.space == space for cycle in cycles) else "image"
