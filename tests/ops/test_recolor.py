import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hueproof.color import CAMERA
from hueproof.ops.recolor import apply_color_map
from hueproof.transforms import Macenko

EVERYTHING = {"white-balance": 120.0, "low-light": -2.0, "tone": 0.5, "channel-mix": -0.2, "noise-seed": 8190}
LAYOUTS = {
    "bytes, interleaved": (torch.uint8, torch.channels_last),
    "floats, apart": (torch.float32, torch.contiguous_format),
}


def color_map(images):
    generator = torch.Generator().manual_seed(0)
    curves = torch.rand(3, 256, generator=generator).cumsum(1) / 128
    return apply_color_map(images, curves, torch.rand(3, 4, generator=generator) - 0.3)


OPERATIONS = {
    "camera": lambda images: CAMERA.apply(images, EVERYTHING),
    "stains": lambda images: CAMERA.apply(images, {"eosin": 0.6, "haematoxylin-hue": -20.0}),
    "jpeg": lambda images: CAMERA.apply(images, {"jpeg": torch.tensor([55.0, 0.0])}),
    "colour map": color_map,
}


def by_reference(operation, images):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HUEPROOF_COMPILE", "0")
        return operation(images)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
@pytest.mark.parametrize(("dtype", "layout"), LAYOUTS.values(), ids=LAYOUTS)
@given(height=st.integers(2, 70), width=st.integers(1, 100))
def test_compiled_loops_equal_the_reference(operation, dtype, layout, height, width):
    levels = torch.randint(256, (2, 3, height, width), generator=torch.Generator().manual_seed(width))
    white = 255 if dtype == torch.uint8 else 1
    images = (levels * white / 255).to(dtype, memory_format=layout)
    found = operation(images)
    assert found.dtype == dtype
    assert found.is_contiguous(memory_format=layout)
    assert 0 <= found.min() <= found.max() <= white
    levels_apart = (found.float() - by_reference(operation, images).float()).abs() * (255 / white)
    # JPEG may round one block's frequency the other way.
    assert levels_apart.mean() < 0.05
    assert (levels_apart > (1 if dtype == torch.uint8 else 0.03)).float().mean() < 0.02


@pytest.mark.parametrize("operation", [color_map, OPERATIONS["camera"]])
def test_other_layouts_give_the_same_pixels(operation):
    images = torch.rand(2, 3, 150, 131)
    expected = operation(images)
    assert torch.equal(operation(images.contiguous(memory_format=torch.channels_last)), expected)
    assert torch.equal(operation(images.repeat_interleave(2, dim=3)[..., ::2]), expected)


def test_a_colour_map_keeps_nan_to_its_own_pixel():
    images = torch.rand(3, 4, 20) * 3 - 1
    images[1, 2, 3] = torch.nan
    torch.testing.assert_close(color_map(images), by_reference(color_map, images), equal_nan=True)
    assert color_map(images).isnan().sum() == 3


def test_threads_share_pictures_without_sharing_scratch():
    tissue_like = torch.randint(40, 200, (3, 3, 110, 105), dtype=torch.uint8)
    threads = torch.get_num_threads()
    results = []
    try:
        for count in (1, 2):
            torch.set_num_threads(count)
            results.append([CAMERA.apply(tissue_like, {"jpeg": 50.0, **EVERYTHING}), Macenko()(tissue_like)])
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(*results, atol=0, rtol=0)
    assert not torch.equal(results[0][1], tissue_like)
