"""Reading one picture, however it was saved, as upright 8-bit sRGB."""

import contextlib
import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import torch
from PIL import Image, UnidentifiedImageError
from torch import Tensor

from hueproof.data import depth
from hueproof.data.color_spaces import ColorSpace, profile_transform, stated_space
from hueproof.data.headers import has_late_metadata, orientation
from hueproof.errors import InputError
from hueproof.files import PathLike

SUFFIXES = frozenset(
    ".avif .bmp .gif .heic .heif .jfif .jp2 .jpe .jpeg .jpg .mpo .pbm .pgm .png .pnm .ppm .tga .tif .tiff .webp".split()  # noqa: SIM905
)
MOST_PIXELS = 178_000_000

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Pillow knows more formats, of which EPS is a program that it would hand to Ghostscript.
_FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "PPM", "AVIF", "JPEG2000", "TGA"]
# What Pillow's decoders raise for a damaged file.
_DAMAGE = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    TypeError,
    LookupError,
    OverflowError,
    struct.error,
)

with contextlib.suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()
    _FORMATS.insert(-1, "HEIF")


@dataclass(frozen=True)
class Decoding:
    """How the values in a file become sRGB."""

    as_stored: bool = False  # take them as sRGB, whatever colour space the file states
    bits: int | None = None  # how many of a 16-bit file's bits are in use

    def __post_init__(self) -> None:
        if self.bits is not None and (not isinstance(self.bits, int) or not 8 <= self.bits <= 16):
            raise InputError(f"bits must be a whole number from 8 to 16, not {self.bits!r}")


USUAL_DECODING = Decoding()


def upright(image: Image.Image) -> Image.Image:
    image.load()
    turn = _TURNS.get(orientation(image))
    return image if turn is None else image.transpose(turn)


def _deep_values(image: Image.Image, lower: Image.Image | None, name: str) -> np.ndarray:
    """Whole numbers (H, W, 3) of up to 16 bits."""
    values = np.asarray(image)
    if lower is not None:
        return values[..., :3].astype(np.uint16) << 8 | np.asarray(lower)[..., :3]
    if image.mode == "F":
        if not (values.min() >= 0 and values.max() <= 1):
            raise InputError(f"{name}: its values run from {values.min():g} to {values.max():g}, outside 0 to 1")
        values = (values * 65535 + 0.5).astype(np.uint16)
    return np.broadcast_to(values[..., None], (*values.shape, 3))


def _from_deep(values: np.ndarray, white: int, space: object, is_grey: bool) -> Image.Image:
    """A space that is stated by numbers is applied before rounding, since linear light needs the extra bits."""
    if isinstance(space, ColorSpace):
        return Image.fromarray(space.to_srgb(values, white))
    levels = (np.arange(white + 1) * (255 / white) + 0.5).astype(np.uint8)
    return Image.fromarray(levels[values[..., 0] if is_grey else values])


def _from_eight_bits(image: Image.Image, space: object) -> Image.Image:
    """In the mode that a profile would be for: grey, RGB or CMYK."""
    mode = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.mode != mode:
        image = (image.convert("RGBA") if image.has_transparency_data else image).convert(mode)
    if isinstance(space, ColorSpace):
        return Image.fromarray(space.to_srgb(np.asarray(image.convert("RGB")), 255))
    return image


def _stretched(alpha: Image.Image, white: int) -> Image.Image:
    """The upper bytes of an opacity that may use as few bits as the colours do."""
    opaque = white >> 8
    levels = np.asarray(alpha)
    if levels.max() > opaque:
        return alpha
    return Image.fromarray((levels.astype(int) * 255 // opaque if opaque else levels + 255).astype(np.uint8))


def to_srgb(
    image: Image.Image,
    name: str = "the picture",
    decoding: Decoding = USUAL_DECODING,
    stream: IO[bytes] | None = None,
) -> Image.Image:
    """Apply the orientation and the colour space, and lay what is transparent over white.

    `stream` is the picture's file, if it is open. It says more than Pillow hands on.
    """
    given = image
    is_wide_color = stream is not None and depth.prepare_wide_color(image)
    image = upright(image)
    space = None if decoding.as_stored else stated_space(given, stream, name)
    if isinstance(space, ColorSpace) and (space.is_srgb() or image.mode in ("CMYK", "LAB")):
        space = None
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None

    lower = None
    if is_wide_color and stream and (decoding.bits or isinstance(space, ColorSpace) or depth.may_use_few_bits(image)):
        lower = upright(depth.lower_bytes(stream, name))
    if lower is not None or image.mode.startswith(("I", "F")):
        values = _deep_values(image, lower, name)
        bits = 16 if image.mode == "F" else decoding.bits
        white = depth.white_of(values, bits, depth.stated_white(given, stream), name)
        image = _from_deep(values, white, space, is_grey=lower is None)
        alpha = None if alpha is None else _stretched(alpha, white)
    else:
        image = _from_eight_bits(image, space)

    if isinstance(space, bytes) and (transform := profile_transform(space, image.mode)):
        image = transform.apply(image)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is not None:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    if image is not given:
        image.info = {}  # so that nothing is applied twice
    return image


def _why_unreadable(start: bytes) -> str:
    if not start:
        return "the file is empty"
    if start[4:8] == b"ftyp" and start[8:12] in (b"heic", b"heix", b"mif1", b"hevc"):
        return "it is a HEIC picture, which is damaged or needs the decoder in hueproof's 'heif' extra"
    if start[:2] in (b"II", b"MM"):
        return "it is a damaged TIFF, or one with floating-point colour samples; save it with 8 or 16 bits"
    if start.lstrip().startswith(b"<"):
        return "it holds HTML or XML, not a picture"
    return "it is not a picture in a known format"


@contextlib.contextmanager
def _opened(source: Path | bytes, name: str) -> Iterator[tuple[Image.Image, IO[bytes]]]:
    try:
        if isinstance(source, Path) and source.is_fifo():
            raise InputError(f"{name}: it is a pipe, not a file")
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as stream:
            try:
                image = Image.open(stream, formats=_FORMATS)
            except UnidentifiedImageError:
                stream.seek(0)
                raise InputError(f"{name}: {_why_unreadable(stream.read(64))}") from None
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            yield image, stream
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{name}: it has more than {MOST_PIXELS // 10**6} megapixels, which is the limit") from None
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or f"the picture is damaged or cut short ({error})"
        raise InputError(f"{name}: {cause}") from None


@contextlib.contextmanager
def opened(source: Path | bytes, name: str) -> Iterator[Image.Image]:
    """The picture with only its header read. Whatever goes wrong inside the block is reported with its name."""
    with _opened(source, name) as (image, _):
        yield image


def upright_size(source: Path | bytes, name: str) -> tuple[int, int]:
    """Width and height as the picture is shown."""
    with _opened(source, name) as (image, stream):
        if image.format == "PNG" and has_late_metadata(stream):
            image.load()
        is_on_its_side = image.format != "TIFF" and orientation(image) > 4  # Pillow turns a TIFF by itself
        return image.size[::-1] if is_on_its_side else image.size


def decode(
    source: Path | bytes, name: str, at_least: int | None = None, decoding: Decoding = USUAL_DECODING
) -> Image.Image:
    """`at_least` lets a JPEG be decoded at a fraction of its size, with sides of no fewer pixels."""
    with _opened(source, name) as (image, stream):
        if at_least:
            image.draft(None, (at_least, at_least))
        return to_srgb(image, name, decoding, stream)


def to_float(pixels: np.ndarray | Tensor) -> Tensor:
    """Bytes (..., H, W, 3) as contiguous float sRGB (..., 3, H, W)."""
    return torch.as_tensor(pixels).movedim(-1, -3).contiguous().float().div_(255)


def to_bytes(images: Tensor) -> np.ndarray:
    """Float sRGB (..., 3, H, W) as bytes (..., H, W, 3)."""
    return (images.detach() * 255).round().clamp(0, 255).byte().movedim(-3, -1).contiguous().cpu().numpy()


def read_image(path: PathLike, *, as_stored: bool = False, bits: int | None = None) -> Tensor:
    """Read a picture as float sRGB in [0, 1], shaped (3, H, W).

    The orientation and the colour space that the file states are applied, and transparency is laid over white. A file
    that cannot be read whole raises `InputError`.

    Args:
        path: The picture's file.
        as_stored: Take the values in the file as sRGB, whatever colour space it states.
        bits: How many bits of a 16-bit picture are in use.
    """
    picture = decode(Path(path).expanduser(), str(path), decoding=Decoding(as_stored=as_stored, bits=bits))
    return to_float(np.array(picture))
