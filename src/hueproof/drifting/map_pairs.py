"""The kinds of colour map that can stand for a drift, each fitted in both directions."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from hueproof.color import looks_like_he
from hueproof.color.maps import ColorMap
from hueproof.drifting import color_fit
from hueproof.drifting.camera_fit import fit_camera
from hueproof.drifting.inversion import invert

CAMERA_MODEL = "a camera model"
CURVES = "curves"
CURVES_AND_MIXING = "curves and mixing"


class MapPair(NamedTuple):
    forward: ColorMap  # from the source's colours to the target's
    inverse: ColorMap


PairFit = Callable[[Tensor, Tensor], MapPair]  # of the source's thumbnails and the target's


def _camera_pair(source: Tensor, target: Tensor) -> MapPair:
    forward = fit_camera(source, target)
    return MapPair(forward, invert(forward, source))


def _matching(fit: color_fit.Fit) -> PairFit:
    """Only one direction is fitted. Two fits would not undo each other, and a model would learn what they leave."""

    def fit_pair(source: Tensor, target: Tensor) -> MapPair:
        inverse = fit(target.flatten(2), source.flatten(2))
        return MapPair(invert(inverse, target), inverse)

    return fit_pair


PAIR_FITS: dict[str, PairFit] = {
    CAMERA_MODEL: _camera_pair,
    CURVES: _matching(color_fit.match_curves),
    "an affine map": _matching(color_fit.match_moments),
    CURVES_AND_MIXING: _matching(color_fit.match_curves_and_moments),
}


def likeliest_pair(source: Tensor, target: Tensor, fallback: str) -> tuple[str, MapPair]:
    """The camera model, unless its pictures are further from the target's than a sample's accidents explain."""
    matched = PAIR_FITS[fallback](source, target)
    if looks_like_he(source):  # stains are no camera, and tissue has no greys to show the light
        return fallback, matched
    modelled = _camera_pair(source, target)
    by_model, by_matching = (
        color_fit.color_distance(pair.forward(source).flatten(2), target.flatten(2)) for pair in (modelled, matched)
    )
    by_chance = color_fit.distance_by_chance(modelled.forward(source).flatten(2), len(target))
    return (CAMERA_MODEL, modelled) if by_model <= by_matching + by_chance else (fallback, matched)
