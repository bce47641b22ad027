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
