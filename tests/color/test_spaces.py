import colorsys

import numpy as np
import pytest
import skimage.color
import torch

from hueproof import InputError, color

SPACES = ["linear", "hsv", "hsl", "lab", "oklab"]


def there_and_back(space):
    return getattr(color, f"rgb_to_{space}"), getattr(color, f"{space}_to_rgb")


def awkward_colours():
    corners = torch.cartesian_prod(*[torch.tensor([0.0, 1e-7, 0.04045, 0.5, 1.0])] * 3)
    return torch.cat([corners, torch.rand(302, 3)]).T.reshape(3, 7, 61)


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-4), (torch.float64, 1e-7)])
def test_round_trip(space, dtype, tolerance):
    there, back = there_and_back(space)
    images = awkward_colours().to(dtype)
    torch.testing.assert_close(back(there(images)), images, atol=tolerance, rtol=0)


@pytest.mark.parametrize("space", SPACES)
def test_compiled_and_differentiable_paths_agree(space):
    there, _ = there_and_back(space)
    images = torch.rand(2, 5, 3, 41, 37)[..., 1:, ::2]
    torch.testing.assert_close(there(images), there(images.clone().requires_grad_()), atol=3e-4, rtol=1e-5)


@pytest.mark.parametrize("space", SPACES)
def test_gradients_are_right_and_finite_on_grey_and_black(space):
    there, back = there_and_back(space)
    images = awkward_colours().requires_grad_()
    converted = there(images)
    assert all(
        gradient.isfinite().all() for gradient in torch.autograd.grad(back(converted).sum(), [images, converted])
    )
    assert torch.autograd.gradcheck(there, (0.1 + 0.8 * torch.rand(3, 2, 3, dtype=torch.float64)).requires_grad_())


@pytest.mark.parametrize("space", SPACES)
def test_dtypes_and_shapes(space):
    there, _ = there_and_back(space)
    assert there(torch.rand(3, 4, 4).bfloat16()).dtype == torch.bfloat16
    assert there(torch.rand(0, 3, 4, 4)).shape == (0, 3, 4, 4)
    for wrong in (torch.rand(4, 4, 3), torch.zeros(3, 4, 4, dtype=torch.uint8)):
        with pytest.raises(InputError):
            there(wrong)


def test_hsv_and_hsl_equal_colorsys():
    images = torch.rand(3, 1, 200)
    pixels = images[:, 0].T.tolist()
    hsv = np.array([colorsys.rgb_to_hsv(*pixel) for pixel in pixels]) * [360, 1, 1]
    hsl = np.array([colorsys.rgb_to_hls(*pixel) for pixel in pixels])[:, [0, 2, 1]] * [360, 1, 1]
    np.testing.assert_allclose(color.rgb_to_hsv(images)[:, 0].T, hsv, atol=1e-4)
    np.testing.assert_allclose(color.rgb_to_hsl(images)[:, 0].T, hsl, atol=1e-4)


def test_lab_equals_scikit_image_and_grey_has_no_chroma():
    images = awkward_colours()
    np.testing.assert_allclose(
        color.rgb_to_lab(images), skimage.color.rgb2lab(images.numpy(), channel_axis=0), atol=0.02
    )
    assert color.rgb_to_lab(torch.rand(1, 9, 9).expand(3, -1, -1))[1:].abs().max() < 1e-3


def test_oklab_of_the_primaries_and_white():
    expected = [[0.62796, 0.22486, 0.12585], [0.86644, -0.23389, 0.17950], [0.45201, -0.03246, -0.31153], [1, 0, 0]]
    colours = torch.cat([torch.eye(3), torch.ones(1, 3)]).view(4, 3, 1, 1)
    np.testing.assert_allclose(color.rgb_to_oklab(colours).view(4, 3), expected, atol=1e-4)
