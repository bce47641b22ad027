import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from torch.utils.flop_counter import FlopCounterMode

from hueproof.ops.resampling import blur, resample_boxes

sides = st.integers(2, 40)


@given(sides, sides, sides)
def test_compiled_crops_equal_grid_sample(height, width, side):
    arguments = torch.randint(256, (3, height, width, 3), dtype=torch.uint8), *(2.4 * torch.rand(2, 3, 2) - 1.2), side
    with FlopCounterMode(display=False):  # which takes the tensor operations
        expected = resample_boxes(*arguments)
    torch.testing.assert_close(resample_boxes(*arguments), expected, atol=2e-5, rtol=0)


@given(st.integers(7, 40), st.integers(7, 40), st.sampled_from([torch.float32, torch.float64]))
def test_blur_equals_scipy(height, width, dtype):
    images = torch.rand(3, 3, height, width, dtype=dtype)
    expected = images.numpy().copy()
    for place, sigma in ((2, 0.3), (0, 2.0)):
        expected[place] = ndimage.gaussian_filter(expected[place], sigma, mode="mirror", radius=5, axes=(1, 2))
    blur(images, torch.tensor([2, 0]), torch.tensor([0.3, 2.0]), 2.0)
    np.testing.assert_allclose(images, expected, atol=1e-5)
