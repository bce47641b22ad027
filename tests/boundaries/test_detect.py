import importlib

import cv2
import numpy as np
import pytest
import skimage.data
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from hueproof import InputError, boundaries
from hueproof.boundaries import banks
from hueproof.boundaries.gradients import chi_square, half_discs
from hueproof.boundaries.maps import SPACES, Clusters, grey_of
from hueproof.data import to_bytes, to_float
from hueproof.reporting.boundaries import write_stages


@pytest.fixture(scope="module")
def photo():
    return to_float(skimage.data.coffee()[::3, ::3].copy())


def test_banks():
    assert [len(make()) for make in banks.BANKS.values()] == [32, 48, 48, 24]
    np.testing.assert_allclose(np.abs(banks.all_filters()).sum((1, 2)), 1, atol=1e-5)
    np.testing.assert_allclose(banks.leung_malik_bank().sum((1, 2)), [0] * 44 + [1] * 4, atol=1e-5)
    impulse = np.pad([[1.0]], banks.RADIUS)
    for ours, theirs in (
        (banks.derivative_bank()[16], ndimage.gaussian_filter(impulse, 2, order=(0, 1), truncate=12)),
        (banks.leung_malik_bank()[18], ndimage.gaussian_filter(impulse, (3, 1), order=(0, 2), truncate=8)),
        (banks.leung_malik_bank(large=True)[37], ndimage.gaussian_laplace(impulse, 2, truncate=12)),
    ):
        np.testing.assert_allclose(ours, theirs / np.abs(theirs).sum(), atol=1e-5)


@given(st.integers(1, 30), st.integers(1, 30), st.sampled_from([2, 13, 64]), st.sampled_from([1, 3, 5, 10]))
def test_fast_gradients_equal_plain_filtering(height, width, bins, radius):
    labels = np.random.default_rng(height).integers(0, bins, (height, width), np.uint8)
    members = [np.pad(labels == label, radius, "symmetric").astype(float) for label in range(bins)]
    expected = []
    for halves in half_discs(radius):
        g, h = (
            np.stack([cv2.filter2D(x, -1, half / half.sum()) for x in members])[:, radius:-radius, radius:-radius]
            for half in halves
        )
        expected.append(((g - h) ** 2 / (g + h).clip(1e-9)).sum(0) / 2)
    np.testing.assert_allclose(chi_square(torch.from_numpy(labels), bins, radius), expected, atol=1e-5)


def test_half_discs_are_opposite_halves():
    masks = half_discs(7)
    assert np.array_equal(masks[:, 0], masks[:, 1, ::-1, ::-1]) and not (masks[:, 0] & masks[:, 1]).any()
    assert masks[0, 0, 8:].sum() == masks[0].sum(0)[8:].sum() and set(masks.sum((2, 3)).ravel()) == {74}


def test_textons_are_the_nearest_centres_of_plain_filter_responses(photo):
    clusters, grey = Clusters.fit(photo), grey_of(photo).numpy()
    responses = np.stack([cv2.filter2D(grey, -1, x, borderType=cv2.BORDER_REFLECT) for x in banks.all_filters()], -1)
    expected = torch.cdist(torch.from_numpy(responses).double(), clusters.textons.double()).argmin(-1)
    textons, levels, colours = clusters.maps(photo, *map(range, grey.shape))
    assert (textons == expected).float().mean() > 0.998
    assert [len(x.unique()) for x in (textons, levels, colours)] == [64, 16, 16]


@pytest.mark.parametrize("method", boundaries.METHODS)
def test_a_step_is_found_where_it_is(method):
    image = torch.full((3, 64, 80), 0.2)
    image[:, :, 50:] = torch.tensor([0.9, 0.7, 0.3]).view(3, 1, 1)
    strength = boundaries.detect(image, method)[8:-8]
    assert (
        ((strength.argmax(1) - 49.5).abs() <= 1.5).all()
        and strength.amax(1).min() > 0.25
        and strength[:, :40].max() < 0.05
    )


def test_colour_shows_a_boundary_that_grey_hides():
    image = torch.tensor([0.7, 0.3, 0.3]).view(3, 1, 1).repeat(1, 64, 64)
    image[:, 32:] = torch.tensor([0.2, 0.5, 0.5807]).view(3, 1, 1)
    assert boundaries.detect(image, "canny").max() < 0.01 and boundaries.detect(image)[29:35, 32].max() > 0.3


@pytest.mark.parametrize("method", boundaries.METHODS)
def test_grey_flat_and_tiny_pictures(method, photo):
    for size in ((1, 1), (1, 9), (3, 2), (17, 5)):
        strength = boundaries.detect(torch.rand(3, *size), method)
        assert strength.shape == size and strength.min() >= 0 and strength.max() <= 1
    assert boundaries.detect(torch.full((3, 30, 40), 0.6), method).max() < 1e-4
    assert torch.equal(boundaries.detect(photo[1], method), boundaries.detect(photo[1].expand(3, -1, -1), method))
    assert torch.equal(boundaries.detect(photo, method), boundaries.detect(photo.clone(), method))


@pytest.mark.parametrize("method", ["pb-lite", "learned"])
def test_tiles_leave_no_seams(method, photo, monkeypatch):
    whole = boundaries.detect(photo, method)
    monkeypatch.setattr(importlib.import_module("hueproof.boundaries.detect"), "TILE", 64)
    assert ((boundaries.detect(photo, method) - whole).abs() > 0.1).float().mean() < 0.003


def test_colour_spaces_differ(photo):
    assert len({float(boundaries.detect(photo[:, :50, :50], "pb-lite", space=space).sum()) for space in SPACES}) == len(
        SPACES
    )


def test_files_the_report_and_a_fitted_detector(photo, tmp_path):
    for name in ("images", "boundaries", "again"):
        (tmp_path / name).mkdir()
    picture = tmp_path / "images" / "<i>cup.png"
    Image.fromarray(to_bytes(photo)).save(picture)
    Image.fromarray(boundaries.detect(photo, "canny").numpy() > 0.6).save(tmp_path / "boundaries" / picture.name)
    fitted = boundaries.fit(tmp_path, tmp_path / "run", epochs=8)
    assert fitted.losses[-1] < 0.8 * fitted.losses[0]
    written = boundaries.detect_files([picture.parent], tmp_path / "maps", model=fitted.folder)
    expected = boundaries.detect(picture, model=fitted.folder)
    assert np.array_equal(Image.open(tmp_path / "maps" / picture.name), (expected * 255).round())
    page = write_stages(written, tmp_path / "maps").read_text()
    assert page.count("<img") == 16 and "<i>" not in page
    Image.open(picture).save(tmp_path / "again" / "<i>cup.jpg")
    with pytest.raises(InputError, match="would both become"):
        boundaries.detect_files([picture, tmp_path / "again"], tmp_path / "maps")
