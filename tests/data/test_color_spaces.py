import io
import struct

import cv2
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, PngImagePlugin

from hueproof import InputError, load_data, read_image
from hueproof.data.image import decode, upright_size

STORED = (180, 70, 60)
ADOBE_RGB = (207, 68, 57)
DISPLAY_P3 = (195, 60, 53)
LINEAR = (219, 143, 133)
P3_POINTS = (0.3127, 0.3290, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060)


def flat():
    return Image.new("RGB", (16, 16), STORED)


def pixel(path, **options):
    return (read_image(path, **options)[:, 0, 0] * 255).round().tolist()


def chunks(**contents):
    info = PngImagePlugin.PngInfo()
    for kind, content in contents.items():
        info.add(kind.encode(), content)
    return info


def fixed(*numbers):
    return b"".join(struct.pack(">I", round(number * 100_000)) for number in numbers)


def camera_tags(space, index):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: space, ExifTags.IFD.Interop: {1: index}}
    return exif.tobytes()


def swapping_profile():
    """sRGB with its red and green primaries exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"____").replace(b"gXYZ", b"rXYZ").replace(b"____", b"gXYZ")


@pytest.mark.parametrize(
    ("name", "saving", "expected"),
    [
        ("a.jpg", {"exif": camera_tags(65535, "R03"), "quality": 100}, ADOBE_RGB),
        ("a.jpg", {"exif": camera_tags(2, "R98"), "quality": 100}, ADOBE_RGB),
        ("a.jpg", {"exif": camera_tags(1, "R03"), "quality": 100}, STORED),
        ("a.jpg", {"xmp": b'<x photoshop:ICCProfile="Adobe RGB (1998)"/>', "quality": 100}, ADOBE_RGB),
        ("a.webp", {"exif": camera_tags(65535, "R03"), "lossless": True}, ADOBE_RGB),
        ("a.png", {"pnginfo": chunks(cICP=bytes([12, 13, 0, 1]))}, DISPLAY_P3),
        ("a.png", {"pnginfo": chunks(cICP=bytes([1, 13, 0, 1])), "icc_profile": swapping_profile()}, STORED),
        ("a.png", {"pnginfo": chunks(cICP=bytes([1, 13, 0, 0]))}, (191, 63, 51)),
        ("a.png", {"pnginfo": chunks(cHRM=fixed(*P3_POINTS))}, DISPLAY_P3),
        ("a.png", {"pnginfo": chunks(cHRM=fixed(*[0] * 8))}, STORED),
        ("a.png", {"pnginfo": chunks(gAMA=fixed(1))}, LINEAR),
        ("a.png", {"pnginfo": chunks(gAMA=fixed(0.45455))}, STORED),
        ("a.png", {"pnginfo": chunks(gAMA=fixed(1), sRGB=b"\0")}, STORED),
        ("a.png", {"icc_profile": swapping_profile()}, (70, 180, 60)),
        ("a.tif", {"tiffinfo": {318: P3_POINTS[:2], 319: P3_POINTS[2:]}}, DISPLAY_P3),
    ],
    ids=range(15),
)
def test_each_way_to_state_a_colour_space(tmp_path, name, saving, expected):
    flat().save(tmp_path / name, **saving)
    assert pixel(tmp_path / name) == pytest.approx(expected, abs=2 if name == "a.jpg" else 0.5)
    assert pixel(tmp_path / name, as_stored=True) == pytest.approx(STORED, abs=1)


def test_code_points_in_heic_and_avif(tmp_path):
    codes = {"color_primaries": 12, "transfer_characteristic": 13, "matrix_coefficients": 6}
    pillow_heif.from_pillow(flat()).save(tmp_path / "a.heic", quality=-1, chroma=444, **codes)
    flat().save(avif := io.BytesIO(), "AVIF", quality=100)
    assert b"colrnclx\0\1" in avif.getvalue()
    (tmp_path / "a.avif").write_bytes(avif.getvalue().replace(b"colrnclx\0\1", b"colrnclx\0\x0c"))
    assert pixel(tmp_path / "a.heic") == pytest.approx(DISPLAY_P3, abs=2)
    assert pixel(tmp_path / "a.avif") == pytest.approx(DISPLAY_P3, abs=2)


def test_a_profile_in_a_bmp_file(tmp_path):
    profile = swapping_profile()
    pixels = bytes(STORED[::-1]) + b"\0"
    header = struct.pack("<IiiHH40x4s52xII4x", 124, 1, 1, 1, 24, b"DEBM", 128, len(profile))
    (tmp_path / "a.bmp").write_bytes(b"BM" + struct.pack("<I4xI", 0, 138) + header + pixels + profile)
    assert pixel(tmp_path / "a.bmp") == pytest.approx((70, 180, 60), abs=1)


def test_high_dynamic_range_is_refused_by_name(tmp_path):
    flat().save(tmp_path / "a.png", pnginfo=chunks(cICP=bytes([9, 16, 0, 1])))
    with pytest.raises(InputError, match=r"PQ.*--as-stored"):
        read_image(tmp_path / "a.png")


WRITERS = {
    "plain.tif": lambda path, values: tifffile.imwrite(path, values),
    "big-endian.tif": lambda path, values: tifffile.imwrite(path, values, byteorder=">"),
    "deflated.tif": lambda path, values: tifffile.imwrite(path, values, compression="zlib", predictor=True),
    "planes.tif": lambda path, values: tifffile.imwrite(
        path, values.transpose(2, 0, 1), planarconfig="separate", photometric="rgb"
    ),
    "lzw.tif": lambda path, values: cv2.imwrite(path, values[..., ::-1]),
    "a.png": lambda path, values: cv2.imwrite(path, values[..., ::-1]),
    "a.ppm": lambda path, values: cv2.imwrite(path, values[..., ::-1]),
}


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("name", WRITERS)
def test_fewer_bits_than_the_file_holds(tmp_path, name, bits):
    values = np.random.default_rng(0).integers(0, 2**bits, (5, 7, 3), np.uint16)
    WRITERS[name](tmp_path / name, values)
    with pytest.raises(InputError, match=f"--bits {bits}"):
        read_image(tmp_path / name)
    found = read_image(tmp_path / name, bits=bits).permute(1, 2, 0).numpy()
    assert np.abs(found - values / (2**bits - 1)).max() < 0.501 / 255
    with pytest.raises(InputError, match="outside 0 to 255"):
        read_image(tmp_path / name, bits=8)
    WRITERS[name](tmp_path / name, values << (16 - bits))
    assert np.abs(read_image(tmp_path / name).permute(1, 2, 0).numpy() - values / 2**bits).max() < 1 / 255


@pytest.mark.parametrize("opaque", [4095, 65535])
def test_twelve_bits_with_opacity(tmp_path, opaque):
    cv2.imwrite(tmp_path / "a.png", np.array([[[0, 819, 4095, opaque], [0, 0, 0, 0]]], np.uint16))
    assert (read_image(tmp_path / "a.png", bits=12)[:, 0].T * 255).round().tolist() == [[255, 51, 0], [255] * 3]


def test_a_stated_bit_depth_needs_no_option(tmp_path):
    grey = Image.fromarray(np.full((2, 2), 819, np.uint16))
    grey.save(tmp_path / "a.png", pnginfo=chunks(sBIT=bytes([12])))
    grey.save(tmp_path / "a.tif", tiffinfo={281: 4095})
    assert pixel(tmp_path / "a.png") == pixel(tmp_path / "a.tif") == [51] * 3


def test_the_options_reach_the_pictures_of_a_data_set(tmp_path):
    Image.fromarray(np.full((2, 2), 819, np.uint16)).save(tmp_path / "a.png", pnginfo=chunks(gAMA=fixed(1)))
    data = load_data(tmp_path, bits=12, as_stored=True)
    assert list(data.whole().sample(1).map(lambda _, image: image.getpixel((0, 0)))) == [(51, 51, 51)]
    assert data.read_options == {"bits": 12, "as_stored": True}


@pytest.mark.parametrize("form", ["xmp", "late xmp", "late exif"])
def test_size_and_pixels_agree_on_the_orientation_of_a_png(form):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    xmp = b'XML:com.adobe.xmp\0\0\0\0\0<x tiff:Orientation="6"/>'
    Image.new("RGB", (6, 4)).save(plain := io.BytesIO(), "PNG")
    PngImagePlugin.putchunk(
        chunk := io.BytesIO(), *((b"iTXt", xmp) if "xmp" in form else (b"eXIf", exif.tobytes()[6:]))
    )
    place = -12 if "late" in form else 33
    content = plain.getvalue()[:place] + chunk.getvalue() + plain.getvalue()[place:]
    assert upright_size(content, "a") == decode(content, "a").size == (4, 6)
