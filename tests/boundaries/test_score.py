import numpy as np
import pytest
import skimage.morphology
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from hueproof import InputError, boundaries
from hueproof.boundaries import matching
from hueproof.reporting.boundaries import write_score


@given(st.integers(0, 999), st.floats(0, 3))
def test_thinning_equals_scikit_image(seed, blur):
    blobs = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(40, 50)), blur) > 0
    assert np.array_equal(matching.thin(blobs), skimage.morphology.thin(blobs))


@given(st.integers(0, 999), st.floats(0.02, 0.3), st.floats(0.02, 0.3))
def test_matching_is_as_cheap_as_scipy_finds(seed, ours, theirs):
    found, drawn = np.random.default_rng(seed).random((2, 24, 24)) < np.array([ours, theirs])[:, None, None]
    points, numbers = np.ascontiguousarray(np.argwhere(drawn)), np.full(found.shape, -1, np.int32)
    numbers[found] = np.arange(found.sum())
    distances = cdist(points, np.argwhere(found))
    gains = np.where(distances <= 2.5, 250 - distances, 0)
    owners = matching._assign(*matching._candidates(points, numbers, 2.5), found.sum(), 250.0)
    matched = np.flatnonzero(owners >= 0)
    assert len(set(owners[matched])) == len(matched)
    assert gains[owners[matched], matched].sum() == pytest.approx(
        gains[linear_sum_assignment(gains, True)].sum(), abs=1e-6
    )


def test_the_berkeley_figures(real_data):
    check = real_data / "BSDS500/scorer-check"
    result = boundaries.score(check / "maps", check / "groundTruth", thresholds=5)
    assert (result.ods, result.ois, result.ap) == pytest.approx((0.7046, 0.7087, 0.3076), abs=0.003)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path)


@pytest.mark.parametrize("form", ["lines", "black lines", "regions", "people"])
def test_masks_in_any_form(form, tmp_path):
    columns = np.tile(np.arange(200), (200, 1))
    save(tmp_path / "maps/a.png", 200 * (columns == 101) + 100 * (columns == 20))
    masks = {"lines": columns == 100, "black lines": 255 * (abs(columns - 100) > 0), "regions": 3 * (columns > 100)}
    for name in ("a/1.png", "a/2.png") if form == "people" else ("a.png",):
        save(tmp_path / "truth" / name, masks.get(form, masks["lines"]))
    result = boundaries.score(tmp_path / "maps", tmp_path / "truth", thresholds=3)
    assert (result.recall, result.precision, result.ods) == ([1, 1, 1], [0.5, 1, 1], 1)
    assert "ODS 1.000" in write_score(result, tmp_path).read_text()


def test_maps_that_do_not_fit_are_named(tmp_path):
    save(tmp_path / "maps/a.png", np.zeros((5, 6)))
    save(tmp_path / "truth/a.png", np.eye(6))
    with pytest.raises(InputError, match="6 by 5"):
        boundaries.score(tmp_path / "maps", tmp_path / "truth")
    (tmp_path / "truth/a.mat").write_text("text")
    with pytest.raises(InputError, match=r"a\.mat"):
        boundaries.score(tmp_path / "maps", tmp_path / "truth")
    save(tmp_path / "maps/b.png", np.zeros((5, 6)))
    with pytest.raises(InputError, match=r"no boundaries for b\.png"):
        boundaries.score(tmp_path / "maps", tmp_path / "truth")
