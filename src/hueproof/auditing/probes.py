"""The probes by name, and the conditions that each puts the pictures under."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from hueproof.color import ACTIONS, ColorAction, formulas, rgb_to_grey
from hueproof.errors import InputError, unknown
from hueproof.ops.pixels import map_pixels

Change = Callable[[Tensor, np.ndarray], Tensor]  # of pictures, given their positions in the sample

UNSHIFTED = "unshifted"
ALIASES = {
    "saturation": ("sat-gain", "sat"),
    "value": ("val",),
    "wb": ("temperature", "tint"),
    "white-balance": ("temperature", "tint"),
    "stain": ("haematoxylin", "eosin"),
    "gray": ("grey",),
}
VARIANTS = ("grey", "channel-swaps", "single-channels", "jitter", "flips", "rotations", "hue-sat")
STUDIES = ("silhouettes", "texture", "shortcuts", "embeddings", "selectivity")
DEFAULT = ("hue", "iso-hue", "sat-gain", "exposure", "temperature", "grey", "shortcuts", "texture")
GRID_DEGREES, GRID_SATURATIONS = (-120.0, -60.0, 0.0, 60.0, 120.0, 180.0), (-0.5, -0.25, 0.0, 0.25, 0.5)

_FOR_LIFTS = ("rgb-hue", "sat-power", "sat-fold")  # no camera does these, so "all" leaves them out


@dataclass(frozen=True)
class Condition:
    title: str
    change: Change
    is_colour: bool = True


@dataclass
class Plan:
    """Each condition is run once, however many probes share it. The probes hold the conditions' keys."""

    conditions: dict[str, Condition] = field(default_factory=lambda: {UNSHIFTED: Condition("no shift", lambda x, _: x)})
    sweeps: dict[str, dict[float, str]] = field(default_factory=dict)
    variants: list[str] = field(default_factory=list)
    grid: list[list[str]] = field(default_factory=list)

    def shifted(self, *shifts: tuple[ColorAction, float]) -> str:
        """The key of the condition that applies these shifts in turn."""
        applied = [
            (action, action.bounds[1] if action.periodic and x == action.bounds[0] else x) for action, x in shifts if x
        ]

        def change(images: Tensor, _: np.ndarray) -> Tensor:
            for action, amount in applied:
                images = action.shift(images, amount)
            return images

        key = " ".join(f"{action.name}={amount}" for action, amount in applied) or UNSHIFTED
        self.conditions.setdefault(key, Condition(" with ".join(describe(*shift) for shift in applied), change))
        return key

    def add_variant(self, key: str, title: str, change: Change, is_colour: bool = True) -> None:
        self.conditions[key] = Condition(title, change, is_colour)
        self.variants += [] if key in self.variants else [key]


def describe(action: ColorAction, amount: float) -> str:
    unit = action.unit if action.unit in ("", "°") else f" {action.unit}"
    return f"{action.title} at {amount:+.3g}{unit}".replace(" -", " −")


def expand(probes: str | Iterable[str] | None) -> tuple[list[str], set[str]]:
    """The probes to run, and those among them that were asked for by name and so may not be passed over."""
    if probes is None:
        return list(DEFAULT), set()
    names, demanded = [], set()
    for name in filter(
        None, (part.strip().lower() for part in (probes.split(",") if isinstance(probes, str) else probes))
    ):
        if name == "all":
            names += [*(action for action in ACTIONS if action not in _FOR_LIFTS), *VARIANTS, *STUDIES]
        elif name in (*ACTIONS, *ALIASES, *VARIANTS, *STUDIES):
            names += ALIASES.get(name, (name,))
            demanded.add(name)
        else:
            raise unknown("probe", name, ["all", *ACTIONS, *VARIANTS, *STUDIES, *ALIASES])
    if not names:
        raise InputError("probes is empty; name at least one, such as hue")
    return list(dict.fromkeys(names)), demanded


def _jitter(images: Tensor, positions: np.ndarray) -> Tensor:
    """SimCLR's jitter at half strength. Each picture's draw depends only on its place in the sample."""
    draws = torch.tensor(np.array([np.random.default_rng(int(x)).uniform(-1, 1, 4) for x in positions])).to(images)
    brightness, contrast, colourfulness = (1 + 0.4 * draws[:, :3]).unbind(1)
    offset = formulas.luma(*images.mean((2, 3)).unbind(1)) * brightness * (1 - contrast)
    return map_pixels(formulas.distort, images, brightness * contrast, offset, colourfulness, 36 * draws[:, 3])


def _add_variants(plan: Plan, probe: str) -> None:
    if probe == "grey":
        plan.add_variant("grey", "grey", lambda x, _: rgb_to_grey(x))
    elif probe == "jitter":
        plan.add_variant("jitter", "random colour jitter", _jitter)
    elif probe == "channel-swaps":
        for order in list(itertools.permutations(range(3)))[1:]:
            name = "".join("rgb"[channel] for channel in order)
            plan.add_variant(f"swap-{name}", f"channels read as {name.upper()}", lambda x, _, o=order: x[:, list(o)])  # type: ignore[misc]
    elif probe == "single-channels":
        for name, mask in zip(("red", "green", "blue"), torch.eye(3).view(3, 3, 1, 1), strict=True):
            plan.add_variant(f"only-{name}", f"only the {name} channel", lambda x, _, m=mask: x * m.to(x))  # type: ignore[misc]
    elif probe == "flips":
        plan.add_variant("mirror", "a mirror image", lambda x, _: x.flip(-1), False)
        plan.add_variant("upside-down", "a flip upside down", lambda x, _: x.flip(-2), False)
    elif probe == "rotations":
        from torchvision.transforms.v2.functional import InterpolationMode, rotate

        for degrees in (15, 90, 180):
            turn = lambda x, _, d=degrees: rotate(x, d, InterpolationMode.BILINEAR, fill=[0.5])  # noqa: E731
            plan.add_variant(f"rotation-{degrees}", f"a rotation by {degrees}°", turn, False)
    elif probe == "hue-sat":
        hue, sat = ACTIONS["hue"], ACTIONS["sat"]
        plan.grid = [[plan.shifted((hue, x), (sat, y)) for x in GRID_DEGREES] for y in GRID_SATURATIONS]


def make_plan(probes: Sequence[str], steps: Callable[[ColorAction], int]) -> Plan:
    plan = Plan()
    for probe in probes:
        if action := ACTIONS.get(probe):
            plan.sweeps[probe] = {amount: plan.shifted((action, amount)) for amount in action.sweep(steps(action))}
        else:
            _add_variants(plan, probe)
    return plan
