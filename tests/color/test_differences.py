import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage import color as oracle

from hueproof.color import ciede2000, delta_e76


@pytest.mark.parametrize(("ours", "theirs"), [(ciede2000, oracle.deltaE_ciede2000), (delta_e76, oracle.deltaE_cie76)])
@given(seed=st.integers(0, 10**6), chroma=st.sampled_from([0, 2, 100]))
def test_differences_match_scikit_image(ours, theirs, seed, chroma):
    random = np.random.default_rng(seed)
    first, second = (random.uniform([0, -x, -x], [100, x, x], (200, 3)) for x in (chroma, 100))
    np.testing.assert_allclose(ours(torch.tensor(first), torch.tensor(second)), theirs(first, second), atol=1e-4)
    assert ours(torch.tensor(first), torch.tensor(first)).max() == 0


def test_ciede2000_has_finite_gradients_at_grey_black_and_equal_colours():
    colours = torch.tensor([[53.0, 0, 0], [0, 0, 0], [100, 0, 0], [53, 1e-12, -1e-20], [44, 66, 48], [30, 1e-4, 0]])
    first = colours[:, None].repeat(1, len(colours), 1).requires_grad_()
    second = colours[None].repeat(len(colours), 1, 1).requires_grad_()
    gradients = torch.stack(torch.autograd.grad(ciede2000(first, second).sum(), (first, second)))
    assert gradients.isfinite().all()
    assert gradients[0, 0, 4, 0] > 0  # a lighter grey is further from the darker red


def test_ciede2000_has_the_right_gradients():
    first, second = (torch.rand(2, 20, 3, dtype=torch.float64) * 80 - torch.tensor([0, 40, 40])).requires_grad_()
    assert torch.autograd.gradcheck(ciede2000, (first, second))


def test_ciede2000_does_not_hide_nan():
    assert ciede2000(torch.tensor([50, torch.nan, 0]), torch.tensor([50.0, 0, 0])).isnan()
