import numpy as np
import pytest
import torch
from scipy.stats import rankdata

import hueproof
from hueproof import InputError
from hueproof.nn.light import Ranks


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
