"""What a picture file says about itself, read without decoding its pixels."""

import io
import struct
from typing import IO

from PIL import ExifTags, Image

_PNG_START = 8  # bytes of signature
_LONGEST_KEPT = 32  # bytes of a chunk
_METADATA = ("exif", "xmp", "XML:com.adobe.xmp", "Raw profile type exif")
_PNG_METADATA = (b"eXIf", b"iTXt", b"tEXt", b"zTXt")


def _next_chunk(stream: IO[bytes]) -> tuple[bytes, bytes]:
    """A chunk's kind and the start of its content. At the end of the file, the kind is IEND."""
    header = stream.read(8)
    if len(header) < 8:
        return b"IEND", b""
    length, kind = struct.unpack(">I4s", header)
    content = stream.read(min(length, _LONGEST_KEPT))
    stream.seek(length - len(content) + 4, io.SEEK_CUR)
    return kind, content


def png_chunks(stream: IO[bytes]) -> dict[bytes, bytes]:
    """The chunks before the pixels. Pillow drops some that matter, such as cICP and sBIT."""
    stream.seek(_PNG_START)
    chunks: dict[bytes, bytes] = {}
    while (chunk := _next_chunk(stream))[0] not in (b"IDAT", b"IEND"):
        chunks.setdefault(*chunk)
    return chunks


def has_late_metadata(stream: IO[bytes]) -> bool:
    """Whether a PNG file has EXIF or XMP after its pixels, which Pillow finds only by decoding those."""
    png_chunks(stream)
    while (chunk := _next_chunk(stream))[0] != b"IEND":
        if chunk[0] == b"eXIf" or (chunk[0] in _PNG_METADATA and chunk[1].startswith((b"XML:", b"Raw prof", b"exif"))):
            return True
    return False


def exif_of(image: Image.Image) -> Image.Exif:
    """The EXIF tags that have been read so far, with the orientation from XMP if they have none."""
    if image.format != "TIFF" and not any(key in image.info for key in _METADATA):
        return Image.Exif()
    try:
        return Image.Image.getexif(image)  # PNG's own method would decode every pixel in search of a late chunk
    except SyntaxError, ValueError, TypeError, struct.error:  # viewers show a picture whose tags are damaged
        return Image.Exif()


def orientation(image: Image.Image) -> int:
    tag = exif_of(image).get(ExifTags.Base.Orientation)
    return tag if isinstance(tag, int) and 1 <= tag <= 8 else 1
