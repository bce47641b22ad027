"""Which random views a run's settings call for."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence

from torch import Tensor

from hueproof.color import CAMERA, FAMILIES, Jitter, ShiftFamily
from hueproof.color.exposure import draw_clouds, in_whole_levels, underexpose
from hueproof.drifting import Drift
from hueproof.nn.light import LIGHT_LAYERS
from hueproof.settings import Settings
from hueproof.training import setup
from hueproof.training.views import Batch, MaskedViews, Shift, Views

Transform = Callable[[Tensor], Tensor]

# Those layers undo a cast and a curve, so the network need only learn what is left. Stronger shifts cost accuracy.
_CAMERA_BEHIND_LIGHT = "white-balance=-80..80,exposure=-1..0.7,low-light=0,noise=0..1,jpeg=0"
_UNDEREXPOSED_SHARE = 0.6
_DARKEST = -4.5  # stops
_DRIFT_AMOUNTS = (0.6, 1.2)
_SEGMENTED_SHARE = 0.8  # of the shorter side, in a segmenter's crops


def random_shifts(family: ShiftFamily) -> Shift:
    def shift(images: Tensor, batch: Batch) -> Tensor:
        return family.apply(images, batch.share_each(family.draw(batch.total, batch.generator)))

    return shift


def underexposed(images: Tensor, batch: Batch) -> Tensor:
    """Some pictures as at dusk, when the sky is still bright and shows the clouds that the day had burnt out."""
    stops = batch.uniform(_DARKEST, 0) * batch.chance(_UNDEREXPOSED_SHARE)
    return underexpose(images, stops, batch.share(draw_clouds(batch.total, batch.generator)))


def _against(settings: Settings) -> list[Shift]:
    if settings.against is None:
        return []
    if settings.against == "camera" and settings.symmetry in LIGHT_LAYERS:
        mild_camera = random_shifts(CAMERA.with_ranges(_CAMERA_BEHIND_LIGHT))
        return [underexposed, mild_camera, lambda images, _: in_whole_levels(images)]
    return [random_shifts(FAMILIES[settings.against])]


def towards(drift: Drift) -> Shift:
    """Half of the pictures take on the target's look, a little more or less, so that the model serves both."""

    def shift(images: Tensor, batch: Batch) -> Tensor:
        return drift(images, batch.uniform(*_DRIFT_AMOUNTS) * batch.chance(0.5))

    return shift


def describe_drift(drift: Drift, target: str) -> str:
    if drift.evidence.cause == "chance":
        return f"{target} differs from the training pictures only by chance, so there is no shift to train towards."
    note = f"Half of the views are shifted to look like {target}: {drift.description}."
    if drift.evidence.cause == "subject":
        note += " The two sets seem to show different things, so this may not be the camera's doing."
    return note


def _geometry(settings: Settings, contrastive: bool, segments: bool) -> Views:
    assert settings.size is not None
    side = settings.size
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the run has `describe_faint_jitter`
        jitter = Jitter(settings.jitter_bounds())
    if contrastive:
        return Views(side, jitter, areas=(0.2, 1.0), distortion=0.5, blurs=side >= 96)
    if segments and setup.timm_config_of(settings).get("fixed_input_size"):
        return MaskedViews(side, jitter, areas=(0.4, 1.0))
    if segments:
        crop = 32 * round(side * _SEGMENTED_SHARE / 32) if side >= 64 else side
        return MaskedViews(crop, jitter, areas=(0.45, min(1.8, (side / crop) ** 2)))
    if settings.crop is not None and settings.crop < 1:  # views stay near what the model will see in use
        area = settings.crop**2
        return Views(side, jitter, areas=(0.7 * area, min(1.0, 1.4 * area)), wander=0.4)
    if (
        setup.framing_for(side, settings.crop).resize == side
    ):  # stored without a margin, so crops must reach past the edge to move
        return Views(side, jitter, areas=(0.6, 1.1), slack=0.15)
    return Views(side, jitter, areas=(0.4, 1.0))


def make_views(settings: Settings, contrastive: bool, segments: bool = False, shifts: Sequence[Shift] = ()) -> Views:
    """The views of a run. `shifts` come before those of `against`."""
    views = _geometry(settings, contrastive, segments)
    return dataclasses.replace(
        views,
        areas=None if settings.augment == "none" else views.areas,
        flip=settings.augment == "crop+flip",
        turns=settings.augment == "crop+turn",
        shifts=(*shifts, *_against(settings)),
    )


def describe_faint_jitter(settings: Settings) -> list[str]:
    """torchvision gives hue jitter as a share of the circle, up to 0.5."""
    degrees = max(map(abs, settings.jitter_bounds().get("hue", (0,))))
    if not 0 < degrees <= 0.5:
        return []
    return [
        f"Hue jitter is in degrees, and {degrees:g}° does nothing visible. "
        f"torchvision's hue={degrees:g} is {360 * degrees:g}°, so for that give --hue-jitter {360 * degrees:g}."
    ]
