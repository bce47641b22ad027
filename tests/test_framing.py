import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms

from hueproof import InputError
from hueproof.data import to_float
from hueproof.framing import Framing, divide_rounding

SIDES = st.integers(5, 90)


def smooth_picture(height, width):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8)).resize((width, height))


@given(SIDES, SIDES)
def test_framing_equals_torchvision(height, width):
    image = smooth_picture(height, width)
    expected = np.array(transforms.CenterCrop(21)(transforms.Resize(24)(image)))
    assert np.array_equal(Framing((21, 21), 24).picture(image), expected)


@pytest.mark.parametrize(
    "framing",
    [
        Framing((21, 21), 24),
        Framing((21, 21), 24, round_down=True),
        Framing((21, 21), 18, fill=(0, 0, 0)),
        Framing((20, 27), (24, 30), fit="cover"),
        Framing((20, 27), (22, 30), fit="inside", fill=(10, 120, 250)),
        Framing.squash(20, 27),
    ],
)
@given(SIDES, SIDES)
def test_tensors_are_framed_as_pictures_are(framing, height, width):
    image = smooth_picture(height, width)
    images = to_float(np.array(image))[None]
    expected = images[0] if (height, width) == framing.size else to_float(np.array(framing.picture(image)))
    torch.testing.assert_close(framing.tensor(images)[0], expected, atol=0.01, rtol=0)


@given(st.integers(0, 999), st.integers(1, 8))
def test_division_rounds_as_python_does(numerator, denominator):
    assert divide_rounding(numerator, denominator) == round(numerator / denominator)


def test_a_thin_strip_is_framed_without_resizing_all_of_it():
    strip = Image.new("RGB", (40_000, 2), (9, 99, 199))
    assert np.array_equal(Framing.square(224).picture(strip), np.full((224, 224, 3), (9, 99, 199)))


@pytest.mark.parametrize("size", [(16,), (0, 16), (16, 5000), (16.5, 16)])
def test_bad_sizes_are_refused(size):
    with pytest.raises(InputError, match="size"):
        Framing(size, 16)
