"""The difference between two sets of pictures, as a colour action."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from hueproof.color import ColorAction
from hueproof.color.maps import ColorMap
from hueproof.data import Pictures
from hueproof.drifting import color_fit, words
from hueproof.drifting.evidence import Evidence, weigh_evidence
from hueproof.drifting.map_pairs import CURVES, CURVES_AND_MIXING, PAIR_FITS, MapPair, PairFit, likeliest_pair
from hueproof.drifting.spread import Spread, fit_spread
from hueproof.drifting.survey import Survey, survey
from hueproof.drifting.texture import TEXTURE_P_VALUE, Texture, fit_texture
from hueproof.errors import InputError
from hueproof.framing import Framing
from hueproof.ops.pixels import per_image

FEWEST_PICTURES = 4


@dataclass(frozen=True)
class _Shift:
    color_map: ColorMap
    texture: Texture = field(default_factory=Texture)
    spread: Spread = field(default_factory=Spread)

    def __call__(self, images: Tensor, amount: float | Tensor) -> Tensor:
        amounts = per_image(amount, images)[..., None, None, None].to(images.dtype)
        is_whole = isinstance(amount, int | float) and amount == 1
        shifted = (
            self.color_map(images) if is_whole else torch.lerp(images, self.color_map(images), amounts).clamp(0, 1)
        )
        if not (self.texture or self.spread):
            return shifted
        # The noise follows from the pictures, so it is the same on a second run and differs between batches.
        generator = torch.Generator().manual_seed(int(images[..., ::7, ::7].sum() * 255))
        batch = shifted.reshape(-1, *shifted.shape[-3:])
        each = amounts.expand(*images.shape[:-3], 1, 1, 1).reshape(-1, 1, 1, 1)
        return self.texture(self.spread(batch, each, generator), each.clamp_min(0), generator).view_as(shifted)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Drift(ColorAction):
    """How a target differs from a source. Called on source pictures (..., 3, H, W), it makes them look like the target.

    An amount of 0 changes nothing, and 1 is the drift as measured. If the sets differ only by chance, so does 1.

    Attributes:
        color_map: From the source's colours to the target's.
        inverse_map: From the target's colours to the source's.
        map_kind: How those two were fitted, such as "a camera model". None if the colours have not changed.
        spread: How the light varies from picture to picture, after the colour map.
        texture: The noise and the change of sharpness, which come last.
        evidence: Its `cause` is "chance", "subject" or "camera".
        changes: The drift in a photographer's units.
        explained: The share of the difference in colour that the map removes, on pictures that it was not fitted on.
        findings: All of that in sentences. The first says what to do next.
    """

    color_map: ColorMap
    inverse_map: ColorMap
    map_kind: str | None
    spread: Spread
    texture: Texture
    evidence: Evidence
    changes: words.Changes
    explained: float
    findings: list[str]
    source: Survey
    target: Survey

    def __call__(self, images: Tensor, amount: float | Tensor = 1.0) -> Tensor:
        return super().__call__(images, amount)

    def inverse(self, images: Tensor, amount: float | Tensor = 1.0) -> Tensor:
        """Give target pictures the source's colours. Their noise stays."""
        return ColorAction(self.name, self.title, self.unit, _Shift(self.inverse_map), self.bounds, self.steps)(
            images, amount
        )

    def with_each_map(self) -> dict[str, Drift]:
        """The same drift with each kind of colour map, its own first. Empty if the colours have not changed."""
        if self.map_kind is None:
            return {}
        drifts = {self.map_kind: self}
        for kind, fit in PAIR_FITS.items():
            if kind not in drifts:
                forward, inverse = fit(*_typical_thumbnails(self.source, self.target, self.spread))
                shift = _Shift(forward, self.texture, self.spread)
                drifts[kind] = dataclasses.replace(
                    self, shift=shift, color_map=forward, inverse_map=inverse, map_kind=kind
                )
        return drifts

    @property
    def description(self) -> str:
        """Such as "exposure at −2.1 stops and a blue cast from a 7400 K light"."""
        return words.describe_changes(self.evidence, self.changes)

    def to_json(self) -> dict[str, Any]:
        return {
            "description": self.description,
            "findings": self.findings,
            **dataclasses.asdict(self.evidence),
            "map": self.map_kind,
            "explained": self.explained,
            "changes": dataclasses.asdict(self.changes),
            "pictures": {"source": len(self.source.thumbnails), "target": len(self.target.thumbnails)},
        }

    def __repr__(self) -> str:
        return f"Drift({self.description})"


def _explained(source: Tensor, target: Tensor, fit: PairFit) -> float:
    """Fitted on one half of each set, and judged on the other. What chance alone would leave is not counted."""
    judged = target[1::2]
    wanted = source[1::2].flatten(2)
    before = color_fit.color_distance(judged.flatten(2), wanted)
    after = color_fit.color_distance(fit(source[::2], target[::2]).inverse(judged).flatten(2), wanted)
    by_chance = color_fit.color_distance(source[::2][: max(1, len(judged) // 2)].flatten(2), wanted)
    return min(1.0, max(0.0, (before - after) / max(before - by_chance, 0.1 * before, 1e-6)))


def _usual_half(thumbnails: Tensor) -> Tensor:
    """The pictures whose brightness is nearest to the median, in their order."""
    brightness = (thumbnails.mean((1, 2, 3)) + 1 / 255).log()
    nearest = (brightness - brightness.median()).abs().argsort()[: max(FEWEST_PICTURES, len(thumbnails) // 2)]
    return thumbnails[nearest.sort().values]


def _typical_thumbnails(source: Survey, target: Survey, spread: Spread) -> tuple[Tensor, Tensor]:
    """What a map is fitted to. Light that varies widens the target's histograms, so its extremes are left out."""
    if spread:
        return _usual_half(source.thumbnails), _usual_half(target.thumbnails)
    return source.thumbnails, target.thumbnails


def measure_drift(source: Pictures, target: Pictures, framing: Framing | None = None) -> Drift:
    """Compare two sets. With a `framing`, the pictures are seen as a model with that framing sees them."""
    for title, pictures in (("source", source), ("target", target)):
        if len(pictures) < FEWEST_PICTURES:
            raise InputError(
                f"the {title} has {len(pictures)} pictures, but needs {FEWEST_PICTURES}, and does best with 20 or more"
            )
    old = survey(source, framing, "the source")
    new = survey(target, framing, "the target")
    mixes = color_fit.mixes_channels(new.colours, old.colours)
    match = color_fit.match_curves_and_moments if mixes else color_fit.match_curves
    evidence = weigh_evidence(old.thumbnails, new.thumbnails, match(old.colours, new.colours))
    matching = CURVES_AND_MIXING if mixes else CURVES
    kind: str | None = matching
    maps = PAIR_FITS[matching](old.thumbnails, new.thumbnails)
    texture = Texture()
    spread = Spread()
    if evidence.cause == "camera":
        kind, maps = likeliest_pair(old.thumbnails, new.thumbnails, fallback=matching)
        if spread := fit_spread(old.colours, color_fit.mapped(maps.forward, old.colours), new.colours):
            kind, maps = likeliest_pair(*_typical_thumbnails(old, new, spread), fallback=matching)
        texture = fit_texture([maps.forward(patch) for patch in old.patches], new.patches)
    elif (alone := fit_texture(old.patches, new.patches)).is_strong:  # thumbnails hide it, and subjects do not cause it
        texture = alone
        evidence = dataclasses.replace(evidence, cause="camera", p_value=min(evidence.p_value, TEXTURE_P_VALUE))
        kind = None
    elif evidence.cause == "chance":
        kind = None
    color_map, inverse_map = maps if kind else MapPair(ColorMap(), ColorMap())
    explained = _explained(old.thumbnails, new.thumbnails, PAIR_FITS[kind]) if kind else None
    changes = words.measure_changes(old.thumbnails, color_map, texture, spread)
    return Drift(
        name="drift",
        title="the measured drift",
        unit="",
        shift=_Shift(color_map, texture, spread),
        bounds=(0, 1.5),
        steps=4,
        reversible=False,
        color_map=color_map,
        inverse_map=inverse_map,
        map_kind=kind,
        spread=spread,
        texture=texture,
        evidence=evidence,
        changes=changes,
        explained=explained or 0.0,
        findings=words.findings(evidence, changes, explained, (len(old.thumbnails), len(new.thumbnails))),
        source=old,
        target=new,
    )
