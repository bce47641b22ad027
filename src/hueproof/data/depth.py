"""Pictures with more than 8 bits for each channel."""

import re
import sys
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image

from hueproof.data.headers import png_chunks
from hueproof.errors import InputError

_FULL = 65535
_USUAL_BITS = (8, 10, 12, 14)  # that cameras put into 16
_WIDE_LAYOUT = re.compile(r"(RGB[AX]?|[RGBA]);16([BLN])")
_OTHER_END = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def _layout(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _with_layout(tile: Any, layout: str) -> Any:
    return tile._replace(args=(layout, *tile.args[1:]) if isinstance(tile.args, tuple) else layout)


def prepare_wide_color(image: Image.Image) -> bool:
    """Whether an unread file has 16-bit colour, of which Pillow keeps the upper bytes."""
    tiles = getattr(image, "tile", None)
    if not tiles or image.mode not in ("RGB", "RGBA"):
        return False
    tags = getattr(image, "tag_v2", {})
    if tiles[0].codec_name == "ppm" and tiles[0].args[-1] == _FULL:
        tiles[0] = tiles[0]._replace(codec_name="raw", args="RGB;16B")
    elif _layout(tiles[0]) == "R" and tags.get(ExifTags.Base.BitsPerSample, (8,))[0] == 16:
        # Pillow takes the planes of an uncompressed TIFF file to be 8 bits deep.
        end = "B" if tags.prefix == b"MM" else "L"  # type: ignore[union-attr]
        tiles[:] = [_with_layout(tile, f"{_layout(tile)};16{end}") for tile in tiles]
    return _WIDE_LAYOUT.fullmatch(_layout(tiles[0])) is not None


def lower_bytes(stream: IO[bytes], name: str) -> Image.Image:
    """The bytes of 16-bit colour that Pillow drops. It keeps them if it is told that they come in the other order."""
    image = Image.open(stream)
    prepare_wide_color(image)
    tags = getattr(image, "tag_v2", {})
    if image.tile[0].codec_name == "libtiff" and tags.get(ExifTags.Base.PlanarConfiguration) == 2:
        raise InputError(f"{name}: the lower bits of a compressed TIFF in planes cannot be read; save it interleaved")
    image.tile = [_with_layout(x, _layout(x)[:-1] + _OTHER_END[_layout(x)[-1]]) for x in image.tile]
    return image


def stated_white(image: Image.Image, stream: IO[bytes] | None) -> int | None:
    """The highest value that the file says it can hold."""
    tags = getattr(image, "tag_v2", {})
    if image.format == "PNG" and stream is not None and (bits := png_chunks(stream).get(b"sBIT")):
        return (1 << min(bits[0], 16)) - 1
    if 8 < (depth := tags.get(ExifTags.Base.BitsPerSample, (16,))[0]) < 16:
        return (1 << depth) - 1
    highest = np.max(tags.get(ExifTags.Base.MaxSampleValue, 0))
    # Some programs put the brightest pixel's value here, which is no limit.
    return int(highest) if highest in [(1 << bits) - 1 for bits in (*_USUAL_BITS, 16)] else None


def may_use_few_bits(upper_bytes: Image.Image) -> bool:
    return int(np.asarray(upper_bytes)[..., :3].max()) < 1 << (_USUAL_BITS[-1] - 8)


def white_of(values: np.ndarray, bits: int | None, stated: int | None, name: str) -> int:
    """The value that stands for white among whole numbers of up to 16 bits."""
    lowest = int(values.min())
    highest = int(values.max())
    white = _FULL if bits is None else (1 << bits) - 1
    if lowest < 0 or highest > white:
        given = "" if bits is None else f", which --bits {bits} allows"
        raise InputError(f"{name}: its values run from {lowest} to {highest}, outside 0 to {white}{given}")
    if bits is not None:
        return white
    if stated:
        return stated if highest <= stated else _FULL  # PNG tells writers to stretch the bits that they state
    needed = next((bits for bits in _USUAL_BITS if highest < 1 << bits), None)
    is_stretched = not (values % 257).any() or not (values % 256).any() if needed else True
    if not is_stretched:
        raise InputError(
            f"{name}: its values reach only {highest} of {_FULL}, so it seems to use {needed} of its 16 bits. "
            f"Give its bit depth, such as --bits {needed}, or --bits 16 if it is just dark"
        )
    return _FULL
