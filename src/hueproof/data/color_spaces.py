"""The colour space that a picture file states, and the way from there to sRGB."""

import functools
import io
import re
import struct
from dataclasses import dataclass
from typing import IO

import numpy as np
import torch
from PIL import ExifTags, Image, ImageCms

from hueproof.color import linear_to_rgb, rgb_to_linear
from hueproof.data.headers import exif_of, png_chunks
from hueproof.errors import InputError

Chromaticities = tuple[float, ...]  # x and y of white, red, green and blue

_D65 = (0.3127, 0.3290)
_SRGB = (*_D65, 0.64, 0.33, 0.30, 0.60, 0.15, 0.06)
_P3 = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
_SMPTE_C = (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070)

# The code points of ITU-T H.273, which PNG's cICP and the nclx box of HEIC and AVIF use. Code 2 is "not stated".
_PRIMARIES = {
    0: _SRGB,
    1: _SRGB,
    2: _SRGB,
    4: (0.310, 0.316, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    6: _SMPTE_C,
    7: _SMPTE_C,
    8: (0.310, 0.316, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
    22: (*_D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077),
}
# Video's curves say how a camera encodes, and such pictures are made to be shown on an sRGB screen as they are.
_GAMMAS: dict[int, float | None] = dict.fromkeys((0, 1, 2, 6, 7, 11, 12, 13, 14, 15)) | {4: 2.2, 5: 2.8, 8: 1, 17: 2.6}
_HDR_CURVES = {16: "PQ", 18: "HLG"}

_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_STEPS = 65535  # of linear light, in the table that encodes it
_ROWS = 256  # converted at a time, so that a large picture needs little more memory
_HEADER = 1 << 16  # bytes in which a container describes its picture


def _to_cones(chromaticities: Chromaticities) -> np.ndarray:
    """From linear RGB to Bradford's cone responses, relative to those of the white."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    xyz = np.stack([x, y, 1 - x - y])
    white = xyz[:, 0]
    primaries = xyz[:, 1:] * np.linalg.solve(xyz[:, 1:], white)
    return _BRADFORD @ primaries / (_BRADFORD @ white)[:, None]


def _greys(highest: int) -> torch.Tensor:
    """Every level from black to white, as a picture (3, 1, highest + 1)."""
    return torch.linspace(0, 1, highest + 1, dtype=torch.float64, device="cpu").repeat(3, 1, 1)


@functools.cache
def _srgb_levels() -> np.ndarray:
    return (linear_to_rgb(_greys(_STEPS))[0, 0] * 255).round().byte().numpy()


@dataclass(frozen=True)
class ColorSpace:
    """An RGB space that is stated by numbers."""

    chromaticities: Chromaticities = _SRGB
    gamma: float | None = None  # None is the curve of sRGB
    is_narrow: bool = False  # black is 16 and white is 235, as in video

    def is_srgb(self) -> bool:
        has_primaries = np.allclose(self.chromaticities, _SRGB, atol=0.002)
        # Programs write a gamma of 2.2 to mean sRGB, since the PNG standard tells them to.
        return has_primaries and not self.is_narrow and (self.gamma is None or abs(self.gamma - 2.2) < 0.03)

    def to_srgb(self, values: np.ndarray, white: int) -> np.ndarray:
        """Whole numbers (H, W, 3) from 0 to `white`, as sRGB bytes. Colours that sRGB lacks are clipped."""
        levels = _greys(white)
        if self.is_narrow:
            levels = ((levels * 255 - 16) / 219).clamp(0, 1)
        light = (rgb_to_linear(levels) if self.gamma is None else levels**self.gamma)[0, 0].float().numpy()
        matrix = np.linalg.solve(_to_cones(_SRGB), _to_cones(self.chromaticities)).T.astype(np.float32)
        result = np.empty(values.shape, np.uint8)
        for top in range(0, len(values), _ROWS):
            linear = (light[values[top : top + _ROWS]] @ matrix).clip(0, 1)
            result[top : top + _ROWS] = _srgb_levels()[(linear * _STEPS + 0.5).astype(np.uint16)]
        return result


_ADOBE_RGB = ColorSpace((*_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06), 563 / 256)
_NAMED = {
    b"Adobe RGB": _ADOBE_RGB,
    b"Display P3": ColorSpace(_PRIMARIES[12]),
    b"ProPhoto": ColorSpace((0.3457, 0.3585, 0.7347, 0.2653, 0.1596, 0.8404, 0.0366, 0.0001), 1.8),
}


@functools.lru_cache(maxsize=16)
def profile_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that is sRGB already, and for one that viewers ignore too: damaged, or for other channels."""
    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            inMode=mode,
            outMode="RGB",
            renderingIntent=ImageCms.Intent.RELATIVE_COLORIMETRIC,
            flags=ImageCms.Flags.BLACKPOINTCOMPENSATION,
        )
    except OSError, ImageCms.PyCMSError:
        return None
    if mode == "RGB":
        probe = (np.indices((6, 6, 6)).reshape(3, 1, -1).T * 51).astype(np.uint8)
        if np.abs(np.asarray(transform.apply(Image.fromarray(probe))).astype(int) - probe).max() <= 1:
            return None
    return transform


def _coded(primaries: int, curve: int, name: str, is_narrow: bool = False) -> ColorSpace:
    if primaries not in _PRIMARIES or curve not in _GAMMAS:
        what = f"high dynamic range ({_HDR_CURVES[curve]})" if curve in _HDR_CURVES else f"code {primaries}/{curve}"
        raise InputError(
            f"{name}: its colour space, {what}, has no one rendering in sRGB; convert it, or give --as-stored"
        )
    return ColorSpace(_PRIMARIES[primaries], _GAMMAS[curve], is_narrow)


def _measured(chromaticities: object, gamma: object) -> ColorSpace | None:
    """A space from a file's own numbers. Viewers ignore those that are impossible, such as zeros."""
    try:
        points = tuple(map(float, chromaticities or _SRGB))  # type: ignore[call-overload]
        exponent = None if gamma is None else float(gamma)  # type: ignore[arg-type]
        with np.errstate(all="ignore"):
            is_possible = min(points) >= 0 and max(points) <= 1 and np.linalg.cond(_to_cones(points)) < 1000
    except TypeError, ValueError, ZeroDivisionError:
        return None
    return ColorSpace(points, exponent) if is_possible and (exponent is None or 0.1 <= exponent <= 10) else None


def _in_exif(image: Image.Image) -> ColorSpace | None:
    exif = exif_of(image)
    details = exif.get_ifd(ExifTags.IFD.Exif) if ExifTags.IFD.Exif in exif else {}
    code = details.get(ExifTags.Base.ColorSpace)
    if code == 1:  # sRGB; an editor that converts a picture sets this, and leaves the camera's other tags
        return None
    interop = exif.get_ifd(ExifTags.IFD.Interop) if ExifTags.IFD.Interop in details else {}
    if code == 2 or interop.get(ExifTags.Interop.InteropIndex) == "R03":
        return _ADOBE_RGB
    white = exif.get(ExifTags.Base.WhitePoint, _D65)
    primaries = exif.get(ExifTags.Base.PrimaryChromaticities)
    if isinstance(primaries, tuple) and isinstance(white, tuple):
        return _measured(white + primaries, details.get(ExifTags.Base.Gamma))
    xmp = image.info.get("xmp")
    named = re.search(rb"photoshop:ICCProfile(?:=[\"']|>)([^\"'<]*)", xmp) if isinstance(xmp, bytes) else None
    return next((space for words, space in _NAMED.items() if named and named[1].startswith(words)), None)


def _unread_profile(image: Image.Image, stream: IO[bytes]) -> bytes | None:
    """The ICC profile in a BMP or JPEG 2000 file, which Pillow does not hand on."""
    stream.seek(0)
    header = stream.read(_HEADER)
    if image.format == "BMP" and header[70:74] == b"DEBM" and len(header) > 134:
        start, size = struct.unpack("<II", header[126:134])
        stream.seek(14 + start)
        return stream.read(min(size, 1 << 24))
    box = re.search(rb"(.{4})colr[\2\3]..", header, re.S) if image.format == "JPEG2000" else None
    return header[box.end() : box.start() + int.from_bytes(box[1])] if box else None


def _code_points(image: Image.Image, stream: IO[bytes] | None) -> tuple[int, int] | None:
    if nclx := image.info.get("nclx_profile"):
        return nclx["color_primaries"], nclx["transfer_characteristics"]
    if stream is None or image.format != "AVIF":
        return None
    stream.seek(0)
    box = re.search(rb"colrnclx(..)(..)", stream.read(_HEADER), re.S)
    return (int.from_bytes(box[1]), int.from_bytes(box[2])) if box else None


def stated_space(image: Image.Image, stream: IO[bytes] | None, name: str) -> ColorSpace | bytes | None:
    """An ICC profile, a space that is stated in another way, or None. `stream` is the picture's file, if it is open."""
    code = png_chunks(stream).get(b"cICP", b"") if stream is not None and image.format == "PNG" else b""
    if len(code) == 4:  # in PNG it overrides a profile
        return _coded(code[0], code[1], name, is_narrow=not code[3])
    profile = image.info.get("icc_profile")
    if not profile and stream is not None and image.format in ("BMP", "JPEG2000"):
        profile = _unread_profile(image, stream)
    if profile and isinstance(profile, bytes):
        return profile
    if points := _code_points(image, stream):
        return _coded(*points, name)
    if "srgb" in image.info:
        return None
    if "gamma" in image.info or "chromaticity" in image.info:
        encoding = image.info.get("gamma")
        return _measured(
            image.info.get("chromaticity"), 1 / encoding if isinstance(encoding, float) and encoding else None
        )
    return _in_exif(image)
