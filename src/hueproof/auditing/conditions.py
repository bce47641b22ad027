"""The changes that pictures are put under. What happens to a picture depends on its position, never on its batch."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hueproof.color import ColorAction, ShiftFamily, formulas, rgb_to_grey
from hueproof.color.imaging import NOISE_SEED
from hueproof.ops.pixels import map_pixels
from hueproof.tasks import Change

_NOISY = ("low-light", "noise")


@dataclass(frozen=True)
class Condition:
    title: str
    change: Change
    is_colour: bool = True


def shifted(shifts: Sequence[tuple[ColorAction, float]]) -> Condition:
    """These actions in turn, each by its amount."""

    def change(images: Tensor, positions: np.ndarray) -> Tensor:
        for action, amount in shifts:
            if action.name in _NOISY:  # alone, the action would give every picture the same pattern
                images = ShiftFamily.apply(images, {action.name: amount, NOISE_SEED: torch.from_numpy(positions)})
            else:
                images = action.shift(images, amount)
        return images

    return Condition(" with ".join(action.describe(amount) for action, amount in shifts), change)


def together(family: ShiftFamily) -> Condition:
    """Each picture under a draw of its own from the whole family."""

    def change(images: Tensor, positions: np.ndarray) -> Tensor:
        draws = [family.draw(1, torch.Generator().manual_seed(position)) for position in positions.tolist()]
        return family.apply(images, {name: torch.cat([draw[name] for draw in draws]) for name in draws[0]})

    return Condition(f"random mixtures of {family.name} shifts", change)


def _grey(images: Tensor, positions: np.ndarray) -> Tensor:
    return rgb_to_grey(images)


def _jitter(images: Tensor, positions: np.ndarray) -> Tensor:
    """SimCLR's jitter at half strength."""
    draws = np.array([np.random.default_rng(position).uniform(-1, 1, 4) for position in positions.tolist()])
    amounts = torch.from_numpy(draws).float().to(images)
    brightness, contrast, colourfulness = (1 + 0.4 * amounts[:, :3]).unbind(1)
    degrees = 36 * amounts[:, 3]
    offset = formulas.luma(*images.mean((2, 3)).unbind(1)) * brightness * (1 - contrast)
    return map_pixels(formulas.distort, images, brightness * contrast, offset, colourfulness, degrees)


def _reorder(images: Tensor, positions: np.ndarray, order: str) -> Tensor:
    return images[:, ["rgb".index(letter) for letter in order]]


def _keep_channel(images: Tensor, positions: np.ndarray, channel: int) -> Tensor:
    kept = torch.zeros_like(images)
    kept[:, channel] = images[:, channel]
    return kept


def _flip(images: Tensor, positions: np.ndarray, axis: int) -> Tensor:
    return images.flip(axis)


def _rotate(images: Tensor, positions: np.ndarray, degrees: int) -> Tensor:
    from torchvision.transforms.v2.functional import InterpolationMode, rotate

    return rotate(images, degrees, InterpolationMode.BILINEAR, fill=[0.5])


def _moved(title: str, change: Change) -> Condition:
    return Condition(title, change, is_colour=False)


_OTHER_ORDERS = ["".join(order) for order in itertools.permutations("rgb")][1:]

# For each probe that is no sweep, its conditions by the keys that they have in a result.
FIXED: dict[str, dict[str, Condition]] = {
    "grey": {"grey": Condition("grey", _grey)},
    "channel-swaps": {
        f"swap-{order}": Condition(f"channels read as {order.upper()}", functools.partial(_reorder, order=order))
        for order in _OTHER_ORDERS
    },
    "single-channels": {
        f"only-{name}": Condition(f"only the {name} channel", functools.partial(_keep_channel, channel=channel))
        for channel, name in enumerate(("red", "green", "blue"))
    },
    "jitter": {"jitter": Condition("random colour jitter", _jitter)},
    "flips": {
        "mirror": _moved("a mirror image", functools.partial(_flip, axis=-1)),
        "upside-down": _moved("a flip upside down", functools.partial(_flip, axis=-2)),
    },
    "rotations": {
        f"rotation-{degrees}": _moved(f"a rotation by {degrees}°", functools.partial(_rotate, degrees=degrees))
        for degrees in (15, 90, 180)
    },
}
