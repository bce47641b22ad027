"""Bringing the pictures of Pillow, NumPy and torchvision to tensors (..., 3, H, W), and back."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors

from hueproof.color import check_images, rgb_to_grey
from hueproof.errors import InputError

Picture = Image.Image | np.ndarray | Tensor
Change = Callable[[Tensor], Tensor]  # of pictures (B, 3, H, W), uint8 or float, keeping their dtype

_CHANNEL_COUNTS = (1, 3, 4)
_WHITE = {torch.uint8: 255, torch.uint16: 65535}
_PLAIN_MODES = ("RGB", "RGBA", "L", "I;16")
_MARKED_PICTURES = (tv_tensors.Image, tv_tensors.Video)


def through_floats(change: Change, images: Tensor) -> Tensor:
    """For a change that takes only floats in [0, 1]."""
    if images.is_floating_point():
        return change(images)
    white = _WHITE[images.dtype]
    return (change(images.float() / white) * white).round().clamp(0, white).to(images.dtype)


def _change_batch(change: Change, images: Tensor) -> Tensor:
    """For pictures (B, C, H, W). Grey stays grey, and a fourth channel is kept as it is."""
    if images.dtype != torch.uint8 and not images.is_floating_point():
        if images.dtype not in _WHITE:
            raise InputError(f"pictures must be uint8, uint16 or floats in [0, 1], not {images.dtype}")
        return through_floats(lambda floats: _change_batch(change, floats), images)
    if images.shape[1] == 1:
        return through_floats(
            lambda grey: rgb_to_grey(_change_batch(change, grey.expand(-1, 3, -1, -1)))[:, :1], images
        )
    if images.shape[1] == 4:
        return torch.cat([_change_batch(change, images[:, :3]), images[:, 3:]], dim=1)
    if images.dtype != torch.uint8:
        check_images(images)
    return change(images)


def _change_tensor(change: Change, images: Tensor) -> Tensor:
    if images.ndim < 3 or images.shape[-3] not in _CHANNEL_COUNTS:
        raise InputError(f"a tensor of pictures must be shaped (..., 3, H, W), not {tuple(images.shape)}")
    if images.ndim == 4:
        return _change_batch(change, images)
    batch = images.reshape(math.prod(images.shape[:-3]), *images.shape[-3:])
    return _change_batch(change, batch).reshape(images.shape)


def _change_array(change: Change, pictures: np.ndarray) -> np.ndarray:
    pixels = pictures[..., None] if pictures.ndim == 2 else pictures
    if pixels.ndim < 3 or pixels.shape[-1] not in _CHANNEL_COUNTS:
        raise InputError(f"an array of pictures must be shaped (..., H, W, 3), not {pictures.shape}")
    if not (pixels.flags.c_contiguous and pixels.flags.writeable):
        pixels = pixels.copy()  # PyTorch takes neither reversed nor read-only arrays
    batch = pixels.reshape(math.prod(pixels.shape[:-3]), *pixels.shape[-3:]).transpose(0, 3, 1, 2)
    changed = _change_batch(change, torch.from_numpy(batch)).detach().numpy()
    # OpenCV, which often comes next, needs contiguous arrays.
    return np.ascontiguousarray(changed.transpose(0, 2, 3, 1)).reshape(pictures.shape)


def _change_image(change: Change, image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F"):
        raise InputError(f"a picture of the mode {image.mode} has no known white; convert it to RGB first")
    if image.mode not in _PLAIN_MODES:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return Image.fromarray(_change_array(change, np.array(image)))


def change_picture(change: Change, picture: Any) -> Any:
    """The changed picture or pictures, of the same kind, shape and dtype."""
    if isinstance(picture, np.ndarray):
        return _change_array(change, picture)
    if isinstance(picture, _MARKED_PICTURES):
        return tv_tensors.wrap(_change_tensor(change, picture.as_subclass(Tensor)), like=picture)
    if isinstance(picture, Tensor):
        return _change_tensor(change, picture)
    if isinstance(picture, Image.Image):
        return _change_image(change, picture)
    raise InputError(f"a picture must be a PIL image, a NumPy array or a tensor, not {type(picture).__name__}")


def count_pictures(picture: Picture) -> int:
    """How many pictures get a draw of their own. The frames of a video share one."""
    if isinstance(picture, Image.Image):
        return 1
    return math.prod(picture.shape[: -4 if isinstance(picture, tv_tensors.Video) else -3])


def _is_in_colour(picture: Picture) -> bool:
    if isinstance(picture, Image.Image):
        return picture.mode in ("RGB", "RGBA")
    return picture.ndim >= 3 and picture.shape[-1 if isinstance(picture, np.ndarray) else -3] == 3


def find_pictures(leaves: list[Any]) -> list[int]:
    """Which of a sample's values are its pictures, and not its masks, boxes or labels.

    As in torchvision, they are those marked as `Image` or `Video`, and PIL pictures. Failing these it is the first
    plain tensor or array. Those in colour go first, so that a mask is left alone even where it is not marked.
    """
    marked = [
        place
        for place, leaf in enumerate(leaves)
        if isinstance(leaf, _MARKED_PICTURES) or (isinstance(leaf, Image.Image) and _is_in_colour(leaf))
    ]
    plain = [
        place
        for place, leaf in enumerate(leaves)
        if isinstance(leaf, Image.Image)
        or (isinstance(leaf, np.ndarray | Tensor) and not isinstance(leaf, tv_tensors.TVTensor) and leaf.ndim >= 2)
    ]
    return marked or [place for place in plain if _is_in_colour(leaves[place])][:1] or plain[:1]
