"""What one camera can do to another camera's colours, as a map with a few dozen parameters.

Each parameter is scaled so that real cameras give it a deviation of about 1 around 0. A fit can then lean on what is
usual wherever twenty pictures cannot tell.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hueproof.color.camera import LINEAR_FROM_RAW, RAW_FROM_LINEAR
from hueproof.color.maps import LEVELS, ColorMap

# Warmth, tint and exposure come first, because they change the most. Then there are the tone curve's gamma and
# shoulder, saturation, six leaks between the channels, three bends that the channels share, and four for each channel.
LIGHT_PARAMETERS = 3
PARAMETERS = 27
_ENDS = (LIGHT_PARAMETERS, 5, 6, 12, 15)

# Stops in the sensor's red, green and blue, for one unit of each of the light's parameters.
_STOPS = np.array([[0.6, 0.0, -0.75], [0.15, -0.15, 0.15], [2.0, 2.0, 2.0]])
_MIREDS_PER_UNIT = 100
_TINT_PER_UNIT = 0.4
_SRGB_GAMMA = 2.2
_USUAL_GAMMA = 1.3
_GAMMA_DEVIATION = 0.4  # of its logarithm
_USUAL_SHOULDER = 0.5
_SHOULDER_DEVIATION = 0.2
_TOE = 0.1
_SATURATION_DEVIATION = 0.1
_LEAK_DEVIATION = 0.04
_USUAL_VARIETY = 0.6  # of the parameters that a random camera draws

_LEVELS = np.linspace(0, 1, LEVELS)
_BENDS = np.stack([1 - _LEVELS, np.sin(np.pi * _LEVELS), np.sin(2 * np.pi * _LEVELS) / 2, _LEVELS])
_SHARED_BEND_DEVIATIONS = np.array([0.05, 0.075, 0.05])  # the last bend is a gain, which exposure has already
_OWN_BEND_DEVIATION = 0.025


class CameraMap(ColorMap):
    """Curves that lead to light, a mixing of the channels there, and then the curves of `rendering`."""

    def __init__(self, curves: Tensor, matrix: Tensor, rendering: ColorMap) -> None:
        super().__init__(curves, matrix)
        self.rendering = rendering

    def forward(self, images: Tensor) -> Tensor:
        if images.dtype == torch.uint8:  # eight bits are too few for the light between the two steps
            return (self(images / 255) * 255).round().to(torch.uint8)
        return self.rendering(super().forward(images.float())).to(images.dtype)


@dataclass(frozen=True)
class _ToneCurve:
    """How a camera renders light: with a toe, a power, and a shoulder that compresses the highlights."""

    gamma: float
    shoulder: float

    @classmethod
    def of(cls, gamma: float, shoulder: float) -> _ToneCurve:
        return cls(_USUAL_GAMMA * np.exp(_GAMMA_DEVIATION * gamma), _USUAL_SHOULDER + _SHOULDER_DEVIATION * shoulder)

    def to_light(self, values: np.ndarray) -> np.ndarray:
        light = (values / (1 - self.shoulder * values) + _TOE) ** self.gamma - _TOE**self.gamma
        return light / light[-1]


def _mixing(light: np.ndarray, saturation: np.ndarray, leaks: np.ndarray, gamma: float) -> np.ndarray:
    gains = np.exp2(light @ _STOPS * gamma / _SRGB_GAMMA)
    leaking = np.zeros((3, 3))
    leaking[~np.eye(3, dtype=bool)] = _LEAK_DEVIATION * leaks - _SATURATION_DEVIATION * saturation / 3
    leaking += np.diag(1 - leaking.sum(1))
    return leaking @ np.array(LINEAR_FROM_RAW) @ np.diag(gains) @ np.array(RAW_FROM_LINEAR)


def camera_map(parameters: np.ndarray) -> CameraMap:
    """With all parameters at 0, the map changes nothing."""
    light, rendering, saturation, leaks, shared_bends, own_bends = np.split(parameters, _ENDS)
    curve = _ToneCurve.of(*rendering.clip(-2, 2))
    mixing = _mixing(light, saturation, leaks, curve.gamma)
    to_light = curve.to_light(_LEVELS)
    headroom = np.abs(mixing).sum(1).max()  # so that the first step clips no highlight
    from_light = np.interp(_LEVELS * headroom, to_light, _LEVELS)
    shared = _SHARED_BEND_DEVIATIONS * shared_bends @ _BENDS[:-1]
    bent = np.maximum.accumulate(_LEVELS + shared + _OWN_BEND_DEVIATION * own_bends.reshape(3, -1) @ _BENDS, axis=1)
    curves = np.stack([np.interp(from_light, _LEVELS, curve) for curve in bent]).clip(0, 1)
    return CameraMap(
        curves=torch.from_numpy(np.tile(to_light, (3, 1))),
        matrix=torch.from_numpy(np.column_stack([mixing / headroom, np.zeros(3)])),
        rendering=ColorMap(torch.from_numpy(curves)),
    )


def random_camera(mireds: float, tint: float, random: np.random.Generator) -> CameraMap:
    """Some camera's rendering of a wrong white balance, whose amounts are those of the colour actions."""
    parameters = _USUAL_VARIETY * random.standard_normal(PARAMETERS)
    parameters[:LIGHT_PARAMETERS] = mireds / _MIREDS_PER_UNIT, tint / _TINT_PER_UNIT, 0
    return camera_map(parameters)
