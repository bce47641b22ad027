import numpy as np
import pytest
import torch
from scipy.ndimage import uniform_filter
from scipy.stats import rankdata

import hueproof
from hueproof import InputError
from hueproof.nn.light import Light, Ranks, local_contrast


def test_ranks_equal_scipys(photos):
    expected = (rankdata(photos.flatten(2), axis=2) - 0.5) / (48 * 48)
    np.testing.assert_allclose(Ranks()(photos).flatten(2), expected, atol=1e-4)
    torch.testing.assert_close(Ranks()(photos[0]), Ranks()(photos)[0])
    assert Ranks()(photos[:0]).shape == (0, 3, 48, 48)


def test_a_network_on_ranks_ignores_any_rising_curve_of_each_channel(photos, tmp_path):
    levels = (photos * 63).long()
    curves = torch.stack([torch.randperm(256)[:64].sort().values for _ in range(3)])
    bent = curves[torch.arange(3)[:, None, None], levels]
    network = hueproof.create_model("cnn4", 3, "ranks", width=4).eval()
    model = hueproof.load(hueproof.save(network, tmp_path))
    torch.testing.assert_close(model(bent / 255), network(levels / 255), atol=1e-5, rtol=0)
    assert (network.body(bent / 255) - network.body(levels / 255)).abs().max() > 1e-3


def test_ranks_are_continuous_between_levels():
    halfway = torch.full((3, 8, 8), 100.5 / 255)
    halfway[:, :4] = 100 / 255
    nudge = torch.tensor([0.0] * 4 + [1e-6] * 4)[:, None]
    torch.testing.assert_close(Ranks()(halfway + nudge), Ranks()(halfway - nudge), atol=1e-3, rtol=0)


def test_ranks_join_no_other_symmetry():
    with pytest.raises(InputError, match="cannot be joined"):
        hueproof.create_model("cnn4", 3, "ranks+hue")


def test_local_contrast_is_near_the_logarithm_less_a_box_filter():
    images = 0.2 + 0.6 * torch.rand(1, 3, 120, 120)
    images *= torch.linspace(0.4, 1, 120)
    logs = (images + 0.06 * images.mean((2, 3), keepdim=True)).log().numpy()
    expected = logs - uniform_filter(logs, (1, 1, 40, 40))
    inside = np.s_[..., 24:-24, 24:-24]
    np.testing.assert_allclose(local_contrast(images)[inside], (expected / expected.std())[inside], atol=0.08)


def test_light_ignores_a_gain_for_each_channel_and_stays_finite(photos):
    levels = (photos * 63).round()
    gains = torch.tensor([4.0, 3, 1]).view(3, 1, 1)
    torch.testing.assert_close(Light()(levels * gains / 255), Light()(levels / 255), atol=1e-4, rtol=0)
    for blank in (torch.zeros(2, 3, 1, 1), torch.ones(3, 5, 9)):
        blank.requires_grad_()
        Light()(blank).sum().backward()
        assert Light()(blank).isfinite().all() and blank.grad.isfinite().all()


def test_a_segmenter_behind_light_is_exported_for_any_size(photos, tmp_path):
    network = hueproof.create_model("cnn4", 3, "light", width=4, task="segmentation").eval()
    model = hueproof.load(hueproof.save(network, tmp_path / "run"))
    exported = hueproof.load(hueproof.export(model, tmp_path / "model.onnx"))
    images = photos[:2, :, :37, :45]
    torch.testing.assert_close(exported(images), model(images), atol=2e-3, rtol=0)
