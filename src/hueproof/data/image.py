"""Reading one picture, however it was saved, as upright 8-bit sRGB."""

import contextlib
import functools
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError
from torch import Tensor

from hueproof.errors import InputError
from hueproof.files import PathLike

SUFFIXES = frozenset(
    ".avif .bmp .gif .heic .heif .jfif .jp2 .jpe .jpeg .jpg .mpo .pbm .pgm .png .pnm .ppm .tga .tif .tiff .webp".split()  # noqa: SIM905
)
MOST_PIXELS = 178_000_000

with contextlib.suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()


@dataclass(frozen=True)
class Decoding:
    """How the values in a file become sRGB."""

    as_stored: bool = False  # take them as sRGB, whatever colour space the file states
    bits: int | None = None  # how many of a 16-bit file's bits are in use


USUAL_DECODING = Decoding()


@functools.lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is sRGB already, and for one that viewers ignore too: damaged, or for other channels."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        intent, flags = ImageCms.Intent.RELATIVE_COLORIMETRIC, ImageCms.Flags.BLACKPOINTCOMPENSATION
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB", intent, flags=flags)
    except (OSError, ImageCms.PyCMSError):
        return None
    if mode == "RGB":
        probe = (np.indices((6, 6, 6)).reshape(3, 1, -1).T * 51).astype(np.uint8)
        if np.abs(np.asarray(transform.apply(Image.fromarray(probe))).astype(int) - probe).max() <= 1:
            return None
    return transform


def _to_eight_bits(image: Image.Image, name: str) -> Image.Image:
    values, top = np.asarray(image, np.float32), 1 if image.mode == "F" else 65535
    if not (values.min() >= 0 and values.max() <= top):
        raise InputError(f"{name}: its values run from {values.min():g} to {values.max():g}, outside 0 to {top}")
    return Image.fromarray((values * (255 / top) + 0.5).astype(np.uint8))


def _orientation(image: Image.Image) -> int:
    tag = image.getexif().get(0x0112)
    return tag if isinstance(tag, int) and 1 <= tag <= 8 else 1


def upright(image: Image.Image) -> Image.Image:
    image.load()
    return ImageOps.exif_transpose(image) if _orientation(image) != 1 else image


def to_srgb(image: Image.Image, name: str = "the picture", decoding: Decoding = USUAL_DECODING) -> Image.Image:
    """Apply the orientation and the colour profile, and lay what is transparent over white."""
    image = upright(image)
    profile = None if decoding.as_stored else image.info.get("icc_profile")
    if image.mode == "F" or image.mode.startswith("I"):
        image = _to_eight_bits(image, name)
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    mode = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.mode != mode:
        image = (image if alpha is None else image.convert("RGBA")).convert(mode)
    if profile and (transform := _to_srgb(profile, mode)):
        image = transform.apply(image)
    elif mode != "RGB":
        image = image.convert("RGB")
    return image if alpha is None else Image.composite(image, Image.new("RGB", image.size, "white"), alpha)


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
def opened(source: Path | bytes, name: str) -> Iterator[Image.Image]:
    """The picture with only its header read. Whatever goes wrong inside the block is reported with its name."""
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as stream:
            try:
                image = Image.open(stream)
            except UnidentifiedImageError:
                stream.seek(0)
                raise InputError(f"{name}: {_why_unreadable(stream.read(64))}") from None
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{name}: it has more than {MOST_PIXELS // 10**6} megapixels, which is the limit") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or f"the picture is damaged or cut short ({error})"
        raise InputError(f"{name}: {cause}") from None


def upright_size(source: Path | bytes, name: str) -> tuple[int, int]:
    """Width and height as the picture is shown."""
    with opened(source, name) as image:
        # For a PNG file, getexif would decode every pixel in search of a late tag.
        tagged = image.format != "PNG" or "exif" in image.info
        return image.size[::-1] if tagged and image.format != "TIFF" and _orientation(image) > 4 else image.size


def decode(
    source: Path | bytes, name: str, at_least: int | None = None, decoding: Decoding = USUAL_DECODING
) -> Image.Image:
    """`at_least` lets a JPEG be decoded at a fraction of its size, with sides of no fewer pixels."""
    with opened(source, name) as image:
        if at_least:
            image.draft(None, (at_least, at_least))
        return to_srgb(image, name, decoding)


def to_float(pixels: np.ndarray | Tensor) -> Tensor:
    """Bytes (..., H, W, 3) as contiguous float sRGB (..., 3, H, W)."""
    return torch.as_tensor(pixels).movedim(-1, -3).contiguous().float().div_(255)


def to_bytes(images: Tensor) -> np.ndarray:
    """Float sRGB (..., 3, H, W) as bytes (..., H, W, 3)."""
    return (images.detach() * 255).round().clamp(0, 255).byte().movedim(-3, -1).contiguous().cpu().numpy()


def read_image(path: PathLike) -> Tensor:
    """Read a picture as float sRGB in [0, 1], shaped (3, H, W).

    Orientation tags and colour profiles are applied, and transparency is laid over white. A file that cannot be read
    whole raises `InputError`.
    """
    return to_float(np.array(decode(Path(path).expanduser(), str(path))))
