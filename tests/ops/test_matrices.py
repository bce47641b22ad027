import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hueproof.ops.cpu.launch import Kernel
from hueproof.ops.cpu.matrices import Matrix, by_rows, multiply
from hueproof.ops.cpu.memory import allocate


@Kernel
def product(job, jobs, a, down, across, b, c, rows, depth, columns, adds):
    left = Matrix(a, np.intp(0), down, across)
    multiply(left, by_rows(b, 0, columns), by_rows(c, 0, columns + 3), rows, depth, columns, adds)


@settings(max_examples=150)
@given(st.integers(1, 20), st.sampled_from([1, 2, 17, 97, 400]), st.integers(1, 150), st.booleans(), st.booleans())
def test_products_match_numpy_and_write_nothing_else(rows, depth, columns, transposed, adds):
    random = np.random.default_rng(0)
    a, b, c = (
        random.standard_normal(x, np.float32) for x in ((rows, depth), (depth, columns), (rows + 1, columns + 3))
    )
    expected = c.copy()
    expected[:rows, :columns] = a @ b + adds * c[:rows, :columns]
    stored, strides = (a.T.flatten(), (1, rows)) if transposed else (a.flatten(), (depth, 1))
    product(1, stored, *strides, b.ravel(), c.ravel(), rows, depth, columns, adds)
    np.testing.assert_allclose(c, expected, atol=2e-4)


def test_memory_is_used_again_only_once_nothing_views_it():
    tensor = allocate(300, 301).fill_(1)
    place, view = tensor.data_ptr(), tensor[5].numpy()
    del tensor
    other = allocate(300, 301).fill_(2)
    assert other.data_ptr() != place and (view == 1).all()
    del view
    assert allocate(301, 300).data_ptr() == place and torch.all(other == 2)
