from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data
import timm
import torch
from scipy import ndimage

from hueproof import boundaries
from hueproof.boundaries import filter_banks as banks
from hueproof.boundaries import tiles
from hueproof.boundaries.combiner import DeepCombiner
from hueproof.boundaries.label_maps import SPACES, Clusters, grey_of
from hueproof.color import ACTIONS
from hueproof.data import to_bytes, to_float

STORED = Path(__file__).with_name("stored")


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


def test_textons_are_the_nearest_centres_of_plain_filter_responses(photo):
    clusters, grey = Clusters.fit(photo), grey_of(photo).numpy()
    responses = np.stack([cv2.filter2D(grey, -1, x, borderType=cv2.BORDER_REFLECT) for x in banks.all_filters()], -1)
    expected = torch.cdist(torch.from_numpy(responses).double(), clusters.textons.double()).argmin(-1)
    textons, levels, colours = (each.labels for each in clusters.maps(photo, *map(range, grey.shape)))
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
    monkeypatch.setattr(tiles, "TILE", 64)
    assert ((boundaries.detect(photo, method) - whole).abs() > 0.1).float().mean() < 0.003


def test_colour_spaces_differ(photo):
    assert len({float(boundaries.detect(photo[:, :50, :50], "pb-lite", space=space).sum()) for space in SPACES}) == len(
        SPACES
    )


def test_a_detector_of_format_1_gives_the_map_that_it_gave():
    dim = 0.5 * to_float(skimage.data.coffee()[::8, ::8].copy())
    difference = boundaries.detect(dim, model=STORED / "format1").numpy() - np.load(STORED / "format1-map.npy")
    assert (abs(difference) > 0.05).mean() < 0.01  # k-means may round differently on another processor


def test_the_learned_detector_holds_in_dim_light(photo):
    dim = to_float(to_bytes(ACTIONS["exposure"](photo, -3.0)))

    def change(model):
        return (boundaries.detect(dim, model=model) - boundaries.detect(photo, model=model)).square().mean()

    assert change(None) < 0.6 * change(STORED / "format1")


def test_the_backbone_gives_timms_features(photo, monkeypatch):
    published = timm.create_model("resnet18", zero_init_last=False).eval()
    for norm in (layer for layer in published.modules() if isinstance(layer, torch.nn.BatchNorm2d)):
        for values in (norm.running_mean, norm.running_var, norm.weight.data, norm.bias.data):
            values.uniform_(0.5, 1.5)
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: published)
    combiner = DeepCombiner().eval()
    combiner.load_published_backbone()
    mean, std = (torch.tensor(published.pretrained_cfg[name]).view(3, 1, 1) for name in ("mean", "std"))
    wanted = published.forward_intermediates((photo[None] - mean) / std, intermediates_only=True)
    for ours, theirs in zip(combiner.backbone_maps(photo[None]), wanted[:4], strict=True):
        assert (ours - theirs).norm() < 1e-4 * theirs.norm()
