"""Finding the camera under which the source's pictures look like the target's.

Matching histograms takes a sample's accidents for the camera's doing, and cannot follow a cast so strong that it clips.
This is the generalised method of moments instead (Hansen, 1982): the source goes through a model of a camera until its
cues to the light equal the target's, and each cue counts by how little it varies from scene to scene.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hueproof.color.maps import ColorMap
from hueproof.drifting.camera_model import LIGHT_PARAMETERS, PARAMETERS, CameraMap, camera_map
from hueproof.drifting.color_fit import pooled
from hueproof.drifting.evidence import whitening
from hueproof.drifting.inversion import invert_affinely

_MOST_SOURCE_PICTURES = 200
_MOST_TARGET_PICTURES = 300
_PICTURES_FOR_SLOPES = 32
_ROUGH_STEPS = 6
_ROUGH_MISS = 0.02  # how far a quantile of all pixels may lie off
_MOST_STEPS = 8
_DAMPINGS = (0, 1, 10, 100)
_NUDGE = 0.2  # of a parameter, to measure a slope
_SHARES = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])
_GREY_WIDTH = 0.05


def _quantiles(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return np.sort(values)[..., (shares * (values.shape[-1] - 1)).astype(int)]


def _edge_colours(images: np.ndarray) -> np.ndarray:
    """How the channels go together across edges. Most edges are of shading, which has the colour of the light."""
    steps = np.concatenate([np.diff(images, axis=axis).reshape(len(images), 3, -1) for axis in (2, 3)], 2)
    steps /= (np.square(steps).sum(1, keepdims=True) + 1e-5) ** 0.25  # so that a few strong edges do not decide
    products = steps @ steps.transpose(0, 2, 1) / steps.shape[2]
    strength = np.trace(products, axis1=1, axis2=2)[:, None] + 1e-4
    return np.hstack([products[:, (0, 1, 0, 0, 1), (0, 1, 1, 2, 2)] / strength, np.log(strength)])


def _near_greys(chroma: np.ndarray, brightness: np.ndarray) -> np.ndarray:
    """The cast of what is almost grey, in the shadows, the midtones and the highlights."""
    greyness = np.exp(-np.square(chroma / (brightness + 0.1)).sum(1, keepdims=True) / _GREY_WIDTH)
    tones = (1 - brightness) ** 2, brightness * (1 - brightness), brightness**2
    return np.hstack([(chroma * greyness * tone).sum(2) / ((greyness * tone).sum(2) + 0.5) for tone in tones])


def light_cues(thumbnails: Tensor) -> np.ndarray:
    """A row for each picture."""
    images = thumbnails.numpy()
    pixels = images.reshape(len(images), 3, -1)
    red, green, blue = pixels.transpose(1, 0, 2)
    chroma = np.stack([red - blue, (red + blue) / 2 - green], 1)
    quantiles = _quantiles(pixels, _SHARES)
    levels = quantiles.mean(1, keepdims=True)
    parts = (
        levels,
        (quantiles - levels)[:, ::2],  # green's follows from red's and blue's
        _quantiles(chroma, _SHARES[1:-1]),
        _edge_colours(images),
        _near_greys(chroma, pixels.mean(1, keepdims=True)),
    )
    return np.hstack([part.reshape(len(images), -1) for part in parts]).astype(float)


def _slopes(function: Callable[[np.ndarray], np.ndarray], parameters: np.ndarray, count: int) -> np.ndarray:
    """Of the function along the first `count` parameters, a row for each."""
    here = function(parameters)
    return np.stack([function(parameters + _NUDGE * unit) - here for unit in np.eye(PARAMETERS)[:count]]) / _NUDGE


def _step(slopes: np.ndarray, misses: np.ndarray, parameters: np.ndarray, damping: float = 0) -> np.ndarray:
    """Levenberg and Marquardt's, for the sum of the squares of the misses and of the parameters."""
    return np.linalg.solve(slopes @ slopes.T + (1 + damping) * np.eye(len(slopes)), slopes @ misses - parameters)


def _rough_light(source: Tensor, target: Tensor) -> np.ndarray:
    """Parameters to start from: the light alone, by the histograms."""

    def histograms(images: Tensor) -> np.ndarray:
        return _quantiles(pooled(images.flatten(2)).numpy(), np.linspace(0.02, 0.98, 12)).ravel() / _ROUGH_MISS

    def simulated(parameters: np.ndarray) -> np.ndarray:
        return histograms(camera_map(parameters)(source))

    wanted = histograms(target)
    parameters = np.zeros(PARAMETERS)
    for _ in range(_ROUGH_STEPS):
        slopes = _slopes(simulated, parameters, LIGHT_PARAMETERS)
        light = parameters[:LIGHT_PARAMETERS]
        light += _step(slopes, wanted - simulated(parameters), light).clip(-1, 1)
    return parameters


def _improved(parameters: np.ndarray, source: Tensor, target: Tensor, undo: ColorMap) -> np.ndarray | None:
    """Better parameters, if one step finds any. Cues are read after `undo`, since near-greys need natural colours."""

    def simulated(tried: np.ndarray, images: Tensor = source) -> np.ndarray:
        return light_cues(undo(camera_map(tried)(images)))

    cues = simulated(parameters)
    wanted = light_cues(undo(target)).mean(0)
    scales = whitening(cues - cues.mean(0)) / np.sqrt(1 / len(source) + 1 / len(target))
    slopes = _slopes(lambda tried: simulated(tried, source[:_PICTURES_FOR_SLOPES]).mean(0), parameters, PARAMETERS)
    misses = (wanted - cues.mean(0)) @ scales
    for damping in _DAMPINGS:
        tried = parameters + _step(slopes @ scales, misses, parameters, damping)
        left = (wanted - simulated(tried).mean(0)) @ scales
        if left @ left + tried @ tried < misses @ misses + parameters @ parameters:
            return tried
    return None


def fit_camera(source: Tensor, target: Tensor) -> CameraMap:
    """The map from the source's colours to the target's, from thumbnails (pictures, 3, H, W) of each."""
    source = F.avg_pool2d(source[:_MOST_SOURCE_PICTURES], 2).contiguous()
    target = F.avg_pool2d(target[:_MOST_TARGET_PICTURES], 2).contiguous()
    few_pixels = source[..., ::3, ::3].contiguous()
    with torch.no_grad():
        parameters = _rough_light(few_pixels, target)
        for _ in range(_MOST_STEPS):
            undo = invert_affinely(camera_map(parameters), few_pixels)
            if (better := _improved(parameters, source, target, undo)) is None:
                break
            parameters = better
    return camera_map(parameters)
