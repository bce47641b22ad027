"""Which random views a run's settings call for."""

import dataclasses
from collections.abc import Callable, Sequence

from torch import Tensor

from hueproof.color import FAMILIES, Jitter, ShiftFamily
from hueproof.settings import Settings
from hueproof.training import setup
from hueproof.training.views import Batch, MaskedViews, Shift, Views

Transform = Callable[[Tensor], Tensor]

_SEGMENTED_SHARE = 0.8  # of the shorter side, in a segmenter's crops


def random_shifts(family: ShiftFamily) -> Shift:
    def shift(images: Tensor, batch: Batch) -> Tensor:
        return family.apply(images, batch.share_each(family.draw(batch.total, batch.generator)))

    return shift


def _geometry(settings: Settings, contrastive: bool, segments: bool) -> Views:
    assert settings.size is not None
    side = settings.size
    jitter = Jitter(settings.jitter_bounds())
    if contrastive:
        return Views(side, jitter, areas=(0.2, 1.0), distortion=0.5, blurs=side >= 96)
    if segments and setup.timm_config_of(settings).get("fixed_input_size"):
        return MaskedViews(side, jitter, areas=(0.4, 1.0))
    if segments:
        crop = 32 * round(side * _SEGMENTED_SHARE / 32) if side >= 64 else side
        return MaskedViews(crop, jitter, areas=(0.45, min(1.8, (side / crop) ** 2)))
    if setup.framing_for(side).resize == side:  # stored without a margin, so crops must reach past the edge to move
        return Views(side, jitter, areas=(0.6, 1.1), slack=0.15)
    return Views(side, jitter, areas=(0.4, 1.0))


def make_views(settings: Settings, contrastive: bool, segments: bool = False, shifts: Sequence[Shift] = ()) -> Views:
    """The views of a run. `shifts` follow those that the settings name."""
    views = _geometry(settings, contrastive, segments)
    against = [] if settings.against is None else [random_shifts(FAMILIES[settings.against])]
    return dataclasses.replace(
        views,
        areas=None if settings.augment == "none" else views.areas,
        flip=settings.augment == "crop+flip",
        turns=settings.augment == "crop+turn",
        shifts=(*against, *shifts),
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
