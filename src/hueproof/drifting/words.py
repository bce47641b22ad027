"""A drift in a photographer's units, and in sentences."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from torch import Tensor

from hueproof.color import CAMERA, get_action, looks_like_he
from hueproof.color.maps import ColorMap
from hueproof.drifting.evidence import Evidence
from hueproof.drifting.spread import Spread
from hueproof.drifting.texture import Texture

# The least amount of each action that is worth a word.
_LIGHT = {"exposure": 0.25, "white-balance": 12.0, "tint": 0.08}
_STAINS = {"haematoxylin": 0.12, "eosin": 0.12, "white-balance": 12.0, "tint": 0.08}
_NOTICEABLE_STOPS = 0.15  # of contrast and saturation
_WELL_EXPLAINED = 0.6
_NOT_COLOUR = "No colour map can undo noise or a change of sharpness."


def _phrase(action: str, amount: float) -> str:
    if action == "tint":
        return f"a {'magenta' if amount > 0 else 'green'} tint of {abs(amount):.1f} stops"
    return get_action(action).describe(round(amount, 1))


@dataclass(frozen=True)
class Changes:
    """How the target differs from the source."""

    amounts: dict[str, float]  # of the colour actions that come nearest to the map, in each action's unit
    contrast: float  # in stops, beyond what those actions do
    saturation: float  # likewise
    noise: float  # the deviation of what is added, in levels of 255
    sharpness: float  # the amount of an unsharp mask; a negative one blurs
    varies: bool  # whether the light also differs from picture to picture

    def phrases(self) -> list[str]:
        least = _LIGHT | _STAINS
        phrases = [_phrase(name, amount) for name, amount in self.amounts.items() if abs(amount) >= least[name]]
        for title, stops in (("contrast", self.contrast), ("saturation", self.saturation)):
            if abs(stops) >= _NOTICEABLE_STOPS:
                phrases.append(f"{abs(2**stops - 1):.0%} {'more' if stops > 0 else 'less'} {title}")
        if self.noise:
            phrases.append(f"added noise of {self.noise:.1f} levels")
        if self.sharpness:
            phrases.append("sharper edges" if self.sharpness > 0 else "softer edges")
        if self.varies:
            phrases.append("light that varies from picture to picture")
        return phrases


def _histograms(images: Tensor) -> np.ndarray:
    """Each channel's values in order. They are what a map is fitted to, so they are what it gets right."""
    return np.sort(images.transpose(0, 1).flatten(1).double().numpy()).ravel()


def _stops_between(first: Tensor, second: Tensor) -> float:
    return math.log2((float(first.std()) + 2e-3) / (float(second.std()) + 2e-3))


def measure_changes(thumbnails: Tensor, color_map: ColorMap, texture: Texture, spread: Spread) -> Changes:
    """What the map does to the source's thumbnails."""
    steps = _STAINS if looks_like_he(thumbnails) else _LIGHT
    few = thumbnails[:64, :, ::4, ::4].contiguous()
    wanted = color_map(few)

    def amounts(multiples: np.ndarray) -> dict[str, float]:
        return {name: float(step * multiple) for (name, step), multiple in zip(steps.items(), multiples, strict=True)}

    def misses(offsets: np.ndarray) -> np.ndarray:
        return _histograms(CAMERA.apply(few, amounts(offsets - 50))) - _histograms(wanted)

    # SciPy takes steps in proportion to each value, so the search starts away from zero.
    found = amounts(
        least_squares(misses, np.full(len(steps), 50.0), diff_step=0.005, bounds=(0, 100), max_nfev=15).x - 50
    )
    nearest = CAMERA.apply(few, found)
    wanted_grey = wanted.mean(1, keepdim=True)
    nearest_grey = nearest.mean(1, keepdim=True)
    return Changes(
        amounts=found,
        contrast=_stops_between(wanted_grey, nearest_grey),
        saturation=_stops_between(wanted - wanted_grey, nearest - nearest_grey),
        noise=texture.noise_levels if texture.noise else 0.0,
        sharpness=texture.sharpness,
        varies=bool(spread),
    )


def _listed(phrases: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]])) if phrases else "slightly other colours"


def describe_changes(evidence: Evidence, changes: Changes) -> str:
    if evidence.cause == "chance":
        return "no difference beyond chance"
    return _listed(changes.phrases())


def findings(evidence: Evidence, changes: Changes, explained: float | None, pictures: tuple[int, int]) -> list[str]:
    """The first sentence says what to do next. `explained` is None if only the texture has changed."""
    compared = f"Between {pictures[0]:,} and {pictures[1]:,} pictures"
    if evidence.cause == "chance":
        advice = "Nothing is needed" if min(pictures) >= 20 else "Twenty pictures of each would show smaller changes"
        return [
            f"No change: the target's colours differ from the source's no more than chance explains. {advice}.",
            f"{compared}, chance gives a difference this large with p = {evidence.p_value:.2f}.",
        ]
    chance = f"{compared}, the difference is more than chance (p ≤ {evidence.p_value:.3f})."
    apart = f"A target picture looks more shifted than a source picture in {evidence.separation:.0%} of pairs."
    if evidence.cause == "subject":
        return [
            "Other subjects, or mixed cameras: the colours differ, but not in the same way in every picture. "
            "No one colour map should be applied; audit your model without a target.",
            f"On average the target has {_listed(changes.phrases())}.",
            chance,
            f"{apart} One new camera would come near 100%.",
        ]
    if explained is None:
        return [
            f"Changed: the target has {_listed(changes.phrases())}. Audit your model against it.",
            chance,
            _NOT_COLOUR,
        ]
    if explained < _WELL_EXPLAINED:
        one_map = (
            f"One colour map explains only {explained:.0%} of it. Clipping, subjects or varying light make the rest."
        )
    else:
        one_map = f"One colour map explains {explained:.0%} of the difference in colour."
    if changes.noise or changes.sharpness:
        one_map += f" {_NOT_COLOUR}"
    return [
        f"Changed: the target has {_listed(changes.phrases())}. Audit your model against it.",
        chance,
        apart,
        one_map,
    ]
