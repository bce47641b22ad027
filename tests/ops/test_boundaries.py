import cv2
import numpy as np
import pytest
import skimage.morphology
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from hueproof.ops.boundaries import best_plane, chi_square, half_discs, pair_pixels, thin


@pytest.fixture(autouse=True, scope="module", params=["1", "0"], ids=["compiled", "plain"])
def compiling(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HUEPROOF_COMPILE", request.param)
        yield


@given(st.integers(1, 30), st.integers(1, 30), st.sampled_from([2, 13, 40]), st.sampled_from([1, 3, 5, 10]))
def test_gradients_equal_plain_filtering(height, width, bins, radius):
    labels = np.random.default_rng(height).integers(0, bins, (height + 2 * radius, width + 2 * radius), np.uint8)
    members = [(labels == label).astype(float) for label in range(bins)]

    def histograms(half):
        return np.stack([cv2.filter2D(x, -1, half / half.sum()) for x in members])[:, radius:-radius, radius:-radius]

    pairs = [map(histograms, halves) for halves in half_discs(radius)]
    expected = [((g - h) ** 2 / (g + h).clip(1e-9)).sum(0) / 2 for g, h in pairs]
    np.testing.assert_allclose(chi_square(torch.from_numpy(labels), bins, radius), expected, atol=1e-5)


def test_half_discs_are_opposite_halves():
    masks = half_discs(7)
    assert np.array_equal(masks[:, 0], masks[:, 1, ::-1, ::-1])
    assert not (masks[:, 0] & masks[:, 1]).any()
    assert masks[0, 0, 8:].sum() == masks[0].sum(0)[8:].sum()
    assert set(masks.sum((2, 3)).ravel()) == {74}


@given(st.integers(1, 64), st.integers(1, 9), st.integers(1, 21))
def test_the_best_plane_is_the_first_of_the_largest(planes, height, width):
    random = np.random.default_rng(planes)
    scores = random.integers(0, 9, (planes, height, width)).astype(np.float32)
    offsets = random.integers(0, 3, planes).astype(np.float32)
    found = best_plane(torch.from_numpy(scores), torch.from_numpy(offsets))
    assert np.array_equal(found, (scores + offsets[:, None, None]).argmax(0))


@given(st.integers(0, 999), st.floats(0, 3))
def test_thinning_equals_scikit_image(seed, blur):
    blobs = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(30, 40)), blur) > 0
    assert np.array_equal(thin(blobs), skimage.morphology.thin(blobs))


@given(st.integers(0, 999), st.floats(0.02, 0.3), st.floats(0.02, 0.3))
def test_pairing_is_as_cheap_as_scipy_finds(seed, ours, theirs):
    found, drawn = np.random.default_rng(seed).random((2, 24, 24)) < np.array([ours, theirs])[:, None, None]
    distances = cdist(np.argwhere(drawn), np.argwhere(found))
    gains = np.where(distances <= 2.5, 250 - distances, 0)
    (partners,) = pair_pixels(found, [np.argwhere(drawn)], 2.5)
    paired = np.flatnonzero(partners >= 0)
    assert len(set(partners[paired])) == len(paired)
    best = gains[linear_sum_assignment(gains, maximize=True)].sum()
    assert gains[partners[paired], paired].sum() == pytest.approx(best, abs=1e-6)
