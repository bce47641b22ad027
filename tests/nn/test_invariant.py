import pytest
import torch
from torchvision.transforms.v2 import Normalize

from hueproof import InputError
from hueproof.color import ACTIONS
from hueproof.nn.invariant import Invariant

NORMALISATION = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def test_a_module_that_takes_normalised_pictures_becomes_invariant(photos):
    conv = torch.nn.Conv2d(3, 4, 3)
    module = Invariant(conv, "wb", **NORMALISATION)
    dim = 0.2 + 0.4 * photos
    before, after = (Normalize(**NORMALISATION)(each) for each in (dim, ACTIONS["temperature"](dim, 0.5)))
    torch.testing.assert_close(module(after), module(before), atol=1e-4, rtol=0)
    assert (conv(after) - conv(before)).abs().max() > 0.05
    module(before).sum().backward()
    assert conv.weight.grad.abs().sum() > 0


def test_lists_of_pictures_and_further_arguments_pass_through(photos):
    class Detector(torch.nn.Module):
        def forward(self, pictures, targets):
            return [picture.shape for picture in pictures], targets

    shapes, targets = Invariant(Detector(), "exposure")([photos[0], photos[1, :, :20]], targets="boxes")
    assert (shapes, targets) == ([(3, 48, 48), (3, 20, 48)], "boxes")


def test_what_cannot_be_honoured_is_refused(photos):
    with pytest.raises(InputError, match="create_model"):
        Invariant(torch.nn.Identity(), "hue3")
    with pytest.raises(InputError, match="normalised"):
        Invariant(torch.nn.Identity(), "wb")(Normalize(**NORMALISATION)(photos))
