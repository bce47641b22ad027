import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hueproof.ops.cpu.lanes import WIDTH, load, store
from hueproof.ops.cpu.launch import Kernel, flat
from hueproof.ops.cpu.matrices import VECTORS, Gathered, Panel, multiply
from hueproof.ops.cpu.memory import allocate


@Kernel
def product(job, jobs, left, right, out, vectors, adds):
    multiply(left, right, out, vectors, adds)


@settings(max_examples=100)
@given(st.integers(1, 20), st.sampled_from([1, 2, 17, 97, 400]), st.integers(1, VECTORS), st.booleans())
def test_products_match_numpy_and_write_nothing_else(rows, depth, vectors, adds):
    random = np.random.default_rng(0)
    columns = vectors * WIDTH
    left = Gathered(random.standard_normal(999, np.float32), 5, *(random.integers(490, size=n) for n in (rows, depth)))
    right = random.standard_normal((depth, columns), np.float32)
    out = random.standard_normal((rows + 1, columns + 3), np.float32)
    expected = out.copy()
    expected[:rows, :columns] = left.values[5 + left.rows[:, None] + left.columns] @ right + adds * out[:rows, :columns]
    product(1, left, Panel(right.ravel(), 0, columns), Panel(out.ravel(), 0, columns + 3), vectors, adds)
    np.testing.assert_allclose(out, expected, atol=2e-4)


@Kernel
def convert(job, jobs, source, target):
    for at in range(0, len(source), WIDTH):
        store(target, at, len(source) - at, load(source, at, len(source) - at))


def test_bfloat16_is_rounded_as_pytorch_rounds_it():
    edges = torch.tensor([torch.nan, torch.inf, -torch.inf, 3.4e38, -0.0, 1 + 2**-8, 1 + 3 * 2**-8])
    values = torch.cat([edges, torch.randn(100)])
    rounded = torch.empty_like(values, dtype=torch.bfloat16)
    convert(1, flat(values), flat(rounded))
    torch.testing.assert_close(rounded, values.bfloat16(), atol=0, rtol=0, equal_nan=True)


def test_memory_is_used_again_only_once_nothing_views_it():
    tensor = allocate(600, 301).fill_(1)
    place, view = tensor.data_ptr(), tensor[5].numpy()
    del tensor
    other = allocate(600, 301).fill_(2)
    assert other.data_ptr() != place and (view == 1).all()
    del view
    assert allocate(301, 600).data_ptr() == place and torch.all(other == 2)
