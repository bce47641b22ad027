"""What no colour map explains: added noise, and a change of sharpness."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import nnls
from scipy.stats import mannwhitneyu
from torch import Tensor
from torch.nn import functional as F

# Brightness, red against blue, and green against both. The rows are orthonormal.
_OPPONENTS = F.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [-1, 2, -1]]), dim=1)
_GRAINS = (1, 2)  # px
_BANDS = (1, 2, 4, 8)  # px
_BLOCK = 16  # px; noise is read from the flattest blocks, and sharpness from the busiest
_CHOSEN_SHARE = 0.25
TEXTURE_P_VALUE = 0.002  # a difference that chance gives more often is taken for none
_SHARPNESS_TRIED = np.linspace(-1.5, 1.5, 13)
_VISIBLE_NOISE = 0.5  # times the variance that the pictures have already
_ROUNDING = (1 / 255) ** 2 / 12
_VISIBLE_SHARPNESS = 0.2
_STRONG_NOISE = 4.0  # levels of 255
_STRONG_SHARPNESS = 1.0


def _blurred(images: Tensor) -> Tensor:
    padded = F.pad(images, (1, 1, 1, 1), mode="replicate")
    across = padded[..., :-2] + 2 * padded[..., 1:-1] + padded[..., 2:]
    return (across[..., :-2, :] + 2 * across[..., 1:-1, :] + across[..., 2:, :]) / 16


def _sharpened(images: Tensor, amount: float) -> Tensor:
    """An unsharp mask. Negative amounts blur, once for each whole unit."""
    while amount < -1:
        images = _blurred(images)
        amount += 1
    return images + amount * (images - _blurred(images)) if amount else images


def _noise(shape: Sequence[int], grain: int, generator: torch.Generator | None) -> Tensor:
    count, _, height, width = shape
    coarse = torch.randn(count, 3, -(-height // grain), -(-width // grain), generator=generator)
    return F.interpolate(coarse, scale_factor=grain, mode="bilinear")[..., :height, :width] if grain > 1 else coarse


@dataclass(frozen=True)
class Texture:
    """A change of sharpness, and then noise with a deviation for each size of grain and each opponent channel."""

    sharpness: float = 0.0
    noise: tuple[tuple[float, ...], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.sharpness or self.noise)

    @property
    def is_strong(self) -> bool:
        return self.noise_levels >= _STRONG_NOISE or abs(self.sharpness) >= _STRONG_SHARPNESS

    @property
    def noise_levels(self) -> float:
        """The noise's deviation in a channel, in levels of 255."""
        return 255 * float(self(torch.full((1, 3, 64, 64), 0.5), generator=torch.Generator().manual_seed(0)).std())

    def __call__(
        self, images: Tensor, amount: float | Tensor = 1.0, generator: torch.Generator | None = None
    ) -> Tensor:
        """Pictures (B, 3, H, W) with `amount` of this texture."""
        changed = _sharpened(images, self.sharpness)
        for grain, deviations in zip(_GRAINS, self.noise, strict=False):
            if any(deviations):
                to_rgb = _OPPONENTS.T * torch.tensor(deviations)
                changed = changed + torch.einsum("co,bohw->bchw", to_rgb, _noise(images.shape, grain, generator)).to(
                    images
                )
        return torch.lerp(images, changed, amount).clamp(0, 1)


def _band_energies(image: Tensor) -> Tensor:
    """Each block's mean square of Haar details (bands, 3, blocks), from fine to coarse."""
    height, width = (side // _BLOCK * _BLOCK for side in image.shape[1:])
    planes = torch.einsum("oc,chw->ohw", _OPPONENTS, image[:, :height, :width])
    bands = []
    for size in _BANDS:
        coarse = F.avg_pool2d(planes, 2)
        detail = F.avg_pool2d(planes.square(), 2) - coarse.square()
        bands.append(F.avg_pool2d(detail.clamp_min(0), _BLOCK // (2 * size)).flatten(1))
        planes = coarse
    return torch.stack(bands)


def _flat_and_busy(images: Sequence[Tensor], sharpness: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Each picture's energies (pictures, bands, 3) in its flattest blocks, and in its busiest."""
    flat = []
    busy = []
    for image in images:
        energies = _band_energies(_sharpened(image[None], sharpness)[0])
        order = energies[-1, 0].argsort()  # by the coarsest band, which noise hardly reaches
        count = max(1, round(_CHOSEN_SHARE * len(order)))
        flat.append(energies[..., order[:count]].median(2).values)
        busy.append(energies[..., order[-count:]].mean(2))
    return torch.stack(flat).numpy(), torch.stack(busy).numpy()


def _fit_noise(before: np.ndarray, after: np.ndarray) -> tuple[tuple[float, ...], ...]:
    """The mix of grains that best makes up what the flat blocks have gained.

    Busier scenes gain in every band, and most in the coarse ones. So more of the scene is one ingredient of the mix.
    """
    usual = np.median(before, 0)
    gained = (np.median(after, 0) - usual).clip(0)
    is_clear = mannwhitneyu(after[:, 0], before[:, 0], alternative="greater").pvalue < TEXTURE_P_VALUE
    is_clear &= gained[:2].max(0) > gained[2:].max(0)
    generator = torch.Generator().manual_seed(0)
    responses = [_band_energies(_noise((1, 3, 128, 128), grain, generator)[0]).mean((1, 2)) for grain in _GRAINS]
    variances = np.zeros((len(_GRAINS), 3))
    for channel in np.flatnonzero(is_clear):
        ingredients = np.column_stack([*responses, usual[:, channel]])
        scale = usual[:, channel] + gained[:, channel] + 1e-12
        found = nnls(ingredients / scale[:, None], gained[:, channel] / scale)[0][:-1]
        if ingredients[0, :-1] @ found > _VISIBLE_NOISE * usual[0, channel] + _ROUNDING:
            variances[:, channel] = found
    # A sensor's noise is no weaker in brightness than in colour, but there the scene's own detail hides it.
    room = np.median(after[:, 0, 0]) / float(responses[0][0])
    variances[0, 0] = max(variances[0, 0], min(variances[0, 1:].min(), room))
    return tuple(map(tuple, np.sqrt(variances).tolist())) if variances.any() else ()


def _fineness(flat: np.ndarray, busy: np.ndarray) -> np.ndarray:
    """How much of each picture's edges is in the finest band, with the noise taken away."""
    edges = (busy - flat)[..., 0].clip(1e-9)
    return np.log(edges[:, 0] / edges[:, 2])


def fit_texture(given: Sequence[Tensor], wanted: Sequence[Tensor]) -> Texture:
    """The texture that makes pictures (3, H, W) like others, whose colours they have already."""
    if any(min(image.shape[1:]) < 2 * _BLOCK for image in (*given, *wanted)):
        return Texture()
    flat, busy = _flat_and_busy(given)
    wanted_flat, wanted_busy = _flat_and_busy(wanted)
    wanted_fineness = _fineness(wanted_flat, wanted_busy)
    fineness = _fineness(flat, busy)
    sharpness = 0.0
    if mannwhitneyu(wanted_fineness, fineness).pvalue < TEXTURE_P_VALUE:
        few = given[:12]
        tried = np.array([_fineness(*_flat_and_busy(few, amount)) for amount in _SHARPNESS_TRIED])
        changes = np.maximum.accumulate(np.median(tried - fineness[: len(few)], 1))
        change = np.median(wanted_fineness) - np.median(fineness)
        sharpness = float(np.interp(change, changes, _SHARPNESS_TRIED))
    if abs(sharpness) < _VISIBLE_SHARPNESS:
        return Texture(noise=_fit_noise(flat, wanted_flat))
    flat, _ = _flat_and_busy(given, sharpness)
    return Texture(sharpness, _fit_noise(flat, wanted_flat))
