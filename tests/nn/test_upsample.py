import numpy as np
import pytest
import torch
from skimage.transform import resize

from hueproof import InputError, nn


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("shape", [(2, 4, 3, 5, 7), (2, 4, 5, 7)])
def test_every_plane_is_resized_as_scikit_image_does(shape, channels_last):
    features = torch.rand(shape)
    if channels_last:
        features = features.movedim(1, -1).contiguous().movedim(-1, 1)
    for found in (nn.GroupUpsample(scale_factor=2)(features), nn.GroupUpsample(4)(features, size=(11, 13))):
        expected = resize(features.numpy(), found.shape, order=1, mode="edge")
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_upsampling_keeps_the_symmetry(photos):
    network = torch.nn.Sequential(nn.LiftConv2d("hue3", 3, 4, 3, stride=2), nn.GroupUpsample((48, 48)))
    assert nn.equivariance_error(network, "hue3", photos) < 1e-5


def test_exactly_one_target_is_needed():
    with pytest.raises(InputError, match="not both"):
        nn.GroupUpsample(4, 2)
    with pytest.raises(InputError, match="needs a size"):
        nn.GroupUpsample()(torch.rand(1, 1, 2, 2))
