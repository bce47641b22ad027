import csv
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from hueproof import InputError, read_image


def test_every_image_form(real_data):
    forms = real_data.parent / "image-forms"
    rows = list(csv.DictReader((forms / "expected.csv").read_text(encoding="utf-8").splitlines()))
    assert len(rows) > 30
    for row in rows:
        if row["expected"] == "refusal" or row["file"] == "float32.tif":
            with pytest.raises(InputError, match=row["file"]):
                read_image(forms / row["file"])
            continue
        expected = np.asarray(Image.open(forms / row["expected"]).convert("RGB"))
        found = (read_image(forms / row["file"]) * 255).round().permute(1, 2, 0).numpy()
        assert np.abs(found - expected).mean() <= float(row["tolerance"]), row["file"]


def test_orientation_transparency_and_sixteen_bits(tmp_path):
    pixels, exif = np.array([[[255, 0, 0, 255], [0, 0, 0, 0]]], np.uint8), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pixels).save(tmp_path / "a.png", exif=exif)
    assert read_image(tmp_path / "a.png").permute(1, 2, 0).tolist() == [[[1, 0, 0]], [[1, 1, 1]]]
    Image.fromarray(np.array([[0, 13107, 65535]], np.uint16)).save(tmp_path / "b.png")
    assert read_image(tmp_path / "b.png")[1, 0].tolist() == pytest.approx([0, 0.2, 1])


def test_an_enormous_picture_is_refused_from_its_header(tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 60000, 60000, 8, 2, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    with pytest.raises(InputError, match=r"huge\.png.*megapixels"):
        read_image(tmp_path / "huge.png")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"none\.png: No such file"):
        read_image(tmp_path / "none.png")
